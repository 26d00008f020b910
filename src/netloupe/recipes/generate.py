"""The recipes of `generate`, for text and for music."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import nn

from netloupe.data.examples import Example
from netloupe.data.music.midi import KEYS
from netloupe.data.music.modality import Music
from netloupe.data.readers import GENERATE
from netloupe.data.text import subwords
from netloupe.data.text.prose import Prose
from netloupe.models.language import LanguageModel
from netloupe.models.music import MusicModel
from netloupe.nn import Cell
from netloupe.recipes import sequences
from netloupe.recipes.layers import check_augment, clamp, recurrent_layer, starting_bias
from netloupe.recipes.recipe import Defaults, Recipe
from netloupe.settings import Options, Settings
from netloupe.tasks.compose import Compose
from netloupe.tasks.generate import Generate
from netloupe.tasks.losses import smoothed_nll


def text_defaults(text: Prose, examples: Sequence[Example], options: Options) -> Defaults:
    """These were tuned on Tiny Shakespeare."""
    characters = max(1, sum(len(example.target) for example in examples))
    vocabulary = subwords.suitable_size(example.target for example in examples)
    chosen = sequences.subword_defaults(options, "characters", vocabulary)
    chosen["size"] = 128 if characters < 100_000 else 256 if characters < 500_000 else 384
    chosen |= dict(cell="lstm", layers=2, embedding=64, forget_bias=0.0, window=64)
    chosen |= dict(dropout=0.15, learning_rate=5e-3, label_smoothing=0.0, precision="auto")
    chosen["batch_size"] = clamp(characters // 4000, 2, 32)
    chosen["epochs"] = clamp(7_000_000 // characters, 2, 30)
    return chosen | dict(temperature=0.8, top_p=0.95, length=500)


def text_network(text: Prose, task: Generate, settings: Settings, cell: Cell | None) -> nn.Module:
    rnn = recurrent_layer(cell, settings.embedding, replace(settings, direction="forward"))
    model = LanguageModel(len(task.counts), rnn, settings.dropout, subwords.END)
    model.dense.bias.data = starting_bias(task.counts, settings.label_smoothing)
    return model


def music_defaults(music: Music, examples: Sequence[Example], options: Options) -> Defaults:
    """Those for few steps were tuned on the JSB chorales, and the others on Nottingham."""
    check_augment(options, music, "transpose")
    steps = max(1, sum(len(example.input.roll) for example in examples))
    chosen: Defaults = dict(beat=music.beat, augment="transpose", embedding=128, size=256, layers=1)
    chosen |= dict(cell="lstm", dropout=0.35) if steps < 50_000 else dict(cell="gru", dropout=0.1)
    chosen |= dict(forget_bias=0.0, learning_rate=6e-3, precision="auto", batch_size=8)
    chosen["epochs"] = clamp(5_000_000 // steps, 3, 40)
    return chosen | dict(temperature=0.8, length=64 * music.beat)


def music_network(music: Music, task: Compose, settings: Settings, cell: Cell | None) -> nn.Module:
    rnn = recurrent_layer(cell, settings.embedding, replace(settings, direction="forward"))
    model, nll = MusicModel(rnn, KEYS, music.states, settings.dropout), smoothed_nll(task.counts)
    model.dense.bias.data = torch.tensor(nll[:, :1] - nll[:, 1:]).float().flatten()
    return model


RECIPES: list[Recipe] = [
    Recipe(GENERATE, Prose, Generate, text_defaults, text_network),
    Recipe(GENERATE, Music, Compose, music_defaults, music_network),
]
