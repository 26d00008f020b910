"""A new modality and a new task: predict a number from a DNA sequence. See docs/extending.md.

The data is a FASTA file in which each header ends with the number, as in `>gene7 0.42`.
"""

from dataclasses import dataclass
from statistics import fmean

import torch

from netloupe import UserError, extend

BASES = "ACGTN"


def parse_fasta(path, request):
    examples = []
    for record in path.read_text().split(">")[1:]:
        header, *lines = record.splitlines()
        target = float(header.split()[-1]) if request.labelled else None
        examples.append(extend.Example("".join(lines), target, f"{path}, {header}"))
    return extend.Reading("dna", examples)


@dataclass(frozen=True)
class Dna(extend.Modality):
    name, noun = "dna", "sequences"
    input_form = extend.InputForm("sequence", "line")

    def decode(self, input):
        if not isinstance(input, str) or not set(input.upper()) <= set(BASES):
            raise UserError(f"A sequence is made of the letters {BASES}.")
        return input.upper()

    def encode(self, values):
        return extend.Ragged([[[BASES.index(base)] for base in dna] for dna in values], [0])

    def fingerprint(self, value):
        return value.encode()

    def render(self, value):
        return {"text": value}

    def dummy_input(self):
        return "GATTACA"


@dataclass(frozen=True)
class Measure(extend.Task):
    name, baseline_name = "measure", "the training mean"
    main_metric, greater_is_better = "mae", False

    mean: float = extend.stored("mean")

    @classmethod
    def fit(cls, examples, data, modality, settings):
        return cls(fmean(example.target for example in examples))

    def encode(self, modality, examples):
        return extend.Stacked(torch.tensor([example.target - self.mean for example in examples]))

    def loss(self, outputs, targets, smoothing=0):
        return torch.nn.functional.mse_loss(outputs[:, 0], targets[0])

    def predict(self, batch):
        return [{"prediction": self.mean + output} for output in batch.outputs[:, 0].tolist()]

    def baseline_predict(self, modality, example):
        return self.mean

    def score(self, truths, predictions):
        pairs = zip(truths, predictions, strict=True)
        return {"mae": fmean(abs(truth - (self.mean if p is None else p)) for truth, p in pairs)}


def defaults(dna, examples, options):
    return dict(cell="gru", size=32, embedding=8, epochs=10, batch_size=16, learning_rate=0.01)


def network(dna, task, settings, cell):
    encoder = extend.WordEncoder(len(BASES), settings.embedding)
    pooling = extend.RecurrentPooling(extend.recurrent_layer(cell, encoder.width, settings))
    return extend.SequenceClassifier(encoder, pooling, 1, dropout=0)


RECIPE = extend.Recipe(extend.Reader(parse_fasta, {".fasta"}), Dna, Measure, defaults, network)
