"""How each of PyTorch's basic (ATen) operations carries the input's axes to its result.

Modules and functions all come down to these, so a model needs no special form. An operation that
has no rule here makes every later field unknown, under its name.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from netloupe.probe.fields import axes as ax
from netloupe.probe.fields.axes import Axes
from netloupe.probe.fields.reach import Reach, Window


@dataclass(frozen=True)
class Operation:
    """One result of one call of an operation."""

    name: str  # such as "add", whether in place or not
    where: str  # the name, and the module that it ran in
    arguments: dict[str, Any]  # arguments by their names in the schema, with the defaults
    operands: list[tuple[Tensor, Axes]]  # those that depend on the input
    results: list[Tensor]
    index: int

    @property
    def x(self) -> Tensor:
        return self.operands[0][0]

    @property
    def axes(self) -> Axes:
        return self.operands[0][1]

    @property
    def result(self) -> Tensor:
        return self.results[self.index]

    def dims(self, name: str = "dim") -> list[int]:
        """Return an argument as dimensions of `x`. None, or an empty list, means all."""
        dims = self.arguments.get(name)
        listed = [dims] if isinstance(dims, int) else dims or range(self.x.dim())
        return [dim % max(1, self.x.dim()) for dim in listed]

    def broadcast(self, x: Tensor, axes: Axes) -> Axes:
        """Line an operand's axes up with the last dimensions of the result."""
        return ax.moved(axes, lambda dim: dim + self.result.dim() - x.dim())

    def along(self, axes: Axes, dim: int, change: Callable[[Reach], Reach]) -> Axes:
        return ax.along(axes, dim, self.x.shape[dim], self.result.shape[dim], change, self.where)

    def windows(self, count: int, change: Callable[[int, Reach], Reach]) -> Axes:
        """Change the reach along each of the last `count` dimensions."""
        axes, dims = self.axes, range(self.x.dim() - count, self.x.dim())
        for key, axis in axes.items():  # a reshape of a single position forgets where it lies
            if axis.dim is None and axis.slid and key in dims and self.x.shape[key] == 1:
                axes = axes | {key: axis._replace(dim=key)}
        for i, dim in enumerate(dims):
            axes = self.along(axes, dim, partial(change, i))
        return ax.on(axes, dims, lambda axis: axis._replace(slid=True))


def window_of(arguments: dict[str, Any], kind: str, kernel: Sequence[int], i: int) -> Window:
    """Return a convolution's or pooling's arguments along its `i`th axis."""
    stride, dilation = arguments["stride"] or kernel, arguments.get("dilation", [1])
    lists = kernel, stride, arguments["padding"], dilation
    return Window(kind, *(values[i % len(values)] for values in lists))


Rule = Callable[[Operation], Axes]


def unknown(op: Operation) -> Axes:
    return {key: ax.lost(axis, op.where) for _, axes in op.operands for key, axis in axes.items()}


def elementwise(op: Operation) -> Axes:
    return ax.joined((op.broadcast(*operand) for operand in op.operands), op.where)


def convolution(op: Operation) -> Axes:
    if len(op.operands) > 1 or op.x is not op.arguments["input"]:  # its kernel depends on the input
        return unknown(op)
    kernel = op.arguments["weight"].shape[2:]
    move = Reach.spread if op.arguments["transposed"] else Reach.slide
    window = partial(window_of, op.arguments, "convolution", kernel)
    axes = op.windows(len(kernel), lambda i, reach: move(reach, window(i)))
    return ax.on(axes, [1], ax.contracted)


def _rank(op: Operation) -> int:
    """Return the number of spatial dimensions of an operation named like max_pool2d."""
    return int(next(letter for letter in op.name if letter.isdigit()))


def pooling(op: Operation) -> Axes:
    window = partial(window_of, op.arguments, "pooling", op.arguments["kernel_size"])
    return op.windows(_rank(op), lambda i, reach: reach.slide(window(i)))


def adaptive(op: Operation) -> Axes:
    before, after = op.x.shape[-_rank(op) :], op.result.shape[-_rank(op) :]
    return op.windows(_rank(op), lambda i, reach: reach.adapt(before[i], after[i]))


def interpolation(op: Operation) -> Axes:
    mode = next(mode for mode in ("exact", "nearest", "linear", "cubic") if mode in op.name)
    scales = [value for name, value in op.arguments.items() if name.startswith("scales")]
    corners = op.arguments.get("align_corners", False)

    def resize(i: int, reach: Reach) -> Reach:
        before, after = op.x.shape[2 + i], op.result.shape[2 + i]
        if before == 1 or (corners and after == 1):
            return reach.resize(Fraction(before, after), "nearest")
        step = Fraction(before - corners, after - corners)
        if scales[i] and not corners:
            step = 1 / Fraction(scales[i]).limit_denominator(1000)
        return reach.resize(step, mode, corners)

    return op.windows(_rank(op), resize)


def pixel_shuffle(op: Operation) -> Axes:
    step = Fraction(op.x.shape[-1], op.result.shape[-1])
    if step < 1:
        axes = op.windows(2, lambda i, reach: reach.resize(step, "nearest"))
    else:
        axes = op.windows(2, lambda i, reach: reach.adapt(int(step), 1))
    return ax.on(axes, [op.x.dim() - 3], ax.contracted)


def padding(op: Operation) -> Axes:
    axes, amounts = op.axes, op.arguments.get("pad") or op.arguments["padding"]
    for i, before in enumerate(amounts[::2]):
        axes = op.along(axes, op.x.dim() - 1 - i, ax.offset(-before))
    return axes


def _start(index: int, size: int) -> int:
    return min(size, max(0, index + size if index < 0 else index))


def slicing(op: Operation) -> Axes:
    (dim,) = op.dims()
    if op.name == "slice":
        start = _start(op.arguments["start"] or 0, op.x.shape[dim])
    else:
        start = sum(piece.shape[dim] for piece in op.results[: op.index])
    if op.result.shape == op.x.shape:
        return op.axes
    return op.along(op.axes, dim, ax.offset(start, op.arguments.get("step", 1)))


def _without(axes: Axes, dims: Sequence[int]) -> Axes:
    axes = ax.on(axes, dims, ax.contracted)
    return ax.moved(axes, lambda dim: dim - sum(gone < dim for gone in dims))


def selection(op: Operation) -> Axes:
    (dim,) = op.dims()
    size = op.x.shape[dim]
    pick = ax.offset(_start(op.arguments.get("index", op.index), size))
    return _without(ax.along(op.axes, dim, size, 1, pick, op.where), [dim])


def reduction(op: Operation) -> Axes:
    if "other" in op.arguments:  # max(a, b)
        return elementwise(op)
    if op.result.dim() == op.x.dim():
        return ax.on(op.axes, op.dims(), ax.summed)
    return _without(op.axes, op.dims())


def normalisation(op: Operation) -> Axes:
    """Statistics over an axis bring all of it into each position."""
    dims: Sequence[int]
    if "batch_norm" in op.name:
        dims = [0, *range(2, op.x.dim())] if op.arguments.get("training") else []
    elif "normalized_shape" in op.arguments:
        dims = range(op.x.dim() - len(op.arguments["normalized_shape"]), op.x.dim())
    else:
        dims = op.dims() if "dim" in op.arguments else range(1, op.x.dim())
    if len(op.operands) > 1:
        return unknown(op)
    return ax.on(op.axes, dims, lambda axis: ax.mixed(axis, op.where) if axis.length > 1 else axis)


def product(op: Operation) -> Axes:
    left, right = [value for value in op.arguments.values() if isinstance(value, Tensor)][-2:]

    def follow(x: Tensor, axes: Axes) -> Axes:
        inner = [x.dim() - 1] if x is left else [x.dim() - 2] if x is right else []
        return op.broadcast(x, ax.on(axes, inner, ax.contracted))

    if left is right:
        return unknown(op)
    return ax.joined((follow(*operand) for operand in op.operands), op.where)


def reshape(op: Operation) -> Axes:
    if op.name == "unsqueeze":
        return ax.moved(op.axes, lambda d: d + (d >= op.arguments["dim"] % op.result.dim()))
    if op.name == "squeeze":
        return _without(op.axes, [d for d in op.dims() if op.x.dim() and op.x.shape[d] == 1])
    if op.result.numel() != op.x.numel():
        return unknown(op)
    return ax.reshaped(op.axes, op.x.shape, op.result.shape, op.where)


def permutation(op: Operation) -> Axes:
    order = list(range(op.x.dim()))
    if op.name == "permute":
        order = op.dims("dims")
    elif op.x.dim() > 1:
        a, b = op.arguments.get("dim0", 0), op.arguments.get("dim1", 1)
        order[a], order[b] = order[b], order[a]
    return ax.moved(op.axes, order.index)


def rearrangement(op: Operation) -> Axes:
    """Only the axes whose positions are moved about cannot be followed."""
    dims: Sequence[int]
    if op.name == "index":
        dims = [dim for dim, index in enumerate(op.arguments["indices"]) if index is not None]
    elif op.name == "as_strided":
        dims = range(op.x.dim())
    elif op.name == "channel_shuffle":
        dims = [1]
    else:
        dims = op.dims("dims" if "dims" in op.arguments else "dim")
    if len(op.operands) > 1 or op.result.dim() != op.x.dim():
        return unknown(op)
    return ax.on(op.axes, dims, lambda a: ax.lost(a, op.where) if a.length > 1 else a)


def concatenation(op: Operation) -> Axes:
    dim, parts = op.arguments["dim"] % op.result.dim(), op.arguments["tensors"]
    if op.name == "stack":
        branches = (ax.moved(axes, lambda d: d + (d >= dim)) for _, axes in op.operands)
        return ax.joined(branches, op.where)
    if len(op.operands) == 1:  # the others are padding
        before = parts[: [part is op.x for part in parts].index(True)]
        return op.along(op.axes, dim, ax.offset(-sum(p.shape[dim] for p in before if p.numel())))

    def follow(axis: ax.Axis) -> ax.Axis:
        return ax.lost(axis, op.where) if axis.length > 1 else axis._replace(dim=None)

    return ax.joined((ax.on(axes, [dim], follow) for _, axes in op.operands), op.where)


def embedding(op: Operation) -> Axes:
    return op.axes if op.x is op.arguments["indices"] else unknown(op)


def constant(op: Operation) -> Axes:
    return {}


def _ranks(*patterns: str) -> str:
    return " ".join(pattern.format(rank) for pattern in patterns for rank in (1, 2, 3))


_NAMES: dict[Rule, str] = {
    elementwise: "clone _to_copy detach alias expand copy hardtanh hardswish hardsigmoid mish elu "
    "celu softplus _prelu_kernel threshold hardshrink softshrink leaky_relu native_dropout "
    "log_sigmoid_forward rrelu_with_noise lift_fresh",
    convolution: "convolution _convolution",
    pooling: _ranks("max_pool{}d", "max_pool{}d_with_indices", "avg_pool{}d"),
    adaptive: _ranks("_adaptive_avg_pool{}d", "adaptive_max_pool{}d"),
    interpolation: _ranks("upsample_nearest{}d", "_upsample_nearest_exact{}d")
    + " upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d",
    pixel_shuffle: "pixel_shuffle pixel_unshuffle",
    padding: "constant_pad_nd " + _ranks("reflection_pad{}d", "replication_pad{}d"),
    slicing: "slice split split_with_sizes unsafe_split",
    selection: "select unbind",
    reduction: "mean sum amax amin max min var std var_mean std_mean prod logsumexp argmax "
    "linalg_vector_norm",
    normalisation: "native_batch_norm _native_batch_norm_legit cudnn_batch_norm native_group_norm "
    "_native_batch_norm_legit_no_training native_layer_norm _fused_rms_norm _softmax _log_softmax",
    product: "mm addmm bmm baddbmm",
    reshape: "view _unsafe_view _reshape_alias squeeze unsqueeze",
    permutation: "permute transpose t",
    rearrangement: "flip roll index index_select channel_shuffle as_strided",
    concatenation: "cat stack",
    embedding: "embedding",
    constant: "zeros_like ones_like empty_like full_like rand_like randn_like new_zeros new_ones "
    "new_empty new_full",
}
_RULES = {name: rule for rule, names in _NAMES.items() for name in names.split()}


@cache
def rule_for(name: str) -> Rule:
    if name in _RULES:
        return _RULES[name]
    packet = getattr(torch.ops.aten, name, None)
    overloads = [getattr(packet, overload) for overload in packet.overloads()] if packet else []
    return elementwise if any(torch.Tag.pointwise in op.tags for op in overloads) else unknown
