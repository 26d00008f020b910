"""Reading a torch `Dataset`, a `DataLoader` or any other iterable, one example at a time."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils import data as torch_data

from netloupe.data.examples import evenly
from netloupe.data.memory.columns import Columns, X, Y, as_numpy, as_value
from netloupe.data.memory.store import ValueStore
from netloupe.errors import UserError, log

MOST_STREAMED = 5_000_000  # examples, from a data set without a length, which may have no end
COMPARED = 16  # examples that are read twice, to find a random transform
_COVER_ALL = (
    torch_data.SequentialSampler,
    torch_data.RandomSampler,
    torch_data.WeightedRandomSampler,
    torch_data.DistributedSampler,
)

Item = dict[str, Any]
"""One example's values, by column."""


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed each generator that a transform may draw from, and then restore its state."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])


def from_dataset(data: Any) -> Columns:
    """Read each example once, in the data set's own order, whatever a loader's order is."""
    loader = data if isinstance(data, torch_data.DataLoader) else None
    dataset: Any = data if loader is None else loader.dataset
    split = partial(_items_in, loader)
    is_indexed = hasattr(dataset, "__getitem__") and isinstance(dataset, Sized)
    with seeded(0):
        if is_indexed and not isinstance(dataset, torch_data.IterableDataset):
            indices = _indices(loader, len(dataset))
            values = _gathered(chain.from_iterable(split(dataset[i]) for i in indices))
            redraw = _redrawing(lambda row: split(dataset[indices[row]])[0], len(indices), values)
        elif isinstance(dataset, Iterable):
            values, redraw = _gathered(chain.from_iterable(map(split, _limited(dataset)))), None
        else:
            raise UserError(f"{type(dataset).__name__} must have a __len__, or an __iter__.")
    is_pair = values.keys() <= {X, Y}
    inputs, targets = ((name,) if is_pair and name in values else () for name in (X, Y))
    return Columns(values, inputs, targets, {Y: _class_names(dataset)}, redraw=redraw)


def _indices(loader: torch_data.DataLoader[Any] | None, count: int) -> Sequence[int]:
    """Return the examples that a loader draws from, as its sampler may keep some back."""
    if loader is None:
        return range(count)
    batches = loader.batch_sampler
    sampler: Any = batches.sampler if type(batches) is torch_data.BatchSampler else batches
    sampler = loader.sampler if sampler is None else sampler
    if isinstance(sampler, _COVER_ALL):
        return range(count)
    return sorted({int(i) for drawn in sampler for i in np.ravel(drawn)})


def _limited(items: Iterable[Any]) -> Iterator[Any]:
    for count, item in enumerate(items):
        if count == MOST_STREAMED and not isinstance(items, Sized):
            raise UserError(
                f"The data has not ended after {count:,} examples. Take a part of it, as in "
                "itertools.islice(data, 100_000)."
            )
        yield item


def _items_in(loader: torch_data.DataLoader[Any] | None, item: Any) -> list[Item]:
    """Name an item's values. A loader's own `collate_fn` gets it as a batch of one."""
    if loader is None or loader.collate_fn is torch_data.default_collate:
        return [_named(item)]
    if loader.batch_sampler is None:  # the data set itself gives batches
        batch = _named(loader.collate_fn(item))
        if not all(isinstance(values, np.ndarray | list | tuple) for values in batch.values()):
            return [batch]
    else:
        batch = _named(loader.collate_fn([item]))
    sizes = {len(values) if isinstance(values, Sized) else 0 for values in batch.values()}
    if len(sizes) > 1 or 0 in sizes:
        raise UserError(
            "Each part of the loader's batches must have the examples along its first axis. Give "
            "the loader's data set, or change its collate_fn."
        )
    rows = zip(*batch.values(), strict=True)
    return [dict(zip(batch, map(as_value, row), strict=True)) for row in rows]


def _named(item: Any) -> Item:
    """Name the values of a dict by its keys, of a pair as x and y, and of a tuple by number."""
    if isinstance(item, Mapping) or hasattr(item, "_asdict"):
        named = item if isinstance(item, Mapping) else item._asdict()
        return {str(key): as_value(value) for key, value in named.items()}
    has_parts = isinstance(item, list) and any(np.ndim(as_numpy(part)) for part in item[:1])
    parts = item if isinstance(item, tuple) or (has_parts and len(item) == 2) else [item]
    names = (X, Y) if len(parts) <= 2 else map(str, range(1, len(parts) + 1))
    return dict(zip(names, map(as_value, parts), strict=False))


def _gathered(items: Iterable[Item]) -> dict[str, Any]:
    store, columns = ValueStore(), dict[str, list[Any]]()
    for row, item in enumerate(items, 1):
        if row > 1 and item.keys() != columns.keys():
            raise UserError(
                f"Example {row} has the values {list(item)}, and the first has {list(columns)}. "
                "Give every example the same."
            )
        for name, value in item.items():
            columns.setdefault(name, []).append(store.put(value))
    return {name: store.get_all(values) for name, values in columns.items()}


def _redrawing(
    read: Callable[[int], Item], count: int, values: Mapping[str, Any]
) -> Callable[[int, str], Any] | None:
    """Return what reads a row's input anew, if the data set changes its inputs at random."""
    if any(len(column) != count for column in values.values()):
        return None
    rows = evenly(range(count), COMPARED)
    pairs = [(read(row), read(row)) for row in rows]
    changing = {name for a, b in pairs for name in a if not _are_equal(a[name], b[name])}
    if len(changing) > 1:
        log.warning(
            f"The data set changes {' and '.join(sorted(changing))} at random. It is read once, so "
            "that each input stays with its target."
        )
    if len(changing) != 1:
        return None

    def redraw(row: int, name: str) -> Any:
        item = read(row)
        is_same = all(_are_equal(item[key], values[key][row]) for key in item if key != name)
        return item[name] if is_same else values[name][row]

    return redraw


def _are_equal(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray | Image.Image):
        return np.asarray(a).tobytes() == np.asarray(b).tobytes()
    return repr(a) == repr(b)  # which also holds for NaN


def _class_names(dataset: Any) -> list[str]:
    """Return the `classes` that torchvision's data sets list, unless the targets are changed."""
    while isinstance(dataset, torch_data.Subset):
        dataset = dataset.dataset
    names = getattr(dataset, "classes", None)
    if not isinstance(names, list | tuple) or getattr(dataset, "target_transform", None):
        return []
    return list(names) if all(isinstance(name, str) for name in names) else []
