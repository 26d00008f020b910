"""The classic convolutional networks: LeNet-5 written here, and the others from torchvision."""

from collections import OrderedDict
from typing import NamedTuple

from torch import nn


class Classic(NamedTuple):
    title: str
    year: int
    idea: str


CLASSICS = {
    "lenet5": Classic(
        "LeNet-5", 1998, "Local, shared weights and subsampling, trained end to end on digits."
    ),
    "alexnet": Classic(
        "AlexNet", 2012, "ReLU, dropout and GPUs carried the same plan to a million photographs."
    ),
    "vgg16": Classic(
        "VGG-16", 2014, "Only 3 × 3 kernels: a stack of small ones sees as far with fewer weights."
    ),
    "googlenet": Classic(
        "GoogLeNet", 2014, "Several kernel sizes side by side, made cheap by 1 × 1 convolutions."
    ),
    "resnet18": Classic(
        "ResNet-18", 2015, "Each block adds to its input, so gradients have a short way back."
    ),
    "resnet50": Classic(
        "ResNet-50", 2015, "Residual blocks that narrow, convolve and widen again."
    ),
    "densenet121": Classic(
        "DenseNet-121", 2016, "Each layer reads the maps of all before it, and adds a few more."
    ),
    "mobilenet_v2": Classic(
        "MobileNetV2", 2018, "Each channel is filtered alone, between 1 × 1 layers that mix them."
    ),
    "efficientnet_b0": Classic(
        "EfficientNet-B0", 2019, "A searched base whose depth, width and resolution grow together."
    ),
    "convnext_tiny": Classic(
        "ConvNeXt-T",
        2022,
        "A ResNet refitted with a transformer's habits: 7 × 7, layer norm, GELU.",
    ),
}
LENET_SIDE, LEAST_SIDE = 32, 64  # the others have five halvings, and AlexNet's need 63 pixels


def classic(name: str, classes: int, channels: int = 3) -> nn.Module:
    """Build a network with new weights. Only LeNet-5 takes other than three `channels`."""
    if name == "lenet5":
        return _lenet5(classes, channels)
    from torchvision.models import get_model

    options = {"aux_logits": False, "init_weights": False} if name == "googlenet" else {}
    model: nn.Module = get_model(name, num_classes=classes, **options)
    return model


def _lenet5(classes: int, channels: int) -> nn.Module:
    """Build the usual dense form, in which every map of S2 feeds every map of C3."""
    return nn.Sequential(
        OrderedDict(
            c1=nn.Conv2d(channels, 6, 5),
            tanh1=nn.Tanh(),
            s2=nn.AvgPool2d(2),
            c3=nn.Conv2d(6, 16, 5),
            tanh3=nn.Tanh(),
            s4=nn.AvgPool2d(2),
            flatten=nn.Flatten(),
            c5=nn.Linear(16 * 5 * 5, 120),
            tanh5=nn.Tanh(),
            f6=nn.Linear(120, 84),
            tanh6=nn.Tanh(),
            output=nn.Linear(84, classes),
        )
    )
