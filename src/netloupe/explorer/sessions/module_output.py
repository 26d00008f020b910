"""What the output of someone else's model means: which part has the classes, and in what form."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from netloupe.errors import UserError, listing
from netloupe.probe.convolutional.attribution import as_rows, binary_scores, class_scores
from netloupe.probe.tracing.activations import last_operations

Choice = str | int | Callable[[Any], Any] | None
"""The user's word on where the scores are: a key, a position, a function, or False for none."""

_SCORES = "logits", "logit", "scores", "log_probs", "probs", "probabilities"
_NEVER_SCORES = "loss", "feat", "embed", "hidden", "pooler", "latent", "attention", "state"
_SIGMOIDS, _LOGARITHMS = {"sigmoid", "hardsigmoid"}, {"log", "log_sigmoid_forward"}
# After any of these, a number may be something other than a logit.
_SQUASHING = (
    _SIGMOIDS | _LOGARITHMS | {"tanh", "exp", "erf", "softplus", "_softmax", "_log_softmax"}
)
CHECKED_VALUES = 64  # of an output, in looking for it among the states
MARGIN = 1e-2  # for rounding, in a probability
_ASK = "Say which with output= in Python, or as output in the model's file. False means none."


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
    steps: Collection[int]  # of its recurrent layers
    states: Sequence[Tensor]  # that those returned

    def rows(self, tensor: Tensor) -> Tensor | None:
        """Return a tensor as (batch, width), if it is one vector for each input."""
        if not tensor.is_floating_point():
            return None
        if not self.steps or tensor.dim() < 3:
            return as_rows(tensor, self.batch)
        is_one_step = tensor.dim() == 3 and sorted(tensor.shape[:2]) == [1, self.batch]
        return tensor.flatten(0, 1) if is_one_step and set(self.steps) != {1} else None

    def is_state(self, tensor: Tensor) -> bool:
        """Return whether all of a tensor's values are a recurrent layer's own."""
        values = tensor.flatten()[:CHECKED_VALUES].float().cpu()
        states = [state.flatten().float().cpu() for state in self.states]
        return bool(states and torch.isin(values, torch.cat(states)).all())


def find_meaning(call: Call, choice: Choice, classes: int) -> Meaning:
    """Work out how to read an output. `classes` counts the names that the user has given."""
    if choice is False:
        return Meaning("")
    if choice is not None:
        pick = _chosen(call, choice)
        return _form_of(call, pick, "The chosen output", classes, callable(choice), is_chosen=True)
    tensors = {n: t for n, t in named_tensors(call.output).items() if t.is_floating_point()}
    widths = {n: rows.shape[1] for n, t in tensors.items() if (rows := call.rows(t)) is not None}
    first = _picker(call, next(iter(widths))) if widths else None
    names = _likeliest(call, tensors, widths, classes)
    if not any(name in widths for name in names):
        shapes = listing([str(tuple(tensor.shape)) for tensor in tensors.values()])
        note = f"There is no verdict, as no output has {classes} scores for each input: {shapes}."
        is_whole = len(widths) == len(tensors)
        return Meaning(note if classes else "", first if is_whole else None, "", bool(classes))
    if len(names) > 1:
        shapes = listing([f"{name} {tuple(tensors[name].shape)}" for name in names])
        note = "There is no verdict, as it is unclear which output has the classes' scores"
        return Meaning(f"{note}: {shapes}. {_ASK}", first, is_in_doubt=True)
    title = f"The output {names[0]}" if names[0] else "The output"
    return _form_of(call, _picker(call, names[0]), title, classes)


def _likeliest(
    call: Call, tensors: dict[str, Tensor], widths: dict[str, int], classes: int
) -> list[str]:
    """Narrow the outputs down by the number of classes, by their names, and to what is no state."""
    names = [n for n in widths if max(2, widths[n]) == classes] if classes else list(tensors)
    if classes and len(names) == 1:
        return names
    keys = {name: name.rpartition(".")[2].lower() for name in names}
    for usual in _SCORES:
        if named := [name for name in names if keys[name] == usual]:
            return named
    possible = (name for name in names if not any(word in keys[name] for word in _NEVER_SCORES))
    return [name for name in possible if not call.is_state(tensors[name])]


def _picker(call: Call, choice: Choice) -> Callable[[Any], Any]:
    """Return a function that takes the chosen tensor, without any axis for a single step."""

    def pick(output: Any) -> Any:
        picked = choice(output) if callable(choice) else named_tensors(output)[str(choice)]
        is_step = call.steps and isinstance(picked, Tensor) and picked.dim() == 3
        return picked.flatten(0, 1) if is_step and 1 in picked.shape[:2] else picked

    return pick


def _chosen(call: Call, choice: Choice) -> Callable[[Any], Any]:
    tensors = named_tensors(call.output)
    if not callable(choice) and str(choice) not in tensors:
        parts = listing([name for name in tensors if name]) or "no parts"
        raise UserError(f"The model has no output {choice!r}. It has {parts}.")
    try:
        picked = choice(call.output) if callable(choice) else tensors[str(choice)]
    except Exception as error:  # the user's own code
        raise UserError(f"output failed: {type(error).__name__}: {error}") from error
    if not isinstance(picked, Tensor) or call.rows(picked) is None:
        what = tuple(picked.shape) if isinstance(picked, Tensor) else type(picked).__name__
        raise UserError(f"output must give scores of shape ({call.batch}, classes), not {what}.")
    return _picker(call, choice)


def _form_of(
    call: Call,
    pick: Callable[[Any], Any],
    title: str,
    classes: int,
    gives_logits: bool = False,
    is_chosen: bool = False,
) -> Meaning:
    rows = pick(call.output).reshape(call.batch, -1).float()
    width, is_within = rows.shape[1], bool(((rows >= 0) & (rows <= 1 + MARGIN)).all())
    is_softmax = is_within and width > 1 and bool(((rows.sum(1) - 1).abs() < MARGIN).all())
    is_unclear = width == 1 or (is_within and not is_softmax) or bool((rows < 0).all())
    last = last_operations(call.model, call.inputs, pick) if is_unclear else frozenset()
    has_sigmoid = bool(last & _SIGMOIDS and is_within and not last & _LOGARITHMS)
    if width == 1:
        if has_sigmoid:
            note = f"{title} is read as the second class's probability."
            return Meaning(note, pick, "probability")
        if not (is_chosen or classes == 2):
            return Meaning(f"{title} is one number. If it is a logit, name two classes.", pick)
        if gives_logits or not last & _SQUASHING:
            return Meaning(f"{title} is read as the second class's logit.", pick, "logit")
        note = f"{title} could be a logit or a probability, so it gets no verdict."
        cure = "Give output=, a function from it to the logit, such as torch.logit."
        return Meaning(f"{note} {cure}", pick, is_in_doubt=True)
    if has_sigmoid or (not gives_logits and "log_sigmoid_forward" in last):
        return Meaning(f"{title} has {width} sigmoids, so no one class is its verdict.", pick)
    if not (classes or is_chosen):
        ask = "If its numbers are classes' scores, name the classes."
        if width in call.steps:
            note = f"{title} has as many numbers as there are steps, so it gets no verdict."
            return Meaning(f"{note} {ask}", is_in_doubt=True)
        if not is_softmax and ((rows.norm(dim=1) - 1).abs() < 1e-5).all():
            return Meaning(f"{title} has unit length, as an embedding does. {ask}", pick)
    how = "the classes' probabilities" if is_softmax else "scores for a softmax"
    is_known = classes or is_chosen or is_softmax
    otherwise = "" if is_known else " If the model is no classifier, give output=False."
    return Meaning(f"{title} is read as {how}.{otherwise}", pick, "scores")
