"""Starting from a pretrained network: its weights, and a new head on its frozen features."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.data.batching import Gathered, Rows
from netloupe.data.examples import Example, evenly
from netloupe.data.modality import Modality
from netloupe.models.base import parts_of
from netloupe.recipes.evaluation import EncodedDataset
from netloupe.recipes.pipeline import Pipeline
from netloupe.settings import Settings
from netloupe.tasks.task import run_model
from netloupe.training.callbacks.validation import Validation, WeightAveraging
from netloupe.training.clock import Clock
from netloupe.training.display import Display
from netloupe.training.distributed import ProcessGroup
from netloupe.training.loop import Trainer
from netloupe.training.prepare import Prepared

WARMING_EXAMPLES, WARMING_SHARE = 2000, 0.2  # at most: images, and of the time that is left
WARMING_EPOCHS, LEAST_WARMING_STEPS = 10, 60
BATCH = 16


class _Features(Modality):
    """Stands in for the modality, once a frozen network has turned each image into a vector."""

    def encode(self, values: Sequence[Tensor]) -> Rows:
        return Gathered(values, Tensor.numpy)


def frozen_head(prepared: Prepared, clock: Clock, display: Display) -> Prepared:
    """Return a pipeline of the head alone, with both splits as the backbone's features."""
    examples, count = [*prepared.train, *prepared.valid], len(prepared.train)
    features: list[Example] = []
    for batch, seconds_each in _features(prepared.pipeline, examples, clock, display):
        if features:  # the first batch is slower than the others
            clock.require(seconds_each * (len(examples) - len(features) - len(batch)))
        features += batch
    _start_head(prepared, features[:count])
    head = _head(prepared.pipeline)
    return prepared._replace(pipeline=head, train=features[:count], valid=features[count:])


def warm_head(prepared: Prepared, clock: Clock, display: Display) -> None:
    """Fit the head first, or its random errors would distort the features (Kumar et al., 2022)."""
    pipeline, train = prepared.pipeline, prepared.train
    sample = [train[i] for i in torch.randperm(len(train))[:WARMING_EXAMPLES].tolist()]
    seconds, features = WARMING_SHARE * clock.left(), list[Example]()
    for batch, seconds_each in _features(pipeline, sample, clock, display):
        features += batch
        if len(features) > len(batch) and len(features) * seconds_each >= seconds:
            break
    _start_head(prepared, features)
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
def _start_head(prepared: Prepared, features: Sequence[Example]) -> None:
    """Start each class as the mix of the source's classes that its images are taken for.

    The source's classifier knows which features matter better than a few images can show.
    """
    pipeline, source, parts = prepared.pipeline, prepared.source, parts_of(prepared.pipeline.model)
    if not source or source.classifier is None or parts.cnn is not pipeline.model:
        return  # in the last case, more layers lie between the backbone and the head
    dense, vectors = parts.head, torch.stack([e.input for e in features])
    assert isinstance(dense, nn.Linear)
    if source.classifier.in_features != dense.in_features:
        return
    labels = pipeline.task.encode(pipeline.modality, features)[torch.arange(len(features))][0]
    if labels.is_floating_point():  # the targets are not one class each
        return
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
    shared = {id(p): p for p in chain(pipeline.model.parameters(), pipeline.model.buffers(False))}
    removed = {id(layer): nn.Identity() for layer in _body(pipeline.model)}
    model = copy.deepcopy(pipeline.model, shared | removed)
    settings = replace(pipeline.settings, precision="float32")
    modality = _Features()  # type: ignore[abstract]
    return replace(pipeline, modality=modality, settings=settings, model=model)


def _features(
    pipeline: Pipeline, examples: Sequence[Example], clock: Clock, display: Display
) -> Iterator[tuple[list[Example], float]]:
    """Yield batches of the backbone's features, with the fewest seconds so far for one example."""
    body, each = _body(pipeline.model), math.inf
    size = min(BATCH, pipeline.modality.max_batch_size)
    for start in range(0, len(examples), size):
        began, batch = clock.elapsed(), examples[start : start + size]
        (pixels,) = pipeline.batch([example.input for example in batch])
        frames = pixels.flatten(0, -4)  # a clip has several
        vectors = run_model(body, (frames,)).view(*pixels.shape[:-3], -1)
        each = min(each, (clock.elapsed() - began) / len(batch))
        display.show((start + len(batch)) / len(examples), lambda: "running the pretrained network")
        yield [e._replace(input=vector) for e, vector in zip(batch, vectors, strict=True)], each
