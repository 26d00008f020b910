"""The moment when the command began, from which `--minutes` counts."""

import time

STARTED = time.perf_counter()
