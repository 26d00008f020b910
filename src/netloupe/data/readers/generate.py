"""Reading what a generator learns from: text files, a table's column of documents, or music."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from netloupe.data import file_types
from netloupe.data.files import RUN_FILE, is_later_shard, read_text, suffix, walk
from netloupe.data.music import readers as music
from netloupe.data.readers import common
from netloupe.data.request import Frame, Reading, Request, Source
from netloupe.data.table import names
from netloupe.data.table import readers as tables
from netloupe.data.table.roles import Resolver, longest_texts
from netloupe.data.text.prose import Document, stretches_of
from netloupe.errors import listing, log

SUFFIXES = tables.SUFFIXES | file_types.TEXT_FILES


def read(data: Source, request: Request) -> Reading:
    if not isinstance(data, Frame) and _is_music(data, request):
        request.refuse_columns(data)
        return Reading("music", music.read_music(data))
    if not request.labelled:
        return common.unlabelled(data, request) or _from_table(data, request)
    paths = [] if isinstance(data, Frame) else _files(data)
    if isinstance(data, Frame) or _are_tables(paths):
        first = _from_table(paths[0] if paths else data, request)
        others = (_from_table(path, replace(request, trained=first.roles)) for path in paths[1:])
        rows = [example for reading in (first, *others) for example in reading.examples]
        examples = stretches_of(data, [Document(row.input, row.source, False) for row in rows])
        numbers: list[Any] = [example.group for example in examples]  # of their documents
        marked = set(first.valid)
        valid = [i for i, number in enumerate(numbers) if number in marked]
        for i, number in enumerate(numbers) if first.groups else ():
            examples[i] = examples[i]._replace(group=rows[number].group or number)
        return replace(first, examples=examples, groups=first.groups or "document", valid=valid)
    request.refuse_columns(data)
    if binaries := [path for path in paths if paths[1:] and _is_binary(path)]:
        log.warning(f"Left out, as they are not text: {listing(binaries)}")
    texts = [path for path in paths if path not in set(binaries)]
    documents = [Document(read_text(p, request.format.encoding), str(p), True) for p in texts]
    return Reading("text", stretches_of(data, documents), groups="document")


def _is_music(data: Path, request: Request) -> bool:
    if request.modality:
        return request.modality == "music"
    has_midi = common.modality_in(data, ["music", "text"]) == "music"
    return has_midi or data.parent.is_file() or music.holds_rolls(data)


def _files(data: Path) -> list[Path]:
    """Return the files, without runs that were saved among them, or a README beside tables."""
    paths = list(map(Path, walk(data))) if data.is_dir() else [data]
    runs = {path.parent for path in paths if path.name == RUN_FILE}
    paths = [path for path in paths if path.parent not in runs and not is_later_shard(path.name)]
    others = [path for path in paths if path.stem.lower() not in common.NOTICES]
    return others if _are_tables(others) else paths


def _are_tables(paths: list[Path]) -> bool:
    return bool(paths) and set(map(tables.format_of, paths)) <= SUFFIXES - file_types.TEXT_FILES


def _is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return suffix(path) not in {*file_types.TEXT_FILES, ".gz"} and b"\0" in file.read(8000)


def _from_table(data: Source, request: Request) -> Reading:
    resolver = Resolver(tables.read_table(data, request), request)
    texts = resolver.of_type("text") or resolver.of_type("category") or resolver.free
    named = [column for column in resolver.free if column.holds_texts(names.TEXTS)]
    column = resolver.pick("input", "texts", named or longest_texts(texts), names.TEXTS)
    if column.type in ("id", "path", "binary") and resolver.guesses_input:
        raise resolver.unreadable_input(column)
    return common.examples_of(resolver, "text", column.cells)
