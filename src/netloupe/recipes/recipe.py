"""The `Recipe` class, and how its defaults and the user's options become a run's settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic

from torch import nn
from typing_extensions import TypeVar

from netloupe.data.examples import Example
from netloupe.data.modality import Modality
from netloupe.data.readers import Reader
from netloupe.errors import UserError, listing
from netloupe.nn import Cell, cells
from netloupe.settings import Options, Settings, pretrained_name
from netloupe.tasks.task import Task

M = TypeVar("M", bound=Modality, default=Any)
T = TypeVar("T", bound=Task[Any, Any, Any, Any], default=Any)

Defaults = dict[str, Any]
DefaultsOf = Callable[[M, Sequence[Example], Options], Defaults]
Network = Callable[[M, T, Settings, Cell | None], nn.Module]
SHARED = "epochs", "seed", "learning_rate", "weight_decay", "clip"  # every run has these settings


@dataclass(frozen=True)
class Recipe(Generic[M, T]):
    """Says how one task is trained on one modality.

    `defaults` is given the modality, the training examples and the user's options. It returns a
    value for each setting that applies, and any other is refused. It is also called with no
    examples, to check the options early. `network` gets None for a cell unless `cell` is a setting.
    """

    reader: Reader
    modality: type[M]
    task: type[T]
    defaults: DefaultsOf[M]
    network: Network[M, T]
    models: tuple[str, ...] = ("rnn",)  # what --model may name. The first is the default
    infer: Callable[[Sequence[object], Options], M] | None = None  # in place of the modality's own
    cells: Mapping[str, Cell] = field(default_factory=lambda: cells.BY_NAME)

    def infer_modality(self, inputs: Sequence[object], options: Options) -> M:
        return (self.infer or self.modality.infer)(inputs, options)

    def choose_settings(
        self, modality: M, train: Sequence[Example], options: Options, holds_out: bool = True
    ) -> dict[str, Any]:
        """Return every setting that applies to a run: the user's, or else its default."""
        chosen = self.all_defaults(modality, train, options)
        if not holds_out:
            del chosen["valid_share"]
        if stray := sorted(set(options) - {*chosen, "minutes"}):
            raise UserError(
                f"{listing(stray)} would have no effect here. The settings of this run of "
                f"{self.task.name} on {modality.noun} are {', '.join(sorted(chosen))}."
            )
        if "minutes" in options:
            del chosen["epochs"]
        return chosen | dict(options)

    def all_defaults(self, modality: M, train: Sequence[Example], options: Options) -> Defaults:
        model = options.get("model", self.models[0])
        if ("timm:NAME" if pretrained_name(model) else model) not in self.models:
            choices = " or ".join(filter(None, [", ".join(self.models[:-1]), self.models[-1]]))
            raise UserError(f"There is no model {model!r} for {modality.noun}. Use {choices}.")
        shared = {name: getattr(Settings, name) for name in (*SHARED, "valid_share")}
        return (
            shared | {"model": model} | self.defaults(modality, train, {**options, "model": model})
        )
