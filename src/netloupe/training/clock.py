"""The clock that `--minutes` is measured on."""

import math
import time

from netloupe.errors import TooLittleTime

WRAP_UP = 1.0  # seconds kept for saving a small run and for Python to exit
SAVING_RATE = 25e6  # parameters a second
LEAST_TRAINING = 1.0  # seconds


class Clock:
    """Measures the time since the command began, against its `--minutes` (0 for no limit)."""

    def __init__(self, minutes: float, started: float | None = None) -> None:
        self.minutes = minutes
        self.started = time.perf_counter() if started is None else started
        self.wrap_up = WRAP_UP  # seconds that are kept free at the end

    def plan_to_save(self, parameters: int) -> None:
        self.wrap_up = WRAP_UP + parameters / SAVING_RATE

    def elapsed(self) -> float:
        return time.perf_counter() - self.started

    def left(self) -> float:
        return self.minutes * 60 - self.wrap_up - self.elapsed() if self.minutes else math.inf

    def require(self, seconds: float = 0) -> None:
        """Fail now if there will be no time to train after `seconds` more of preparation."""
        if self.left() < seconds + LEAST_TRAINING:
            before = self.elapsed() + seconds
            needed = math.ceil((2 * before + self.wrap_up + LEAST_TRAINING) / 6) / 10
            raise TooLittleTime(
                f"Starting up, reading, validating and saving take about "
                f"{before + self.wrap_up:.0f} s, which leaves no time to train within "
                f"{self.minutes:.2g} minutes. "
                f"Give it --minutes {needed:g} or more."
            )
