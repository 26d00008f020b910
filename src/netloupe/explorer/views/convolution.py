"""A lesson on convolution, with the picture and the kernels of the session."""

import torch
from torch import Tensor
from torch.nn import functional

from netloupe import probe
from netloupe.explorer.params import Params, Response
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.sessions.lessons import LessonSession
from netloupe.explorer.view import CONVOLUTIONAL, View
from netloupe.explorer.views.maps import convolution_layers, reads_pictures

SIDES = 6, 8, 12, 16, 24, 32, 48
MOST_LEARNED, LARGEST_KERNEL = 64, 11


def lesson(session: Session, params: Params) -> Response:
    """Return the picture at small sizes, stretched from 0 to 1, and the first layer's kernels."""
    pictured = session if session.has_pictures else LessonSession()
    x = pictured.traced(params if pictured is session else {}).x[0]
    colour = torch.from_numpy(pictured.pixels(x)).permute(2, 0, 1).expand(3, -1, -1) / 255
    pictures = [functional.adaptive_avg_pool2d(colour, side) for side in SIDES]
    first = next(iter(convolution_layers(session.graph).values()), None)
    kernels = None if first is None else probe.filters(first.module).kernels[:MOST_LEARNED]
    fits = (
        kernels is not None
        and kernels.shape[1] in (1, 3)
        and kernels.dim() <= 4
        and kernels.shape[2] == kernels.shape[-1] <= LARGEST_KERNEL
    )
    return {
        "colour": [_stretched(picture) for picture in pictures],
        "grey": [_stretched(picture.mean(0, keepdim=True)) for picture in pictures],
        "learned": {"layer": first.name, "kernels": kernels} if first and fits else None,
    }


def _stretched(picture: Tensor) -> Tensor:
    """Stretch to two decimals, so that the page shows exactly the numbers that it multiplies."""
    low, high = picture.aminmax()
    return ((picture - low) / (high - low) if high > low else picture).round(decimals=2)


VIEW = View("Convolution", CONVOLUTIONAL, reads_pictures, [lesson])
