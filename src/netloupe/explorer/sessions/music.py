"""A composer's session. Its input is a start together with what the network plays after it."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from netloupe.data.music import midi
from netloupe.data.music.modality import Music, Piece
from netloupe.errors import UserError
from netloupe.explorer.inputs import Input
from netloupe.explorer.params import Params, clamped_param
from netloupe.explorer.sessions.run import RunSession, ShownData, in_seconds
from netloupe.explorer.sessions.traced import TracedInput

PROMPT, ADDED = 8, 24  # beats of an example that are given, and beats that are added by default
MOST_GIVEN, MOST_ADDED, MOST_SEED = 20_000, 4000, 999_999
SAVED_SEEDS = 3
NEW_PIECE = {"text": ""}


class MusicSession(RunSession):
    modality: Music
    options = "start", "length", "seed"
    has_signal, draws_answer, has_mistakes = True, True, False

    def as_shown(self, data: ShownData) -> ShownData:
        """An example is the start of a piece."""
        steps, examples = PROMPT * self.modality.beat, []
        for example in data.examples:
            roll, tempo, _ = example.input
            name = example.source.rpartition("/")[2]
            examples.append(example._replace(input=Piece(roll[:steps], tempo, name)))
        return data._replace(examples=examples)

    def offers(self) -> list[tuple[Params, Any]]:
        return [(NEW_PIECE, self.modality.decode("")), *super().offers()]

    def variants(self) -> list[Params]:
        return [{"seed": str(seed)} for seed in range(1, SAVED_SEEDS)]

    def find(self, params: Params) -> Input:
        """The first `start` steps are given, and `length` more are drawn from a `seed`."""
        input = self.take("") if params.get("text") == "" else super().find(params)
        steps, usual = min(len(input.value.roll), MOST_GIVEN), ADDED * self.modality.beat
        options = [
            _number(params, "start", "Steps given", steps, 0, steps),
            _number(params, "length", "Steps added", usual, 1, MOST_ADDED),
            _number(params, "seed", "Seed", 0, 0, MOST_SEED),
        ]
        start, length, seed = (int(option["value"]) for option in options)
        options[-1]["next"], options[-1]["previous"] = str(seed + 1), str(max(0, seed - 1))
        prompt = input.value._replace(roll=input.value.roll[:start])
        added = self.pipeline.with_decoding({"seed": seed, "length": length}).predict([prompt])[0]
        return input._replace(value=self.modality.whole(prompt, added)).with_facts(
            given=start, added=added, options=options if steps else options[1:], truth=None
        )

    def predict(self, traced: TracedInput) -> dict[str, Any] | None:
        return traced.facts.get("added")

    def batch(self, values: Sequence[Piece]) -> tuple[Any, ...]:
        """Leave out the last step, so that each step of the network is the one that it predicts."""
        return super().batch([piece._replace(roll=piece.roll[:-1]) for piece in values])

    def preview(self, value: Piece) -> dict[str, Any]:
        return {"text": value.name}

    def _seconds(self, piece: Piece) -> float:
        return piece.tempo / 1e6 / self.modality.beat

    def times(self, traced: TracedInput, steps: int) -> tuple[str, list[str]]:
        return in_seconds(steps, self._seconds(traced.value))

    def _midi(self, piece: Piece) -> dict[str, str]:
        try:
            content = midi.to_midi(piece.roll, self.modality.beat, piece.tempo)
        except UserError as error:  # a run on piano rolls needs no MIDI library
            return {"no_midi": str(error)}
        return {"midi": f"data:audio/midi;base64,{base64.b64encode(content).decode()}"}

    def plot(self, traced: TracedInput) -> dict[str, Any]:
        piece = traced.value
        used = np.flatnonzero(piece.roll.any(0))
        low, high = (max(0, used[0] - 2), used[-1] + 3) if len(used) else (27, 63)
        sounding = 1 - traced.output[0].softmax(-1)[..., midi.OFF]
        return {
            "frames": len(piece.roll),
            "stride": 1,
            "notes": midi.notes_of(piece.roll),
            "given": traced.facts["given"],
            "lowest": int(low) + midi.LOWEST,
            "expected": sounding.T[low:high],
            "seconds": self._seconds(piece),
            **self._midi(piece),
        }


def _number(
    params: Params, key: str, label: str, default: int, low: int, high: int
) -> dict[str, str]:
    numbers = {"value": clamped_param(params, key, default, low, high), "default": default}
    numbers |= {"min": low, "max": high}
    return {"key": key, "label": label, "type": "number"} | {k: str(n) for k, n in numbers.items()}
