"""A user's own network, between a modality's tensors and a head that calibration can set."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.models.base import Model, Parts
from netloupe.models.encoders.words import WordVectors
from netloupe.models.heads import Affine
from netloupe.storage import stored


@dataclass(frozen=True)
class Contract:
    """What a user's network takes and gives. A run stores this, and none of the network's code."""

    # given, floats, standardised, vectors or ids
    form: str = stored("form")
    # of one input. The first size is None if the network takes `lengths` too
    shape: list[int | None] = stored("shape")
    layout: str = stored("layout", default="")  # NHW or NHWC, if images were given so
    steps: int = stored("steps", default=0)  # to which each sequence is padded or cut
    outputs: int = stored("outputs", default=0)
    # for each of the task's outputs, which one of the network's it is
    order: list[int] = stored("order", default_factory=list)

    @property
    def takes_lengths(self) -> bool:
        return self.shape[0] is None

    def describe_input(self) -> str:
        sizes = ", ".join(["batch", *(str(size or "time") for size in self.shape)])
        kinds = {"given": "your tensors", "floats": "your tensors as floats", "ids": "token ids"}
        kinds |= {"standardised": "standardised floats", "vectors": "word vectors"}
        lengths = ", and their lengths" if self.takes_lengths else ""
        padding = f", padded or cut to {self.steps:,} steps" if self.steps else ""
        return f"{kinds[self.form]} of shape ({sizes}){padding}{lengths}"


class OwnNetwork(Model):
    """Takes a modality's tensors, and gives (batch, outputs) in the order of the task's."""

    order: Tensor

    def __init__(self, inputs: nn.Module, network: nn.Module, contract: Contract) -> None:
        """`inputs` standardises or embeds what the modality gives."""
        super().__init__()
        self.inputs, self.network, self.contract = inputs, network, contract
        self.head = Affine(len(contract.order))
        self.register_buffer("order", torch.tensor(contract.order).long(), persistent=False)

    def parts(self) -> Parts:
        embedding = self.inputs if isinstance(self.inputs, WordVectors) else None
        return Parts(embedding=embedding, head=self.head)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        # A network that ends in `squeeze()` drops the axis of a batch of one.
        outputs = self.network_outputs(x, lengths).reshape(-1, self.contract.outputs)
        calibrated: Tensor = self.head(outputs[:, self.order])
        return calibrated

    def network_outputs(self, x: Tensor, lengths: Tensor | None = None) -> Any:
        contract = self.contract
        x = self.inputs(x, lengths) if contract.form == "vectors" else self.inputs(x)
        x = x[..., 0] if contract.form == "ids" else x.float() if contract.form == "floats" else x
        if contract.layout:
            x = x[:, 0] if contract.layout == "NHW" else x.movedim(1, -1)
        if contract.steps:
            padding = (0, 0) * (x.dim() - 2) + (0, contract.steps)
            x = functional.pad(x, padding)[:, : contract.steps]
        x = x.clone(memory_format=torch.contiguous_format)  # which `view` needs, and `relu_` spares
        if contract.takes_lengths:
            assert lengths is not None
            outputs = self.network(x, lengths.clamp(min=1).cpu())  # as packing needs them
        else:
            outputs = self.network(x)
        if isinstance(outputs, Mapping):
            return outputs.get("logits", outputs)
        return getattr(outputs, "logits", outputs)
