"""The recipe for a user's own network, which replaces the network of a task's usual recipe."""

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from netloupe.data.examples import Example
from netloupe.data.files import run_script
from netloupe.data.image.modality import Images
from netloupe.data.modality import Modality
from netloupe.data.series.sensors import Sensors
from netloupe.data.tensors import Tensors, TensorSequences
from netloupe.data.text.modality import Text
from netloupe.errors import UserError
from netloupe.models.encoders.images import Standardise
from netloupe.models.encoders.words import WordVectors
from netloupe.models.own import Contract, OwnNetwork
from netloupe.recipes.layers import clamp
from netloupe.recipes.pipeline import Pipeline
from netloupe.recipes.recipe import Defaults, Recipe
from netloupe.recipes.registry import find_recipe
from netloupe.settings import Options, Settings
from netloupe.tasks.task import Task

OWN = "own:"  # starts the `model` setting of such a run, before the network's name
_TENSORS = {modality.name: modality for modality in (Tensors, TensorSequences)}
_OF_OUR_NETWORKS = (
    "size", "layers", "cell", "direction", "forget_bias", "pooling", "dropout", "stride",
    "one_hot", "spelling", "freeze", "adversarial", "norm",
)  # fmt: skip


class NetworkFailed(UserError):
    """A user's code raised an error for one form of the inputs. It may take another."""


@dataclass(frozen=True)
class UserNetwork:
    """An `nn.Module`, or a function of an input's shape and the number of outputs."""

    name: str
    source: nn.Module | Callable[..., Any]

    def build(self, shape: Sequence[int | None], outputs: int) -> nn.Module:
        """Return a new network, or a copy of the module, in float32 on the CPU."""
        arguments = (tuple(shape), outputs) if self._takes_sizes() else ()
        is_module, call = isinstance(self.source, nn.Module), f"{self.name}{arguments}"
        try:
            network = copy.deepcopy(self.source) if is_module else self.source(*arguments)
        except Exception as error:  # the user's own code
            action = f"Copying {self.name}" if is_module else call
            raise NetworkFailed(f"{action} failed: {type(error).__name__}: {error}") from error
        if not isinstance(network, nn.Module):
            raise UserError(f"{call} must return an nn.Module, not {type(network).__name__}.")
        return network.float().cpu()

    def _takes_sizes(self) -> bool:
        """A class whose arguments all have defaults is complete as it is."""
        if isinstance(self.source, nn.Module):
            return False
        required = required_arguments(self.source)
        kinds = [p.kind for p in inspect.signature(self.source).parameters.values()]
        has_two = kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD) > 1
        return bool(required) or (has_two and not isinstance(self.source, type))

    def receive(self, model: nn.Module) -> None:
        """Give the user's own module the weights of a run."""
        if isinstance(self.source, nn.Module) and isinstance(model, OwnNetwork):
            self.source.load_state_dict(model.network.state_dict())


def required_arguments(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    kinds = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    return [p.name for p in parameters if p.kind in kinds and p.default is p.empty]


def is_own(model: str) -> bool:
    return model.startswith(OWN)


def names_a_network(model: Any) -> bool:
    """Return whether a model is the user's own, without running any file."""
    if not isinstance(model, str):
        return model is not None
    return is_own(model) or model.endswith(".py") or model.rpartition(":")[0].endswith(".py")


def find_network(model: Any) -> UserNetwork | None:
    """Return the user's network that `model` is or names, or None for one of netloupe's."""
    return require_network(model) if names_a_network(model) else None


def require_network(model: Any) -> UserNetwork | None:
    if model is None or isinstance(model, UserNetwork):
        return model
    if callable(model):
        return UserNetwork(getattr(model, "__name__", type(model).__name__), model)
    file, _, name = model.rpartition(":") if isinstance(model, str) else ("", "", "")
    if not file.endswith(".py"):
        given = repr(model) if isinstance(model, str) else type(model).__name__
        raise UserError(
            f"A network of your own is an nn.Module, a function or FILE.py:NAME, not {given}."
        )
    if not callable(source := run_script(file).get(name)):
        raise UserError(
            f"{file} has no network {name!r}. Define {name}(shape, outputs) there, to return an "
            "nn.Module."
        )
    return UserNetwork(name, source)


def recipe_for(task: str, modality: str, model: str, network: UserNetwork | None = None) -> Recipe:
    """Return the recipe of a run whose `model` setting is this, which may name a user's network."""
    if not is_own(model):
        return find_recipe(task, modality)
    usual = find_recipe(task, Sensors.name if modality in _TENSORS else modality)
    if not hasattr(usual.task, "outputs"):
        raise UserError(
            f"{task} cannot train a network of your own, as it needs more than one row of outputs "
            "for each example. A recurrent cell of your own is possible, with --cell."
        )

    def defaults(fitted: Modality, examples: Sequence[Example], options: Options) -> Defaults:
        return _defaults(usual, fitted, examples, options)

    def infer(inputs: Sequence[object], options: Options) -> Modality:
        if usual.modality is Images:
            return _infer_images(inputs, options, network)
        return _TENSORS.get(modality, usual.modality).infer(inputs, options)

    kind = _TENSORS.get(modality, usual.modality)
    return replace(usual, modality=kind, defaults=defaults, models=(model,), infer=infer)


def _defaults(
    usual: Recipe, modality: Modality, examples: Sequence[Example], options: Options
) -> Defaults:
    """Keep the usual defaults of the task and the modality, without those of the network."""
    options, count = {**options, "model": usual.models[0]}, max(1, len(examples))
    if isinstance(modality, Tensors):
        chosen = usual.defaults(Sensors(), [], options)
        chosen |= dict(batch_size=clamp(count // 16, 4, 64), epochs=clamp(300_000 // count, 3, 40))
    else:
        chosen = usual.defaults(modality, examples, options)
    if isinstance(modality, Images) and modality.axes != "auto":
        chosen["augment"] = "none"
    if isinstance(modality, Text):
        chosen["embedding"] = 64
    chosen |= dict(precision="float32", muon=False, learning_rate=Settings.learning_rate)
    return {name: value for name, value in chosen.items() if name not in _OF_OUR_NETWORKS}


def _infer_images(
    inputs: Sequence[object], options: Options, network: UserNetwork | None
) -> Images:
    """Arrays keep their size. Pictures get the colours that a module's first convolution takes."""
    images = Images.infer(inputs, options)
    if images.axes != "auto":
        height, width = images.typical
        return images if "image_size" in options else replace(images, height=height, width=width)
    layers = network.source.modules() if network and isinstance(network.source, nn.Module) else ()
    first = next((layer.in_channels for layer in layers if isinstance(layer, nn.Conv2d)), 0)
    return replace(images, channels=first) if first in (1, 3) else images


def wrap(network: nn.Module, contract: Contract, modality: Any, settings: Settings) -> OwnNetwork:
    """Put before a network the layer that turns the modality's tensors into what it takes."""
    inputs: nn.Module = nn.Identity()
    if contract.form == "vectors":
        inputs = WordVectors(modality.entries, settings.embedding, 0, 0.1)
    elif contract.form == "standardised":
        inputs = Standardise(modality.mean, modality.std)
        if modality.is_sequence:  # whose channels come last
            inputs.mean, inputs.std = torch.tensor(modality.mean), torch.tensor(modality.std)
    return OwnNetwork(inputs, network, contract).eval()


def own_pipeline(
    recipe: Recipe, task: Task, modality: Modality, settings: Settings, model: OwnNetwork
) -> Pipeline:
    """Prepare a model for its task, and leave the user's network and its logits as they are."""
    network, model.network = model.network, nn.Identity()  # or it would be made channels-last
    recipe = replace(recipe, network=lambda *_: model)
    pipeline = Pipeline.build(recipe, task, modality, settings, None)
    model.network = network
    model.head.bias.zero_()
    return pipeline
