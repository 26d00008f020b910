"""Every setting of a run: its type, its limits and its line in `--help`."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from netloupe.errors import UserError

Options = Mapping[str, Any]
"""Some settings by name, such as those that the user gave."""

AUGMENTATIONS = ("crop", "flip", "scale", "rotate", "mask", "warp", "transpose")
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def _setting(default: Any, help: str, low: float = 0, high: float = 0, *choices: str) -> Any:
    return field(default=default, metadata=dict(help=help, low=low, high=high, choices=choices))


def _choice(help: str, *choices: str) -> Any:
    return _setting(choices[0], help, 0, 0, *choices)


@dataclass(frozen=True)
class Settings:
    """A recipe replaces these defaults with ones that suit the size and shape of its data."""

    model: str = _setting("cnn", "the kind of network")
    cell: str = _setting("lstm", "the recurrent cell")
    minutes: float = _setting(0.0, "time for the whole command", 1e-3, 1e6)
    epochs: int = _setting(0, "passes over the data", 1, 1_000_000)
    seed: int = _setting(0, "seeds the split, the weights and the batches", 0, 2**32 - 1)

    size: int = _setting(32, "hidden units, or filters in the first convolution", 1, 4096)
    layers: int = _setting(1, "stacked recurrent, 1-D or dense layers, or Go's blocks", 1, 16)
    direction: str = _choice("which way a sequence is read", "both", "forward")
    forget_bias: float = _setting(
        0.0, "starts a forget or update gate this far toward keeping the state", 0, 20
    )
    tokens: str = _choice("what a text is cut into", "words", "characters", "subwords")
    vocabulary: int = _setting(0, "subwords to learn besides single characters", 1, 100_000)
    attention: bool = _setting(True, "let a decoder look back at each step of its source")
    copy: bool = _setting(False, "let a decoder copy tokens from its source")
    one_hot: bool = _setting(False, "give words as one-hot vectors, not embeddings")
    embedding: int = _setting(128, "width of a word's embedding", 1, 4096)
    spelling: bool = _setting(True, "also embed each word's shape, start and end")
    context: int = _setting(0, "neighbours on each side that come with each word", 0, 16)
    image_size: int = _setting(64, "pictures are resized to about this many pixels a side", 4, 1024)
    drawings: bool = _setting(False, "crop each picture to its mark, as white strokes on black")
    frames: int = _setting(16, "frames that are taken from each clip", 1, 1024)
    pooling: str = _choice(
        "how the default CNN halves its maps", "max", "average", "stride", "none"
    )
    freeze: bool = _setting(False, "train only a new head on a pretrained network")
    augment: str = _setting("auto", f"auto, none, or some of {','.join(AUGMENTATIONS)}")
    shift: float = _setting(
        0.125, "how far a crop may move a picture, as a share of its side", 0, 0.5
    )

    stride: int = _setting(1, "frames of a signal, or rows of a series, in one step", 1, 8192)
    norm: bool = _setting(True, "normalise each step of a signal, which hides its level")
    beat: int = _setting(4, "steps of music in a beat", 1, 48)
    board: int = _setting(19, "the size of Go board to learn; other games are left out", 5, 19)
    horizon: int = _setting(1, "rows to forecast", 1, 100_000)
    coverage: float = _setting(0.9, "share of the truth that an interval should hold", 0.1, 0.999)
    top: int = _setting(100, "classes whose probabilities a prediction lists", 1, 10**9)
    lexicon: bool = _setting(True, "transcribe in favour of the words that training had")
    beam: int = _setting(5, "outputs kept open at once; 1 is greedy", 1, 64)
    temperature: float = _setting(0.8, "lower makes generated text safer; 0 is greedy", 0, 100)
    top_p: float = _setting(0.95, "sample among the likeliest tokens with this total", 1e-6, 1)
    length: int = _setting(500, "characters, or steps of music, to generate", 1, 10_000_000)

    window: int = _setting(
        64, "rows that a prediction reads, or tokens that a gradient spans", 1, 100_000
    )
    batch_size: int = _setting(32, "examples in one step", 2, 65536)
    learning_rate: float = _setting(3e-3, "the peak of the schedule", 0, 100)
    muon: bool = _setting(False, "train recurrent and dense matrices with Muon, not AdamW")
    weight_decay: float = _setting(0.05, "pulls matrices toward zero", 0, 10)
    dropout: float = _setting(0.0, "share of features dropped in training", 0, 0.95)
    adversarial: float = _setting(0.0, "also train on word vectors pushed this far astray", 0, 1)
    label_smoothing: float = _setting(0.1, "share of each target spread over all labels", 0, 0.9)
    clip: float = _setting(1.0, "largest gradient norm; 0 turns clipping off", 0, 1e9)
    precision: str = _choice("auto trains in bfloat16 where that is fast", "float32", "auto")
    metric: str = _setting("auto", "the validation score that picks the best epoch")
    sample: float = _setting(1.0, "share of the examples that each epoch draws", 1e-6, 1)
    valid_share: float = _setting(
        0.1, "share held out when the data has no validation part", 1e-3, 0.9
    )


@dataclass(frozen=True)
class FileSettings:
    """How files are read. They become a `Format`, and by default they follow from each file."""

    encoding: str = _setting("", "of text files, such as cp1251 or shift_jis")
    sheet: str = _setting("", "the sheet of a workbook, by name or number")
    separator: str = _setting("", "between a table's cells, such as ; or tab")
    header: bool = _setting(True, "whether a table's first row names its columns")
    missing: str = _setting("", "what marks a missing number, such as -200,ND; or none")
    decimal: str = _choice("the decimal mark", "auto", "point", "comma")
    dates: str = _choice("what comes first in 01/02/2024", "auto", "day_first", "month_first")
    calendar: bool = _setting(True, "put a series' rows on their dates; false makes each one step")
    labels: str = _choice(
        "keep or merge similar labels, or cut a cell into several at , ; | or into words",
        *("auto", "exact", "merged", "several", "words"),
    )
    tags: str = _setting("", "names for tags that are numbers, such as O,B-PER,I-PER")
    axes: str = _choice("of arrays", "auto", "NT", "NTC", "NCT", "NHW", "NHWC", "NCHW")


FILE_SETTINGS = frozenset(setting.name for setting in fields(FileSettings))
FIELDS = {setting.name: setting for setting in (*fields(Settings), *fields(FileSettings))}
OWN_FLAGS = ("model", "cell", "minutes", "epochs", "seed")


def parse(options: Mapping[str, object]) -> dict[str, Any]:
    """Check the user's settings. Values may be text, as from `--set`. None means not given."""
    named = {key.replace("-", "_"): value for key, value in options.items() if value is not None}
    parsed = {key: _parse_one(key, value) for key, value in named.items()}
    if "minutes" in parsed and "epochs" in parsed:
        raise UserError("Give minutes or epochs, not both: the schedule is fitted to one of them.")
    return parsed


def split_off_files(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the settings of the recipe, and those that say how its files are read."""
    of_files = {key: value for key, value in options.items() if key in FILE_SETTINGS}
    return {key: value for key, value in options.items() if key not in of_files}, of_files


def _type_of(key: str) -> type:
    return type(FIELDS[key].default)


def _parse_one(key: str, value: Any) -> Any:
    if key not in FIELDS:
        close = difflib.get_close_matches(key, FIELDS, n=1)
        cure = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(FIELDS)}."
        raise UserError(f"There is no setting {key!r}. {cure}")
    type_, limits = _type_of(key), FIELDS[key].metadata
    if key == "augment":
        return _parse_augment(value)
    if key == "metric":
        return str(value).strip().lower().replace("-", "_").replace(" ", "_")
    if key == "model":
        source, colon, name = str(value).strip().partition(":")
        return source.lower() + colon + name
    if type_ is bool:
        if str(value).lower() in _TRUTH:
            return _TRUTH[str(value).lower()]
    elif type_ is str:
        if not limits["choices"]:
            return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        for choice in limits["choices"]:
            if choice.lower() == str(value).lower():
                return choice
    else:
        try:
            if limits["low"] <= (number := type_(str(value))) <= limits["high"]:
                return number
        except ValueError:
            pass
    raise UserError(f"{key} must be {allowed(key)}, got {value!r}.")


def _parse_augment(value: Any) -> str:
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    names = [str(part).strip().lower().replace("rotation", "rotate") for part in parts] or ["none"]
    if names not in (["auto"], ["none"]) and not set(names) <= set(AUGMENTATIONS):
        raise UserError(f"augment must be {FIELDS['augment'].metadata['help']}, got {value!r}.")
    return ",".join(names)


def pretrained_name(model: str) -> str | None:
    """Return the NAME of a model that is given as timm:NAME, or else None."""
    return model.removeprefix("timm:") if model.startswith("timm:") else None


def allowed(key: str) -> str:
    type_, limits = _type_of(key), FIELDS[key].metadata
    if type_ is bool:
        return "true or false"
    if type_ is str:
        return " or ".join(limits["choices"]) or "text"
    noun = "whole number" if type_ is int else "number"
    return f"a {noun} from {limits['low']:g} to {limits['high']:,.10g}"
