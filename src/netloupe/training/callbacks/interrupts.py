"""Ctrl-C as a request to stop, so that a step is never left half done."""

import copy
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from netloupe.errors import log
from netloupe.runs.history import Checkpoint
from netloupe.training.loop import Callback, StopTraining, Trainer


@dataclass
class Interrupt(Callback):
    """Stops training before the next step once `requested` is set, and keeps its state."""

    trainer: Trainer
    requested: threading.Event
    checkpoint: Checkpoint | None = None

    def poll(self) -> None:
        self.trainer.should_stop = self.requested.is_set()

    def on_step_start(self) -> None:
        if self.trainer.should_stop and self.trainer.step:
            self.checkpoint = copy.deepcopy(self.trainer.checkpoint())
            self.trainer.history.ending = "interrupted"
            log.warning("Interrupted. Keeping the best weights so far; --resume goes on.")
            raise StopTraining


@contextmanager
def deferred() -> Iterator[threading.Event]:
    """Yield an event that the first Ctrl-C sets. A second one raises as usual."""
    requested, usual = threading.Event(), signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield requested
        return

    def note(*_: object) -> None:
        requested.set()
        signal.signal(signal.SIGINT, usual)

    signal.signal(signal.SIGINT, note)
    try:
        yield requested
    finally:
        signal.signal(signal.SIGINT, usual)
