"""A recurrent module's call, run again by netloupe's cells to get the gates that it hides."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from netloupe.errors import log
from netloupe.nn import Recurrent
from netloupe.nn.drop_in import DropIn
from netloupe.nn.replica import RECURRENT, replica
from netloupe.nn.sequences import features
from netloupe.nn.stack import CallArguments, Unrolled
from netloupe.probe.tracing.running import clone_inputs, tensors_in

TOLERANCE, LOOSE_TOLERANCE = 1e-3, 5e-2  # of the largest output: in full and in reduced precision
_PLAIN_FORWARDS = {DropIn.forward, *(kind.forward for kind in RECURRENT)}


class Replay(NamedTuple):
    layer: Recurrent  # with the module's weights
    arguments: CallArguments
    deviation: float  # the most by which the replay's output differs from the module's


def bind_arguments(module: nn.Module, args: Any, kwargs: Any) -> CallArguments:
    """Return a call's arguments. A `Cell` form's get an axis, for the one step and layer."""
    arguments = CallArguments.of(*args, **kwargs)
    if not isinstance(module, nn.RNNCellBase):
        return arguments
    states = tuple(state[None] for state in tree_leaves(arguments.state) if state is not None)
    return CallArguments(features(arguments.input)[None], states or None)


def as_returned(module: nn.Module, unrolled: Unrolled) -> Any:
    """Return a layer's results in the form of the module's own output."""
    if not isinstance(module, nn.RNNCellBase):
        return unrolled.output, unrolled.state
    state = unrolled.state
    return state[0] if isinstance(state, Tensor) else tuple(part[0] for part in state)


def replay(
    name: str, module: nn.Module, args: Any, kwargs: Any, output: Any
) -> tuple[dict[str, Tensor], Replay | None]:
    """Return the gates of one call, or none and a warning if it computes something else."""
    forward = getattr(module.forward, "__func__", None)  # an instance may have its own
    is_plain = forward in _PLAIN_FORWARDS
    layer, title = replica(module), repr(name) if name else "the model"
    try:
        arguments = bind_arguments(module, args, kwargs)
        unrolled = layer.unroll(*arguments)
        replayed = as_returned(module, unrolled)
    except (TypeError, ValueError, RuntimeError, AttributeError):
        if is_plain:
            raise
        deviation, agrees = math.inf, False
    else:
        deviation, agrees = _compare(replayed, output)
    if is_plain and not agrees:  # a hook may have replaced the output, which leaves the gates true
        deviation, agrees = _compare(replayed, module.forward(*args, **kwargs))
    if not agrees and not is_plain:
        kind = type(module).__name__
        log.warning(f"No gates for {title}: {kind} changes what its base computes.")
        return {}, None
    if not agrees:  # a chaotic layer has no single true course, and its gradients still matter
        log.warning(
            f"The replay of {title} differs from its output by {deviation:.2g}, as rounding errors "
            "grow along this sequence. Its later gates are those of the replay."
        )
    return unrolled.gates, Replay(layer, clone_inputs(arguments), deviation)


def _compare(ours: Any, theirs: Any) -> tuple[float, bool]:
    """Return the largest difference between two results, and whether rounding explains it."""
    deviation, agrees = 0.0, True
    replays, reals = ([x for x in tensors_in(r) if x.is_floating_point()] for r in (ours, theirs))
    if [x.shape for x in replays] != [x.shape for x in reals]:
        return math.inf, False
    for replayed, real in zip(replays, reals, strict=True):
        if not real.numel():
            continue
        gap = float((replayed - real).abs_().max())
        if gap != gap:  # NaN, which agrees only with NaN
            gap = float((replayed.nan_to_num(1e30) - real.nan_to_num(1e30)).abs().max())
        is_full = real.is_cpu and torch.finfo(real.dtype).bits >= 32
        limit = TOLERANCE if is_full else LOOSE_TOLERANCE
        agrees &= gap <= limit or gap <= limit * float(real.nan_to_num(0, 0, 0).abs().max())
        deviation = max(deviation, gap)
    return deviation, agrees
