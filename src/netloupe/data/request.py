"""What a user can say about how data is read, and what reading it gives."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from netloupe.data.examples import Example
from netloupe.data.files import halves, joined
from netloupe.errors import UserError

NONE = ("none",)
"""As the columns of a role, this says that no column has it, whatever the names suggest."""


class Frame:
    """A pandas DataFrame, where a path would otherwise be.

    A run does not store its data, so that is None once the run has been saved and opened again.
    Frames of one `split` compare as equal, since only their examples can tell them apart.
    """

    def __init__(self, data: Any = None, split: str = "", name: str = "the data frame") -> None:
        self.data, self.split, self.name = data, split, name

    @property
    def frame(self) -> Any:
        return self.data

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frame) and other.split == self.split

    def __hash__(self) -> int:
        return hash(self.split)

    def __str__(self) -> str:
        return self.name


Source = Path | Frame


def as_source(data: Any) -> Source:
    data = data.to_frame() if hasattr(data, "to_frame") else data  # a pandas Series
    if isinstance(data, Frame) or is_frame(data):
        return data if isinstance(data, Frame) else Frame(data)
    if not isinstance(data, str | os.PathLike):
        raise UserError(f"The data is a path or a pandas DataFrame, not {type(data).__name__}.")
    return Path(data)


def resolved(data: Source) -> Source:
    return data if isinstance(data, Frame) else joined(file.resolve() for file in halves(data))


def is_frame(data: Any) -> bool:
    """Tell a DataFrame without importing pandas, which takes a third of a second."""
    return hasattr(data, "columns") and hasattr(data, "reset_index")


class Roles(NamedTuple):
    """The columns that have each role, by name or by number from 1. All others are ignored."""

    input: tuple[str, ...] = ()
    target: tuple[str, ...] = ()
    group: tuple[str, ...] = ()  # stays on one side of a split, or names a series
    time: tuple[str, ...] = ()
    known: tuple[str, ...] = ()  # a forecast's inputs that are filled in for the future too
    id: tuple[str, ...] = ()  # copied to predictions
    split: tuple[str, ...] = ()  # says whether each row is for training, validation or the test

    @classmethod
    def from_json(cls, stored: Mapping[str, Sequence[str]]) -> Self:
        return cls(**{role: tuple(names) for role, names in stored.items()})


@dataclass(frozen=True)
class Format:
    """How files are parsed. Each field is a setting, and by default follows from the file."""

    encoding: str | None = None
    sheet: str | None = None
    separator: str | None = None
    header: bool | None = None
    missing: str | None = None  # markers of a missing number, with commas between them
    decimal: str = "auto"  # decides only where both marks fit
    dates: str = "auto"  # decides only where both the day and the month could come first
    calendar: bool = True
    labels: str = "auto"
    tags: str | None = None  # the names of the tags 0, 1, 2 and so on, with commas between them
    axes: str = "auto"  # of arrays
    classes: list[str] | None = None  # what a data set in memory called its classes 0, 1, 2, ...

    def for_other_files(self) -> Self:
        """Keep what describes the data's meaning, and forget how one file was saved."""
        return replace(self, encoding=None, sheet=None, separator=None, header=None)


@dataclass(frozen=True)
class Request:
    """What to read a source for.

    `roles` are the columns that the user named. `modality` is None for a training split. For
    later data it is the one that training found, and `trained` are the columns that it used.
    """

    task: str
    roles: Roles = field(default_factory=Roles)
    format: Format = Format()
    modality: str | None = None
    trained: Roles = field(default_factory=Roles)
    labelled: bool = True  # whether the targets are wanted
    split: str = "train"  # the rows to take from a table that marks its own splits
    spells_inputs: bool = False  # whether texts are read by the character, as ids can be
    keeps_tensors: bool = False  # whether arrays go to a network of the user's own
    window: int | None = None  # rows of a long recording that one prediction reads

    @property
    def is_training(self) -> bool:
        return self.modality is None

    @property
    def column_names(self) -> list[str]:
        return [name for role in (*self.roles, *self.trained) for name in role]

    def to_json(self, roles: Roles) -> dict[str, Any]:
        """Describe how later files are read, for a modality that opens tables itself."""
        columns = {role: list(names) for role, names in roles._asdict().items()}
        return {"columns": columns, "format": asdict(self.format)}

    @classmethod
    def from_json(cls, task: str, modality: str, stored: Mapping[str, Any]) -> Self:
        format = Format(**stored.get("format", {}))
        trained = Roles.from_json(stored.get("columns", {}))
        return cls(task, Roles(), format, modality, trained)

    def refuse_columns(self, data: Source) -> None:
        """Stop if the user named columns of data that has none."""
        flags = [f"--{role}" for role, names in self.roles._asdict().items() if names]
        if flags and self.roles != Roles(group=NONE):
            raise UserError(f"{data} has no columns: leave out {' and '.join(flags)}.")


@dataclass(frozen=True)
class Reading:
    """The examples of a source, and how they were found."""

    modality: str
    examples: list[Example]
    roles: Roles = field(default_factory=Roles)
    columns: Sequence[Mapping[str, str]] = ()  # each one's name, type and role
    groups: str = ""  # what the examples' groups are, in a word or two
    format: Format | None = None  # with what was learned from the data, such as its decimal mark
    valid: Sequence[int] = ()  # the examples that the table itself marks for validation
    ids: Sequence[Mapping[str, str]] = ()  # for each example, what tells it apart for its owner
    inner: Roles = field(default_factory=Roles)  # for a modality whose inputs are whole tables
    redraw: Callable[[str], Any] | None = None  # reads a random input anew, by its source
