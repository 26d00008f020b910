"""An encoder and a decoder, for a source and an output of unrelated lengths."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from netloupe.models.attention import Attention, Pointer
from netloupe.models.base import Encoder, Model, Parts, step_mask
from netloupe.models.dropout import Dropout
from netloupe.models.encoders.recurrent import Residual
from netloupe.models.pooling import pooled
from netloupe.nn.recurrent import Recurrent, State

EncoderCache = dict[str, Tensor]
"""What the decoder is given of each source. Every value has the batch first."""


class Seq2Seq(Model):
    """Takes the source's tensors, the ids written so far and their lengths, and scores the next.

    The logits are (batch, time, tokens), and each step has seen only the tokens up to its own.
    Without attention, all that the decoder knows of the source is one pooled vector.
    """

    def __init__(
        self,
        encoder: Encoder,
        layers: Sequence[Recurrent],
        tokens: int,
        dropout: float,
        attention: bool,
        copy: bool,
    ) -> None:
        super().__init__()
        width = self.width = layers[0].input_size
        self.encoder, self.summary = encoder, nn.Linear(2 * width, width)
        self.embedding, self.dropout = nn.Embedding(tokens, width), Dropout(dropout)
        nn.init.normal_(self.embedding.weight, std=0.5 * width**-0.5)
        self.decoder = nn.ModuleList(Residual(rnn, dropout) for rnn in layers)
        self.attention = nn.ModuleList(Attention(width, dropout) for _ in layers if attention)
        self.norm = nn.LayerNorm(width)
        self.bias = nn.Parameter(torch.zeros(tokens))
        self.pointer = Pointer(width) if copy else None

    def parts(self) -> Parts:
        return self.encoder.parts()._replace(decoder=self.decoder)

    def encode(self, *inputs: Tensor) -> EncoderCache:
        source, lengths = self.encoder(*inputs)
        mask = step_mask(source.shape[1], lengths.clamp(min=1))  # attention must look somewhere
        memory = {"real": mask[..., 0], "summary": self.summary(pooled(source, lengths))}
        attention: Any
        for i, attention in enumerate(self.attention):
            memory[f"keys{i}"], memory[f"values{i}"] = attention.project(source)
        if self.pointer is not None:
            memory |= {"pointer": self.pointer.keys(source), "tokens": inputs[0][..., 0]}
        return memory

    def step(
        self,
        memory: EncoderCache,
        decoder_ids: Tensor,
        lengths: Tensor | None,
        states: Sequence[State | None],
    ) -> tuple[Tensor, list[State]]:
        """`decoder_ids` is (rows, time), where each source has as many rows, one after another."""
        shape, by_source = (*decoder_ids.shape, -1), (memory["real"].shape[0], -1, self.width)
        x = self.dropout(self.embedding(decoder_ids) * self.width**0.5)
        x, after = x.view(by_source) + memory["summary"][:, None], []
        for i, (layer, state) in enumerate(zip(self.decoder, states, strict=True)):
            x, last = layer(x.view(shape), lengths, state)
            x = x.view(by_source)
            after.append(last)
            if self.attention:
                x = self.attention[i](x, memory[f"keys{i}"], memory[f"values{i}"], memory["real"])
        x = self.norm(x)
        scores = nn.functional.linear(
            x, self.embedding.weight, self.bias
        )  # one table for both ways
        if self.pointer is not None:
            scores = self.pointer(x, scores, memory["pointer"], memory["real"], memory["tokens"])
        return scores.view(shape), after

    def forward(self, *arguments: Tensor) -> Tensor:
        *inputs, decoder_ids, lengths = arguments
        states = [None] * len(self.decoder)
        return self.step(self.encode(*inputs), decoder_ids, lengths, states)[0]
