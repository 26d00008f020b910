"""An encoder and a decoder, for a source and an output of unrelated lengths."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from netloupe.models.attention import Attention, Pointer
from netloupe.models.dropout import Dropout
from netloupe.models.encoders.signals import step_mask
from netloupe.models.pooling import pooled
from netloupe.nn.recurrent import Recurrent, State

Memory = dict[str, Tensor]
"""What the decoder is given of each source. Every value has the batch first."""


class Residual(nn.Module):
    """Adds a recurrent layer's output to its input, so that a stack trains as fast as one layer."""

    def __init__(self, rnn: Recurrent, dropout: float) -> None:
        super().__init__()
        width = rnn.input_size
        self.norm, self.rnn, self.dropout = nn.LayerNorm(width), rnn, Dropout(dropout)
        self.dense = nn.Linear(rnn.output_size, width)

    def forward(
        self, x: Tensor, lengths: Tensor | None, state: State | None = None
    ) -> tuple[Tensor, State]:
        output, last = self.rnn(self.norm(x), state, lengths)
        return x + self.dropout(self.dense(output)), last


class Encoder(nn.Module):
    """`steps` turns a batch of any kind of data into (batch, source, width) vectors and lengths."""

    def __init__(self, steps: nn.Module, layers: Sequence[Recurrent], dropout: float) -> None:
        super().__init__()
        self.steps, self.dropout = steps, Dropout(dropout)
        self.layers = nn.ModuleList(Residual(rnn, dropout) for rnn in layers)
        self.norm = nn.LayerNorm(layers[0].input_size)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        x, lengths = self.steps(*inputs)
        x = self.dropout(x.float())
        for layer in self.layers:
            x, _ = layer(x, lengths)
        return self.norm(x), lengths


class Seq2Seq(nn.Module):
    """The source's tensors, the tokens said so far and their lengths in; scores of the next out.

    The scores are (batch, time, tokens), and each step has seen only the tokens up to its own.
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
        self.said, self.dropout = nn.Embedding(tokens, width), Dropout(dropout)
        nn.init.normal_(self.said.weight, std=0.5 * width**-0.5)
        self.decoder = nn.ModuleList(Residual(rnn, dropout) for rnn in layers)
        self.attention = nn.ModuleList(Attention(width, dropout) for _ in layers if attention)
        self.norm = nn.LayerNorm(width)
        self.bias = nn.Parameter(torch.zeros(tokens))
        self.pointer = Pointer(width) if copy else None

    def encode(self, *inputs: Tensor) -> Memory:
        source, lengths = self.encoder(*inputs)
        real = step_mask(source.shape[1], lengths.clamp(min=1))  # attention must look somewhere
        memory = {"real": real[..., 0], "summary": self.summary(pooled(source, lengths))}
        attention: Any
        for i, attention in enumerate(self.attention):
            memory[f"keys{i}"], memory[f"values{i}"] = attention.project(source)
        if self.pointer is not None:
            memory |= {"pointer": self.pointer.keys(source), "tokens": inputs[0][..., 0]}
        return memory

    def step(
        self, memory: Memory, said: Tensor, lengths: Tensor | None, states: Sequence[State | None]
    ) -> tuple[Tensor, list[State]]:
        """`said` is (rows, time), where each source has as many rows, one after another."""
        shape, by_source = (*said.shape, -1), (memory["real"].shape[0], -1, self.width)
        x = self.dropout(self.said(said) * self.width**0.5)
        x, after = x.view(by_source) + memory["summary"][:, None], []
        for i, (layer, state) in enumerate(zip(self.decoder, states, strict=True)):
            x, last = layer(x.view(shape), lengths, state)
            x = x.view(by_source)
            after.append(last)
            if self.attention:
                x = self.attention[i](x, memory[f"keys{i}"], memory[f"values{i}"], memory["real"])
        x = self.norm(x)
        scores = nn.functional.linear(x, self.said.weight, self.bias)  # one table for both ways
        if self.pointer is not None:
            scores = self.pointer(x, scores, memory["pointer"], memory["real"], memory["tokens"])
        return scores.view(shape), after

    def forward(self, *arguments: Tensor) -> Tensor:
        *inputs, said, lengths = arguments
        states = [None] * len(self.decoder)
        return self.step(self.encode(*inputs), said, lengths, states)[0]
