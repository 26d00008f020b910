"""What happened during training, at a size that does not grow with the run."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, NamedTuple

from torch import Tensor

MOST_POINTS = 400


class Checkpoint(NamedTuple):
    """A loop's whole state. Each tensor's name starts with its group and a slash."""

    facts: dict[str, Any]
    tensors: dict[str, Tensor]

    def group(self, name: str) -> dict[str, Tensor]:
        start = f"{name}/"
        return {k.removeprefix(start): t for k, t in self.tensors.items() if k.startswith(start)}


class Step(NamedTuple):
    """One step, or a stretch of them: its end, mean loss and rate, top norm and share clipped."""

    epoch: float
    loss: float
    learning_rate: float
    gradient_norm: float
    clipped: float


def _merge(steps: list[Step]) -> Step:
    epochs, losses, rates, norms, clipped = zip(*steps, strict=True)
    return Step(epochs[-1], fmean(losses), fmean(rates), max(norms), fmean(clipped))


@dataclass
class History:
    epochs: list[dict[str, float]] = field(default_factory=list)  # one for each validation
    best_epoch: float = 0
    ending: str = "finished"  # or "interrupted", "diverged" or, in a checkpoint, "unfinished"
    points: list[Step] = field(default_factory=list)
    pending: list[Step] = field(default_factory=list)
    stretch: int = 1  # steps in a point
    speed: float = 0  # training examples a second, without the first step and the validations

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> History:
        points, pending = ([Step(*step) for step in fields[key]] for key in ("points", "pending"))
        return replace(cls(**fields), points=points, pending=pending)

    def diagnose(self, step: int, loss: float, norm: float, learning_rate: float) -> str:
        """What stopped being finite, and what led up to it."""
        what = f"gradient became {norm}" if math.isfinite(loss) else f"loss became {loss}"
        said = f"The {what} at step {step}, at a learning rate of {learning_rate:.3g}."
        if not (steps := self.points + self.pending):
            return said
        first, last = steps[0], steps[-1]
        return (
            f"{said} Since the start, the loss had gone from {first.loss:.3g} to {last.loss:.3g}, "
            f"and the gradient's norm from {first.gradient_norm:.3g} to {last.gradient_norm:.3g}."
        )

    def add(self, step: Step) -> None:
        self.pending.append(step)
        if len(self.pending) == self.stretch:
            self.points.append(_merge(self.pending))
            self.pending = []
        if len(self.points) == MOST_POINTS:
            self.points = [_merge(self.points[i : i + 2]) for i in range(0, MOST_POINTS, 2)]
            self.stretch *= 2

    def to_json(self) -> dict[str, Any]:
        points = self.points + ([_merge(self.pending)] if self.pending else [])
        steps = {
            name: [float(f"{p[i]:.6g}") for p in points] for i, name in enumerate(Step._fields)
        }
        return {
            "epochs": self.epochs,
            "best_epoch": self.best_epoch,
            "ending": self.ending,
            "speed": round(self.speed, 1),
            "steps": steps,
            "steps_in_point": self.stretch,
        }
