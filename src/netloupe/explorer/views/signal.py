"""A signal, with what the network makes of it on the same axis."""

from netloupe.errors import UserError
from netloupe.explorer.params import Params, Response
from netloupe.explorer.sessions.run import RunSession
from netloupe.explorer.view import ANSWER, Prefetch, View
from netloupe.explorer.views.gates import gate, saved_gates, saved_layers, sequence
from netloupe.explorer.wire import Quantised
from netloupe.models.decoding.ctc import BLANK

MOST_FRAMES = 60_000
LISTED = 0.05  # the probability that a character must reach somewhere, to have a line


def signal(session: RunSession, params: Params) -> Response:
    """Return the signal's plot, the last convolution's `maps`, and CTC's `alignment`."""
    traced, parts = session.traced(params), session.parts
    if traced.inputs[0].shape[1] > MOST_FRAMES:
        raise UserError(f"The page draws up to {MOST_FRAMES:,} frames. Use a shorter input.")
    plot = session.plot(traced)
    if "spectrogram" in plot:
        plot["spectrogram"] = Quantised(plot["spectrogram"])
    if (batch := traced.output_of(parts.activation)) is not None:
        values = batch[plot.get("row", 0)]
        plot["maps"] = Quantised(values if parts.channels_first else values.T)
    if (steps := session.step_answers(traced)) and steps.alphabet:
        probs, names = steps.probs.T, steps.alphabet
        peaks = probs.max(1)
        listed = {*steps.indices, *(peaks.values > LISTED).nonzero()[:, 0].tolist()} - {BLANK}
        lines = [BLANK, *(i for i in peaks.indices.argsort().tolist() if i in listed)]
        plot["alignment"] = {
            "path": steps.labels,
            "best": [names[i] for i in probs.argmax(0).tolist()],
            "names": [names[i] for i in lines],
            "probs": probs[lines],
        }
    return plot


VIEW = View(
    "Along the signal",
    ANSWER,
    lambda session: session.has_signal,
    [signal, sequence, gate],
    [Prefetch(signal), saved_layers, saved_gates],
    charts=lambda session: session.has_forecast,
    preview_rank=1,
)
