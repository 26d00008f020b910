"""A convolution's kernels, and the patches in the examples that excite each most."""

from functools import partial
from typing import Any

import torch

from netloupe import probe
from netloupe.data.image.readers import data_url
from netloupe.errors import UserError
from netloupe.explorer.params import Params, Response, layer_param
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.view import INSIDE, Saved, View, once
from netloupe.explorer.views.maps import (
    SAVED_CONVOLUTIONS,
    as_planes,
    convolution_layers,
    each_layer,
    has_maps,
    maps,
    network,
    reads_pictures,
)
from netloupe.explorer.wire import Quantised

SLICES = 9  # input channels that stand for a deep filter
PATCHES = 8


def filters(session: Session, params: Params) -> Response:
    """Return a layer's kernels. A filter with many input channels is shown by its heaviest few."""
    layer = layer_param(params, convolution_layers(session.graph))
    measured = probe.filters(layer.module)
    kernels, count = measured.kernels, measured.kernels.shape[1]
    most = SLICES if kernels[0, 0].numel() > 1 else 4 * SLICES
    slices = kernels.flatten(2).norm(dim=2).topk(most).indices if count > most else None
    shown = kernels if slices is None else kernels[torch.arange(len(kernels))[:, None], slices]
    return {
        **measured._asdict(),
        "kernels": Quantised(as_planes(shown.flatten(0, 1)).unflatten(0, shown.shape[:2])),
        "shape": kernels.shape,
        "colour": count == 3 and layer.depth == 1 and kernels.dim() == 4,
    }


def patches(session: Session, params: Params) -> Response:
    """Find, for each filter of a layer, the units in the sampled examples that it excites most."""
    if not session.examples:
        raise UserError(session.no_examples)
    search = partial(probe.top_patches, session.model, session.batches(session.sample), PATCHES)
    return layer_param(params, session.cached("patches", search))._asdict()


def gallery(session: Session, params: Params) -> Response:
    """Return the sampled examples, as the model gets them."""

    def picture(index: int) -> dict[str, Any]:
        value, truth, source, _ = session.examples[index]
        image = data_url(session.pixels(session.batch([value])[0][0]), lossless=False)
        return {"example": index, "image": image, "truth": truth, "source": source}

    return {"pictures": list(map(picture, session.sample)), "of": len(session.examples)}


def has_filters(session: Session) -> bool:
    return reads_pictures(session) and has_maps(session)


KERNELS = [each_layer(once(handler), convolution_layers) for handler in (filters, patches)]
SAVED: Saved = *SAVED_CONVOLUTIONS, once(gallery), *KERNELS
VIEW = View("Filters", INSIDE, has_filters, [network, maps, filters, patches, gallery], SAVED)
