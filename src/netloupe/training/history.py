"""What happened during training, at a size that does not grow with the run."""

from __future__ import annotations

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

MOST_POINTS = 400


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
    ending: str = "finished"  # or "interrupted" or "diverged"
    points: list[Step] = field(default_factory=list)
    pending: list[Step] = field(default_factory=list)
    stretch: int = 1  # steps in a point
    speed: float = 0  # training examples a second, without the first step and the validations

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
