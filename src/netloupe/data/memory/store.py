"""Keeping the values that a data set gives: in memory, and past a limit in a temporary file."""

import shutil
import tempfile
from functools import cached_property
from typing import IO, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from netloupe.data import cache
from netloupe.data.image.readers import upright
from netloupe.data.memory.columns import Photo
from netloupe.errors import UserError

LEAST_SIDE = 512  # to which a large photograph may be reduced. No default network takes as many
LEAST_FREE = 2**30  # bytes that are left on the disk


class Spilled(NamedTuple):
    """Where an array lies in the file."""

    start: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_picture: bool


class ValueStore:
    """`put` takes each value and returns a handle, and `get_all` then turns those into values."""

    def __init__(self) -> None:
        self.size = 0

    def put(self, value: Any) -> Any:
        value = as_stored(value)
        if not isinstance(value, np.ndarray) or _is_part_of_more(value):
            return value
        self.size += value.nbytes
        # A data set may write each example into the same buffer.
        return value.copy() if self.size <= cache.IN_MEMORY else self._spill(value)

    def get_all(self, handles: list[Any]) -> list[Any]:
        return [self._mapped(h) if isinstance(h, Spilled) else h for h in handles]

    @cached_property
    def _file(self) -> IO[bytes]:
        cache.cache_folder().mkdir(0o700, parents=True, exist_ok=True)
        return tempfile.TemporaryFile(dir=cache.cache_folder())

    @cached_property
    def _memory(self) -> NDArray[np.uint8]:
        with self._file as file:  # the map outlives it
            file.flush()
            return np.memmap(file, mode="r")

    def _spill(self, array: NDArray[Any]) -> Spilled:
        file = self._file
        if shutil.disk_usage(cache.cache_folder()).free < LEAST_FREE:
            raise UserError(
                f"The data set is too large for memory, and for the disk of {cache.cache_folder()}."
                " Use a part of it, make room, or set NETLOUPE_CACHE to another folder."
            )
        file.write(bytes(-file.tell() % cache.ALIGNMENT))
        place = Spilled(file.tell(), array.shape, array.dtype, isinstance(array, Photo))
        file.write(array.tobytes())
        return place

    def _mapped(self, place: Spilled) -> NDArray[Any]:
        array: NDArray[Any] = np.ndarray(place.shape, place.dtype, self._memory, place.start)
        return array.view(Photo) if place.is_picture else array


def as_stored(value: Any) -> Any:
    """Return a Pillow image's pixels, or any other value as it is."""
    if not isinstance(value, Image.Image):
        return value
    try:
        image = upright(value, "L" if Image.getmodebase(value.mode) == "L" else "RGB", 0)
    except UserError as error:
        return error
    reduced = image.reduce(max(1, min(image.size) // LEAST_SIDE))
    return np.atleast_3d(np.asarray(reduced)).view(Photo)


def _is_part_of_more(array: NDArray[Any]) -> bool:
    """Return whether this is a view of a few rows of an array that its data set keeps anyway."""
    owner: Any = array
    while isinstance(owner, np.ndarray) and owner.base is not None:
        owner = owner.base
    if isinstance(owner, torch.Tensor):
        owner = owner.untyped_storage()
        return bool(owner.nbytes() >= 16 * array.nbytes)
    size = owner.nbytes if isinstance(owner, np.ndarray) else getattr(owner, "size", int)()
    return bool(size >= 16 * array.nbytes)
