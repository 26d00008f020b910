"""A signal, with what the network makes of it on the same axis."""

from __future__ import annotations

from typing import Any

from netloupe.errors import UserError
from netloupe.explorer.params import Params
from netloupe.explorer.signal_subjects import SignalSession
from netloupe.explorer.wire import Coarse
from netloupe.models.decoding.ctc import BLANK
from netloupe.tasks.transcribe import Transcribe

MOST_FRAMES = 60_000
LISTED = 0.05  # the probability that a character must reach somewhere, to have a line


def signal(subject: SignalSession, params: Params) -> dict[str, Any]:
    """Its kind's own picture, the last convolution's `maps`, and CTC's `alignment`."""
    specimen = subject.specimen(params)
    if specimen.inputs[0].shape[1] > MOST_FRAMES:
        raise UserError(f"The page draws up to {MOST_FRAMES:,} frames. Use a shorter input.")
    found = subject.picture(specimen)
    relus = [(name, call.output) for name, call in specimen.seen.items() if "relu" in name]
    if relus:
        maps = relus[-1][1][found.get("row", 0)]
        found["maps"] = Coarse(maps if relus[-1][0].startswith(("pooling", "body")) else maps.T)
    task = subject.pipeline.task
    if isinstance(task, Transcribe) and (steps := subject.step_answers(specimen)):
        shares, names = steps.shares.T, ["", *task.alphabet]
        peaks = shares.max(1)
        listed = {*steps.indices, *(peaks.values > LISTED).nonzero()[:, 0].tolist()} - {BLANK}
        kept = [i for i in peaks.indices.argsort().tolist() if i in listed]
        found["alignment"] = {
            "path": steps.labels,
            "best": [names[i] for i in shares.argmax(0).tolist()],
            "names": [names[i] for i in (BLANK, *kept)],
            "shares": shares[[BLANK, *kept]],
        }
    return found
