"""What the output of someone else's model means: which part has the classes, and in what form."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from netloupe.errors import UserError, listing
from netloupe.probe.origin import last_operation
from netloupe.probe.verdict import as_rows, binary_scores, class_scores

Choice = str | int | Callable[[Any], Any] | None
"""The user's word on where the scores are: a key, a position, or a function of the output."""

_SCORES = "logits", "logit", "scores", "log_probs", "probs", "probabilities", "out", "output"
_NEVER_SCORES = "loss", "feat", "embed", "hidden", "pooler", "latent", "attention", "state"
_SIGMOIDS, _LINEAR = ("sigmoid", "hardsigmoid"), ("addmm", "mm", "mv", "add", "convolution")
_ASK = "Say which with output= in Python, or by defining output in the model's file."


class Meaning(NamedTuple):
    note: str  # for the page
    pick: Callable[[Any], Any] | None = None  # takes the tensor that is read
    form: str = ""  # "scores", "logit" or "probability"; or none, if no verdict can be given
    is_in_doubt: bool = False

    def scores(self, output: Any, batch: int) -> Tensor | None:
        """Return the (batch, classes) scores before the softmax."""
        if self.pick is None or not self.form:
            return None
        if self.form == "scores":
            return class_scores(self.pick(output), batch)
        return binary_scores(self.pick(output), batch, self.form == "probability")


def named_tensors(output: Any, name: str = "") -> dict[str, Tensor]:
    """Return each tensor in an output by its keys and positions, joined with dots."""
    if isinstance(output, Tensor):
        return {name: output}
    if dataclasses.is_dataclass(output):
        output = {field.name: getattr(output, field.name) for field in dataclasses.fields(output)}
    elif isinstance(output, list | tuple):
        output = dict(zip(getattr(output, "_fields", range(len(output))), output, strict=True))
    parts = output.items() if isinstance(output, Mapping) else ()
    nested = (named_tensors(part, f"{name}.{key}" if name else str(key)) for key, part in parts)
    return {key: tensor for tensors in nested for key, tensor in tensors.items()}


@dataclasses.dataclass(frozen=True)
class Call:
    """One call of the model, from which its output's meaning is worked out."""

    model: nn.Module
    inputs: Sequence[Any]
    output: Any
    batch: int
    steps: int | None  # of its recurrent layer, if it has one

    def width(self, tensor: Tensor) -> int:
        """Return how many numbers a tensor has for each input, or 0 if it is no such vector."""
        rows = as_rows(tensor, self.batch) if tensor.is_floating_point() else None
        return 0 if rows is None or (self.steps and tensor.dim() > 2) else rows.shape[1]


def find_meaning(call: Call, choice: Choice, classes: int) -> Meaning:
    """`classes` counts the names that the user has given."""
    if choice is not None:
        return _form_of(call, _chosen(call, choice), "The chosen output", classes, is_chosen=True)
    tensors = named_tensors(call.output)
    widths = {name: width for name, t in tensors.items() if (width := call.width(t))}
    names = _likeliest(widths, classes)
    if not names:
        return Meaning("")
    if len(names) > 1:
        shapes = listing([f"{name} {tuple(tensors[name].shape)}" for name in names])
        note = f"There is no verdict, as several outputs could be the classes' scores: {shapes}."
        return Meaning(f"{note} {_ASK}", _by_name(names[0]), is_in_doubt=True)
    title = f"The output {names[0]}" if names[0] else "The output"
    return _form_of(call, _by_name(names[0]), title, classes, is_chosen=False)


def _likeliest(widths: dict[str, int], classes: int) -> list[str]:
    """Narrow the outputs down by the number of classes, and then by their names."""
    fitting = [name for name, width in widths.items() if max(2, width) == classes] or list(widths)
    keys = {name: name.rpartition(".")[2].lower() for name in fitting}
    for usual in _SCORES:
        if named := [name for name in fitting if keys[name] == usual]:
            return named
    return [name for name in fitting if not any(word in keys[name] for word in _NEVER_SCORES)]


def _by_name(name: str) -> Callable[[Any], Tensor]:
    return lambda output: named_tensors(output)[name]


def _chosen(call: Call, choice: Choice) -> Callable[[Any], Any]:
    tensors = named_tensors(call.output)
    if not callable(choice) and str(choice) not in tensors:
        parts = listing([name for name in tensors if name]) or "no parts"
        raise UserError(f"The model has no output {choice!r}. It has {parts}.")
    pick = choice if callable(choice) else _by_name(str(choice))
    try:
        picked = pick(call.output)
    except Exception as error:  # the user's own code
        raise UserError(f"output failed: {type(error).__name__}: {error}") from error
    if not isinstance(picked, Tensor) or not call.width(picked):
        what = tuple(picked.shape) if isinstance(picked, Tensor) else type(picked).__name__
        raise UserError(f"output must give scores of shape ({call.batch}, classes), not {what}.")
    return pick


def _form_of(
    call: Call, pick: Callable[[Any], Any], title: str, classes: int, is_chosen: bool
) -> Meaning:
    tensor = pick(call.output)
    width, is_within = call.width(tensor), bool(((tensor >= 0) & (tensor <= 1)).all())
    is_unclear = is_within and (
        width == 1 or (tensor.reshape(-1, width).sum(1) - 1).abs().max() > 1e-3
    )
    operation = last_operation(call.model, call.inputs, pick) if is_unclear else ""
    if width > 1:
        if operation in _SIGMOIDS:
            return Meaning(f"{title} has {width} sigmoids, so no one class is its verdict.", pick)
        if width == call.steps and width != classes and not is_chosen:
            note = f"{title} has as many numbers as there are steps, so it gets no verdict."
            return Meaning(f"{note} If they are classes, give their names.", is_in_doubt=True)
        is_softmax = is_within and not is_unclear
        how = "the classes' probabilities" if is_softmax else "scores for a softmax"
        return Meaning(f"{title} is read as {how}.", pick, "scores")
    if operation in _SIGMOIDS:
        return Meaning(
            f"{title} is a sigmoid: the second class's probability.", pick, "probability"
        )
    if is_chosen or (classes == 2 and (not is_within or operation in _LINEAR)):
        return Meaning(f"{title} is read as the second class's logit.", pick, "logit")
    if classes == 2:
        note = f"{title} could be a logit or a probability, so it gets no verdict."
        cure = "Give output=, a function from it to the logit, such as torch.logit."
        return Meaning(f"{note} {cure}", pick, is_in_doubt=True)
    return Meaning(f"{title} is one number. If it is a logit, give two classes' names.", pick)
