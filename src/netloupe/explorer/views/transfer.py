"""The examples in a plane at each depth, before and after fine-tuning."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from netloupe import probe
from netloupe.errors import UserError
from netloupe.explorer.params import Params, Response
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.view import TRAINING, View
from netloupe.explorer.views.filters import gallery
from netloupe.explorer.views.maps import landmarks
from netloupe.models.base import parts_of

FEWEST_POINTS = 6


def embeds_pictures(session: Session) -> bool:
    has_labels = session.classes is not None or not session.has_run
    return session.has_pictures and has_labels and not session.is_lesson


def transfer(session: Session, params: Params) -> Response:
    """Project the sampled examples onto a plane, at several depths."""
    if not session.examples:
        raise UserError(session.no_examples)
    if len(session.sample) < FEWEST_POINTS:
        raise UserError(f"A projection needs {FEWEST_POINTS} or more examples.")
    return session.cached("transfer", lambda: _project(session))


def _networks(session: Any) -> dict[str, nn.Module]:
    """Return the network before and after training, as far as they differ and are known."""
    if not session.has_run:
        return {"source": session.model}
    if session.run.source is None:
        return {"source" if session.pipeline.settings.freeze else "trained": session.model}
    source = copy.deepcopy(session.model)
    (parts_of(source).backbone or source).load_state_dict(session.run.source)
    return {"source": source, "fine-tuned": session.model}


def _project(session: Session) -> dict[str, Any]:
    graph = session.graph
    names = list(landmarks(graph))
    vectors = [layer for layer in graph.steps if len(layer.shape) == 2]
    deepest = max((layer.depth for layer in vectors), default=0)
    reached = graph.layers[names[-1]].depth if names else -1
    # The scores are left out: a source network has none for these classes.
    names += {v.depth: v.name for v in vectors if reached < v.depth < deepest}.values()
    truths = [session.examples[i].target for i in session.sample]
    classes = sorted({truth for truth in truths if truth is not None})
    labels = torch.tensor([classes.index(truth) for truth in truths]) if classes else None
    networks: dict[str, list[dict[str, Any]]] = {}
    guides: list[Tensor] = []  # the first network's points, to which the second's are turned
    for title, model in _networks(session).items():
        embedded = probe.embeddings(model, session.batches(session.sample), names)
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


VIEW = View("Transfer learning", TRAINING, embeds_pictures, [transfer, gallery], of_input=False)
