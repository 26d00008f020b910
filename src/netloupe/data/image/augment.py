"""Random changes to a whole batch of images at once."""

import math
from collections.abc import Callable, Collection

import torch
from torch import Tensor
from torch.nn import functional

from netloupe.data.batching import Batch, Rows
from netloupe.data.examples import Augmentation

MOST_SCALE, MOST_DEGREES = 1.2, 15
_TESTED, _FEWEST_TESTED = 1000, 20  # images in all, and of each class, in the mirror test


class ImageAugmentation(Augmentation):
    """`auto` crops, and starts to flip once the model shows that mirroring keeps every label."""

    def __init__(self, names: Collection[str], shift: float) -> None:
        self.shift = shift
        self.decided = None if "auto" in names else "flip" in names  # whether it flips
        self.names = {"crop"} if "auto" in names else set(names)

    def __call__(self, inputs: Batch) -> Batch:
        (images,) = inputs
        if "crop" in self.names or self.decided:
            shift = self.shift if "crop" in self.names else 0.0
            images = shift_and_flip(images, shift, bool(self.decided))
        if self.names & {"scale", "rotate"}:
            images = scale_and_rotate(images, "scale" in self.names, "rotate" in self.names)
        return (images,)

    def review(self, answers: Callable[[Batch], Tensor], inputs: Rows, targets: Rows) -> str | None:
        if self.decided is not None:
            return None
        labels = targets[torch.arange(len(targets))][0]
        if labels.is_floating_point():  # the test needs one class for each image
            self.decided = False
            return None
        classes = answers(inputs[torch.arange(1)]).shape[-1]
        counts = labels[labels >= 0].bincount(minlength=classes)  # below 0: an unseen label
        if counts.min() < _FEWEST_TESTED:
            self.decided = False
            return None
        each = max(_FEWEST_TESTED, _TESTED // len(counts))
        order = torch.randperm(len(labels))
        chosen = torch.cat([order[labels[order] == label][:each] for label in range(len(counts))])
        batches = [inputs[indices][0] for indices in chosen.split(128)]
        plain = torch.cat([answers((batch,)) for batch in batches]).argmax(-1)
        mirrored = torch.cat([answers((batch.flip(-1),)) for batch in batches]).argmax(-1)
        self.decided = mirroring_is_safe(labels[chosen], plain, mirrored)
        if self.decided:
            return "Mirrored pictures keep their labels, so training now flips them too."
        return None


def mirroring_is_safe(labels: Tensor, plain: Tensor, mirrored: Tensor) -> bool | None:
    """Judge from predictions for images and for their mirror images. None means too early to say.

    A model that cannot yet tell "left" from "right" loses nothing by mirroring either, so every
    class must first be told from its nearest rival.
    """
    classes = int(labels.max()) + 1
    confusion = (labels * classes + plain).bincount(minlength=classes**2).view(classes, classes)
    right = confusion.diagonal().clone()
    rival = confusion.fill_diagonal_(0).amax(1)
    learned = right - rival > 2 * (right + rival).sqrt()
    kept = labels[mirrored == labels].bincount(minlength=classes)
    if (learned & (kept < 0.5 * right)).any():
        return False
    return True if (learned & (kept >= 0.75 * right)).all() else None


def shift_and_flip(images: Tensor, shift: float, flip: bool) -> Tensor:
    """Shift each image by up to `shift` of a side, repeating its edge. `flip` mirrors half."""
    batch, channels, height, width = images.shape

    def positions(side: int) -> Tensor:
        most = int(side * shift)
        return (torch.arange(side) + torch.randint(-most, most + 1, (batch, 1))).clamp(0, side - 1)

    rows, columns = positions(height), positions(width)
    if flip:
        columns = torch.where(torch.rand(batch, 1) < 0.5, columns, columns.flip(1))
    rows = rows + torch.arange(batch)[:, None] * height
    pixels = images.permute(0, 2, 3, 1).reshape(-1, channels)
    picked = pixels.index_select(0, (rows[:, :, None] * width + columns[:, None]).flatten())
    return picked.view(batch, height, width, channels).permute(0, 3, 1, 2)


def scale_and_rotate(images: Tensor, scale: bool, rotate: bool) -> Tensor:
    batch, _, height, width = images.shape
    zoom = (MOST_SCALE if scale else 1.0) ** torch.empty(batch).uniform_(-1, 1)
    angle = math.radians(MOST_DEGREES if rotate else 0) * torch.empty(batch).uniform_(-1, 1)
    cos, sin, zero = zoom * angle.cos(), zoom * angle.sin(), torch.zeros(batch)
    aspect = height / width  # the grid's coordinates run from -1 to 1 on both axes
    matrices = torch.stack([cos, -sin * aspect, zero, sin / aspect, cos, zero], 1).view(-1, 2, 3)
    grid = functional.affine_grid(matrices, list(images.shape), align_corners=False)
    images = images.float()
    warped = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return warped.contiguous(memory_format=torch.channels_last)
