"""Adversarial training on word vectors (Miyato, Dai and Goodfellow, 2017).

Each batch is read a second time with its vectors pushed the way that raises the loss most. A few
thousand texts are otherwise learned by heart within three epochs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from netloupe.models.base import parts_of


def backpropagate(model: nn.Module, loss_of: Callable[[], Tensor], push: float) -> float:
    """The plain loss. `push` is a share of the length of each text's vectors, or 0 for one pass."""
    if not push:
        (loss := loss_of()).backward()
        return loss.item()
    words, read = parts_of(model).embedding, []
    assert words is not None

    def keep(module: nn.Module, inputs: Any, vectors: Tensor) -> None:
        vectors.retain_grad()
        read.append(vectors)

    with words.register_forward_hook(keep):
        ((loss := loss_of()) / 2).backward()
    vectors, gradient = read[0].detach(), read[0].grad
    assert gradient is not None
    length = push * vectors.flatten(1).norm(dim=1, keepdim=True)
    step = (length * functional.normalize(gradient.flatten(1))).view_as(vectors)
    with words.register_forward_hook(lambda module, inputs, vectors: vectors + step):
        (loss_of() / 2).backward()
    return loss.item()
