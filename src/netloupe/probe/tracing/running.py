"""Runs someone else's model with hooks on its modules, and leaves it as it was."""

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

Hook = Callable[[str, nn.Module, tuple[Any, ...], dict[str, Any], Any], Any]
"""Takes a call's name, module, arguments, keywords and output. It may return an output."""

rewinds_randomness = ContextVar("rewinds_randomness", default=True)
"""A thread beside the user's program turns this off, or that program would repeat its draws."""


class StopForward(Exception):
    """A hook raises this when it has what it needs. The rest of the pass is skipped."""


class Keywords(dict[str, Any]):
    """As the last of a model's inputs, this holds the keyword arguments."""


register_pytree_node(
    Keywords,
    lambda keywords: (list(keywords.values()), list(keywords)),
    lambda values, names: Keywords(zip(names, values, strict=True)),
)


@contextmanager
def evaluating(model: nn.Module, gradients: bool = False) -> Iterator[None]:
    """Use evaluation mode, and afterwards restore the modes, buffers and random states.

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


@contextmanager
def hooked(
    model: nn.Module, after: Hook, before: Callable[[str], None] | None = None
) -> Iterator[None]:
    """Call `after` when each module's call ends. A module's second call is named "name:2"."""
    # TorchScript modules take no hooks.
    names = {m: n for n, m in model.named_modules() if not isinstance(m, torch.jit.ScriptModule)}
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
    except StopForward:
        pass
    finally:
        for hook in hooks:
            hook.remove()


def run(model: nn.Module, inputs: Sequence[Any], keywords: dict[str, Any] | None = None) -> Any:
    """Return the model's output. If it fails, the error names the shapes of the inputs."""
    if inputs and isinstance(inputs[-1], Keywords):
        inputs, keywords = inputs[:-1], {**inputs[-1], **(keywords or {})}
    try:
        return model(*inputs, **keywords or {})
    except (StopForward, UserError):
        raise
    except Exception as error:  # the user's own code
        leaves = tree_leaves([list(inputs), keywords or {}])
        shapes = [tuple(x.shape) if isinstance(x, Tensor) else type(x).__name__ for x in leaves]
        message = f"The model cannot run on an input of {listing(shapes)}: {error}"
        raise UserError(message) from error


def run_hooked(model: nn.Module, inputs: Sequence[Any], hook: Hook) -> Any:
    """Run the model once on a copy of the inputs, calling `hook` after each module."""
    with hooked(model, hook):
        return run(model, clone_inputs(inputs))


def clone_inputs(inputs: Any) -> Any:
    """Copy every tensor among the inputs, since a model may change its inputs in place."""
    return tree_map_only(Tensor, lambda tensor: tensor.detach().clone(), inputs)


def copy_of(model: nn.Module) -> nn.Module:
    """Deep-copy a model, even if it keeps a tensor with a graph, which `deepcopy` refuses."""
    kept = tensors_in([vars(module) for module in model.modules()])
    memo = {id(tensor): tensor.detach().clone() for tensor in kept if not tensor.is_leaf}
    try:
        return copy.deepcopy(model, memo)
    except Exception as error:  # the user's own classes
        raise UserError(f"The model cannot be copied with copy.deepcopy: {error}") from error


def as_inputs(x: Any) -> tuple[Any, ...]:
    """Return `x` as arguments. Only a plain tuple is several; a `PackedSequence` is one."""
    return x if type(x) is tuple else (x,)


def tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def first_tensor(value: Any) -> Tensor | None:
    return next(iter(tensors_in(value)), None)


def count_parameters(model: nn.Module) -> int:
    """Count the parameters: tied ones once, and not those of a lazy layer that has never run."""
    return sum(p.numel() for p in model.parameters() if not nn.parameter.is_lazy(p))


def no_layer(name: str, known: Sequence[str]) -> UserError:
    return UserError(f"There is no layer {name!r} here. The layers are {listing(known, 12)}.")
