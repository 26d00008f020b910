"""Starting from a pretrained network: its weights, and a new head on its frozen features."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.data.examples import Augmentation, Example, Kind, Rows, Stacked
from netloupe.nn.pretrained import Source
from netloupe.settings import Settings
from netloupe.tasks.jobs import Job
from netloupe.training.budget import Clock
from netloupe.training.loop import Loop
from netloupe.training.progress import Display
from netloupe.training.scoring import Encoded

WARMING_EXAMPLES, WARMING_SHARE = 2000, 0.2  # at most: pictures, and of the time that is left
WARMING_EPOCHS, LEAST_WARMING_STEPS = 10, 60
BATCH = 16


class _Features:
    """Stands in for the kind of data, once a frozen network has turned each example to a vector."""

    def encode(self, values: Sequence[Tensor]) -> Rows:
        return Stacked(torch.stack(list(values)))

    def augmentation(self, settings: Settings) -> Augmentation:
        return Augmentation()


def head_loop(
    job: Job,
    source: Source,
    train: Sequence[Example],
    valid: Sequence[Example],
    clock: Clock,
    display: Display,
) -> Loop:
    """The loop that trains the head alone. The backbone sees each example once."""
    examples = [*train, *valid]

    def keep_going(done: int, each: float) -> bool:
        clock.require(each * (len(examples) - done))
        return True

    features = _features(job, examples, clock, display, keep_going)
    _start_head(job, source, features[: len(train)])
    return _loop(job, features[: len(train)], features[len(train) :], clock, display)


def warm_head(
    job: Job, source: Source, train: Sequence[Example], clock: Clock, display: Display
) -> None:
    """Fits the head first, or its random errors would distort the features (Kumar et al., 2022)."""
    sample = [train[i] for i in torch.randperm(len(train))[:WARMING_EXAMPLES].tolist()]
    seconds = WARMING_SHARE * clock.left()
    features = _features(job, sample, clock, display, lambda done, each: done * each < seconds)
    _start_head(job, source, features)
    epochs = max(WARMING_EPOCHS, math.ceil(LEAST_WARMING_STEPS * 2 * BATCH / len(features)))
    settings = replace(
        job.settings, epochs=epochs, batch_size=2 * BATCH, learning_rate=Settings.learning_rate
    )
    with Display(quiet=True) as silent:
        _loop(replace(job, settings=settings), features, features, Clock(0), silent).run()


@torch.no_grad()
def _start_head(job: Job, source: Source, features: Sequence[Example]) -> None:
    """Each class starts as the mix of the source's classes that its pictures are taken for.

    The source's classifier knows which features matter better than a few pictures can show.
    """
    dense, vectors = job.model.get_submodule("dense"), torch.stack([e.input for e in features])
    assert isinstance(dense, nn.Linear)
    if source.classifier is None or source.classifier.in_features != dense.in_features:
        return
    labels = job.task.encode(job.kind, features)[torch.arange(len(features))][0]
    members = functional.one_hot(labels, dense.out_features).T.float()
    mixes = members @ source.classifier(vectors).softmax(1) / members.sum(1, True).clamp(min=1)
    weight = (mixes - mixes.mean(0)) @ source.classifier.weight
    dense.weight.copy_(weight)
    dense.bias.copy_(-weight @ vectors.mean(0))


def _loop(
    job: Job, train: list[Example], valid: list[Example], clock: Clock, display: Display
) -> Loop:
    settings = replace(job.settings, precision="float32")
    head = replace(job, kind=cast(Kind, _Features()), settings=settings, model=_split(job)[1])
    return Loop(head, Encoded(head, train), Encoded(head, valid), clock, display)


def _split(job: Job) -> tuple[nn.Module, nn.Module]:
    """The layers up to the backbone, and those after it. Both share the model's parameters."""
    assert isinstance(job.model, nn.Sequential)
    end = list(job.model._modules).index("backbone") + 1
    return job.model[:end], job.model[end:]


def _features(
    job: Job,
    examples: Sequence[Example],
    clock: Clock,
    display: Display,
    keep_going: Callable[[int, float], bool],
) -> list[Example]:
    """`keep_going` is told how many are done, and the seconds that each takes at best."""
    body, each = replace(job, model=_split(job)[0]), math.inf
    done: list[Example] = []
    for start in range(0, len(examples), BATCH):
        began, batch = clock.elapsed(), examples[start : start + BATCH]
        vectors = body.run(job.batch([example.input for example in batch]))
        done += [e._replace(input=vector) for e, vector in zip(batch, vectors, strict=True)]
        each = min(each, (clock.elapsed() - began) / len(batch))
        display.show(len(done) / len(examples), lambda: "running the pretrained network")
        if start and not keep_going(len(done), each):
            break
    return done
