"""What comes next: a model of running text, which carries a prompt on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from netloupe.data.batching import Ragged, Rows
from netloupe.data.examples import Example
from netloupe.data.text.prose import Prose, Stretch
from netloupe.models.decoding.sampling import Scores, generate
from netloupe.models.language import LanguageModel
from netloupe.settings import Settings
from netloupe.storage import stored
from netloupe.tasks.display import Wording
from netloupe.tasks.losses import smoothed_nll
from netloupe.tasks.task import IGNORED, EvalBatch, Prediction, Task
from netloupe.tasks.token_healing import NEVER, Draft


@dataclass(frozen=True)
class Generate(Task[Prose, Stretch, str, float]):
    """What is scored is the negative log-likelihood of each example's text, in nats."""

    name: ClassVar[str] = "generate"
    greater_is_better: ClassVar[bool] = False
    counts_unreadable: ClassVar[bool] = False
    takes_blank: ClassVar[bool] = True
    main_metric: ClassVar[str] = "nll"
    baseline_name: ClassVar[str] = "each token's frequency alone"
    decoding: ClassVar[tuple[str, ...]] = "temperature", "top_p", "length", "seed"
    stateful: ClassVar[bool] = True
    wording = Wording("Read it")

    counts: list[int] = stored("counts")  # of each token

    @classmethod
    def fit(
        cls, examples: Sequence[Example], data: str, modality: Prose, settings: Settings
    ) -> Self:
        tokens = np.concatenate(modality.subwords.encode(example.target for example in examples))
        return cls(np.bincount(tokens, minlength=len(modality.subwords)).tolist())

    def encode(self, modality: Prose, examples: Sequence[Example]) -> Rows:
        """Return each step's next token as its target, and ignore the steps of the context."""
        parts = (modality.tokens(example.input) for example in examples)
        return Ragged([[IGNORED] * (len(a) - 1) + b + [IGNORED] for a, b in parts], IGNORED)

    def eval_outputs(self, batch: EvalBatch[Prose, Stretch]) -> list[float]:
        wanted = batch.targets[0]
        nats = functional.cross_entropy(
            batch.outputs.flatten(0, 1), wanted.flatten(), reduction="none"
        )
        return nats.view_as(wanted).sum(1).tolist()

    def predict(self, batch: EvalBatch[Prose, Stretch]) -> list[Prediction]:
        model, settings, (prompts, lengths) = batch.model, batch.settings, batch.inputs
        assert isinstance(model, LanguageModel)
        bans = np.where(np.array(self.counts) > 0, 0, NEVER).astype(np.float32)
        drafts = [
            Draft(batch.modality.subwords, settings, bans, prompt[1:length].tolist(), place)
            for prompt, length, place in zip(prompts, lengths, batch.order, strict=True)
        ]
        read = lengths - torch.tensor([len(draft.held) for draft in drafts])

        def choose(rows: Scores) -> NDArray[np.int64] | None:
            tokens = [draft(row) for draft, row in zip(drafts, rows, strict=True)]
            return None if set(tokens) == {None} else np.array([token or 0 for token in tokens])

        generate(model, prompts.to(batch.device), read.to(batch.device), choose)
        return [{"prediction": draft.text(), "seed": settings.seed} for draft in drafts]

    def baseline_predict(self, modality: Prose, example: Example) -> float:
        return float(self._token_nll[modality.tokens(example.input)[1]].sum())

    @cached_property
    def _token_nll(self) -> NDArray[np.float64]:
        return smoothed_nll(self.counts)

    def score(self, truths: Sequence[str], predictions: Sequence[float | None]) -> dict[str, float]:
        return {"nll": math.fsum(filter(None, predictions)) / sum(map(len, truths))}

    def score_notes(self, truths: Sequence[str]) -> dict[str, Any]:
        return {"characters": sum(map(len, truths))}
