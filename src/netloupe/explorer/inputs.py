"""The inputs that a page can show, and the files that its user has given it."""

import base64
import hashlib
import os
import re
import tempfile
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Self

from netloupe.errors import UserError, collected_warnings

KEPT_UPLOADS, KEPT_BYTES = 64, 2**29
LONGEST_NAME = 60  # characters, from the end of a file's name


class Input(NamedTuple):
    """One input, both as its model takes it and as it was given."""

    value: Any
    raw: Any  # what `predict` would be given, and what a second model gets
    facts: Mapping[str, Any] = MappingProxyType({})  # what the page says of it
    siblings: Sequence[Any] = ()  # all the values in its file, if that can hold several

    def with_facts(self, **facts: Any) -> Self:
        return self._replace(facts={**self.facts, **facts})


class Upload(NamedTuple):
    name: str
    content: bytes
    input_type: str
    preview: dict[str, Any]


class Uploads:
    """The latest files from the page, by key. All the runs of one page share them."""

    def __init__(self) -> None:
        self._files: OrderedDict[str, Upload] = OrderedDict()

    def __getitem__(self, key: str) -> Upload:
        if key not in self._files:
            raise UserError("That file is no longer here. Choose it again.")
        return self._files[key]

    def of_type(self, input_type: str) -> dict[str, Upload]:
        return {key: file for key, file in self._files.items() if file.input_type == input_type}

    def add(self, key: str, upload: Upload) -> None:
        self._files[key] = upload
        self._files.move_to_end(key)
        while len(self._files) > 1 and (
            len(self._files) > KEPT_UPLOADS
            or sum(len(file.content) for file in self._files.values()) > KEPT_BYTES
        ):
            self._files.popitem(last=False)


def received(name: object, encoded: object) -> tuple[str, str, bytes]:
    """Return the key, the name and the content of a file that came in base64."""
    try:
        content = base64.b64decode(str(encoded), validate=True)
    except ValueError:
        raise UserError("The upload is not in base64.") from None
    safe = re.sub(r"[^\w .,()+&'-]", "_", str(name or ""))[-LONGEST_NAME:].strip(". ") or "upload"
    return hashlib.sha256(safe.encode() + content).hexdigest()[:12], safe, content


def read_as_file(name: str, content: bytes, read: Callable[[Path], Input]) -> Input:
    """Give an upload to a reader that goes by a file's name, as most do.

    Its warnings are kept for the page, where the user is looking.
    """
    with tempfile.TemporaryDirectory(prefix="netloupe-") as folder:
        (path := Path(folder, name)).write_bytes(content)
        try:
            with collected_warnings(shown=False) as warnings:
                input = read(path)
        except UserError as error:
            raise UserError(str(error).replace(folder + os.sep, "")) from None
    return input.with_facts(warnings=[text.replace(folder + os.sep, "") for text in warnings])


def name_of(raw: Any) -> str | None:
    """Return a file's name without its folders, since a page may be shared."""
    is_file = isinstance(raw, str | os.PathLike) and os.path.isfile(raw)
    return os.path.basename(raw) if is_file else None
