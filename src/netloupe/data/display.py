"""Optional abilities with which a modality tells the explorer how to take and show its inputs."""

from typing import Any, ClassVar, Literal, NamedTuple, Protocol, runtime_checkable

from numpy.typing import NDArray

TABLE_FILES = ".csv,.tsv,.txt,.xlsx,.xls,.ods,.parquet,.json,.jsonl,.gz"


class InputForm(NamedTuple):
    """Says how a user gives an input on the page. `decode` gets what is typed as a string."""

    noun: str  # as in "Use your own picture"
    entry: Literal["line", "lines", "pad"] | None = None  # a field to type in, or a pad to write on
    files: str = ""  # the suffixes or media types that can be uploaded, with commas between
    takes_bytes: bool = False  # whether `decode` gets an upload's content, and not a path to it
    verb: str = ""  # on the field's button, in place of the task's
    variant: str = ""  # must be equal for two runs to share an input, such as a table's columns


PICTURE_FORM = InputForm("picture", files="image/*", takes_bytes=True)


@runtime_checkable
class HasInputForm(Protocol):
    input_form: InputForm


@runtime_checkable
class HasPlanes(Protocol):
    """A modality whose one tensor is (batch, planes, height, width), as its `image` shows it."""

    planes_are_colours: ClassVar[bool]


@runtime_checkable
class HasFrames(Protocol):
    def frames_of(self, value: Any) -> NDArray[Any]:
        """Return (time, height, width, 3) pixels. The rendering names their `moments`."""


@runtime_checkable
class HasSignal(Protocol):
    def plot(self, value: Any) -> dict[str, Any]:
        """Return a (bands, frames) `spectrogram`, or (features, frames) `lines` with `names`.

        It also counts its `frames`, of which the network takes `stride` in a step. It may give
        the `seconds` of a frame, or a pen's (frames, 2) `path`.
        """


@runtime_checkable
class HasCaption(Protocol):
    def caption(self, value: Any) -> str:
        """Return the rendering's `text`, where the rest of the rendering is slow to make."""
