"""The progress bar, on standard error. Where that is not a terminal, a line now and then."""

import time
from collections.abc import Callable
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn


class Display:
    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(
            stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False
        )
        self._bar = Progress(
            BarColumn(bar_width=24),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            auto_refresh=False,  # a refreshing thread would take turns from training
            transient=True,
            redirect_stdout=False,
            disable=quiet or not (self._console.is_terminal or self._console.is_jupyter),
        )
        self._task = self._bar.add_task("", total=1)
        self._shown = time.perf_counter()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def say(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    def show(self, progress: float, describe: Callable[[], str]) -> None:
        """Move the bar, unless it has only just moved. `describe` gives the text beside it."""
        now = time.perf_counter()
        if now - self._shown < (5 if self._bar.disable else 0.2):
            return
        self._shown = now
        if self._bar.disable:
            self.say(f"{progress:4.0%}  {describe()}")
        else:
            self._bar.update(self._task, completed=progress, description=describe(), refresh=True)
