"""The networks that `--model` names for pictures, and the settings that suit each."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from torch import nn

from netloupe.errors import UserError
from netloupe.models.classics import CLASSICS, LEAST_SIDE, classic
from netloupe.models.encoders.images import convolutions, dense_layers
from netloupe.models.pretrained import timm_backbone, timm_config
from netloupe.settings import Settings, pretrained_name

FEW = 2000  # pictures
MOST_ENLARGEMENT = 4  # of small pictures for a pretrained network: more costs time and adds nothing


def shrunk(height: float, width: float, given: Mapping[str, Any]) -> tuple[int, int]:
    """The same shape with `image_size` squared pixels. By default nothing is enlarged."""
    scale = given.get("image_size", Settings.image_size) / math.sqrt(height * width)
    scale = scale if "image_size" in given else min(1, scale)
    return max(1, round(height * scale)), max(1, round(width * scale))


def pretrained_statistics(name: str) -> list[list[float]]:
    """The mean and the deviation of each channel, for pixels from 0 to 255."""
    config = timm_config(name)
    return [[255 * value for value in config[key]] for key in ("mean", "std")]


def pretrained_side(name: str, own: float, count: int, given: Mapping[str, Any]) -> int:
    """The side of the square that a pretrained network gets, for `count` pictures of side `own`.

    A few pictures can afford the larger size at which many networks score best.
    """
    config = timm_config(name)
    side: int = config["input_size"][-1]
    if not config["fixed_input_size"]:
        if count < FEW and config.get("test_input_size"):
            side = config["test_input_size"][-1]
        return int(given.get("image_size", min(side, max(LEAST_SIDE, MOST_ENLARGEMENT * own))))
    if given.get("image_size", side) != side:
        raise UserError(f"timm:{name} takes only pictures of {side} pixels. Leave out image_size.")
    return side


def defaults(count: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """For `count` training pictures."""
    model = given.get("model", "cnn")
    if {"mask", "warp", "transpose"} & set(given.get("augment", "").split(",")):
        raise UserError("For images, augment takes auto, none, crop, flip, scale and rotate.")
    chosen: dict[str, Any] = {
        "model": model,
        "precision": "float32" if model == "feedforward" else "auto",
        "batch_size": max(8, min(128, 2 ** int(math.log2(max(1, count // 16))))),
        "epochs": max(2, min(40, 300_000 // max(1, count))),
    }
    augmented = {
        "augment": "auto",
        "shift": 1 / 8 if count < 20_000 else 1 / 16,  # few pictures are seen often
    }
    if model == "cnn":
        return chosen | augmented | {"size": 32, "pooling": "max", "dropout": 0.2}
    if model == "feedforward":
        return chosen | augmented | {"size": 512, "layers": 2, "dropout": 0.2}
    if model in CLASSICS:  # those that need dropout have their own
        rate = 1e-4 if model == "vgg16" else 1e-3  # sixteen layers with no normalisation
        return chosen | augmented | {"dropout": 0.0, "learning_rate": rate}
    if not pretrained_name(model):
        raise UserError(
            f"There is no model {model!r} for images. Use cnn, feedforward, timm:NAME or one of "
            f"{', '.join(CLASSICS)}."
        )
    if given.get("freeze"):
        return chosen | {"freeze": True, "dropout": 0.2}
    rate = float(f"{min(3e-4, max(1e-5, count * 1e-7)):.1g}")  # few pictures justify little change
    tuned = {"freeze": False, "dropout": 0.2, "learning_rate": rate}
    lengths = {
        "batch_size": 16 if count < FEW else 32,
        "epochs": max(1, min(10, 8000 // max(1, count))),
    }
    return chosen | augmented | tuned | lengths


def network(shape: tuple[int, int, int], settings: Settings) -> tuple[dict[str, nn.Module], int]:
    """Named layers for standardised pictures of `shape`, and the number of features they give."""
    if settings.model == "cnn":
        return convolutions(shape, settings.size, settings.pooling)
    if settings.model == "feedforward":
        return dense_layers(math.prod(shape), settings.size, settings.layers), settings.size
    channels, *size = shape
    if name := pretrained_name(settings.model):
        body, wanted = timm_backbone(name), [settings.image_size] * 2
        width = getattr(body, "head_hidden_size", None) or body.num_features
    else:
        body, wanted = classic(settings.model, 1, channels), size
        if settings.model != "lenet5":
            wanted = [max(side, LEAST_SIDE) for side in size]
        last, dense = [(n, m) for n, m in body.named_modules() if isinstance(m, nn.Linear)][-1]
        body.set_submodule(last, nn.Identity())  # the task brings the last layer
        width = dense.in_features
    resize = {} if wanted == size else {"resize": nn.Upsample(tuple(wanted), mode="bilinear")}
    return {**resize, "backbone": body}, int(width)  # type: ignore[arg-type]
