"""The recipes of `classify`."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any

from torch import nn

from netloupe.data.audio.modality import Audio
from netloupe.data.examples import Example
from netloupe.data.image.modality import Images
from netloupe.data.ink.modality import Characters
from netloupe.data.readers import CLASSIFY
from netloupe.data.series.recordings import Recordings
from netloupe.data.series.sensors import Sensors
from netloupe.data.text.passages import Passages
from netloupe.data.video.modality import Video
from netloupe.models.base import Encoder
from netloupe.models.classifiers import SequenceClassifier, image_classifier
from netloupe.models.pooling import ConvolutionalPooling, RecurrentPooling
from netloupe.nn import Cell
from netloupe.recipes import images, sequences
from netloupe.recipes.images import CNN_MODELS, IMAGE_MODELS, infer_images, infer_video
from netloupe.recipes.layers import BIDIRECTIONAL_LSTM, clamp, recurrent_layer
from netloupe.recipes.recipe import Defaults, DefaultsOf, M, Network, Recipe
from netloupe.settings import Options, Settings
from netloupe.tasks.classify import Classify
from netloupe.tasks.task import HasOutputs


def text_defaults(text: Passages, examples: Sequence[Example], options: Options) -> Defaults:
    """These were tuned on SST-2, and those for several labels on GoEmotions."""
    are_words = text.tokens == "words"
    length = statistics.fmean([len(example.input.words) for example in examples] or [1])
    chosen = sequences.word_defaults(examples, options)
    chosen |= dict(tokens=text.tokens, size=64, layers=1, dropout=0.6 if are_words else 0.2)
    chosen["batch_size"] = clamp(min(len(examples) // 16, int(4096 / max(1, length))), 4, 32)
    if not options.get("one_hot"):
        chosen |= dict(adversarial=0.15) if are_words else dict(embedding=32, spelling=False)
    if options["model"] == "rnn":
        chosen |= BIDIRECTIONAL_LSTM
    elif are_words:
        chosen |= dict(size=128, dropout=0.7)
    if are_words and _has_several_labels(examples):
        chosen["dropout"] = 0.35
        if len(examples) >= 20_000 and "adversarial" in chosen:
            chosen |= dict(size=128, batch_size=2 * chosen["batch_size"])
    return chosen | dict(weight_decay=0.15)


def _has_several_labels(examples: Sequence[Example]) -> bool:
    return bool(examples) and isinstance(examples[0].target, list)


def text_encoder(text: Passages, settings: Settings) -> Encoder:
    # A rare word's random start would be a name by which to learn its text by heart.
    return sequences.word_encoder(text, settings, std=0.03 if text.tokens == "words" else 0.3)


def image_network(image: Images, task: HasOutputs, settings: Settings, _: Cell | None) -> nn.Module:
    layers, features = images.image_layers(image, settings)
    return image_classifier(layers, features, task.outputs, settings.dropout)


def pooling(encoder_of: Callable[[M, Settings], Encoder], last: bool = False) -> Network[M, Any]:
    """Return the builder of a network that pools an encoder's steps, and scores the result."""

    def network(modality: M, task: HasOutputs, settings: Settings, cell: Cell | None) -> nn.Module:
        encoder = encoder_of(modality, settings)
        pooling = (
            RecurrentPooling(recurrent_layer(cell, encoder.width, settings), last)
            if cell
            else ConvolutionalPooling(encoder.width, settings.size, settings.layers, last)
        )
        outputs, drops_inputs = task.outputs, not settings.one_hot
        return SequenceClassifier(encoder, pooling, outputs, settings.dropout, drops_inputs)

    return network


def with_shared(defaults: DefaultsOf[M]) -> DefaultsOf[M]:
    def chosen(modality: M, examples: Sequence[Example], options: Options) -> Defaults:
        smoothing = 0.0 if _has_several_labels(examples) else 0.1
        shared: Defaults = dict(label_smoothing=smoothing, clip=5.0, metric="auto")
        return shared | defaults(modality, examples, options)

    return chosen


TEXT = with_shared(text_defaults), pooling(text_encoder), ("rnn", "cnn")
IMAGE = with_shared(images.image_defaults), image_network, IMAGE_MODELS, infer_images
VIDEO = with_shared(images.video_defaults), pooling(images.video_encoder), CNN_MODELS, infer_video
SIGNAL = with_shared(sequences.signal_defaults), pooling(sequences.signal_encoder), ("rnn", "cnn")
RECORDING = with_shared(sequences.recording_defaults), pooling(sequences.window_encoder, last=True)

RECIPES: list[Recipe] = [
    Recipe(CLASSIFY, Passages, Classify, *TEXT),
    Recipe(CLASSIFY, Images, Classify, *IMAGE),
    Recipe(CLASSIFY, Audio, Classify, *SIGNAL),
    Recipe(CLASSIFY, Video, Classify, *VIDEO),
    Recipe(CLASSIFY, Sensors, Classify, *SIGNAL),
    Recipe(CLASSIFY, Characters, Classify, *SIGNAL),
    Recipe(CLASSIFY, Recordings, Classify, *RECORDING, ("rnn", "cnn")),
]
