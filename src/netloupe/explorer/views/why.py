"""Why a classifier of pictures gave its answer."""

from torch import Tensor

from netloupe import probe
from netloupe.errors import UserError
from netloupe.explorer.params import Params, Response, int_param
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.sessions.traced import TracedInput
from netloupe.explorer.view import ANSWER, Prefetch, Prefetches, View
from netloupe.explorer.views.maps import as_planes, landmarks
from netloupe.explorer.wire import Quantised

LISTED = 5  # the likeliest classes, which are shown beside the chosen one


def classifies_pictures(session: Session) -> bool:
    if session.has_run and not session.has_pictures:
        return False
    traced = session.traced({})
    is_one_image = "image" in session.rendered_keys and len(traced.inputs) == 1
    return is_one_image and traced.x.dim() == 4 and traced.scores is not None


def _scores(traced: TracedInput) -> Tensor:
    if traced.scores is None:
        raise UserError("This needs a classifier: a model whose output is (batch, classes).")
    return traced.scores


def likeliest(session: Session, traced: TracedInput) -> list[int]:
    """Return the predicted class, and then the likeliest others."""
    ranked = _scores(traced).argsort(descending=True, stable=True)[:LISTED].tolist()
    return list(dict.fromkeys([int(session.choose(_scores(traced))), *ranked]))[:LISTED]


def why(session: Session, params: Params) -> Response:
    """Return Grad-CAM for a `target` class, and the last steps to that class's probability."""
    traced, model, read_scores = session.traced(params), session.model, session.read_scores
    scores, top = _scores(traced), likeliest(session, traced)
    target = int_param(params, "target", len(scores), top[0])
    layers = list(landmarks(session.model_graph(traced)).values())
    cams = probe.grad_cam(model, traced.x, layers, target, read_scores) if layers else {}
    return {
        "target": target,
        "cams": [{"layer": n, "values": Quantised(as_planes(v[None]))} for n, v in cams.items()],
        "last": layers[-1].map_shape if layers else None,
        "evidence": probe.evidence(model, traced.x, target, read_scores),
        "scores": scores,
        "listed": [{"index": i, "label": session.label(i)} for i in dict.fromkeys([*top, target])],
    }


def saved(session: Session, traced: TracedInput) -> Prefetches:
    yield Prefetch(why)
    yield from (Prefetch(why, {"target": target}, 1) for target in likeliest(session, traced))


VIEW = View("Why this class", ANSWER, classifies_pictures, [why], [saved], preview_rank=1)
