"""The recipes of `transcribe`."""

from collections.abc import Sequence

from torch import nn

from netloupe.data.audio.modality import Audio
from netloupe.data.examples import Example
from netloupe.data.ink.modality import Strokes
from netloupe.data.readers import TRANSCRIBE
from netloupe.data.signals import Signal
from netloupe.models.encoders.signals import STRIDES
from netloupe.models.transcriber import Transcriber
from netloupe.nn import Cell
from netloupe.recipes import sequences
from netloupe.recipes.layers import clamp, recurrent_encoder
from netloupe.recipes.recipe import Defaults, Recipe
from netloupe.settings import Options, Settings
from netloupe.tasks.transcribe import Transcribe, frames_per_step

STEPS_TO_SPARE = 1.6  # steps for each character, which all but a few examples must have


def defaults(signal: Signal, examples: Sequence[Example], options: Options) -> Defaults:
    """These were tuned on AN4's speech and UNIPEN's words, which both have closed vocabularies."""
    frames = max(1, sum(len(example.input.frames) for example in examples))
    chosen = sequences.signal_defaults(signal, examples, options)
    chosen |= dict(size=192 if frames > 100_000 else 96, layers=3, stride=_stride(examples))
    chosen |= dict(augment=",".join(signal.augmentations), beam=16, lexicon=True, metric="auto")
    chosen["batch_size"] = clamp(len(examples) // 64, 4, 32)
    return chosen | dict(epochs=clamp(20_000_000 // frames, 5, 100))


def _stride(examples: Sequence[Example]) -> int:
    """Return the largest stride that leaves most texts steps to spare, and loses none."""
    rooms = sorted(room for room in map(frames_per_step, examples) if room >= 1) or [1]
    limit = min(8, rooms[0], rooms[len(rooms) // 50] / STEPS_TO_SPARE)
    return max(stride for stride in STRIDES if stride == 1 or stride <= limit)


def network(signal: Signal, task: Transcribe, settings: Settings, cell: Cell | None) -> nn.Module:
    encoder = recurrent_encoder(sequences.signal_encoder(signal, settings), cell, settings)
    return Transcriber(encoder, len(task.alphabet))


RECIPES: list[Recipe] = [
    Recipe(TRANSCRIBE, Audio, Transcribe, defaults, network),
    Recipe(TRANSCRIBE, Strokes, Transcribe, defaults, network),
]
