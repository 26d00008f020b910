"""How a batch of sequences lies in a tensor: padded with time or batch first, or packed."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

State = Tensor | tuple[Tensor, ...]
Lengths = Tensor | Sequence[int]


class BatchLayout(NamedTuple):
    steps: int
    batch: int
    batch_first: bool = False
    lengths: Tensor | None = None  # (batch,), for padded input
    packed: PackedSequence | None = None

    @property
    def positions(self) -> tuple[int, ...]:
        """The input's shape without its features."""
        if self.packed is not None:
            return (len(self.packed.data),)
        return (self.batch, self.steps) if self.batch_first else (self.steps, self.batch)

    def time_first(self, data: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return `data`, which lies like the input, as (time, batch, ...), and the lengths."""
        if self.packed is not None:
            return pad_packed_sequence(self.packed._replace(data=data))
        return (data.transpose(0, 1) if self.batch_first else data), self.lengths

    def like_input(self, data: Tensor) -> Tensor:
        """Undo `time_first`."""
        if self.packed is None:
            return data.transpose(0, 1) if self.batch_first else data
        if self.packed.sorted_indices is not None:
            data = data.index_select(1, self.packed.sorted_indices)
        return data[torch.arange(self.batch) < self.packed.batch_sizes[:, None]]


def layout_of(
    input: Tensor | PackedSequence, lengths: Lengths | None, batch_first: bool
) -> tuple[Tensor, BatchLayout]:
    """Check a batched input, and return the tensor that holds its features and its layout."""
    if isinstance(input, PackedSequence):
        if lengths is not None:
            raise ValueError("A PackedSequence carries its own lengths: leave `lengths` out.")
        if input.data.dim() != 2:
            raise RuntimeError(f"Packed data must be (tokens, features), got {input.data.shape}.")
        sizes = input.batch_sizes
        return input.data, BatchLayout(len(sizes), int(sizes[0]), packed=input)
    if input.dim() != 3:
        raise ValueError(f"The input must have 2 or 3 dimensions, got shape {tuple(input.shape)}.")
    steps, batch, _ = input.shape
    if batch_first:
        steps, batch = batch, steps
    if steps == 0:
        raise RuntimeError("The input must have at least one step.")
    if lengths is not None:
        lengths = torch.as_tensor(lengths)
        if lengths.shape != (batch,) or lengths.is_floating_point():
            raise ValueError(
                f"`lengths` must be {batch} whole numbers, one for each sequence, got "
                f"{lengths.dtype} of shape {tuple(lengths.shape)}. Is batch_first right?"
            )
    return input, BatchLayout(steps, batch, batch_first, lengths)


def features(input: Tensor | PackedSequence) -> Tensor:
    return input.data if isinstance(input, PackedSequence) else input


def check_lengths(lengths: Sequence[int], steps: int) -> None:
    if lengths and not 0 <= min(lengths) <= max(lengths) <= steps:
        raise ValueError(
            f"`lengths` must lie between 0 and the input's {steps} steps, got "
            f"{min(lengths)} to {max(lengths)}."
        )


class LayerCall(NamedTuple):
    """What a back end is given to run one layer, in one or both directions."""

    x: Tensor  # lies as `layout` says
    layout: BatchLayout
    directions: int
    parameters: Sequence[Tensor]  # the forward direction's, then the reverse one's
    states: Sequence[Tensor | None]  # (directions, batch, width) or None; a dropout mask comes last
    reset: Tensor | None  # (directions, ...) where ... lies like x, with a width of 1
    outputs: tuple[str, ...]  # the names of the cell's values to return

    @property
    def by_direction(self) -> list[Sequence[Tensor]]:
        """The parameters of each direction."""
        count = len(self.parameters) // self.directions
        return [self.parameters[i * count : (i + 1) * count] for i in range(self.directions)]

    def needs_gradients(self) -> bool:
        tensors = (*self.parameters, self.x, *self.states)
        return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)


LayerResult = tuple[Sequence[Tensor], Sequence[Tensor]]
"""The outputs, which lie like x with the directions side by side, and the final states."""
