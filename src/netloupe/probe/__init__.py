"""Measurements of any PyTorch model: a model and an input in, arrays out.

Each function runs the model in evaluation mode and leaves it as it was found.
"""

from netloupe.probe.architectures import architecture, classics
from netloupe.probe.changes import invariance, transform
from netloupe.probe.field import effective_field, receptive_field, stack
from netloupe.probe.kernels import filters, top_patches
from netloupe.probe.lessons import convolve, pool, sharing
from netloupe.probe.products import arithmetic
from netloupe.probe.projection import embeddings, project, separation
from netloupe.probe.tracing import trace
from netloupe.probe.verdict import evidence, grad_cam

__all__ = [
    "architecture",
    "arithmetic",
    "classics",
    "convolve",
    "effective_field",
    "embeddings",
    "evidence",
    "filters",
    "grad_cam",
    "invariance",
    "pool",
    "project",
    "receptive_field",
    "separation",
    "sharing",
    "stack",
    "top_patches",
    "trace",
    "transform",
]
