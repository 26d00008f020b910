"""From a picture to the tensor that someone else's model takes, and back to a picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from netloupe.data.image.readers import Pixels, upright
from netloupe.errors import UserError
from netloupe.probe.tracing.running import evaluating, first_tensor, run

PHOTOS = {"flower.jpg": "vultilion", "china.jpg": "danielbuechele"}  # which scikit-learn ships
USUAL_SIDES = 224, 32, 28, 64, 96, 128, 256, 299
LARGEST_OWN_SIZE = 320
DRAFT = 1024  # a photograph need not be decoded at more than this


def photo(index: int) -> tuple[Path, str]:
    """Return a sample photograph, and its credit."""
    file, author = list(PHOTOS.items())[index]
    path = distribution("scikit-learn").locate_file(f"sklearn/datasets/images/{file}")
    return Path(str(path)), f"Photograph by {author} on Flickr, CC BY 2.0"


@dataclass(frozen=True)
class Preprocessing:
    transform: Callable[[Image.Image], Any]
    note: str  # what the page says of it
    channels: int = 3
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None

    def __call__(self, input: Any) -> Tensor:
        image = upright(input, "L" if self.channels == 1 else "RGB", DRAFT)
        try:
            x = torch.as_tensor(self.transform(image))
        except Exception as error:  # the user's own code
            raise UserError(f"preprocess failed: {type(error).__name__}: {error}") from error
        return x[0] if x.dim() == 4 else x


def plain(channels: int, height: int, width: int) -> Preprocessing:
    def transform(image: Image.Image) -> Tensor:
        pixels = np.array(image.resize((width, height), Image.Resampling.BILINEAR))
        return torch.from_numpy(pixels).view(height, width, -1).permute(2, 0, 1) / 255

    note = f"Resized to {height} × {width}, with values from 0 to 1."
    return Preprocessing(transform, note, channels)


def picture_channels(model: nn.Module) -> int | None:
    """Return the channels of the first convolution's input, if they are grey or colour."""
    first = next((m for m in model.modules() if isinstance(m, nn.Conv2d)), None)
    return first.in_channels if first and first.in_channels in (1, 3) else None


def fitted(model: nn.Module, channels: int, picture: Any) -> Preprocessing:
    """Keep a small picture's size if the model runs on it, or else take the first usual one."""
    shape, squares = upright(picture, "L", DRAFT).size[::-1], [(s, s) for s in USUAL_SIDES]
    problems = []
    for size in [shape, *squares] if max(shape) <= LARGEST_OWN_SIZE else squares:
        try:
            output = first_tensor(try_on(model, torch.zeros(channels, *size)))
        except UserError as error:
            problems.append(error)
            continue
        if output is None or output.dim() < 2 or len(output) == 1:  # view(-1, n) hides a wrong size
            return plain(channels, *size)
    problem = problems[0] if problems else "The model's output is not a batch of one."
    raise UserError(
        f"{problem} Squares of {', '.join(map(str, USUAL_SIDES))} pixels fail too. Give it a "
        "`preprocess` function, from a Pillow image to the tensor that it takes."
    )


def try_on(model: nn.Module, picture: Tensor) -> Any:
    """Return the model's output for one picture, or raise a `UserError`."""
    with evaluating(model):
        return run(model, [like_weights(picture[None], model)])


def like_weights(x: Tensor, model: nn.Module) -> Tensor:
    """Move a tensor to the model's device, and cast its floats to the weights' type."""
    weight = next(model.parameters(), x)
    dtype = weight.dtype if x.is_floating_point() and weight.is_floating_point() else x.dtype
    return x.to(dtype).to(weight.device)


def as_pixels(x: Tensor, undo: Preprocessing | None = None) -> Pixels:
    """Values that are neither bytes nor from 0 to 1 are stretched to fill that range."""
    x = x.detach().cpu()[:3]
    if x.dtype != torch.uint8:
        x = x.float().nan_to_num(0, 0, 0)
        if undo and undo.mean is not None and undo.std is not None:
            mean, std = (torch.as_tensor(v).view(-1, 1, 1) for v in (undo.mean, undo.std))
            x = x * std + mean
        elif x.min() < 0 or x.max() > 1:
            x = (x - x.min()) / (x.max() - x.min()).clamp(min=1e-30)
        x = (255 * x).round().clamp(0, 255).to(torch.uint8)
    return (x if len(x) == 3 else x[:1]).permute(1, 2, 0).contiguous().numpy()
