"""The networks that `--model` names for images and clips, with their sizes and defaults."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import nn

from netloupe.data.examples import Example
from netloupe.data.image.modality import Images
from netloupe.data.video.modality import AUGMENTATIONS, Video
from netloupe.errors import UserError
from netloupe.models.classics import CLASSICS, LEAST_SIDE, LENET_SIDE, classic
from netloupe.models.encoders.images import ImageEncoder, Standardise, convolutions, dense_layers
from netloupe.models.encoders.video import Motion, VideoEncoder
from netloupe.models.pretrained import timm_backbone, timm_config
from netloupe.recipes.layers import BIDIRECTIONAL_LSTM, check_augment, clamp
from netloupe.recipes.recipe import Defaults
from netloupe.settings import Options, Settings, pretrained_name

IMAGE_MODELS, CNN_MODELS = ("cnn", "feedforward", "timm:NAME", *CLASSICS), ("cnn", "timm:NAME")
FEW = 2000  # images
MOST_ENLARGEMENT = 4  # of small images for a pretrained network: more costs time and adds nothing
PRETRAINED_CLIP_SIDE = 160  # at most, by default, as each clip is many images


def infer_images(inputs: Sequence[object], options: Options) -> Images:
    """Decode images as the network needs them.

    A pretrained one gets its own size and statistics, but no crop, which could cut away what a
    label is for. Small images are kept small, and the network enlarges them.
    """
    model = options.get("model", "cnn")
    if options.get("drawings") and model not in ("cnn", "feedforward"):
        raise UserError("drawings=true takes the model cnn or feedforward.")
    if name := pretrained_name(model):
        config = timm_config(name)
        images = Images.infer(inputs, options, channels=config["input_size"][0])
        side = _pretrained_side(name, min(images.typical), len(inputs), options)
        kept = max(images.typical) if 2 * max(images.typical) <= side else side
        resized = replace(images, height=kept, width=kept, interpolation=config["interpolation"])
        return replace(resized, side=side, **_pretrained_statistics(name))
    if model != "lenet5":
        return Images.infer(inputs, options, channels=3 if model in CLASSICS else 0)
    if options.get("image_size", LENET_SIDE) != LENET_SIDE:
        raise UserError(f"lenet5 takes only pictures of {LENET_SIDE} pixels.")
    return replace(Images.infer(inputs, options), height=LENET_SIDE, width=LENET_SIDE)


def infer_video(inputs: Sequence[object], options: Options) -> Video:
    video = Video.infer(inputs, options)
    if not (name := pretrained_name(options.get("model", ""))):
        return video
    side = _pretrained_side(name, min(video.typical) / 2, FEW, options)
    if "image_size" not in options and not timm_config(name)["fixed_input_size"]:
        side = min(side, PRETRAINED_CLIP_SIDE)
    kept = min(max(video.typical), side)
    return replace(video, height=kept, width=kept, side=side, **_pretrained_statistics(name))


def _pretrained_statistics(name: str) -> dict[str, Any]:
    """Return the mean and the standard deviation of each channel, for pixels from 0 to 255."""
    return {key: [255 * value for value in timm_config(name)[key]] for key in ("mean", "std")}


def _pretrained_side(name: str, typical: float, count: int, options: Options) -> int:
    """Return the side of the square that a pretrained network gets, for `count` images.

    A few images can afford the larger size at which many networks score best.
    """
    config = timm_config(name)
    side: int = config["input_size"][-1]
    if not config["fixed_input_size"]:
        if count < FEW and config.get("test_input_size"):
            side = config["test_input_size"][-1]
        side = min(side, int(max(LEAST_SIDE, MOST_ENLARGEMENT * typical)))
        return int(options.get("image_size", side))
    if options.get("image_size", side) != side:
        raise UserError(f"timm:{name} takes only pictures of {side} pixels. Leave out image_size.")
    return side


def image_defaults(images: Images, examples: Sequence[Example], options: Options) -> Defaults:
    """These were tuned on Fashion-MNIST, a subset of CIFAR-10 and, for timm, hymenoptera."""
    check_augment(options, images, "crop", "flip", "scale", "rotate")
    model, count = options["model"], max(1, len(examples))
    chosen: Defaults = dict(image_size=_side(images), precision="auto", dropout=0.2)
    chosen |= dict(drawings=images.drawings) if "drawings" in options else {}
    chosen["batch_size"] = clamp(2 ** int(math.log2(max(1, count // 16))), 8, 128)
    chosen["epochs"] = clamp(300_000 // count, 2, 40)
    if pretrained_name(model) and options.get("freeze"):
        return chosen | dict(freeze=True)
    chosen |= dict(augment="auto", shift=1 / 8 if count < 20_000 else 1 / 16)  # few are seen often
    if model == "cnn":
        return chosen | dict(size=32, pooling="max")
    if model == "feedforward":
        return chosen | dict(size=512, layers=2, precision="float32")
    if model in CLASSICS:  # those that need dropout have their own, and VGG has no normalisation
        return chosen | dict(dropout=0.0, learning_rate=1e-4 if model == "vgg16" else 1e-3)
    rate = float(f"{min(3e-4, max(1e-5, count * 1e-7)):.1g}")  # few images justify little change
    chosen |= dict(freeze=False, learning_rate=rate, batch_size=16 if count < FEW else 32)
    return chosen | dict(epochs=clamp(8000 // count, 1, 10))


def video_defaults(video: Video, examples: Sequence[Example], options: Options) -> Defaults:
    """These were tuned on Weizmann's actions and on generated clips of moving digits."""
    check_augment(options, video, *AUGMENTATIONS)
    count, is_pretrained = max(1, len(examples)), options["model"] != "cnn"
    chosen = BIDIRECTIONAL_LSTM | dict(frames=video.frames, image_size=_side(video), size=128)
    chosen |= dict(layers=1, dropout=0.2, precision="auto", muon=True, learning_rate=2e-3)
    chosen |= dict(batch_size=clamp(count // 32, 4, 16), epochs=clamp(20_000 // count, 2, 40))
    if not (is_pretrained and options.get("freeze", True)):
        chosen |= dict(augment="auto", shift=1 / 8)
    return chosen | dict(freeze=True) if is_pretrained else chosen


def _side(modality: Images | Video) -> int:
    return modality.side or round(math.sqrt(modality.height * modality.width))


def image_layers(images: Images, settings: Settings) -> tuple[dict[str, nn.Module], int]:
    """Return named layers that take raw pixels, and the number of features that they give."""
    layers, features = _layers((images.channels, images.height, images.width), settings)
    return {"standardise": Standardise(images.mean, images.std), **layers}, features


def image_encoder(images: Images, settings: Settings) -> ImageEncoder:
    return ImageEncoder(*image_layers(images, settings), settings.size if images.side else None)


def video_encoder(video: Video, settings: Settings) -> VideoEncoder:
    channels = 3 if video.side else Motion.channels
    narrower = replace(settings, size=max(4, settings.size // 8), pooling="stride")
    layers, features = _layers((channels, video.height, video.width), narrower)
    standardise = Standardise(video.mean, video.std)
    if video.side:
        return VideoEncoder(None, {"standardise": standardise, **layers}, features, settings.size)
    return VideoEncoder(Motion(standardise), layers, features, settings.size)


def _layers(shape: tuple[int, int, int], settings: Settings) -> tuple[dict[str, nn.Module], int]:
    """Return named layers for standardised images of `shape`, and their number of features."""
    if settings.model == "cnn":
        return convolutions(shape, settings.size, settings.pooling)
    if settings.model == "feedforward":
        return dense_layers(math.prod(shape), settings.size, settings.layers), settings.size
    channels, *size = shape
    if name := pretrained_name(settings.model):
        body, wanted = timm_backbone(name), [settings.image_size] * 2
        width = getattr(body, "head_hidden_size", None) or body.num_features
    else:
        body, wanted = classic(settings.model, 1, channels), size
        if settings.model != "lenet5":
            wanted = [max(side, LEAST_SIDE) for side in size]
        last, dense = [(n, m) for n, m in body.named_modules() if isinstance(m, nn.Linear)][-1]
        body.set_submodule(last, nn.Identity())  # the task brings the last layer
        width = dense.in_features
    resize = {} if wanted == size else {"resize": nn.Upsample(tuple(wanted), mode="bilinear")}
    return {**resize, "backbone": body}, int(width)  # type: ignore[arg-type]
