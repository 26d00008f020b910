"""Trying a user's network on a few examples, to settle what it takes and to check what it gives."""

import inspect
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from netloupe.data.batching import Batch
from netloupe.data.examples import Example, evenly
from netloupe.data.image.modality import Images
from netloupe.data.modality import Modality
from netloupe.data.signals import Signal
from netloupe.data.tensors import Tensors
from netloupe.data.text.modality import Text
from netloupe.data.video.modality import Video
from netloupe.errors import UserError
from netloupe.models.own import Contract, OwnNetwork
from netloupe.recipes.own import NetworkFailed, UserNetwork, required_arguments, wrap
from netloupe.settings import Settings
from netloupe.tasks.task import HasLabels, HasOutputs

TRIED = 3  # examples
COVERED = 0.99  # the share of sequences that are not cut, for a network that takes no lengths
_SQUASHING = {"SoftmaxBackward0": "softmax", "SigmoidBackward0": "sigmoid"}


def fit_network(
    user: UserNetwork,
    modality: Modality,
    task: HasOutputs,
    settings: Settings,
    examples: Sequence[Example],
    classes: Sequence[str],
    earlier: Contract | None = None,
) -> OwnNetwork:
    """Build and wrap the network for the first form of the inputs that it runs on.

    `classes` are the names of the user's class numbers, if they have any. `earlier` is the
    contract of a run that this one goes on from.
    """
    values = [example.input for example in evenly(examples, 2000)]
    rows = modality.encode(values)
    batch, numbers = rows[torch.arange(TRIED) % len(rows)], _class_numbers(task, classes)
    offers = [earlier] if earlier else _offers(modality, batch[0], rows.lengths, settings)
    failures = []
    for offer in offers:
        try:
            network = user.build(offer.shape, task.outputs)
            contract = offer if earlier else _adapted(offer, user, network, modality)
            outputs = _outputs(wrap(network, contract, modality, settings), batch, user.name)
        except NetworkFailed as failure:
            failures.append(failure)
            continue
        width = _check(outputs, contract, user.name, task, len(classes) or max(numbers) + 1)
        order = numbers if width > task.outputs else np.argsort(np.argsort(numbers)).tolist()
        return wrap(network, replace(contract, outputs=width, order=order), modality, settings)
    raise UserError(" ".join(map(str, failures))) from failures[-1].__cause__


def _offers(
    modality: Modality, x: Tensor, lengths: Tensor | None, settings: Settings
) -> Iterator[Contract]:
    """Yield what a network may take. A user's own tensors come first as they are."""
    shape: list[Any] = list(x.shape[1:])
    steps = 0
    if lengths is not None:
        shape[0] = steps = max(1, math.ceil(np.quantile(lengths, COVERED)))
    if isinstance(modality, Text):
        yield Contract("vectors", [steps, settings.embedding], steps=steps)
    elif isinstance(modality, Images) and modality.axes != "auto":
        layouts = {"NCHW": shape, "NHW": shape[1:], "NHWC": [*shape[1:], shape[0]]}
        layout = "" if modality.axes == "NCHW" else modality.axes
        yield Contract("given", layouts[modality.axes], layout)
        if not modality.keeps_floats:
            yield Contract("standardised", shape)
    elif isinstance(modality, Images | Video | Signal):
        yield Contract("standardised", shape, steps=steps)
    else:
        yield Contract("given", shape, steps=steps)
        if isinstance(modality, Tensors) and not x.is_floating_point():
            yield Contract("floats", shape, steps=steps)


def _adapted(offer: Contract, user: UserNetwork, network: nn.Module, modality: Any) -> Contract:
    """Give ids to a network that embeds them itself, and lengths to one that asks for them."""
    table = next((m for m in network.modules() if not list(m.children())), None)
    if offer.form == "vectors" and isinstance(table, nn.Embedding):
        if table.num_embeddings < modality.entries:
            raise UserError(
                f"{user.name} embeds {table.num_embeddings:,} ids, and these texts have "
                f"{modality.entries:,}. Enlarge its nn.Embedding, or leave that out and take word "
                f"vectors of width {offer.shape[1]}."
            )
        offer = replace(offer, form="ids", shape=offer.shape[:1])
    asks = "lengths" in list(inspect.signature(network.forward).parameters)[1:2]
    if offer.steps and (asks or len(required_arguments(network.forward)) == 2):
        return replace(offer, shape=[None, *offer.shape[1:]], steps=0)
    return offer


def _outputs(model: OwnNetwork, batch: Batch, name: str) -> Any:
    try:
        with torch.enable_grad():
            return model.network_outputs(*batch)
    except Exception as error:  # the user's own code
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise NetworkFailed(
            f"{name} failed on {model.contract.describe_input()}: {type(error).__name__}: {reason}."
        ) from error


def _check(outputs: Any, contract: Contract, name: str, task: HasOutputs, numbered: int) -> int:
    """Return how many outputs the network has, or explain why training cannot use them.

    It may have one for each class that the user has `numbered`, though the data lacks some.
    """
    noun = "a logit for each class" if isinstance(task, HasLabels) else "the numbers to predict"
    wanted = f"It must give one tensor of shape ({TRIED}, {task.outputs}), with {noun}."
    given = f"It gets {contract.describe_input()}."
    if not isinstance(outputs, Tensor):
        raise UserError(f"{name} gives a {type(outputs).__name__}. {wanted} {given}")
    shape = (TRIED, 1) if outputs.shape == (TRIED,) else tuple(outputs.shape)
    if shape not in ((TRIED, task.outputs), (TRIED, max(numbered, task.outputs))):
        has_rows = len(shape) == 2 and shape[0] == TRIED
        cure = f"Give its last layer {task.outputs} outputs." if has_rows else given
        raise UserError(
            f"{name} gives an output of shape {tuple(outputs.shape)} for a batch of {TRIED}. "
            f"{wanted} {cure}"
        )
    if outputs.grad_fn is None:
        raise UserError(f"The output of {name} depends on no parameter that can be trained.")
    if squashing := _SQUASHING.get(outputs.grad_fn.name()):
        raise UserError(f"{name} ends in a {squashing}. Remove that: it must give {noun}.")
    return shape[1]


def _class_numbers(task: HasOutputs, classes: Sequence[str]) -> list[int]:
    """Return the number by which the user knows each output. A task sorts "10" before "2"."""
    labels = getattr(task, "labels", [])
    numbers = {name: number for number, name in enumerate(classes)}
    numbers = numbers or {label: int(label) for label in labels if label.isdecimal()}
    if len(labels) == task.outputs and all(label in numbers for label in labels):
        return [numbers[label] for label in labels]
    return list(range(task.outputs))
