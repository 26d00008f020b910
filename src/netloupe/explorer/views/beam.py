"""The tree of outputs that a decoder's search considered."""

from dataclasses import replace

from netloupe.data.text.subwords import END
from netloupe.explorer.params import Params, Response, choice_param
from netloupe.explorer.sessions.text import TranslatorSession
from netloupe.explorer.view import ANSWER, Prefetch, View
from netloupe.models.decoding.beam import Branch

WIDTHS = 1, 2, 3, 5, 8


def beam(session: TranslatorSession, params: Params) -> Response:
    """Return each step's branches in a search of some `width`, and its final hypotheses."""
    default = session.pipeline.settings.beam
    widths = tuple(sorted({*WIDTHS, default}))
    width = choice_param({"width": default, **params}, "width", widths)
    batch, steps = session.eval_batch(session.traced(params)), list[list[Branch]]()
    batch = replace(batch, settings=replace(batch.settings, beam=width))
    hypotheses = session.task.search(batch, steps)[0]
    return {
        "widths": widths,
        "width": width,
        "end": END,
        "steps": [[{**b._asdict(), "text": session.label(b.token)} for b in s] for s in steps],
        "hypotheses": [
            {**h._asdict(), "merit": h.merit, "text": session.task.subwords.decode(h.tokens)}
            for h in hypotheses
        ],
    }


SAVED = [Prefetch(beam), *(Prefetch(beam, {"width": width}, 2) for width in WIDTHS)]
VIEW = View("Beam search", ANSWER, lambda s: s.has_decoder, [beam], SAVED, preview_rank=1)
