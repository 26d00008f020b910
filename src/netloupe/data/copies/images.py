"""Finding images and clips that differ only in format, size, brightness, noise or mirroring."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from netloupe.data.copies.links import Link, unchained
from netloupe.data.copies.neighbours import Collected, cosines, near_pairs, unit
from netloupe.data.memory_map import release

FREQUENCIES, COLOUR_FREQUENCIES, TIME_FREQUENCIES = 12, 2, 4  # of a signature, along each axis
# These were tuned on CIFAR-10, TrashNet and Fashion-MNIST, with copies planted among them.
STRICT, LOOSE = 0.18, 0.38  # as `near_pairs` takes them
COLOUR = 0.5  # the weight of colour at most, beside 1 for brightness
CHUNK_BYTES = 2**19
_YUV = torch.tensor([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]])


def similar_images(
    images: Sequence[NDArray[Any]], as_bytes: Callable[[Any], NDArray[np.uint8]] = np.asarray
) -> list[Link]:
    """Link the near copies among (height, width, channels) images, or among clips of them."""
    if len(images) < 2:
        return []
    step, collected = 1 + CHUNK_BYTES // images[0].size, Collected(len(images))
    for start in range(0, len(images), step):
        pixels = np.array([as_bytes(image) for image in images[start : start + step]])
        clips = pixels if pixels.ndim == 5 else pixels[:, None]
        _fill_bars(clips)
        _fill_bars(clips.swapaxes(2, 3))
        collected.add(_signatures(torch.from_numpy(clips).float()).half())
        release()
    signatures = collected.rows
    pairs = near_pairs(signatures, STRICT, LOOSE, mirrored=signatures.shape[1] // 2)
    return unchained(len(images), pairs)


def _fill_bars(clips: NDArray[np.uint8]) -> None:
    """Paint the black bars above and below a padded image in its mean colour, in place.

    Their edges would outweigh the image, and they do not follow its brightness or contrast.
    """
    # An image's own black ground is no padding. It shows at the ends of the middle row too.
    sides = clips[:, 0, clips.shape[2] // 2, [0, -1]].max(2).min(1) > 0
    for i in np.flatnonzero(sides & ~clips[:, 0, -1].any((1, 2))):
        clip = clips[i]
        top, last = np.flatnonzero(clip.any((0, 2, 3)))[[0, -1]]
        is_centred = abs(len(clip[0]) - 1 - last - top) <= 1
        if is_centred and clip[0, [top, last]].any(2).mean() > 0.9:
            clip[:, :top] = clip[:, last + 1 :] = clip[:, top : last + 1].mean((0, 1, 2)).round()


def _signatures(clips: Tensor) -> Tensor:
    """Turn (batch, time, height, width, channels) pixels into their low spatial frequencies.

    The second half of a signature has the odd horizontal frequencies, which a mirror negates.
    """
    _, time, height, width, channels = clips.shape
    spectra = cosines(height, FREQUENCIES) @ clips.flatten(3)
    across = torch.kron(cosines(width, FREQUENCIES), _YUV if channels == 3 else torch.ones(1, 1))
    spectra = (spectra @ across.T).unflatten(3, (FREQUENCIES, -1))
    if time > 1:
        spectra = torch.einsum("ft,bt...->bf...", cosines(time, TIME_FREQUENCIES), spectra)
    # Unrelated images often share their layout, so detail counts more and mean brightness not.
    frequencies = torch.arange(float(FREQUENCIES))
    luma = spectra[..., 0] * torch.hypot(frequencies[:, None], frequencies).sqrt()
    contrast = luma[:, 0].flatten(1).norm(dim=1, keepdim=True)
    colour = spectra[:, :, :COLOUR_FREQUENCIES, :COLOUR_FREQUENCIES, 1:].transpose(3, 4)
    # Colour tells a red disc from a blue one, but a wide blue sky must not outweigh what is in it.
    colour = (COLOUR * contrast * unit(colour.flatten(1), contrast + 1)).view(colour.shape)
    # The result is (batch, even or odd, time, coefficients).
    parts = torch.cat([x.reshape(*x.shape[:2], -1, 2) for x in (luma, colour)], 2).movedim(3, 1)
    still = torch.where(contrast > 0.01, unit(parts[:, :, 0].flatten(1), 0.01), 0)
    # Clips from one camera share their background, so what moves counts as much, however small.
    motion = unit(parts[:, :, 1:].flatten(1), 0.05 * contrast + 1)
    halves = [x.reshape(len(x), 2, -1) for x in (still, motion)]
    return unit(torch.cat(halves, 2).flatten(1), 1)
