"""What a convolutional network has learned, as the examples show it: filters and embeddings."""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch import Tensor, nn

from netloupe import probe
from netloupe.data.image.readers import data_url
from netloupe.errors import UserError
from netloupe.explorer.params import Params, named
from netloupe.explorer.run_subject import RunSession
from netloupe.explorer.subjects import Session
from netloupe.explorer.views.maps import as_planes, convolution_layers, landmarks
from netloupe.explorer.wire import Coarse

SLICES = 9  # input channels that stand for a deep filter
PATCHES = 8
FEWEST_POINTS = 6


def filters(subject: Session, params: Params) -> dict[str, Any]:
    """A layer's kernels. A filter with many input channels is shown by its heaviest few."""
    layer = named(params, convolution_layers(subject.usual))
    found = probe.filters(layer.module)
    kernels, count = found.kernels, found.kernels.shape[1]
    most = SLICES if kernels[0, 0].numel() > 1 else 4 * SLICES
    weights = kernels.flatten(2).norm(dim=2)
    slices = (
        weights.topk(most).indices if count > most else torch.arange(count).expand(weights.shape)
    )
    shown = kernels[torch.arange(len(kernels))[:, None], slices]
    return {
        **found._asdict(),
        "kernels": Coarse(as_planes(shown.flatten(0, 1)).unflatten(0, shown.shape[:2])),
        "shape": kernels.shape,
        "colour": count == 3 and layer.depth == 1 and kernels.dim() == 4,
    }


def patches(subject: Session, params: Params) -> dict[str, Any]:
    """For each filter of a layer, the units in the sampled examples that it excites most."""
    if not subject.examples:
        raise UserError(subject.no_examples)
    found = subject.once(
        "patches",
        lambda: probe.top_patches(subject.model, subject.batches(subject.sample), PATCHES),
    )
    return named(params, found)._asdict()


def gallery(subject: Session, params: Params) -> dict[str, Any]:
    """The sampled examples, as the model gets them."""

    def picture(index: int) -> dict[str, Any]:
        value, truth, source, _ = subject.examples[index]
        image = data_url(subject.pixels(subject.batch([value])[0][0]), lossless=False)
        return {"example": index, "image": image, "truth": truth, "source": source}

    return {"pictures": list(map(picture, subject.sample)), "of": len(subject.examples)}


def transfer(subject: Session, params: Params) -> dict[str, Any]:
    """The sampled examples as points in a plane, at several depths, before and after training."""
    if not subject.examples:
        raise UserError(subject.no_examples)
    if len(subject.sample) < FEWEST_POINTS:
        raise UserError(f"A projection needs {FEWEST_POINTS} or more examples.")
    return subject.once("transfer", lambda: _project(subject))


def _networks(subject: Session) -> dict[str, nn.Module]:
    if not isinstance(subject, RunSession):
        return {"source": subject.model}
    if subject.run.source is None:
        return {"source" if subject.pipeline.settings.freeze else "trained": subject.model}
    source = copy.deepcopy(subject.model)
    source.get_submodule("backbone").load_state_dict(subject.run.source)
    return {"source": source, "fine-tuned": subject.model}


def _project(subject: Session) -> dict[str, Any]:
    found = subject.usual
    names = [layer.name for layer in landmarks(found)]
    vectors = [layer for layer in found.steps if len(layer.shape) == 2]
    deepest = max((layer.depth for layer in vectors), default=0)
    reached = found.layers[names[-1]].depth if names else -1
    # The scores are left out: a source network has none for these classes.
    names += {v.depth: v.name for v in vectors if reached < v.depth < deepest}.values()
    truths = [subject.examples[i].target for i in subject.sample]
    classes = sorted({truth for truth in truths if truth is not None})
    labels = torch.tensor([classes.index(truth) for truth in truths]) if classes else None
    networks: dict[str, list[dict[str, Any]]] = {}
    guides: list[Tensor] = []  # the first network's points, to which the second's are turned
    for title, model in _networks(subject).items():
        embedded = probe.embeddings(model, subject.batches(subject.sample), names)
        points: list[Tensor] = []
        for i, name in enumerate(names):
            like = guides[i] if guides else points[-1] if points else None
            points.append(probe.project(embedded[name], like))
        guides = points
        networks[title] = [
            {
                "points": plane,
                "width": embedded[name].shape[1],
                "separation": None if labels is None else probe.separation(embedded[name], labels),
            }
            for name, plane in zip(names, points, strict=True)
        ]
    chance = None if labels is None else float(labels.bincount().max() / len(labels))
    return {"layers": names, "networks": networks, "classes": classes, "chance": chance}
