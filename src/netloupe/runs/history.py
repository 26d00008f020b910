"""What happened during training, at a size that does not grow with the run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple, Self

from torch import Tensor

MOST_POINTS = 400
_CHECKPOINTED = "epochs", "best_epoch", "ending", "points", "pending", "stretch", "speed"


class Checkpoint(NamedTuple):
    """All that training needs to resume. Each tensor's name starts with its group and a slash."""

    facts: dict[str, Any]
    tensors: dict[str, Tensor]

    def add_group(self, name: str, tensors: Mapping[str, Tensor]) -> None:
        self.tensors.update({f"{name}/{key}": tensor for key, tensor in tensors.items()})

    def group(self, name: str) -> dict[str, Tensor]:
        start = f"{name}/"
        return {k.removeprefix(start): t for k, t in self.tensors.items() if k.startswith(start)}


class StepMetrics(NamedTuple):
    """Describes one step. Several have the last epoch, the largest norm, and otherwise means."""

    epoch: float
    loss: float
    learning_rate: float
    gradient_norm: float
    clipped: float


def _merge(steps: list[StepMetrics]) -> StepMetrics:
    epochs, losses, rates, norms, clipped = zip(*steps, strict=True)
    return StepMetrics(epochs[-1], fmean(losses), fmean(rates), max(norms), fmean(clipped))


@dataclass
class History:
    epochs: list[dict[str, float]] = field(default_factory=list)  # one for each validation
    best_epoch: float = 0
    ending: str = "finished"  # or "interrupted", "diverged" or, in a checkpoint, "unfinished"
    points: list[StepMetrics] = field(default_factory=list)
    pending: list[StepMetrics] = field(default_factory=list)
    stretch: int = 1  # steps in a point
    speed: float = 0  # training examples a second, without the first step and the validations

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _CHECKPOINTED}

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Any]) -> Self:
        steps = {key: [StepMetrics(*step) for step in state[key]] for key in ("points", "pending")}
        return cls(**{**state, **steps})

    def diagnose(self, step: int, loss: float, norm: float, learning_rate: float) -> str:
        """Say what stopped being finite, and what led up to it."""
        what = f"gradient became {norm}" if math.isfinite(loss) else f"loss became {loss}"
        cause = f"The {what} at step {step}, at a learning rate of {learning_rate:.3g}."
        if not (steps := self.points + self.pending):
            return cause
        first, last = steps[0], steps[-1]
        return (
            f"{cause} Since the start, the loss had gone from {first.loss:.3g} to {last.loss:.3g}, "
            f"and the gradient's norm from {first.gradient_norm:.3g} to {last.gradient_norm:.3g}."
        )

    def add(self, step: StepMetrics) -> None:
        self.pending.append(step)
        if len(self.pending) == self.stretch:
            self.points.append(_merge(self.pending))
            self.pending = []
        if len(self.points) == MOST_POINTS:
            self.points = [_merge(self.points[i : i + 2]) for i in range(0, MOST_POINTS, 2)]
            self.stretch *= 2

    def to_json(self) -> dict[str, Any]:
        points = self.points + ([_merge(self.pending)] if self.pending else [])
        columns = enumerate(StepMetrics._fields)
        steps = {name: [float(f"{point[i]:.6g}") for point in points] for i, name in columns}
        return {
            "epochs": self.epochs,
            "best_epoch": self.best_epoch,
            "ending": self.ending,
            "speed": round(self.speed, 1),
            "steps": steps,
            "steps_in_point": self.stretch,
        }
