"""Starting from a pretrained network: its weights, and a new head on its frozen features."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.data.batching import Gathered, Rows
from netloupe.data.examples import Example, evenly
from netloupe.data.modality import Modality
from netloupe.models.base import parts_of
from netloupe.models.pretrained import PretrainedWeights
from netloupe.recipes.evaluation import EncodedDataset
from netloupe.recipes.pipeline import Pipeline
from netloupe.settings import Settings
from netloupe.tasks.task import run_model
from netloupe.training.budget import Clock
from netloupe.training.callbacks.averaging import WeightAveraging
from netloupe.training.callbacks.validation import Validation
from netloupe.training.distributed import ProcessGroup
from netloupe.training.loop import Trainer
from netloupe.training.progress import Display

WARMING_EXAMPLES, WARMING_SHARE = 2000, 0.2  # at most: images, and of the time that is left
WARMING_EPOCHS, LEAST_WARMING_STEPS = 10, 60
BATCH = 16


class _Features(Modality):
    """Stands in for the modality, once a frozen network has turned each image into a vector."""

    def encode(self, values: Sequence[Tensor]) -> Rows:
        return Gathered(values, Tensor.numpy)


def frozen_head(
    pipeline: Pipeline,
    source: PretrainedWeights,
    train: Sequence[Example],
    valid: Sequence[Example],
    clock: Clock,
    display: Display,
) -> tuple[Pipeline, list[Example], list[Example]]:
    """Return a pipeline of the head alone, and both splits as the backbone's features."""
    examples = [*train, *valid]

    def keep_going(done: int, each: float) -> bool:
        clock.require(each * (len(examples) - done))
        return True

    features = _features(pipeline, examples, clock, display, keep_going)
    _start_head(pipeline, source, features[: len(train)])
    return _head(pipeline), features[: len(train)], features[len(train) :]


def warm_head(
    pipeline: Pipeline,
    source: PretrainedWeights,
    train: Sequence[Example],
    clock: Clock,
    display: Display,
) -> None:
    """Fit the head first, or its random errors would distort the features (Kumar et al., 2022)."""
    sample = [train[i] for i in torch.randperm(len(train))[:WARMING_EXAMPLES].tolist()]
    seconds = WARMING_SHARE * clock.left()
    features = _features(pipeline, sample, clock, display, lambda done, each: done * each < seconds)
    _start_head(pipeline, source, features)
    epochs = max(WARMING_EPOCHS, math.ceil(LEAST_WARMING_STEPS * 2 * BATCH / len(features)))
    settings = replace(
        pipeline.settings, epochs=epochs, batch_size=2 * BATCH, learning_rate=Settings.learning_rate
    )
    head = _head(replace(pipeline, settings=settings))
    trainer = Trainer(EncodedDataset(head, features), ProcessGroup(), clock, display)
    averaging = WeightAveraging(trainer)
    validation = Validation(trainer, averaging, evenly(features, 200))
    trainer.fit([averaging, validation])
    validation.finish()


@torch.no_grad()
def _start_head(pipeline: Pipeline, source: PretrainedWeights, features: Sequence[Example]) -> None:
    """Start each class as the mix of the source's classes that its images are taken for.

    The source's classifier knows which features matter better than a few images can show.
    """
    parts = parts_of(pipeline.model)
    if parts.cnn is not pipeline.model or source.classifier is None:  # more lies between them
        return
    dense, vectors = parts.head, torch.stack([e.input for e in features])
    assert isinstance(dense, nn.Linear)
    if source.classifier.in_features != dense.in_features:
        return
    labels = pipeline.task.encode(pipeline.modality, features)[torch.arange(len(features))][0]
    members = functional.one_hot(labels, dense.out_features).T.float()
    mixes = members @ source.classifier(vectors).softmax(1) / members.sum(1, True).clamp(min=1)
    weight = (mixes - mixes.mean(0)) @ source.classifier.weight
    dense.weight.copy_(weight)
    dense.bias.copy_(-weight @ vectors.mean(0))


def _body(model: nn.Module) -> nn.Sequential:
    """Return the image layers up to and including the backbone."""
    parts = parts_of(model)
    assert parts.cnn is not None
    assert parts.backbone is not None
    return parts.cnn[: list(parts.cnn).index(parts.backbone) + 1]


def _head(pipeline: Pipeline) -> Pipeline:
    """Return a pipeline that takes the backbone's features, and shares the other parameters."""
    shared = {id(p): p for p in pipeline.model.parameters()}
    removed = {id(layer): nn.Identity() for layer in _body(pipeline.model)}
    model = copy.deepcopy(pipeline.model, shared | removed)
    settings = replace(pipeline.settings, precision="float32")
    modality = _Features()  # type: ignore[abstract]
    return replace(pipeline, modality=modality, settings=settings, model=model)


def _features(
    pipeline: Pipeline,
    examples: Sequence[Example],
    clock: Clock,
    display: Display,
    keep_going: Callable[[int, float], bool],
) -> list[Example]:
    """Run the backbone while `keep_going(examples done, least seconds for one)` is true."""
    body, each = _body(pipeline.model), math.inf
    size = min(BATCH, pipeline.modality.max_batch_size)
    done: list[Example] = []
    for start in range(0, len(examples), size):
        began, batch = clock.elapsed(), examples[start : start + size]
        (pixels,) = pipeline.batch([example.input for example in batch])
        frames = pixels.flatten(0, -4)  # a clip has several
        vectors = run_model(body, (frames,)).view(*pixels.shape[:-3], -1)
        done += [e._replace(input=vector) for e, vector in zip(batch, vectors, strict=True)]
        each = min(each, (clock.elapsed() - began) / len(batch))
        display.show(len(done) / len(examples), lambda: "running the pretrained network")
        if start and not keep_going(len(done), each):
            break
    return done
