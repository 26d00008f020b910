"""Networks that give (batch, classes) logits, whose softmax is the probabilities."""

from collections import OrderedDict

from torch import Tensor, nn

from netloupe.models.base import Encoder, Model, Parts
from netloupe.models.dropout import Dropout
from netloupe.models.encoders.images import Cnn
from netloupe.models.pooling import ConvolutionalPooling, RecurrentPooling, with_feature_maps


class SequenceClassifier(Model):
    """Pools the steps of any encoder into one vector, and scores each class from that."""

    def __init__(
        self,
        encoder: Encoder,
        pooling: RecurrentPooling | ConvolutionalPooling,
        classes: int,
        dropout: float,
        drops_inputs: bool = True,
    ) -> None:
        super().__init__()
        self.encoder, self.dropout = encoder, Dropout(dropout) if drops_inputs else nn.Identity()
        self.pooling, self.dropout_out = pooling, Dropout(dropout)
        self.dense = nn.Linear(pooling.width, classes)

    def parts(self) -> Parts:
        parts = self.encoder.parts()._replace(head=self.dense, pooling=self.pooling)
        return with_feature_maps(parts, self.pooling)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.logits(*self.encoder(*inputs))

    def logits(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        logits: Tensor = self.dense(self.dropout_out(self.pooling(self.dropout(vectors), lengths)))
        return logits


class ImageClassifier(Cnn):
    """Convolutional layers, and then a linear one on their flattened features."""

    def parts(self) -> Parts:
        return super().parts()._replace(head=self[-1])


def image_classifier(
    layers: dict[str, nn.Module], features: int, classes: int, dropout: float
) -> ImageClassifier:
    head = dict(flatten=nn.Flatten(), dropout=Dropout(dropout), dense=nn.Linear(features, classes))
    return ImageClassifier(OrderedDict(layers | head))
