"""How far through its epochs or minutes a run is, and the learning rate that goes with that."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from netloupe.errors import UserError

WARM_UP = 0.05
WRAP_UP = 1.0  # seconds kept for saving a small run and for Python to exit
SLOW_TO_EXIT = {"torchvision": 1.0, "pandas": 0.4, "numba": 0.4}  # seconds more, once loaded
SAVING_RATE = 25e6  # parameters a second
LEAST_TRAINING = 1.0  # seconds
CHECKPOINTS = 1.0, 60.0  # seconds between them, at first and in the end
SAVING_SHARE = 0.015
MOST_EPOCHS = 1000  # with minutes: a small data set has nothing more to teach after these
VALIDATION_ALLOWANCE = 5.0, 0.12  # the last validation gets these seconds or this share, if more


def rate(progress: float) -> float:
    """The share of the peak learning rate: straight up, then straight down to zero."""
    return max(0.0, min(0.01 + progress / WARM_UP, (1 - progress) / (1 - WARM_UP), 1.0))


class Clock:
    """The time since the command began, against its `--minutes` (0 for no limit)."""

    def __init__(self, minutes: float, started: float | None = None) -> None:
        self.minutes = minutes
        self.started = time.perf_counter() if started is None else started
        self.wrap_up = WRAP_UP

    def plan_to_save(self, parameters: int) -> None:
        exiting = sum(seconds for name, seconds in SLOW_TO_EXIT.items() if name in sys.modules)
        self.wrap_up = WRAP_UP + exiting + parameters / SAVING_RATE

    def elapsed(self) -> float:
        return time.perf_counter() - self.started

    def left(self) -> float:
        return self.minutes * 60 - self.wrap_up - self.elapsed() if self.minutes else math.inf

    def validation_allowance(self) -> float:
        """Return the most seconds that are set aside for a first and only validation."""
        least, share = VALIDATION_ALLOWANCE
        return max(least, share * self.minutes * 60) if self.minutes else math.inf

    def require(self, seconds: float = 0) -> None:
        """Fail now if there will be no time to train after `seconds` more of preparation."""
        if self.left() < seconds + LEAST_TRAINING:
            before = self.elapsed() + seconds
            needed = math.ceil((2 * before + self.wrap_up + LEAST_TRAINING) / 6) / 10
            raise UserError(
                f"Starting up, reading, validating and saving take about "
                f"{before + self.wrap_up:.0f} s, which leaves no time to train within "
                f"{self.minutes:.2g} minutes. "
                f"Give it --minutes {needed:g} or more."
            )


class Budget:
    """Progress runs from 0 to 1. Without minutes it depends on steps alone, so a run repeats."""

    def __init__(self, clock: Clock, epochs: int, steps_in_epoch: int) -> None:
        self.clock, self.began = clock, clock.elapsed()
        self.steps = (MOST_EPOCHS if clock.minutes else epochs) * steps_in_epoch
        self.reserve = 0.0  # seconds that the last step and validation will take
        self.next_checkpoint = CHECKPOINTS[0]  # in seconds spent

    def spent(self) -> float:
        return self.clock.elapsed() - self.began

    def carry_on(self, seconds: float) -> None:
        """So much of the training was done by an earlier command."""
        self.clock.started -= seconds
        self.next_checkpoint += seconds

    def is_checkpoint_due(self) -> bool:
        return self.spent() >= self.next_checkpoint and self.left() > 2 * self.clock.wrap_up

    @contextmanager
    def checkpointing(self) -> Iterator[None]:
        """Checkpoints grow rarer with the run, and take a small share of its time."""
        began = self.spent()
        yield
        now, (least, most) = self.spent(), CHECKPOINTS
        self.next_checkpoint = now + max(least, min(most, now / 2), (now - began) / SAVING_SHARE)

    def left(self) -> float:
        return self.clock.left() - self.reserve

    def progress(self, step: int) -> float:
        spent, left = self.spent(), self.left()
        return max(step / self.steps, spent / (spent + left) if left > 0 else 1.0)
