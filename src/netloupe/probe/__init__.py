"""Measurements of any PyTorch model: a model and an input in, arrays out.

Each function runs the model in evaluation mode and leaves it as it was.
"""

from netloupe.probe.convolutional.arithmetic import arithmetic
from netloupe.probe.convolutional.attribution import evidence, grad_cam
from netloupe.probe.convolutional.filters import filters, top_patches
from netloupe.probe.convolutional.invariance import invariance, transform
from netloupe.probe.embedding import embeddings, project, separation
from netloupe.probe.fields.field import effective_field, receptive_field, stack
from netloupe.probe.health import dead_units, saturation
from netloupe.probe.lessons.architectures import architecture, classics
from netloupe.probe.lessons.convolution import convolve, pool, sharing
from netloupe.probe.lessons.recurrent import by_hand, fading, latch, one_unit_loss
from netloupe.probe.recurrent.attention import attended
from netloupe.probe.recurrent.gradients import spectrum, through_time
from netloupe.probe.recurrent.pairs import align, differences
from netloupe.probe.recurrent.prefixes import word_by_word
from netloupe.probe.recurrent.recurrence import recurrences, top_steps
from netloupe.probe.recurrent.surface import descend, loss_slice
from netloupe.probe.tracing.trace import trace

__all__ = [
    "align",
    "architecture",
    "arithmetic",
    "attended",
    "by_hand",
    "classics",
    "convolve",
    "dead_units",
    "descend",
    "differences",
    "effective_field",
    "embeddings",
    "evidence",
    "fading",
    "filters",
    "grad_cam",
    "invariance",
    "latch",
    "loss_slice",
    "one_unit_loss",
    "pool",
    "project",
    "receptive_field",
    "recurrences",
    "saturation",
    "separation",
    "sharing",
    "spectrum",
    "stack",
    "through_time",
    "top_patches",
    "top_steps",
    "trace",
    "transform",
    "word_by_word",
]
