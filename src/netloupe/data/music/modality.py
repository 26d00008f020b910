"""Music as a modality: what each of a piano's keys does at each step."""

import os
import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from netloupe.data.batching import Padded, Rows
from netloupe.data.display import InputForm
from netloupe.data.examples import Augmentation
from netloupe.data.files import suffix
from netloupe.data.modality import Modality, Rendering
from netloupe.data.music import midi
from netloupe.data.music.augment import Transposition
from netloupe.data.music.midi import HELD, KEYS, LOWEST, OFF, STRUCK, Roll
from netloupe.data.music.readers import read_music
from netloupe.data.unreadable import inputs_of, raise_if_unreadable
from netloupe.errors import UserError, extra
from netloupe.settings import Options, Settings
from netloupe.storage import stored

# Steps to a beat, each with the share of notes that must start on one. A few triplets may not.
GRIDS, USUAL_GRID = {1: 0.995, 2: 0.995, 4: 0.9, 6: 0.95, 12: 0.95}, 4


class Piece(NamedTuple):
    roll: Roll
    tempo: int
    name: str


@dataclass(frozen=True)
class Music(Modality[Piece]):
    name: ClassVar[str] = "music"
    tensors: ClassVar[tuple[str, ...]] = "keys", "lengths"
    noun: ClassVar[str] = "pieces"
    input_form = InputForm("MIDI file", files=".mid,.midi,.kar,.rmi")

    # of a key. MIDI has a third, as it tells a held note from a repeated one
    states: int = stored("states", default=2)
    beat: int = stored("beat", default=2)  # steps
    tempo: int = stored("tempo", default=midi.USUAL_TEMPO)
    # whether it sustains notes; runs of format 1 ignore it
    pedal: bool = stored("pedal", default=False)

    @classmethod
    def infer(cls, inputs: Sequence[Any], options: Options) -> Self:
        """The coarsest grid on which nearly all notes start."""
        if midi.TICKS % options.get("beat", 1):
            raise UserError(f"beat must divide {midi.TICKS}, as 4, 6 and 12 do.")
        if not (paths := [input for input in inputs if isinstance(input, str)]):
            return cls(beat=options.get("beat", cls.beat), pedal=True)
        extra("mido", "music")
        scores = []
        for path in paths[:: 1 + len(paths) // 60]:
            with suppress(UserError):
                scores.append(midi.read_midi(path))
        starts = np.concatenate([[0], *(score.notes[:, 1] for score in scores)])
        fitting = (
            n for n in GRIDS if np.mean(abs(starts - (starts * n).round() / n) < 0.02) > GRIDS[n]
        )
        tempo = statistics.median_low([score.tempo for score in scores] or [cls.tempo])
        return cls(3, options.get("beat", next(fitting, USUAL_GRID)), tempo, pedal=True)

    def from_arguments(self, arguments: Sequence[str]) -> list[Any]:
        found = (inputs_of(read_music(Path(a))) if suffix(a) == ".json" else [a] for a in arguments)
        return [input for inputs in found for input in inputs]

    def decode(self, input: Any) -> Piece:
        """A MIDI file, or a list of steps that are lists of pitches. Nothing starts a new piece."""
        raise_if_unreadable(input)
        if isinstance(input, str | os.PathLike) and input:
            score = midi.read_midi(input, self.pedal)
            roll = midi.to_roll(score, self.beat, input).clip(max=self.states - 1)
            return Piece(roll, score.tempo, os.path.basename(input))
        try:
            steps = np.repeat(np.arange(len(input)), list(map(len, input)))
            pitches = np.array([pitch for step in input for pitch in step], float)
            if not np.isin(pitches, range(128)).all() or len(input) > midi.LONGEST:
                raise ValueError
        except (TypeError, ValueError):
            raise UserError(
                f"A piece is a MIDI file, or up to {midi.LONGEST:,} steps that are lists of "
                "pitches from 0 to 127."
            ) from None
        if len(pitches) and pitches.max() <= 1:
            raise UserError("A step lists the pitches that sound, not a 0 or 1 for each key.")
        roll = np.zeros((len(input), KEYS), np.int8)
        roll[steps, midi.keys_of(pitches, "A piece")] = HELD
        if self.states > STRUCK:
            roll[np.diff(roll, axis=0, prepend=OFF) > 0] = STRUCK
        return Piece(roll, self.tempo, "A piece" if len(roll) else "A new piece")

    def fingerprint(self, value: Piece) -> bytes:
        return np.packbits(value.roll).tobytes()

    def encode(self, values: Sequence[Piece]) -> Rows:
        """Each starts with a step of silence."""
        silence = np.zeros(KEYS, np.int8)
        return Padded([np.vstack([silence, value.roll]) for value in values], silence)

    def augmentation(self, settings: Settings) -> Augmentation:
        return Augmentation() if settings.augment == "none" else Transposition()

    def written(self, roll: Roll) -> dict[str, Any]:
        """Write a roll as a prediction: the pitches that sound at each step, and the new ones."""
        masks = {"prediction": roll != OFF} | (
            {"struck": roll == STRUCK} if self.states > 2 else {}
        )
        return {
            name: [(np.flatnonzero(step) + LOWEST).tolist() for step in mask]
            for name, mask in masks.items()
        }

    def whole(self, prompt: Piece, prediction: Mapping[str, Any]) -> Piece:
        """A prompt with its continuation."""
        roll = np.zeros((len(prediction["prediction"]), KEYS), np.int8)
        for name, state in (("prediction", HELD), ("struck", STRUCK)):
            for step, pitches in enumerate(prediction.get(name, ())):
                roll[step, np.array(pitches, int) - LOWEST] = state
        return prompt._replace(roll=np.vstack([prompt.roll, roll]))

    def to_midi(self, result: Mapping[str, Any]) -> bytes:
        """One of `predict`'s results as a MIDI file: its input, and then what was added."""
        piece = self.whole(self.decode(result["input"]), result)
        return midi.to_midi(piece.roll, self.beat, piece.tempo)

    def render(self, value: Piece) -> Rendering:
        return {"text": f"{value.name} ({len(value.roll):,} steps)"}

    def dummy_input(self) -> list[Any]:
        return []
