"""Where each axis of the input lies in a later tensor, and what is known of its reach."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from netloupe.probe.fields.reach import Reach, Window


class Axis(NamedTuple):
    """One axis of the input, within a later tensor.

    Its position is (index // inner) % length along `dim`, which a reshape may have merged.
    """

    reach: Reach
    length: int
    dim: int | None  # None once it has been summed away
    inner: int = 1
    slid: bool = False  # whether a window has moved along it
    global_through: str = ""  # what mixed the whole axis into every position
    unknown: str = ""  # the operation that could not be followed


Axes = dict[int, Axis]  # by dimension of the input


def of_input(shape: Sequence[int]) -> Axes:
    return {dim: Axis(Reach(), length, dim) for dim, length in enumerate(shape)}


def on(axes: Axes, dims: Collection[int], change: Callable[[Axis], Axis]) -> Axes:
    """Apply `change` to the axes that lie on `dims`."""
    return {key: change(axis) if axis.dim in dims else axis for key, axis in axes.items()}


def moved(axes: Axes, place: Callable[[int], int]) -> Axes:
    return {k: a if a.dim is None else a._replace(dim=place(a.dim)) for k, a in axes.items()}


def lost(axis: Axis, operation: str) -> Axis:
    return axis._replace(dim=None, unknown=axis.unknown or operation)


def mixed(axis: Axis, operation: str) -> Axis:
    return axis._replace(global_through=axis.global_through or operation)


def summed(axis: Axis) -> Axis:
    """Reduce all its positions to one. It keeps its dimension, which then has a size of one."""
    if axis.length == 1:
        return axis
    return axis._replace(reach=axis.reach.adapt(axis.length, 1), length=1, inner=1)


def contracted(axis: Axis) -> Axis:
    """Sum it away, into a dimension that now counts something else, as a product does."""
    return summed(axis)._replace(dim=None)


def along(
    axes: Axes, dim: int, size: int, length: int, change: Callable[[Reach], Reach], operation: str
) -> Axes:
    """Follow an operation that takes `dim` from `size` positions to `length`."""

    def follow(axis: Axis) -> Axis:
        if axis.length == size:
            return axis._replace(reach=change(axis.reach), length=length)
        return axis._replace(dim=None) if axis.length == 1 else lost(axis, operation)

    return on(axes, [dim], follow)


def offset(start: int, step: int = 1) -> Callable[[Reach], Reach]:
    """Return the effect of a slice from `start`, or of padding if that is negative."""
    return lambda reach: reach.slide(Window("pooling", 1, step, -start))


def reshaped(axes: Axes, old: Sequence[int], new: Sequence[int], operation: str) -> Axes:
    """Follow a reshape, which keeps the number of elements between neighbours along an axis."""

    def follow(axis: Axis) -> Axis:
        assert axis.dim is not None
        if axis.length == 1:
            return axis._replace(dim=_place_of_single(axis, old, new))
        apart = axis.inner * math.prod(old[axis.dim + 1 :])
        for dim, size in enumerate(new):
            inner, rest = divmod(apart, math.prod(new[dim + 1 :]) or 1)
            if inner and not rest and size % (inner * axis.length) == 0:
                return axis._replace(dim=dim, inner=inner)
        return lost(axis, operation)

    return on(axes, range(len(old)), follow)


def _place_of_single(axis: Axis, old: Sequence[int], new: Sequence[int]) -> int | None:
    """A dimension of size one can be followed only where the shape around it stays the same."""
    dim = axis.dim or 0
    if old[: dim + 1] == new[: dim + 1] and len(old) >= len(new):
        return dim
    if old[dim:] == new[dim - len(old) :]:
        return dim + len(new) - len(old)
    return dim if old[: dim + 1] == new[: dim + 1] else None


def joined(branches: Iterable[Axes], operation: str) -> Axes:
    """Merge the axes of tensors that are combined elementwise, and are already lined up."""
    result: Axes = {}
    for axes in branches:
        for key, axis in axes.items():
            result[key] = _join(result[key], axis, operation) if key in result else axis
    return result


def _join(a: Axis, b: Axis, operation: str) -> Axis:
    if a.unknown or b.unknown:
        return a if a.unknown else b
    a, b = (a, b) if (a.length, a.dim is not None) >= (b.length, b.dim is not None) else (b, a)
    if a.length > b.length == 1:  # as in squeeze-and-excitation: one value for all positions
        return mixed(a, operation)
    if a.length > 1 and (a.length, a.dim, a.inner) != (b.length, b.dim, b.inner):
        return lost(a, operation)
    reach = a.reach.union(b.reach, a.length)
    return mixed(a._replace(reach=reach, slid=a.slid or b.slid), b.global_through)
