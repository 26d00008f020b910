"""What a network that writes looks at, considers and expects."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from netloupe.data.text.subwords import END
from netloupe.errors import UserError
from netloupe.explorer.params import Params, among, whole
from netloupe.explorer.subjects import Session
from netloupe.explorer.wire import MOST_NUMBERS, Coarse
from netloupe.explorer.writers import TranslatorSession, WriterSession
from netloupe.models.decoding.beam import Branch
from netloupe.probe.recurrent.attention import attended

# What the controls offer.
WIDTHS = 1, 2, 3, 5, 8
TEMPERATURES, TOP_PS, SEEDS = (0.2, 0.5, 0.8, 1, 1.3, 2), (0.5, 0.8, 0.9, 0.95, 1), 1000
LISTED = 10  # of the likeliest next tokens


def attention(subject: TranslatorSession, params: Params) -> dict[str, Any]:
    """Each layer's weights as (heads, output, source). A picture's source is a `grid` of cells."""
    specimen = subject.specimen(params)
    said, found = subject.said([specimen.value])[0], attended(subject.model, *specimen.inputs)
    if sum(weights.numel() for weights in found.values()) > MOST_NUMBERS:
        raise UserError("That is too long for the page. Use netloupe.probe.attended in Python.")
    shares = specimen.seen[""].output[0].softmax(-1)
    maps = specimen.seen.get("encoder.stem.maps")
    return {
        "source": subject.tokens(specimen.value),
        "grid": maps and (list(maps.output.shape[2:]) or [1, 1]),
        "output": list(map(subject.label, said)),
        "probabilities": shares[range(len(said)), said].tolist(),
        "layers": [{"name": name, "weights": weights[0]} for name, weights in found.items()],
    }


def beam(subject: TranslatorSession, params: Params) -> dict[str, Any]:
    """Each step's branches in a search of some `width`, and the hypotheses that it ends with."""
    own = subject.pipeline.settings.beam
    widths = tuple(sorted({*WIDTHS, own}))
    width = int(among({"width": own, **params}, "width", widths))
    batch, steps = subject.eval_batch(subject.specimen(params).value), list[list[Branch]]()
    batch = replace(batch, settings=replace(batch.settings, beam=width))
    hypotheses = subject.task.search(batch, steps)[0]
    return {
        "widths": widths,
        "width": width,
        "end": END,
        "steps": [[{**b._asdict(), "text": subject.label(b.token)} for b in s] for s in steps],
        "hypotheses": [
            {**h._asdict(), "merit": h.merit, "text": subject.task.subwords.decode(h.tokens)}
            for h in hypotheses
        ],
    }


def surprise(subject: WriterSession, params: Params) -> dict[str, Any]:
    """Each token's surprise in nats, and the likeliest tokens before each and after the last.

    At a temperature T, a token's probability is exp(its score / T - that step's total).
    """
    specimen = subject.specimen(params)
    scores, tokens = specimen.seen[""].output[0].log_softmax(-1), specimen.inputs[0][0, 1:]
    best, settings = scores.topk(LISTED), subject.pipeline.settings
    temperatures = _offered(TEMPERATURES, settings.temperature)
    return {
        "pieces": subject.show(specimen.value)["words"][1:],
        "tokens": tokens.tolist(),
        "surprises": -scores[range(len(tokens)), tokens],
        "likeliest": best.indices.tolist(),
        "scores": best.values,
        "names": {token: subject.label(token) for token in best.indices.unique().tolist()},
        "temperatures": temperatures,
        "top_ps": _offered(TOP_PS, settings.top_p),
        "totals": torch.stack([(scores / t).logsumexp(-1) for t in temperatures]),
    }


def _offered(usual: tuple[float, ...], own: float) -> tuple[float, ...]:
    return tuple(sorted({*usual, own} - {0}))


def continuation(subject: WriterSession, params: Params) -> dict[str, Any]:
    """The input carried on at a `temperature` and `top_p`, from a `seed`."""
    own = subject.pipeline.settings
    return subject.continuation(
        subject.specimen(params).value,
        temperature=among(params, "temperature", _offered(TEMPERATURES, own.temperature)),
        top_p=among(params, "top_p", _offered(TOP_PS, own.top_p)),
        seed=whole(params, "seed", SEEDS),
    )


def responses(subject: Session, params: Params) -> dict[str, Any]:
    """Each convolution's (filters, words) response, and how many words it sees on each side."""
    specimen, layers, reach = subject.specimen(params), [], 0
    tokens = subject.tokens(specimen.value) or []
    for name, call in specimen.seen.items():
        if isinstance(call.module, nn.Conv1d):
            reach += call.module.dilation[0] * (call.module.kernel_size[0] // 2)
            values: Tensor = call.output[0, :, : len(tokens)].relu()
            layers.append({"name": name, "reach": reach, "values": Coarse(values)})
    return {"tokens": tokens, "layers": layers}
