"""The recipe of `tag`."""

from collections.abc import Sequence

from torch import nn

from netloupe.data.examples import Example
from netloupe.data.readers import TAG
from netloupe.data.text.modality import Text
from netloupe.models.taggers import FeedforwardTagger, Tagger
from netloupe.nn import Cell, cells, softmax
from netloupe.recipes import sequences
from netloupe.recipes.layers import BIDIRECTIONAL_LSTM, recurrent_layer, starting_bias
from netloupe.recipes.recipe import Defaults, Recipe
from netloupe.settings import Options, Settings
from netloupe.tasks.tag import Tag, has_one_label

CELLS = {**cells.BY_NAME, "jordan": cells.jordan_with(softmax, "scores")}  # it remembers its tag


def defaults(text: Text, examples: Sequence[Example], options: Options) -> Defaults:
    """These were tuned on ATIS, and those for key terms, which have one label, on Inspec."""
    one_hot = options.get("one_hot")
    chosen = sequences.word_defaults(examples, options) | dict(context=0, size=128, layers=1)
    chosen["metric"] = "auto"
    chosen |= dict(dropout=0.3, learning_rate=0.01, weight_decay=0.15, label_smoothing=0.1)
    if options["model"] == "rnn":
        chosen |= BIDIRECTIONAL_LSTM
    # All that Jordan's cell remembers is its last tag, so it must be shown the words around.
    if options.get("cell") == "jordan":
        chosen |= dict(context=3) if one_hot else dict(context=10, embedding=32, size=192)
    if has_one_label({tag for example in examples for tag in example.target}):
        chosen |= dict(dropout=0.5) if one_hot else dict(dropout=0.5, adversarial=0.1)
    return chosen


def network(text: Text, task: Tag, settings: Settings, cell: Cell | None) -> nn.Module:
    encoder, tags = sequences.word_encoder(text, settings), len(task.tags)
    model: Tagger | FeedforwardTagger
    if cell is None:
        model = FeedforwardTagger(encoder, settings.size, settings.layers, tags, settings.dropout)
    else:
        is_head = cell.output == "scores" and cell.values["scores"].size == "output"
        rnn = recurrent_layer(cell, encoder.width, settings, **{"output": tags} if is_head else {})
        model = Tagger(encoder, rnn, tags, settings.dropout, not settings.one_hot, is_head)
    if isinstance(model.dense, nn.Linear):
        model.dense.bias.data = starting_bias(task.counts, settings.label_smoothing)
    return model


RECIPES: list[Recipe] = [
    Recipe(TAG, Text, Tag, defaults, network, ("rnn", "feedforward"), cells=CELLS),
]
