"""Packs a response for request.js: a length, JSON, and then the tensors' memory."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

MOST_NUMBERS = 32_000_000  # in one answer
LEVELS = 254  # of a quantised value. The byte 255 marks one that is not finite


@dataclasses.dataclass(frozen=True)
class Quantised:
    """A tensor that a saved page may hold in one byte a value, scaled along its first axis."""

    values: Tensor


def pack(response: Any, quantise: bool = False) -> bytes:
    blocks: list[memoryview] = []
    size = 0

    def store(tensor: Tensor) -> int:
        nonlocal size
        memory = tensor.contiguous().view(-1).view(torch.uint8).numpy().data
        start, filler = size, bytes(-len(memory) % 4)
        blocks.extend([memory, memoryview(filler)])
        size += len(memory) + len(filler)
        return start

    def plain(value: Any) -> Any:
        if isinstance(value, int | str):
            return value
        if isinstance(value, Quantised) and quantise and value.values.numel():
            levels, low, step = map(store, _quantised(value.values.detach().float().cpu()))
            return {"$tensor": list(value.values.shape), "at": levels, "low": low, "step": step}
        value = value.values if isinstance(value, Quantised) else value
        if isinstance(value, Tensor):
            return {"$tensor": list(value.shape), "at": store(value.detach().float().cpu())}
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if isinstance(value, float) and not math.isfinite(value):
            return {"$number": json.dumps(value)}
        if dataclasses.is_dataclass(value):
            value = vars(value)
        elif hasattr(value, "_asdict"):
            value = value._asdict()
        if isinstance(value, Mapping):
            return {key: plain(item) for key, item in value.items()}
        return [plain(item) for item in value] if isinstance(value, list | tuple) else value

    head = json.dumps(plain(response), separators=(",", ":"), default=str).encode()
    head += b" " * (-len(head) % 4)
    packed = b"".join([len(head).to_bytes(4, "little"), head, *blocks])
    blocks.clear()  # `plain` refers to itself, and would hold the tensors until a collection
    return packed


def _quantised(values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    rows = values.reshape(len(values), -1)
    low, high = rows.nan_to_num(0, 0, 0).aminmax(dim=1, keepdim=True)
    step = ((high - low) / LEVELS).clamp(min=1e-38)
    levels = ((rows - low) / step).round().where(rows.isfinite(), LEVELS + 1)
    return levels.to(torch.uint8), low, step
