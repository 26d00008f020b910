"""How fast a run writes: the lines of a file translated, or without one, characters sampled.

python benchmarks/writing.py RUN [FILE]
"""

import sys
import time

import netloupe

run = netloupe.load(sys.argv[1])
inputs = run.inputs_in(sys.argv[2]) if sys.argv[2:] else [""]
settings = {"length": 20_000, "seed": 0} if run.job.task.name == "generate" else {}
began = time.perf_counter()
results = run.predict(inputs, **settings)
seconds = time.perf_counter() - began
characters = sum(len(result["prediction"]) for result in results)
print(
    f"{len(results):,} inputs in {seconds:.2f} s; {characters / seconds:,.0f} characters a second"
)
