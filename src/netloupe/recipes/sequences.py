"""The encoders and defaults of words, subwords and signals, for any task."""

import math
import statistics
from collections.abc import Sequence

from netloupe.data.examples import Example
from netloupe.data.series.recordings import Recordings
from netloupe.data.signals import Signal
from netloupe.data.text.modality import Text
from netloupe.errors import UserError
from netloupe.models.encoders.signals import STRIDES, SignalEncoder, WindowEncoder
from netloupe.models.encoders.words import WordEncoder
from netloupe.recipes.layers import BIDIRECTIONAL_LSTM, check_augment, clamp
from netloupe.recipes.recipe import Defaults
from netloupe.settings import Options, Settings

EPOCH_STEPS = 64  # that an epoch takes on recordings, at most
POOLED_STEPS = 16  # that a signal's encoder leaves, at least


def word_defaults(examples: Sequence[Example], options: Options) -> Defaults:
    count, words = len(examples), max(1, sum(len(example.input.words) for example in examples))
    batch_size = clamp(min(count // 16, 512 * count // words), 4, 32)
    enough = min(100, 2000 * batch_size // max(1, count))  # epochs for 2,000 steps
    epochs = max(3, enough, min(30, 1_500_000 // words))
    embedded = {} if options.get("one_hot") else dict(embedding=128, spelling=True, adversarial=0.0)
    return dict(one_hot=False, **embedded, batch_size=batch_size, epochs=epochs)


def word_encoder(text: Text, settings: Settings, std: float = 0.3) -> WordEncoder:
    embedding = None if settings.one_hot else settings.embedding
    return WordEncoder(text.entries, embedding, settings.context, std)


def subword_defaults(options: Options, tokens: str, size: int) -> Defaults:
    """Choose between subwords and characters, which are a vocabulary with no longer pieces."""
    tokens = options.get("tokens", "subwords" if "vocabulary" in options else tokens)
    if tokens == "words":
        raise UserError("This task takes tokens=subwords or tokens=characters.")
    return dict(tokens=tokens, vocabulary=size) if tokens == "subwords" else dict(tokens=tokens)


def signal_defaults(signal: Signal, examples: Sequence[Example], options: Options) -> Defaults:
    """These were tuned on FSDD's spoken digits and on pen digits."""
    check_augment(options, signal, *signal.augmentations)
    if options.get("stride", 1) not in STRIDES:
        raise UserError(f"stride must be one of {', '.join(map(str, STRIDES))}.")
    lengths = [len(example.input.frames) for example in examples] or [1]
    most = max(1, statistics.median(lengths) / POOLED_STEPS)
    chosen: Defaults = dict(size=128, stride=max(s for s in STRIDES if s <= most), dropout=0.2)
    chosen |= BIDIRECTIONAL_LSTM | dict(layers=1) if options["model"] == "rnn" else dict(layers=3)
    chosen |= dict(augment="auto") if signal.augmentations else {}
    chosen |= dict(
        norm=True, precision="auto", muon=True, batch_size=clamp(len(examples) // 16, 4, 32)
    )
    return chosen | dict(epochs=clamp(10_000_000 // sum(lengths), 5, 60))


def recording_defaults(rows: Recordings, examples: Sequence[Example], options: Options) -> Defaults:
    """These were tuned on NASA's turbofan engines, bike rentals and generated activities.

    Neighbouring windows are nearly the same, so an epoch takes only a sample of them. If their
    targets are too, a network soon knows them by heart. The weight decay then makes it forget
    within about one pass over the rows.
    """
    count, rate = max(1, len(examples)), 0.01
    chosen = signal_defaults(rows, [], options)
    del chosen["norm"]
    chosen["stride"] = max(s for s in STRIDES if s <= max(1, math.sqrt(rows.window)))
    chosen |= dict(window=rows.window, size=32 if count < 100_000 else 64, dropout=0.0)
    chosen |= dict(muon=False, precision="float32", learning_rate=rate)
    chosen["batch_size"] = batch_size = clamp(count // 64, 4, 128)
    forgetting = min(1.0, batch_size / (rate * count)) * rows.persistence(examples)
    chosen["weight_decay"] = round(max(0.1, forgetting), 2)
    chosen["sample"] = min(1.0, float(f"{EPOCH_STEPS * batch_size / count:.2g}"))
    return chosen | dict(epochs=clamp(count // 2000, 25, 60))


def signal_encoder(signal: Signal, settings: Settings) -> SignalEncoder:
    return SignalEncoder(signal.mean, signal.std, settings.size, settings.stride, settings.norm)


def window_encoder(rows: Recordings, settings: Settings) -> WindowEncoder:
    return WindowEncoder(rows.mean, rows.std, settings.size, settings.stride, settings.window)
