"""The next move of a game of Go, as a choice among the board's points."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from netloupe.data.batching import Batch, Rows, Stacked
from netloupe.data.examples import Example
from netloupe.data.go.events import PASS
from netloupe.data.go.games import point_of, vertices
from netloupe.data.go.positions import SENSIBLE, Position, Positions
from netloupe.models.policy import RULED_OUT
from netloupe.settings import Settings
from netloupe.storage import stored
from netloupe.tasks.display import Wording
from netloupe.tasks.task import EvalBatch, Prediction, Task

OPENING = 0.25  # of the board
MISTAKES = (
    "where it would have played elsewhere, starting with the moves that it finds least likely."
)


@dataclass(frozen=True)
class Play(Task[Positions, Position, str]):
    name: ClassVar[str] = "play"
    main_metric: ClassVar[str] = "accuracy"
    baseline_name: ClassVar[str] = "always the commonest move"
    takes_blank: ClassVar[bool] = True
    wording = Wording(truth="Played", mistakes=MISTAKES)

    commonest: str = stored("commonest")

    @classmethod
    def fit(
        cls, examples: Sequence[Example], data: str, modality: Positions, settings: Settings
    ) -> Self:
        return cls(Counter(example.target for example in examples).most_common(1)[0][0])

    def encode(self, modality: Positions, examples: Sequence[Example]) -> Rows:
        return Stacked(
            torch.tensor([point_of(example.target, modality.size) for example in examples])
        )

    def loss(self, outputs: Tensor, targets: Batch, smoothing: float = 0) -> Tensor:
        """A move that the network may not choose, such as filling an eye, teaches it nothing."""
        played = targets[0][:, None]
        is_open = outputs.gather(1, played) > RULED_OUT
        return -(outputs.log_softmax(1).gather(1, played) * is_open).mean()

    def _scores(self, batch: EvalBatch[Positions, Position]) -> Tensor:
        """Return (batch, points + 1) logits. The last is a pass, allowed only if no move is."""
        scores = batch.outputs.nan_to_num(0).clamp(min=RULED_OUT / 2)
        is_open = batch.inputs[0][:, SENSIBLE].flatten(1) > 0
        for row, position in enumerate(batch.values):
            if position.last == PASS:
                is_open[row] &= _unsettled(batch.inputs[0][row])
        is_open = torch.cat([is_open, ~is_open.any(1, keepdim=True)], 1)
        return nn.functional.pad(scores, (0, 1)).where(is_open, -torch.inf)

    def eval_outputs(self, batch: EvalBatch[Positions, Position]) -> list[str]:
        names = vertices(batch.modality.size)
        return [names[best] for best in self._scores(batch).argmax(1).tolist()]

    def predict(self, batch: EvalBatch[Positions, Position]) -> list[Prediction]:
        """The probabilities are those of the open moves, likeliest first."""
        names, predictions = vertices(batch.modality.size), []
        for scores in self._scores(batch):
            order = scores.argsort(descending=True, stable=True)[: int(scores.isfinite().sum())]
            moves = [names[point] for point in order.tolist()]
            probs = dict(zip(moves, scores.softmax(0)[order].tolist(), strict=True))
            predictions.append(
                {"prediction": moves[0], "confidence": probs[moves[0]], "probabilities": probs}
            )
        return predictions

    def baseline_predict(self, modality: Positions, example: Example) -> str:
        return self.commonest

    def score(self, truths: Sequence[str], predictions: Sequence[str | None]) -> dict[str, float]:
        right = sum(truth == move for truth, move in zip(truths, predictions, strict=True))
        return {"accuracy": right / len(truths)}

    def summary(self, prediction: Prediction) -> str:
        likeliest = list(prediction["probabilities"].items())[:3]
        return ", ".join(f"{move} ({prob:.0%})" for move, prob in likeliest)


def _unsettled(planes: Tensor) -> Tensor:
    """Mark the points that neither side surrounds. After a pass, only these are worth a stone."""
    from scipy.ndimage import binary_propagation

    own, other, empty = planes[:3].bool().numpy()
    if not other.any() and own.mean() < OPENING:  # the pass gave a handicap
        return torch.ones(own.size, dtype=torch.bool)
    ours, theirs = (binary_propagation(side, mask=side | empty) for side in (own, other))
    return torch.from_numpy(ours == theirs).flatten()
