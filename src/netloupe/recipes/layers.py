"""Pieces that the recipes of several tasks build their networks and defaults from."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from netloupe.data.modality import Modality
from netloupe.errors import UserError
from netloupe.models.base import Encoder
from netloupe.models.encoders.recurrent import RecurrentEncoder
from netloupe.nn import Cell, Recurrent
from netloupe.nn.replica import favour_keeping
from netloupe.recipes.recipe import Defaults
from netloupe.settings import Options, Settings

BIDIRECTIONAL_LSTM: Defaults = dict(cell="lstm", direction="both", forget_bias=0.0)


def clamp(value: int, low: int, high: int) -> int:
    return max(low, min(high, value))


def check_augment(options: Options, modality: Modality, *names: str) -> None:
    """Refuse an augmentation that the modality does not have."""
    allowed = "auto", "none", *names
    if not set(options.get("augment", "auto").split(",")) <= set(allowed):
        raise UserError(f"For {modality.noun}, augment takes {', '.join(allowed)}.")


def starting_bias(counts: Sequence[int], smoothing: float) -> Tensor:
    """Return logits of how common each choice is. Without them, the first steps saturate states."""
    frequencies = torch.tensor(counts).clamp(min=0.01) / sum(counts)
    logits = ((1 - smoothing) * frequencies + smoothing / len(counts)).log()
    return logits - logits.mean()


def recurrent_layer(cell: Cell | None, inputs: int, settings: Settings, **sizes: int) -> Recurrent:
    """Build the layer that the settings describe, for (batch, time, inputs)."""
    assert cell is not None, "the recipe's defaults must name a cell"
    layer = Recurrent(
        cell,
        inputs,
        settings.size,
        settings.layers,
        batch_first=True,
        dropout=settings.dropout,
        bidirectional=settings.direction == "both",
        sizes=sizes,
    )
    favour_keeping(layer, settings.forget_bias)
    return layer


def recurrent_encoder(stem: Encoder, cell: Cell | None, settings: Settings) -> RecurrentEncoder:
    """Add layers that are as wide as the stem, over both directions together."""
    size = max(1, stem.width // 2) if settings.direction == "both" else stem.width
    one_layer = replace(settings, size=size, layers=1)
    layers = [recurrent_layer(cell, stem.width, one_layer) for _ in range(settings.layers)]
    return RecurrentEncoder(stem, layers, settings.dropout)
