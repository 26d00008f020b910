"""What a language model expects along a text, and how it goes on."""

from dataclasses import replace

import torch

from netloupe.explorer.params import Params, Response, choice_param, int_param
from netloupe.explorer.sessions.run import RunSession
from netloupe.explorer.sessions.text import EXCERPT
from netloupe.explorer.sessions.traced import TracedInput
from netloupe.explorer.view import ANSWER, Prefetch, Prefetches, View

TEMPERATURES, TOP_PS, SEEDS = (0.2, 0.5, 0.8, 1, 1.3, 2), (0.5, 0.8, 0.9, 0.95, 1), 1000
LISTED = 10  # of the likeliest next tokens


def surprise(session: RunSession, params: Params) -> Response:
    """Return each token's surprise in nats, and the likeliest tokens before and after each.

    At a temperature T, a token's probability is exp(its score / T - that step's total).
    """
    traced = session.traced(params)
    scores, tokens = traced.output[0].log_softmax(-1), traced.inputs[0][0, 1:]
    best, settings = scores.topk(LISTED), session.pipeline.settings
    temperatures = _offered(TEMPERATURES, settings.temperature)
    return {
        "pieces": session.render(traced.value)["words"][1:],
        "tokens": tokens.tolist(),
        "surprises": -scores[range(len(tokens)), tokens],
        "likeliest": best.indices.tolist(),
        "scores": best.values,
        "names": {token: session.label(token) for token in best.indices.unique().tolist()},
        "temperatures": temperatures,
        "top_ps": _offered(TOP_PS, settings.top_p),
        "totals": torch.stack([(scores / t).logsumexp(-1) for t in temperatures]),
    }


def _offered(usual: tuple[float, ...], setting: float) -> tuple[float, ...]:
    return tuple(sorted({*usual, setting} - {0}))


def continuation(session: RunSession, params: Params) -> Response:
    """Carry the input on at a `temperature` and `top_p`, from a `seed`."""
    settings = session.pipeline.settings
    temperature = choice_param(params, "temperature", _offered(TEMPERATURES, settings.temperature))
    top_p = choice_param(params, "top_p", _offered(TOP_PS, settings.top_p))
    seed = int_param(params, "seed", SEEDS)
    settings = replace(settings, temperature=temperature, top_p=top_p, seed=seed, length=EXCERPT)
    return replace(session.pipeline, settings=settings).predict([session.traced(params).value])[0]


def saved(session: RunSession, traced: TracedInput) -> Prefetches:
    """Save the run's own settings, and for the opening input each temperature and a few seeds."""
    settings = session.pipeline.settings
    temperature = settings.temperature or min(TEMPERATURES)
    default = {"temperature": temperature, "top_p": settings.top_p, "seed": 0}
    yield from (Prefetch(surprise), Prefetch(continuation, default))
    if traced.is_opening:
        yield from (Prefetch(continuation, default | {"temperature": t}, 1) for t in TEMPERATURES)
        yield from (Prefetch(continuation, default | {"seed": seed}, 1) for seed in (1, 2))


VIEW = View("What comes next", ANSWER, lambda s: s.predicts_next, [surprise, continuation], [saved])
