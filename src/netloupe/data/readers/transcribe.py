"""Reading sounds or strokes with their texts: a table, text files beside sounds, or ink files."""

import os
import re
from dataclasses import replace
from pathlib import Path

from netloupe.data import file_types
from netloupe.data.files import read_lines, suffix, walk
from netloupe.data.ink import readers as ink
from netloupe.data.readers import common
from netloupe.data.readers.segments import resolve_segments
from netloupe.data.request import Frame, Reading, Request, Source
from netloupe.data.splits import FEWEST_GROUPS
from netloupe.data.table import names
from netloupe.data.table.readers import read_table
from netloupe.data.table.roles import Resolver
from netloupe.data.table.table import Column, Table
from netloupe.data.text.readers import read_contents
from netloupe.errors import UserError, listing

_CURE = "Give a table of sound files and their texts, or pen strokes."
_NO_TRANSCRIPTS = names.GROUPS | names.FILES | {"name", "gender", "accent", "language", "locale"}


def read(data: Source, request: Request) -> Reading:
    if not request.labelled and (reading := common.unlabelled(data, request)):
        return reading
    if not isinstance(data, Frame):
        if common.modality_in(data, ("audio", "strokes")) == "strokes":
            request.refuse_columns(data)
            return Reading("strokes", ink.read_words(data), groups="writer")
        if data.is_dir() and (table := _beside_the_sounds(data, request)):
            request.refuse_columns(data)
            reading = common.without_columns(_from_table, table, request)
            examples = [example._replace(source=example.input) for example in reading.examples]
            return replace(reading, examples=examples)
    table = read_table(common.only_table(data, _CURE), request)
    return _from_table(Resolver(table, request))


def _beside_the_sounds(folder: Path, request: Request) -> Table | None:
    """Find each sound's text in a file of its own name, or in LibriSpeech's `.trans.txt` files."""
    paths, encoding = list(walk(folder)), request.format.encoding
    sounds = {os.path.splitext(p)[0]: p for p in paths if suffix(p) in file_types.SUFFIXES["audio"]}
    texts, speakers = {}, {}
    for path in paths:
        if path.endswith(".trans.txt"):
            for line in filter(str.strip, read_lines(Path(path), encoding)):
                name, _, text = line.strip().partition(" ")
                stem = os.path.join(os.path.dirname(path), name)
                texts[stem], speakers[stem] = text, name.partition("-")[0]
        elif suffix(path) in (".txt", ".lab") and (stem := os.path.splitext(path)[0]) in sounds:
            if isinstance(contents := read_contents(path, encoding), UserError):
                raise contents
            texts[stem] = re.sub(r"^0 \d{4,} ", "", contents)  # TIMIT starts with its samples
    if not texts:
        return None
    if alone := sorted(sounds.keys() ^ texts.keys()):
        raise UserError(f"These have a sound or a text, and not both: {listing(alone)}.")
    columns = list(sounds.values()), [texts[s] for s in sounds], [speakers.get(s) for s in sounds]
    table = Table.of(str(folder), ("path", "text", "speaker"), columns, range(1, len(sounds) + 1))
    return replace(table, folder=Path())


def _from_table(resolver: Resolver) -> Reading:
    if (files := common.resolve_files(resolver, ("audio",))) is None:
        listed = resolver.columns.get("input") or resolver.of_type("binary", "path")
        if unread := listed or resolver.of_type("id"):
            raise resolver.unreadable_input(unread[0])
        raise resolver.ambiguous("input", "sound files")
    modality, paths = files
    inputs = resolve_segments(resolver, modality, paths)
    if not resolver.request.labelled:
        return common.examples_of(resolver, modality, inputs)
    candidates = list(filter(_could_be_transcripts, resolver.free))
    candidates = [column for column in candidates if column.type != "number"] or candidates
    column = resolver.pick("target", "texts", candidates, names.TRANSCRIPTS | names.ANSWERS)
    texts = common.texts_of(resolver, column)
    common.warn_of_empty(resolver.table, texts, "their texts are")
    folders = list(map(os.path.dirname, paths))
    has_folders = len(set(folders)) >= FEWEST_GROUPS or inputs is paths
    groups = ("folder", folders) if has_folders else ("recording", paths)
    return common.examples_of(resolver, modality, inputs, texts, groups)


def _could_be_transcripts(column: Column) -> bool:
    """Whether a column may hold transcripts. A few names that recur are speakers or classes."""
    if column.is_called(names.TRANSCRIPTS | names.ANSWERS):
        return not column.is_named_id
    if column.type == "path":
        return suffix(column.sample[0]) in file_types.TEXT_FILES
    if column.type == "category" and column.share(lambda c: " " in c and not c.istitle()) <= 0.3:
        return False
    return column.type in ("text", "category") and not column.mentions(_NO_TRANSCRIPTS)
