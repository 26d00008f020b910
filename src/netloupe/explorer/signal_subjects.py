"""Runs on signals as subjects. Each says what its input looks like along its own axis of time."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from netloupe.data.audio.modality import FRAMES
from netloupe.data.examples import Example
from netloupe.data.ink import modality as strokes
from netloupe.data.music import midi
from netloupe.data.music.modality import Piece
from netloupe.data.series.calendar import written
from netloupe.errors import UserError
from netloupe.explorer.run_subject import RunSubject
from netloupe.explorer.subjects import Along, Params, Specimen, named, whole
from netloupe.explorer.wire import Coarse
from netloupe.probe.recurrence import recurrences

PROMPT = 8  # beats of an example that are given, and a third of what is added


class SignalSubject(RunSubject):
    """Sound, pen strokes or a sensor's readings."""

    def preview(self, value: Any) -> dict[str, Any]:
        kind: Any = self.job.kind
        return {"text": kind.caption(value)} if self.kind == "audio" else self.show(value)

    def find(self, params: Params) -> tuple[Any, dict[str, Any]]:
        """What is written on the pad comes as `text`, in JSON."""
        if "text" not in params or self.kind != "strokes":
            return super().find(params)
        try:
            written = json.loads(str(params["text"]))
        except (ValueError, RecursionError):
            written = None
        if not isinstance(written, list):  # a string would name a file
            raise UserError("The writing must be a list of strokes.")
        return self.decode(written), {}

    def picture(self, specimen: Specimen, params: Params) -> dict[str, Any]:
        """`frames` on the axis, of which a step of the network takes `stride` from `offset` on."""
        kind: Any = self.job.kind
        frames = torch.from_numpy(specimen.value.frames).T
        found: dict[str, Any] = {"frames": frames.shape[1], "stride": self.job.settings.stride}
        if self.kind == "audio":
            return found | {"spectrogram": Coarse(frames), "seconds": 1 / FRAMES}
        if self.kind == "sensors":
            return found | {"lines": frames, "names": kind.names}
        way = torch.from_numpy(specimen.value.original[1] * (1, -1))
        return found | {"lines": frames, "names": strokes.FEATURES, "way": way}


class ForecastSubject(SignalSubject):
    def find(self, params: Params) -> tuple[Any, dict[str, Any]]:
        value, facts = super().find(params)
        return value, facts | {"truth": None}  # the picture has it

    def answer(self, specimen: Specimen) -> dict[str, Any]:
        return {}

    def along(self, params: Params, specimen: Specimen | None = None) -> Along:
        """Each `column` is a row of the layer's batch."""
        specimen = specimen or self.specimen(params)
        row = whole(params, "column", specimen.seen[""].output.shape[2])
        found = named(params, recurrences(specimen.seen, row))
        return super().along(params, specimen)._replace(found=found)

    def picture(self, specimen: Specimen, params: Params) -> dict[str, Any]:
        kind: Any = self.job.kind
        task: Any = self.job.task
        moment, stride = specimen.value, self.job.settings.stride
        column = whole(params, "column", kind.targets)
        result, when = self.job.predict([moment])[0], moment.record.dates
        name, start = kind.names[column], moment.now - kind.window
        ahead = {
            end: [row[name] for row in result[end]] for end in ("prediction", "lower", "upper")
        }
        past = when is not None and when[start : moment.now].append(moment.dates(kind.horizon))
        return {
            "frames": kind.window + kind.horizon,
            "stride": stride,
            "offset": -(-kind.window % stride),
            "columns": kind.names[: kind.targets],
            "ticks": when is not None and written(past),
            "measured": moment.record.values[start : moment.now + kind.horizon, column].tolist(),
            "seasonal": task.repeated(moment, kind.season)[:, column, 0].tolist(),
            **ahead,
        }


class MusicSubject(SignalSubject):
    """The network is traced along a prompt and what it makes of it."""

    @cached_property
    def examples(self) -> list[Example]:
        steps = PROMPT * self.job.settings.beat
        return [
            e._replace(
                input=Piece(e.input.roll[:steps], e.input.tempo, e.source.rpartition("/")[2])
            )
            for e in self._find_examples()
        ]

    def answer(self, specimen: Specimen) -> dict[str, Any]:
        return {}

    def _carried_on(self, prompt: Piece) -> Piece:
        kind: Any = self.job.kind
        settings = replace(self.job.settings, seed=0, length=3 * PROMPT * kind.beat)
        piece: Piece = kind.whole(prompt, replace(self.job, settings=settings).predict([prompt])[0])
        return piece

    def batch(self, values: Sequence[Piece]) -> tuple[Any, ...]:
        """Without the last step, so that each step of the network is the one that it predicts."""
        pieces = map(self._carried_on, values)
        return self.job.batch([piece._replace(roll=piece.roll[:-1]) for piece in pieces])

    def picture(self, specimen: Specimen, params: Params) -> dict[str, Any]:
        piece = self._carried_on(specimen.value)
        used = np.flatnonzero(piece.roll.any(0))
        low, high = (max(0, used[0] - 2), used[-1] + 3) if len(used) else (27, 63)
        sounding = 1 - specimen.seen[""].output[0].softmax(-1)[..., midi.OFF]
        return {
            "frames": len(piece.roll),
            "stride": 1,
            "notes": midi.notes_of(piece.roll),
            "given": len(specimen.value.roll),
            "lowest": int(low) + midi.LOWEST,
            "expected": sounding.T[low:high],
            "seconds": piece.tempo / 1e6 / self.job.settings.beat,
        }
