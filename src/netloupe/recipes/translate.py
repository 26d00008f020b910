"""The recipes of `translate`: texts, questions, and captions for images and clips."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from torch import nn

from netloupe.data.examples import Example
from netloupe.data.image.modality import Images
from netloupe.data.readers import TRANSLATE
from netloupe.data.text import subwords
from netloupe.data.text.sources import Sources
from netloupe.data.video.modality import Video
from netloupe.errors import UserError
from netloupe.models.base import Encoder
from netloupe.models.encoders.words import WordEncoder
from netloupe.models.seq2seq import Seq2Seq
from netloupe.nn import Cell
from netloupe.recipes import images, sequences
from netloupe.recipes.images import CNN_MODELS, infer_images, infer_video
from netloupe.recipes.layers import (
    BIDIRECTIONAL_LSTM,
    clamp,
    recurrent_encoder,
    recurrent_layer,
    starting_bias,
)
from netloupe.recipes.recipe import Defaults, M, Network, Recipe
from netloupe.settings import Options, Settings
from netloupe.tasks.translate import Translate


def text_defaults(text: Sources, examples: Sequence[Example], options: Options) -> Defaults:
    """These were tuned on Multi30k, and those for questions on bAbI."""
    count, sources = len(examples), {example.input.text for example in examples}
    size = 64 if count < 3000 else 128 if count < 15_000 else 256
    copy = text.asked and options.get("attention", True)
    return _decoder_defaults(examples, options, sources) | dict(size=size, copy=copy)


def text_encoder(text: Sources, settings: Settings) -> Encoder:
    return WordEncoder(text.entries, settings.size)


def image_defaults(modality: Images, examples: Sequence[Example], options: Options) -> Defaults:
    chosen = images.image_defaults(modality, examples, options)
    return chosen | _decoder_defaults(examples, options) | _caption_defaults(options)


def video_defaults(video: Video, examples: Sequence[Example], options: Options) -> Defaults:
    chosen = _decoder_defaults(examples, options) | images.video_defaults(video, examples, options)
    return chosen | dict(dropout=0.1) | _caption_defaults(options)


def _decoder_defaults(
    examples: Sequence[Example], options: Options, sources: Iterable[str] = ()
) -> Defaults:
    count, targets = max(1, len(examples)), (example.target for example in examples)
    vocabulary = max(subwords.suitable_size(targets), subwords.suitable_size(sources))
    chosen = BIDIRECTIONAL_LSTM | sequences.subword_defaults(options, "subwords", vocabulary)
    chosen |= dict(layers=2, attention=True, beam=5, precision="auto", muon=True, dropout=0.3)
    chosen |= dict(learning_rate=6e-3 if count < 15_000 else 3e-3, weight_decay=0.08)
    chosen["batch_size"] = clamp(count // 16, 4, 32 if count < 15_000 else 96)
    return chosen | dict(epochs=clamp(400_000 // count, 3, 60), label_smoothing=0.1, metric="auto")


def _caption_defaults(options: Options) -> Defaults:
    """Leave images as they are, since a caption may say where things lie."""
    if options.get("augment") == "auto":
        raise UserError("Captions take augmentations only by name.")
    if options["model"] == "cnn":
        return dict(augment="none")
    unfrozen = {} if options.get("freeze", True) else dict(augment="none")
    return dict(size=128, freeze=True, **unfrozen)


def seq2seq(stem_of: Callable[[M, Settings], Encoder]) -> Network[M, Translate]:
    """Return the builder of an encoder and a decoder, after a modality's own first layers."""

    def network(modality: M, task: Translate, settings: Settings, cell: Cell | None) -> nn.Module:
        encoder = recurrent_encoder(stem := stem_of(modality, settings), cell, settings)
        one_layer = replace(settings, size=stem.width, layers=1, direction="forward")
        decoder = [recurrent_layer(cell, stem.width, one_layer) for _ in range(settings.layers)]
        options = settings.dropout, settings.attention, settings.copy
        model = Seq2Seq(encoder, decoder, len(task.counts), *options)
        model.bias.data = starting_bias(task.counts, settings.label_smoothing)
        return model

    return network


image_network, video_network = seq2seq(images.image_encoder), seq2seq(images.video_encoder)
RECIPES: list[Recipe] = [
    Recipe(TRANSLATE, Sources, Translate, text_defaults, seq2seq(text_encoder)),
    Recipe(TRANSLATE, Images, Translate, image_defaults, image_network, CNN_MODELS, infer_images),
    Recipe(TRANSLATE, Video, Translate, video_defaults, video_network, CNN_MODELS, infer_video),
]
