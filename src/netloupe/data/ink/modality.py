"""Handwriting as a modality: the pen's way, in steps of equal length."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from netloupe.data.display import InputForm
from netloupe.data.examples import Augmentation
from netloupe.data.files import suffix
from netloupe.data.ink.augment import StrokeAugmentation
from netloupe.data.ink.readers import find_ink
from netloupe.data.ink.strokes import Stroke
from netloupe.data.modality import Rendering
from netloupe.data.request import Frame, Request, Source
from netloupe.data.signals import Framed, Signal
from netloupe.data.table.readers import SUFFIXES as TABLES
from netloupe.data.unreadable import Sourced, inputs_of, raise_if_unreadable
from netloupe.errors import UserError
from netloupe.settings import Settings

STEP = 0.25  # of the writing's height, which is the standard deviation of y
FLATTEST = 0.02  # height, as a share of the same in x: a dash has none of its own
MOST_STEPS = 100_000
FEATURES = "across", "up", "height", "pen lifted"


@dataclass(frozen=True)
class Strokes(Signal):
    """Neither the size of the writing nor the speed of the pen matters."""

    name: ClassVar[str] = "strokes"
    noun: ClassVar[str] = "pieces of writing"
    augmentations: ClassVar[tuple[str, ...]] = ("warp",)
    level: ClassVar[int] = 0  # of the segments in a file
    input_form = InputForm("writing", "pad")

    def find_inputs(self, data: Source, request: Request) -> list[Any] | None:
        is_table = isinstance(data, Frame) or suffix(data) in TABLES
        return None if is_table else self._samples_in(str(data))

    def _samples_in(self, path: str | os.PathLike[str]) -> list[Any]:
        return inputs_of(find_ink(Path(path), self.level))

    def from_arguments(self, arguments: Sequence[str]) -> list[Any]:
        return [input for name in arguments for input in self._samples_in(name)]

    def _strokes(self, input: Any) -> list[Stroke]:
        raise_if_unreadable(input)
        if isinstance(input, Sourced):
            return list(input.value)
        if isinstance(input, str | os.PathLike):
            if len(found := self._samples_in(input)) != 1:
                raise UserError(f"{input} holds {len(found)} samples. Use run.inputs_in(path).")
            return self._strokes(found[0])
        try:
            return [np.array(stroke, float)[:, :2] * (1, -1) for stroke in input if len(stroke)]
        except (TypeError, ValueError, IndexError):
            raise UserError("Give a file, or a list of strokes that are lists of (x, y).") from None

    def decode(self, input: Any) -> Framed:
        """A file, or strokes as a screen gives them, with y downward."""
        name = input if isinstance(input, str | os.PathLike) else "The writing"
        strokes = [stroke for stroke in self._strokes(input) if len(stroke)]
        if not strokes or not np.isfinite(points := np.concatenate(strokes)).all():
            raise UserError(f"{name} has no strokes, or a point that is not a number.")
        lifted = np.concatenate([np.arange(len(stroke)) == 0 for stroke in strokes])[1:]
        along = np.concatenate([[0], np.hypot(*np.diff(points, axis=0).T).cumsum()])

        def way(count: int) -> tuple[Stroke, Any]:
            places = np.linspace(0, along[-1], count)
            return np.stack([np.interp(places, along, axis) for axis in points.T], 1), places

        even = way(max(200, len(points)))[0]
        height = max(even[:, 1].std(), FLATTEST * even[:, 0].std()) or 1.0
        if (steps := max(1, round(along[-1] / height / STEP))) > MOST_STEPS:
            raise UserError(f"{name} is longer than about {MOST_STEPS // 30:,} letters. Split it.")
        path, places = way(steps + 1)
        in_air = np.interp(places, along, np.concatenate([[0], (np.diff(along) * lifted).cumsum()]))
        path = (path - even.mean(0)) / height
        columns = np.diff(path, axis=0) / STEP, path[1:, 1], np.diff(in_air) / height / STEP
        shown = [(stroke - even.mean(0)) / height for stroke in strokes]
        return Framed(np.column_stack(columns).astype(np.float32), (shown, path[1:]))

    def augmentation(self, settings: Settings) -> Augmentation:
        return StrokeAugmentation() if "warp" in self.chosen(settings) else Augmentation()

    def render(self, value: Framed) -> Rendering:
        strokes = [(stroke * (1, -1)).round(2).tolist() for stroke in value.original[0]]
        return {"text": "", "strokes": strokes}

    def plot(self, value: Framed) -> dict[str, Any]:
        lines, path = map(torch.from_numpy, (value.frames.T, value.original[1] * (1, -1)))
        return {"frames": len(value.frames), "lines": lines, "names": FEATURES, "path": path}

    def dummy_input(self) -> list[Any]:
        """A row of loops."""
        turn = np.linspace(0, 5 * np.pi, 80)
        return [np.column_stack([0.4 * turn + np.sin(turn), np.cos(turn)])]


@dataclass(frozen=True)
class Characters(Strokes):
    level: ClassVar[int] = -1
