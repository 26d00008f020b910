"""Runs on signals as subjects. Each says what its input looks like along its own axis of time."""

from __future__ import annotations

import json
from typing import Any

import torch

from netloupe.data.audio.modality import FRAMES
from netloupe.data.ink import modality as strokes
from netloupe.errors import UserError
from netloupe.explorer.inputs import Input, read_as_file
from netloupe.explorer.params import Params
from netloupe.explorer.run_subject import RunSession
from netloupe.explorer.specimens import SequenceTrace, StepAnswers, TracedInput
from netloupe.explorer.wire import Coarse
from netloupe.models.decoding import ctc
from netloupe.tasks.transcribe import Transcribe


def in_seconds(steps: int, seconds: float) -> tuple[str, list[str]]:
    """Return a time axis whose steps each take so many seconds."""
    return "Seconds", [f"{step * seconds:.2f} s" for step in range(steps)]


class SignalSession(RunSession):
    """Sound, pen strokes or a sensor's readings."""

    def preview(self, value: Any) -> dict[str, Any]:
        kind: Any = self.pipeline.modality
        return {"text": kind.caption(value)} if self.kind == "audio" else super().preview(value)

    def take_file(self, name: str, content: bytes) -> Input:
        if self.kind in ("audio", "strokes"):
            return super().take_file(name, content)
        return read_as_file(name, content, self.take)

    def find(self, params: Params) -> Input:
        """What is written on the pad comes as `text`, in JSON."""
        if "text" not in params or self.kind != "strokes":
            return super().find(params)
        try:
            written = json.loads(str(params["text"]))
        except (ValueError, RecursionError):
            written = None
        if not isinstance(written, list):  # a string would name a file
            raise UserError("The writing must be a list of strokes.")
        return self.take(written)

    def step_answers(self, specimen: TracedInput, layer: str = "") -> StepAnswers | None:
        """A transcript's characters lie on the likeliest path that spells it."""
        task = self.pipeline.task
        if not isinstance(task, Transcribe) or specimen.answer is None:
            return None
        symbols, scores = ["", *task.alphabet], specimen.output[0].float().cpu()
        said = [symbols.index(c) for c in specimen.answer["prediction"] if c in symbols]
        path = ctc.alignment(scores.numpy(), said)
        return StepAnswers([symbols[i] for i in path], path, scores.exp())

    def along(self, params: Params, specimen: TracedInput | None = None) -> SequenceTrace:
        along = super().along(params, specimen)
        return along._replace(shape="CTC") if along.each_step else along

    def times(self, specimen: TracedInput, steps: int) -> tuple[str, list[str]] | None:
        is_timed = self.kind == "audio"
        return in_seconds(steps, self.pipeline.settings.stride / FRAMES) if is_timed else None

    def picture(self, specimen: TracedInput) -> dict[str, Any]:
        """`frames` on the axis, of which a step of the network takes `stride` from `offset` on."""
        kind: Any = self.pipeline.modality
        frames = torch.from_numpy(specimen.value.frames).T
        found: dict[str, Any] = {"frames": frames.shape[1], "stride": self.pipeline.settings.stride}
        if self.kind == "audio":
            return found | {"spectrogram": Coarse(frames), "seconds": 1 / FRAMES}
        if self.kind == "sensors":
            return found | {"lines": frames, "names": kind.names}
        way = torch.from_numpy(specimen.value.original[1] * (1, -1))
        return found | {"lines": frames, "names": strokes.FEATURES, "way": way}
