"""Adversarial training on word vectors (Miyato, Dai and Goodfellow, 2017).

Each batch is read a second time with its vectors pushed the way that raises the loss most. A few
thousand texts are otherwise learned by heart within three epochs.
"""

from collections.abc import Iterator

from torch import Tensor, nn
from torch.nn import functional

from netloupe.models.base import parts_of

STARTS_BELOW = 0.92  # of the first loss. An adversary can keep a network from starting to learn


def passes(model: nn.Module, epsilon: float) -> Iterator[int]:
    """Yield 1 for the clean pass and 2 for the perturbed one. The caller backpropagates each.

    `epsilon` is the perturbation's norm, as a share of that of a text's vectors. 0 gives one pass.
    """
    if not epsilon:
        yield 1
        return
    embedding, outputs = parts_of(model).embedding, []
    assert embedding is not None

    def keep(module: nn.Module, inputs: object, vectors: Tensor) -> None:
        vectors.retain_grad()
        outputs.append(vectors)

    with embedding.register_forward_hook(keep):
        yield 1
    vectors, gradient = outputs[0].detach(), outputs[0].grad
    assert gradient is not None
    norm = epsilon * vectors.flatten(1).norm(dim=1, keepdim=True)
    perturbation = (norm * functional.normalize(gradient.flatten(1))).view_as(vectors)
    with embedding.register_forward_hook(lambda module, inputs, vectors: vectors + perturbation):
        yield 2
