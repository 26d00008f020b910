"""Whole command against whole command: netloupe's train and evaluate, and a plain PyTorch script.

    python benchmarks/race.py tag atis --minutes 0.2 --script plain.py
    python benchmarks/race.py classify fashion --minutes 0.7 --script plain.py

The script is run as `plain.py tag|images FOLDER`, and prints its test score.
"""

import statistics

from scores import over_seeds, parser, timed

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--script", required=True)
    options = arguments.parse_args()
    job = "tag" if options.task == "tag" else "images"
    printed, theirs = timed(options.script, job, options.folder)
    print(f"plain script: {float(printed):.4f} in {theirs:.1f} s", flush=True)
    ours = statistics.mean(r.training + r.evaluating for r in over_seeds(options, "netloupe"))
    print(f"netloupe, train and evaluate: {ours:.1f} s, {ours / theirs:.2f} of the script's time")
