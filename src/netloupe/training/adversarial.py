"""Adversarial training on word vectors (Miyato, Dai and Goodfellow, 2017).

Each batch is read a second time with its vectors pushed the way that raises the loss most. A few
thousand texts are otherwise learned by heart within three epochs.
"""

from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional

from netloupe.models.base import parts_of

STARTS_BELOW = 0.92  # of the first loss. An adversary can keep a network from starting to learn


class ForwardPass(NamedTuple):
    weight: float  # of its loss
    is_perturbed: bool
    is_last: bool


def passes(model: nn.Module, epsilon: float) -> Iterator[ForwardPass]:
    """Yield once for each pass over a batch. The caller runs forward and backward in between.

    `epsilon` is the perturbation's norm, as a share of that of a text's vectors. 0 gives one pass.
    """
    if not epsilon:
        yield ForwardPass(1.0, is_perturbed=False, is_last=True)
        return
    embedding, outputs = parts_of(model).embedding, []
    assert embedding is not None

    def keep(module: nn.Module, inputs: object, vectors: Tensor) -> None:
        vectors.retain_grad()
        outputs.append(vectors)

    with embedding.register_forward_hook(keep):
        yield ForwardPass(0.5, is_perturbed=False, is_last=False)
    vectors, gradient = outputs[0].detach(), outputs[0].grad
    assert gradient is not None
    norm = epsilon * vectors.flatten(1).norm(dim=1, keepdim=True)
    perturbation = (norm * functional.normalize(gradient.flatten(1))).view_as(vectors)
    with embedding.register_forward_hook(lambda module, inputs, vectors: vectors + perturbation):
        yield ForwardPass(0.5, is_perturbed=True, is_last=True)
