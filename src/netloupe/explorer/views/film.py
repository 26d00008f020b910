"""A clip frame by frame, with what the network makes of each."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from netloupe.data.image.readers import data_url
from netloupe.explorer.params import Params, named
from netloupe.explorer.run_subject import RunSession
from netloupe.explorer.specimens import TracedInput
from netloupe.explorer.subjects import spread
from netloupe.explorer.wire import Coarse
from netloupe.models.classifiers import SequenceClassifier

LAYERS, CHANNELS, CLASSES = 8, 12, 6  # that are offered, at most


def frame_layers(specimen: TracedInput) -> dict[str, Tensor]:
    """The (frames, channels, rows, columns) outputs of activations, spread over the depth."""
    found = {
        name.partition("frames.")[2]: call.output
        for name, call in specimen.seen.items()
        if "frames." in name and getattr(call.output, "ndim", 0) == 4 and call.output.shape[3] > 1
    }
    names = [name for name in found if "relu" in name or "act" in name] or list(found)
    return {names[i]: found[names[i]] for i in spread(len(names), LAYERS)}


def film(subject: RunSession, params: Params) -> dict[str, Any]:
    """The frames, and a classifier's probabilities had the clip ended at each."""
    specimen, model = subject.specimen(params), subject.model
    found: dict[str, Any] = {
        "pictures": [data_url(frame, lossless=False) for frame in specimen.value.frames],
        "shape": specimen.value.frames.shape[1:3],
        "layers": {
            name: min(CHANNELS, maps.shape[1]) for name, maps in frame_layers(specimen).items()
        },
    }
    if isinstance(model, SequenceClassifier):
        vectors = specimen.seen["encoder"].output[0]
        ends = torch.arange(1, vectors.shape[1] + 1, device=vectors.device)
        with torch.no_grad():
            shares = model.logits(vectors.expand(len(ends), -1, -1), ends).softmax(1).T.cpu()
        listed = shares.amax(1).argsort(descending=True)[:CLASSES].sort().values
        found["verdict"] = {
            "best": [subject.label(i) for i in shares.argmax(0).tolist()],
            "names": [subject.label(i) for i in listed.tolist()],
            "shares": shares[listed],
        }
    return found


def frame_maps(subject: RunSession, params: Params) -> dict[str, Any]:
    """(channels, frames, rows, columns) of the channels of a layer that change most in time."""
    maps = named(params, frame_layers(subject.specimen(params)))
    change = maps.nan_to_num(0, 0, 0).var(0, correction=0).mean((1, 2))
    channels = change.argsort(descending=True, stable=True)[:CHANNELS]
    return {"channels": channels.tolist(), "values": Coarse(maps[:, channels].transpose(0, 1))}
