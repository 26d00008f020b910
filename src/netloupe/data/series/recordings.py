"""Long recordings as a modality. Each row is predicted from the window of rows that it ends."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from typing import Any, ClassVar, Self

import numpy as np
import torch

from netloupe.data.display import TABLE_FILES, InputForm
from netloupe.data.examples import Example, evenly
from netloupe.data.modality import Rendering
from netloupe.data.readers import recordings
from netloupe.data.readers.recordings import RecordedRow, Recording
from netloupe.data.request import Request
from netloupe.data.series.arrays import from_array, table_source
from netloupe.data.signals import Framed, Signal
from netloupe.data.splits import hold_out
from netloupe.errors import UserError, listing
from netloupe.settings import Options, Settings
from netloupe.storage import stored

MOST_VALID_FRAMES = 250_000  # in all the windows of validation. Neighbouring ones tell little more


@dataclass(frozen=True)
class Recordings(Signal):
    """A value's `original` is its row. The first rows of a recording have shorter windows."""

    name: ClassVar[str] = "recording"
    noun: ClassVar[str] = "rows"
    valid_share: ClassVar[float] = 0.2

    names: list[str] = stored("names", default_factory=list)  # of the columns
    window: int = stored("window", default=Settings.window)
    seed: int = stored("seed", default=Settings.seed)  # of the split
    group: str = stored("group", default="")  # the column that has several, if there is one
    reading: dict[str, Any] = stored("reading", default_factory=dict)  # how tables are parsed

    @classmethod
    def infer(cls, inputs: Sequence[Any], options: Options) -> Self:
        chosen = {key: options[key] for key in ("window", "seed", "reading") if key in options}
        if not inputs:
            return cls(**chosen)
        keys = {row.recording.key[0] for row in inputs if row.recording.key}
        return cls(
            names=inputs[0].recording.names, group=min(keys)[0] if len(keys) > 1 else "", **chosen
        )

    def describe(self) -> str:
        return f"windows of {self.window:,} rows, each with the target of its last row"

    @cached_property
    def request(self) -> Request:
        return replace(Request.from_json("classify", self.name, self.reading), labelled=False)

    def table_of(self, input: Any) -> Any:
        return table_source(input)

    def decode(self, input: Any) -> Framed:
        """Take a row. A table, or an array of rows and columns, stands for its last row."""
        if isinstance(input, RecordedRow):
            row = input
        elif (source := table_source(input)) is not None:
            row = recordings.read(source, self.request).examples[-1].input
        else:
            frames = from_array(input, self.names).filled.astype(np.float32)
            row = RecordedRow(Recording((), self.names, frames), len(frames) - 1, "The last row")
        if len(row.recording.names) != len(self.names):
            raise UserError(f"This run reads the {len(self.names)} columns {listing(self.names)}.")
        end = row.index + 1
        return Framed(row.recording.frames[max(0, end - self.window) : end], row)

    @property
    def split_rule(self) -> str:
        rule = f"each {self.group} on one side" if self.group else "the latest rows validate"
        return f"{rule}, and their windows share no row with training's"

    def split(self, examples: Sequence[Example], share: float) -> tuple[list[int], list[int]]:
        """Hold out whole groups or, without several, the end of each class's rows."""
        groups = [example.group for example in examples]
        classes = [e.target if isinstance(e.target, str) else None for e in examples]
        held = []
        if self.group:
            names = {group: repr(group).encode() for group in set(groups)}
            held = hold_out(
                [names[group] for group in groups], (), groups, classes, share, self.seed
            )
        held = held or _latest(examples, classes, share)
        train = self._apart_from(examples, held)
        if not train:
            raise UserError(
                f"{len(examples):,} rows are too few to validate on windows of {self.window:,} "
                "that share no row with training's. Lower --window, or add rows."
            )
        return train, list(evenly(held, max(1000, MOST_VALID_FRAMES // self.window)))

    def _apart_from(self, examples: Sequence[Example], held: list[int]) -> list[int]:
        """Return the examples whose windows share no row with those that are held out."""
        rows: list[RecordedRow] = [example.input.original for example in examples]
        ends = defaultdict(list)
        for i in held:
            ends[rows[i].recording].append(rows[i].index)
        is_near = {}
        for recording, indices in ends.items():
            before = np.cumsum(np.bincount(np.add(indices, 1), minlength=len(recording.frames) + 1))
            places = np.arange(len(recording.frames))
            first, last = (
                (places + 1 - self.window).clip(0),
                (places + self.window).clip(max=len(places)),
            )
            is_near[recording] = (before[last] > before[first]).tolist()
        return [
            i
            for i, row in enumerate(rows)
            if row.recording not in is_near or not is_near[row.recording][row.index]
        ]

    def persistence(self, examples: Sequence[Example]) -> float:
        """Return how alike targets are a quarter of a window apart, from 0 (by chance) to 1."""
        targets = {example.input.original.place: example.target for example in examples}
        lag, sample = 1 + self.window // 4, evenly(list(targets), 2000)
        near = [(targets[n, i], targets[n, i + lag]) for n, i in sample if (n, i + lag) in targets]
        others = random.Random(0).sample([second for _, second in near], len(near))
        by_chance = sum(map(_distance, (first for first, _ in near), others))
        return max(0.0, 1 - sum(starmap(_distance, near)) / by_chance) if by_chance else 0.0

    @property
    def input_form(self) -> InputForm:
        return InputForm("recording", files=TABLE_FILES, variant=str(self.names))

    def render(self, value: Framed) -> Rendering:
        row: RecordedRow = value.original
        when = row.recording.times[row.index] if row.recording.times else f"row {row.index + 1:,}"
        return {"text": ", ".join(filter(None, [row.recording.name, f"at {when}"]))}

    def plot(self, value: Framed) -> dict[str, Any]:
        lines = torch.from_numpy(value.frames).T
        return {"frames": len(value.frames), "lines": lines, "names": self.names}

    def dummy_input(self) -> Any:
        waves = np.sin(np.outer(np.linspace(0, 6, self.window), 1 + np.arange(len(self.names))))
        return self.mean + waves * self.std


def _latest(examples: Sequence[Example], classes: list[str | None], share: float) -> list[int]:
    """Return the last rows of each class, as classes may follow one another in long stretches."""
    by_class = defaultdict(list)
    for i, label in enumerate(classes):
        by_class[label].append(i)
    held = []
    for members in by_class.values():
        members.sort(key=lambda i: examples[i].input.original.place)
        held += members[len(members) - round(share * len(members)) :]
    return sorted(held)


def _distance(first: Any, second: Any) -> float:
    if isinstance(first, dict):  # of several numbers, the first stands for all
        first, second = (next(iter(target.values())) or 0.0 for target in (first, second))
    return (first - second) ** 2 if isinstance(first, float) else float(first != second)
