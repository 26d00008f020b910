"""Reading tagged sentences, from a word on each row or from texts and their annotations."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import regex

from netloupe.data.files import entries, read_lines, suffix
from netloupe.data.readers import common
from netloupe.data.readers.tag.numbered import name_numbers
from netloupe.data.readers.tag.texts import from_texts
from netloupe.data.readers.tag.words import from_words, sentences_from
from netloupe.data.request import Frame, Reading, Request, Roles, Source
from netloupe.data.table import names
from netloupe.data.table import readers as tables
from netloupe.data.table.roles import Resolver
from netloupe.data.text import conll, spans
from netloupe.data.text.conll import marks_spans
from netloupe.data.text.tokens import UNSPACED
from netloupe.errors import UserError, listing

SUFFIXES = conll.SUFFIXES | tables.SUFFIXES
_TEXT = regex.compile(rf"(?:\w\S* +){{3}}\w|[{UNSPACED}]{{8}}")  # more than a word


def read(data: Source, request: Request) -> Reading:
    readings: list[Reading] = []
    for source in [data] if isinstance(data, Frame) else _files(data):
        first = readings[0].roles if readings else request.trained
        readings += filter(None, [_read_file(source, replace(request, trained=first))])
    examples = [example for reading in readings for example in reading.examples]
    if not readings or (request.labelled and not examples):
        raise UserError(
            f"{data} has no tagged sentences. Give a file with a word and its tag on each line and "
            "an empty line after each sentence, a folder with seq.in and seq.out, or a table."
        )
    ids = [row for r in readings for row in r.ids or [{}] * len(r.examples)]
    reading = replace(readings[0], examples=examples, ids=ids)
    return name_numbers(reading, request) if request.labelled else reading


def _files(data: Path) -> list[Path]:
    data = data.parent if data.name.lower() in ("seq.in", "seq.out") else data
    if not data.is_dir():
        return [data]
    named = {entry.name.lower(): Path(entry.path) for entry in entries(data)}
    if "seq.in" in named or "seq.out" in named:
        return [named.get("seq.in", data / "seq.in")]
    paths = common.tables_in(data, {".ann"}) or common.tables_in(data, SUFFIXES)
    tests = [path.name for path in paths if re.search("(?<!la)(?<!con)test", path.name.lower())]
    if 0 < len(tests) < len(paths):
        raise UserError(
            f"{data} mixes {listing(tests)} with other files. Name the file to use, or call the "
            "parts train, valid and test."
        )
    return paths


def _read_file(data: Source, request: Request) -> Reading | None:
    encoding = request.format.encoding
    if isinstance(data, Frame) or tables.format_of(data) in tables.SUFFIXES - tables.DELIMITED:
        return _from_table(Resolver(tables.read_table(data, request), request))
    if data.name.lower() == "seq.in":
        folder = data.parent
        tags = next((path for path in folder.iterdir() if path.name.lower() == "seq.out"), None)
        if not data.exists() or (tags is None and request.labelled):
            raise UserError(f"{folder} needs both seq.in (the words) and seq.out (their tags).")
        if tags is None:
            return common.from_lines(data, read_lines(data, encoding), request)
        table = conll.read_aligned_tags(data, tags, encoding)
        return common.without_columns(_from_table, table, request)
    if suffix(data) == ".ann":
        return common.without_columns(_from_table, spans.read_brat(data, encoding), request)
    lines, ending = read_lines(data, encoding), tables.format_of(data)
    is_tagged = request.labelled or ending in conll.SUFFIXES or conll.are_columns(lines)
    if _is_table(data, lines) or (not is_tagged and ending in (".csv", ".tsv")):
        return _from_table(Resolver(tables.read_table(data, request, lines), request))
    if not is_tagged:
        return common.from_lines(data, lines, request)
    if (columns := conll.read_columns(data, lines)) is None:
        return None
    table, sentences = columns
    if not table.has_header or any(not table.get(name) for name in request.trained.input):
        numbered = (tuple(filter(str.isdecimal, role)) for role in request.trained[:2])
        request = replace(request, trained=Roles(*numbered))
    reading = from_words(Resolver(table, request), sentences)
    # Numbers that were only inferred could mean other columns in the next file.
    roles = request.roles if any(request.roles) else request.trained
    return reading if table.has_header else replace(reading, roles=roles)


def _is_table(path: Path, lines: list[str]) -> bool:
    """Tell a table from CoNLL columns, which have one word in a cell and empty lines between."""
    if (ending := tables.format_of(path)) not in tables.DELIMITED:
        return False
    top, separators = lines[:200], "[,;\t]" if ending == ".csv" else "\t"
    rows = [re.split(separators, line) for line in top if line.strip(" \t,;")]
    titles = [cell.strip('" ') for cell in rows[0]] if rows and len(rows[0]) > 1 else []
    if any(names.is_one_of(title, names.TERMS | names.SENTENCES) for title in titles):
        return True
    if 0.55 * len(top) < len(rows) < 0.98 * len(top):  # empty lines end its sentences
        return False
    texts = sum(len(row) > 1 and any(_TEXT.search(cell[:500]) for cell in row) for row in rows)
    are_words = marks_spans([row[-1].strip('" ') for row in rows])
    return conll.is_header(titles) or (20 * texts > len(rows) and not are_words)


def _from_table(resolver: Resolver) -> Reading:
    table, request = resolver.table, resolver.request
    words = resolver.columns.get("input") or [c for c in resolver.free if c.is_called(names.WORDS)]
    others = [column for column in table.columns if column not in words]
    usual = names.TAGS | names.SENTENCES
    has_tags = any(column.is_called(usual) or marks_spans(column.sample) for column in others)
    are_single = all(c.share(lambda x: " " in x or _TEXT.search(x)) < 0.1 for c in words or others)
    if has_tags and are_single and all(column.type != "list" for column in table.columns):
        rows = [row for row in range(len(table)) if any(c.cells[row] for c in table.columns)]
        resolver = Resolver(table := table.take(rows), request)  # a blank row ends a sentence
        gaps = (b - a > 1 for a, b in pairwise(table.lines))
        return from_words(resolver, sentences_from([True, *gaps]))
    return from_texts(resolver)
