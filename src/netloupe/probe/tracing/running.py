"""Running someone else's model: watching its modules, and leaving it as it was found."""

from __future__ import annotations

import copy
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import register_pytree_node, tree_leaves, tree_map_only

from netloupe.errors import UserError, listing
from netloupe.nn.replica import RECURRENT

Watcher = Callable[[str, nn.Module, tuple[Any, ...], dict[str, Any], Any], Any]
"""Takes a call's name, module, arguments, keywords and output. It may return another output."""

rewinds_randomness = ContextVar("rewinds_randomness", default=True)
"""A thread beside the user's program turns this off, or that program would repeat its draws."""


class Finished(Exception):
    """Raised by a watcher that has what it came for. The rest of the pass is skipped."""


class Keywords(dict[str, Any]):
    """As the last of a model's inputs, this holds those that are given by name."""


register_pytree_node(
    Keywords,
    lambda keywords: (list(keywords.values()), list(keywords)),
    lambda values, names: Keywords(zip(names, values, strict=True)),
)


@contextmanager
def untouched(model: nn.Module, gradients: bool = False) -> Iterator[None]:
    """Evaluation mode, after which the modes, buffers and random states are put back.

    The flags are set directly, since a model may override `train` to do more.
    """
    modes = {module: module.training for module in model.modules()}
    buffers = [
        (module, name, buffer, buffer.clone())
        for module in modes
        for name, buffer in module._buffers.items()
        if buffer is not None and not nn.parameter.is_lazy(buffer)
    ]
    first = next(model.parameters(), None)
    gpus = [first.device] if first is not None and first.is_cuda else []
    with ExitStack() as stack:
        if rewinds_randomness.get():
            stack.enter_context(torch.random.fork_rng(devices=gpus))
            stack.callback(random.setstate, random.getstate())
            stack.callback(np.random.set_state, np.random.get_state())
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(gradients))
        if "torch._dynamo" in sys.modules:  # compiled code would pass over new hooks
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        if gradients and any(isinstance(module, RECURRENT) for module in modes):
            # cuDNN's recurrent layers have no backward pass in evaluation mode.
            stack.callback(setattr, torch.backends.cudnn, "enabled", torch.backends.cudnn.enabled)
            torch.backends.cudnn.enabled = False
        try:
            for module in modes:
                module.training = False
            yield
        finally:
            for module, training in modes.items():
                module.training = training
            for module, name, buffer, before in buffers:
                module._buffers[name] = buffer
                buffer.data.copy_(before)  # `.data`, so that a pending backward pass stays valid


def module_names(model: nn.Module) -> dict[nn.Module, str]:
    """The modules that can be watched. TorchScript takes no hooks."""
    named = model.named_modules()
    return {m: name for name, m in named if not isinstance(m, torch.jit.ScriptModule)}


@contextmanager
def watching(
    model: nn.Module, after: Watcher, before: Callable[[str], None] | None = None
) -> Iterator[None]:
    """Tells `after` of each module's call in one pass. A second call is named "name:2"."""
    names = module_names(model)
    calls: Counter[str] = Counter()

    def finish(module: nn.Module, args: Any, kwargs: Any, output: Any) -> Any:
        name = names[module]
        calls[name] += 1
        key = name if calls[name] == 1 else f"{name}:{calls[name]}"
        return after(key, module, args, kwargs, output)

    hooks = [module.register_forward_hook(finish, with_kwargs=True) for module in names]
    if before:
        hooks += [m.register_forward_pre_hook(lambda m, _: before(names[m])) for m in names]
    try:
        yield
    except Finished:
        pass
    finally:
        for hook in hooks:
            hook.remove()


def run(model: nn.Module, inputs: Sequence[Any], keywords: dict[str, Any] | None = None) -> Any:
    """The model's output. A failure is told with the shapes of the inputs."""
    if inputs and isinstance(inputs[-1], Keywords):
        inputs, keywords = inputs[:-1], {**inputs[-1], **(keywords or {})}
    try:
        return model(*inputs, **keywords or {})
    except (Finished, UserError):
        raise
    except Exception as error:  # the user's own code
        given = tree_leaves([list(inputs), keywords or {}])
        shapes = [tuple(x.shape) if isinstance(x, Tensor) else type(x).__name__ for x in given]
        raise UserError(
            f"The model cannot run on an input of {listing(shapes)}: {error}"
        ) from error


def own_copy(inputs: Any) -> Any:
    """A model may work in place on what it is given, and the caller's tensors must not change."""
    return tree_map_only(Tensor, lambda tensor: tensor.detach().clone(), inputs)


def copy_of(model: nn.Module) -> nn.Module:
    """A module may keep a result of its last pass, with a graph that `deepcopy` refuses."""
    kept = tree_leaves([vars(module) for module in model.modules()])
    memo = {id(t): t.detach().clone() for t in kept if isinstance(t, Tensor) and not t.is_leaf}
    try:
        return copy.deepcopy(model, memo)
    except Exception as error:  # the user's own classes
        raise UserError(f"The model cannot be copied with copy.deepcopy: {error}") from error


def as_inputs(x: Any) -> tuple[Any, ...]:
    """A plain tuple is several arguments. Anything else, a `PackedSequence` included, is one."""
    return x if type(x) is tuple else (x,)


def first_tensor(value: Any) -> Tensor | None:
    return next((leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)), None)


def count_parameters(model: nn.Module) -> int:
    """Tied parameters count once, and those of a lazy layer that has never run do not count."""
    return sum(p.numel() for p in model.parameters() if not nn.parameter.is_lazy(p))


def no_layer(name: str, known: Sequence[str]) -> UserError:
    return UserError(f"There is no layer {name!r} here. The layers are {listing(known, 12)}.")
