"""A clip frame by frame, with what the network makes of each."""

import torch
from torch import Tensor, nn

from netloupe.data.image.readers import data_url
from netloupe.explorer.params import Params, Response, layer_param
from netloupe.explorer.sessions.base import Session, subsample
from netloupe.explorer.sessions.run import RunSession
from netloupe.explorer.sessions.traced import TracedInput
from netloupe.explorer.view import ANSWER, Prefetch, Prefetches, Saved, View
from netloupe.explorer.views.gates import gate, recurs, saved_gates, saved_layers, sequence
from netloupe.explorer.wire import Quantised
from netloupe.models.classifiers import SequenceClassifier

LAYERS, CHANNELS, CLASSES = 8, 12, 6  # that are offered, at most


def is_film(session: Session) -> bool:
    return session.has_frames and recurs(session)


def _is_activation(module: nn.Module) -> bool:
    """torch and timm both keep their activations in a Python module that is named so."""
    return "activation" in type(module).__module__


def frame_layers(session: Session, traced: TracedInput) -> dict[str, Tensor]:
    """Return (frames, channels, rows, columns) activations of the CNN, spread over its depth."""
    cnn = session.parts.cnn
    prefix = next((f"{name}." for name, m in session.model.named_modules() if m is cnn), None)
    calls = {
        name.removeprefix(prefix): call
        for name, call in traced.calls.items()
        if prefix and name.startswith(prefix)
        if getattr(call.output, "ndim", 0) == 4 and call.output.shape[3] > 1
    }
    names = [name for name, call in calls.items() if _is_activation(call.module)] or list(calls)
    return {name: calls[name].output for name in subsample(names, LAYERS)}


def film(session: RunSession, params: Params) -> Response:
    """Return the frames, and a classifier's probabilities had the clip ended at each."""
    traced, model, decoder = session.traced(params), session.model, session.parts.decoder
    frames, layers = session.modality.frames_of(traced.value), frame_layers(session, traced)
    response = {
        "pictures": [data_url(frame, lossless=False) for frame in frames],
        "shape": frames.shape[1:3],
        "layers": {name: min(CHANNELS, values.shape[1]) for name, values in layers.items()},
        "recurrent": [name for name in session.recurrent_names if not session.is_in(decoder, name)],
    }
    if session.classes and isinstance(model, SequenceClassifier):
        vectors = traced.output_of(model.encoder)[0]
        ends = torch.arange(1, vectors.shape[1] + 1, device=vectors.device)
        with torch.no_grad():
            probs = model.logits(vectors.expand(len(ends), -1, -1), ends).softmax(1).T.cpu()
        listed = probs.amax(1).argsort(descending=True)[:CLASSES].sort().values
        response["verdict"] = {
            "best": [session.label(i) for i in session.choose(probs.T.log()).tolist()],
            "names": [session.label(i) for i in listed.tolist()],
            "probs": probs[listed],
        }
    return response


def frame_maps(session: Session, params: Params) -> Response:
    """Return (channels, frames, rows, columns) of a layer's channels that change most in time."""
    values = layer_param(params, frame_layers(session, session.traced(params)))
    change = values.nan_to_num(0, 0, 0).var(0, correction=0).mean((1, 2))
    channels = change.argsort(descending=True, stable=True)[:CHANNELS]
    return {"channels": channels.tolist(), "values": Quantised(values[:, channels].transpose(0, 1))}


def saved_maps(session: Session, traced: TracedInput) -> Prefetches:
    return [Prefetch(frame_maps, {"layer": name}, 1) for name in frame_layers(session, traced)]


REQUESTS = film, frame_maps, sequence, gate
SAVED: Saved = [Prefetch(film), saved_maps, saved_layers, saved_gates]
VIEW = View("Frame by frame", ANSWER, is_film, REQUESTS, SAVED, preview_rank=1)
