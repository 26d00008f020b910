"""The recipes of `classify`."""

import statistics
from collections.abc import Sequence

from torch import nn

from netloupe.data.audio.modality import Audio
from netloupe.data.examples import Example
from netloupe.data.image.modality import Images
from netloupe.data.ink.modality import Characters
from netloupe.data.readers import CLASSIFY
from netloupe.data.series.sensors import Sensors
from netloupe.data.signals import Signal
from netloupe.data.text.passages import Passages
from netloupe.data.video.modality import Video
from netloupe.models.base import Encoder
from netloupe.models.classifiers import SequenceClassifier, image_classifier
from netloupe.models.pooling import ConvolutionalPooling, RecurrentPooling
from netloupe.nn import Cell
from netloupe.recipes import images, sequences
from netloupe.recipes.images import CNN_MODELS, IMAGE_MODELS, infer_images, infer_video
from netloupe.recipes.layers import BIDIRECTIONAL_LSTM, clamp, recurrent_layer
from netloupe.recipes.recipe import Defaults, Recipe
from netloupe.settings import Options, Settings
from netloupe.tasks.classify import Classify

SHARED: Defaults = dict(label_smoothing=0.1, clip=5.0)


def text_defaults(text: Passages, examples: Sequence[Example], options: Options) -> Defaults:
    """These were tuned on SST-2."""
    are_words = text.tokens == "words"
    length = statistics.fmean([len(example.input.words) for example in examples] or [1])
    chosen = SHARED | sequences.word_defaults(examples, options)
    chosen |= dict(tokens=text.tokens, size=64, layers=1, dropout=0.6 if are_words else 0.2)
    chosen["batch_size"] = clamp(min(len(examples) // 16, int(4096 / max(1, length))), 4, 32)
    if not options.get("one_hot"):
        chosen |= dict(adversarial=0.15) if are_words else dict(embedding=32, spelling=False)
    if options["model"] == "rnn":
        chosen |= BIDIRECTIONAL_LSTM
    elif are_words:
        chosen |= dict(size=128, dropout=0.7)
    return chosen | dict(weight_decay=0.15)


def text_network(
    text: Passages, task: Classify, settings: Settings, cell: Cell | None
) -> nn.Module:
    # A rare word's random start would be a name by which to learn its text by heart.
    encoder = sequences.word_encoder(text, settings, std=0.03 if text.tokens == "words" else 0.3)
    return _pooling_classifier(encoder, task, settings, cell)


def image_defaults(modality: Images, examples: Sequence[Example], options: Options) -> Defaults:
    return SHARED | images.image_defaults(modality, examples, options)


def image_network(
    modality: Images, task: Classify, settings: Settings, _: Cell | None
) -> nn.Module:
    layers, features = images.image_layers(modality, settings)
    return image_classifier(layers, features, len(task.labels), settings.dropout)


def video_defaults(video: Video, examples: Sequence[Example], options: Options) -> Defaults:
    return SHARED | images.video_defaults(video, examples, options)


def video_network(video: Video, task: Classify, settings: Settings, cell: Cell | None) -> nn.Module:
    return _pooling_classifier(images.video_encoder(video, settings), task, settings, cell)


def signal_defaults(signal: Signal, examples: Sequence[Example], options: Options) -> Defaults:
    return SHARED | sequences.signal_defaults(signal, examples, options)


def signal_network(
    signal: Signal, task: Classify, settings: Settings, cell: Cell | None
) -> nn.Module:
    return _pooling_classifier(sequences.signal_encoder(signal, settings), task, settings, cell)


def _pooling_classifier(
    encoder: Encoder, task: Classify, settings: Settings, cell: Cell | None
) -> SequenceClassifier:
    pooling = (
        RecurrentPooling(recurrent_layer(cell, encoder.width, settings))
        if cell
        else ConvolutionalPooling(encoder.width, settings.size, settings.layers)
    )
    classes = len(task.labels)
    return SequenceClassifier(encoder, pooling, classes, settings.dropout, not settings.one_hot)


RECIPES: list[Recipe] = [
    Recipe(CLASSIFY, Passages, Classify, text_defaults, text_network, ("rnn", "cnn")),
    Recipe(CLASSIFY, Images, Classify, image_defaults, image_network, IMAGE_MODELS, infer_images),
    Recipe(CLASSIFY, Audio, Classify, signal_defaults, signal_network, ("rnn", "cnn")),
    Recipe(CLASSIFY, Video, Classify, video_defaults, video_network, CNN_MODELS, infer_video),
    Recipe(CLASSIFY, Sensors, Classify, signal_defaults, signal_network, ("rnn", "cnn")),
    Recipe(CLASSIFY, Characters, Classify, signal_defaults, signal_network, ("rnn", "cnn")),
]
