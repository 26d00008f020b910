"""Generated arrays, with their classes."""

import numpy as np


def waves(count, seed=0, classes=3):
    """Return (count, 24, 2) noisy sine waves, whose frequency is their class."""
    rng, y = np.random.default_rng(seed), np.arange(count) % classes
    phases = np.linspace(0, 6, 24)[:, None] * (1 + y[:, None, None]) + rng.random((count, 1, 2))
    return (np.sin(phases) + rng.normal(0, 0.3, phases.shape)).astype(np.float32), y


def bars(count, seed=0):
    """Return (count, 16, 16, 3) images of an upright or a flat bar, on noise."""
    rng, y = np.random.default_rng(seed), np.arange(count) % 2
    x = rng.integers(0, 90, (count, 16, 16, 3), np.uint8)
    for image, label, place in zip(x, y, rng.integers(2, 12, count), strict=True):
        (image if label else image.swapaxes(0, 1))[place : place + 3] = 255
    return x, y
