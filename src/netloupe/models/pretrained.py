"""Pretrained networks from timm and torchvision, each with its own preprocessing and classes."""

import difflib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from netloupe.errors import UserError


class Pretrained(NamedTuple):
    model: nn.Module
    preprocess: Callable[[Any], Tensor]  # from a Pillow image to (channels, height, width)
    mean: Sequence[float]  # which that takes from pixels of 0 to 1, before dividing
    std: Sequence[float]
    classes: list[str] | None


def timm_config(name: str) -> dict[str, Any]:
    """Return what timm records of a model's weights. Nothing is fetched."""
    import timm

    tagged = timm.list_pretrained()
    known = [*tagged, *(full.partition(".")[0] for full in tagged)]
    if ":" in name or name not in known:
        raise _unknown("timm has no pretrained model", name, known)
    config = timm.get_pretrained_cfg(name)
    assert config is not None
    return dict(config.to_dict())


class PretrainedWeights(NamedTuple):
    """The weights that training starts from."""

    backbone: dict[str, Tensor]
    classifier: nn.Linear | None  # from the backbone's features to its own classes


def timm_source(name: str) -> PretrainedWeights:
    import timm

    timm_config(name)
    with _fetching(f"timm:{name}"):
        model: Any = timm.create_model(name, pretrained=True)
    classifier = model.get_classifier()
    model.reset_classifier(0)
    return PretrainedWeights(
        model.state_dict(), classifier if isinstance(classifier, nn.Linear) else None
    )


def timm_backbone(name: str) -> nn.Module:
    """Build the model without its classifier, with new weights. Nothing is fetched."""
    import timm

    architecture = name.partition(".")[0]
    if not timm.is_model(architecture):  # a name such as hf-hub:... would be fetched
        raise UserError(f"The installed timm has no model {architecture!r}. Upgrade timm.")
    model: Any = timm.create_model(architecture)
    model.reset_classifier(0)
    return model.eval()  # type: ignore[no-any-return]


def from_timm(name: str) -> Pretrained:
    import timm

    timm_config(name)
    with _fetching(f"timm:{name}"):
        return describe_timm(timm.create_model(name, pretrained=True).eval())


def describe_timm(model: Any) -> Pretrained:
    """Find the preprocessing and the classes of any model that timm made."""
    from timm.data.config import resolve_model_data_config
    from timm.data.dataset_info import DatasetInfo
    from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset
    from timm.data.transforms_factory import create_transform

    config, classes = resolve_model_data_config(model), model.pretrained_cfg.get("label_names")
    if classes is None and (subset := infer_imagenet_subset(model)):
        info: DatasetInfo = ImageNetInfo(subset)
        classes = [info.index_to_description(i).split(",")[0] for i in range(info.num_classes())]
    return Pretrained(model, create_transform(**config), config["mean"], config["std"], classes)


def from_torchvision(name: str) -> Pretrained:
    """Load a classifier with its default weights, or with others, as in resnet50.IMAGENET1K_V1."""
    from torchvision import models

    architecture, _, tag = name.partition(".")
    if architecture not in (known := models.list_models(models)):
        raise _unknown("torchvision has no classifier", architecture, known)
    choices = models.get_model_weights(architecture).__members__
    if (weights := choices.get(tag.upper() or "DEFAULT")) is None:
        raise UserError(f"{architecture} has no weights {tag!r}. It has {', '.join(choices)}.")
    with _fetching(f"torchvision:{name}"):
        model = models.get_model(architecture, weights=weights, progress=False).eval()
    preprocess = weights.transforms()
    return Pretrained(
        model, preprocess, preprocess.mean, preprocess.std, weights.meta["categories"]
    )


def _unknown(problem: str, name: str, known: Sequence[str]) -> UserError:
    close = difflib.get_close_matches(name, set(known), n=3)
    hint = f" Did you mean {' or '.join(close)}?" if close else ""
    return UserError(f"{problem} {name!r}.{hint}")


@contextmanager
def _fetching(name: str) -> Iterator[None]:
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    except Exception as error:  # each library, and each client under it, has its own types
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"The weights of {name} could not be fetched ({type(error).__name__}: {reason}). "
            "Check the connection, or copy them into the library's cache."
        ) from error
