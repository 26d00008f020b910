"""Tagged sentences: CoNLL columns, or line-aligned `seq.in` and `seq.out`."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path

from netloupe.data.examples import Example
from netloupe.data.files import entries, read_lines
from netloupe.errors import UserError, listing

PREFIXED = re.compile(r"([BIESLU])[-_](.+)", re.IGNORECASE)
SUFFIXES = {".conll", ".conllu", ".txt", ".tsv", ".bio", ".iob", ".iob2", ".csv"}
_COMMENT = re.compile(r"# ?\w[\w.]* ?=.|# new(doc|par)\b")
_HEADER = re.compile(r"(words?|tokens?|form|text)\s(.*\s)?(\w*tags?|labels?|ner|slots?)", re.I)
_SPACES = re.compile(r"[ \t]+")

Row = tuple[int, list[str]]  # a line's number and its columns


def read_tagged(data: Path, word: str | None = None, tag: str | None = None) -> list[Example]:
    """Each example's input is its words and its target their tags. Columns count from 1."""
    if data.name.lower() in ("seq.in", "seq.out"):
        data = data.parent
    paths = [Path(entry.path) for entry in entries(data)] if data.is_dir() else [data]
    named = {path.name.lower(): path for path in paths}
    if "seq.in" in named or "seq.out" in named:
        if not {"seq.in", "seq.out"} <= set(named):
            raise UserError(f"{data} needs both seq.in (the words) and seq.out (their tags).")
        examples = list(_aligned(named["seq.in"], named["seq.out"]))
    else:
        if data.is_dir():
            paths = [p for p in paths if p.suffix.lower() in SUFFIXES and not _is_notice(p)]
            tests = [
                path.name for path in paths if re.search("(?<!la)(?<!con)test", path.name.lower())
            ]
            if 0 < len(tests) < len(paths):
                raise UserError(
                    f"{data} mixes {listing(tests)} with other files. Name the file to use, or "
                    "call the parts train, valid and test."
                )
        examples = [example for path in paths for example in _columns(path, word, tag)]
    if not examples:
        raise UserError(
            f"{data} has no tagged sentences. Give a file with a word and its tag on each line and "
            "an empty line after each sentence, or a folder with seq.in and seq.out."
        )
    return examples


def is_tagged(data: Path) -> bool:
    """Whether `data` holds tags, and is not plain text with a sentence on each line."""
    if data.is_dir():
        return (data / "seq.out").exists() or not (data / "seq.in").exists()
    if data.suffix.lower() in SUFFIXES - {".txt", ".tsv", ".csv"}:
        return True
    lines = [line.strip() for line in read_lines(data)]
    rows = list(map(_cutter(lines), filter(None, lines)))
    is_regular = (
        len(rows) > 9 and "" in lines and {len(row) for row in rows} == {max(2, len(rows[0]))}
    )
    return is_regular or marks_spans([row[-1] if len(row) > 1 else "" for row in rows])


def marks_spans(column: Sequence[str]) -> bool:
    """Whether most of a column is O, B-label, I-label and the like."""
    counts = Counter(column)
    tags = [cell for cell in counts if cell in ("O", "o", "B", "I") or PREFIXED.fullmatch(cell)]
    return 2 * sum(counts[tag] for tag in tags) > len(column)


def _cutter(lines: Sequence[str]) -> Callable[[str], list[str]]:
    """Cuts a line into columns. In CoNLL a quotation mark is a word; a spreadsheet quotes."""
    filled = [line for line in lines if line]

    def is_usual(marker: str) -> bool:
        return sum(marker in line for line in filled) > 0.9 * len(filled)

    if is_usual('"\t"'):
        return partial(_cells, "\t")
    for separator in () if is_usual("\t") else ";,":
        if is_usual(separator):
            return partial(_cells, separator)
    return lambda line: re.split(r" *\t[ \t]*", line) if "\t" in line else _split(line)


def _cells(separator: str, line: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator)) if cell.strip()]


def _is_notice(path: Path) -> bool:
    return path.stem.lower() in ("readme", "license", "licence")


def _split(line: str) -> list[str]:
    return [word for word in _SPACES.split(line.strip()) if word]


def _aligned(words_path: Path, tags_path: Path) -> Iterator[Example]:
    lines = zip_longest(read_lines(words_path), read_lines(tags_path), fillvalue="")
    sentences = []
    for number, pair in enumerate(lines, start=1):
        words, tags = map(_split, pair)
        if len(words) != len(tags):
            raise UserError(
                f"{words_path}, line {number} has {len(words)} words, but {tags_path}, line "
                f"{number} has {len(tags)} tags. Give each word one tag."
            )
        if words:
            sentences.append((number, words, [(number, tag) for tag in tags]))
    checked = _check_tags(tags_path, [tags for _, _, tags in sentences])
    for (number, words, _), tags in zip(sentences, checked, strict=True):
        yield Example(words, tags, f"{words_path}, line {number}")


def _columns(path: Path, word: str | None, tag: str | None) -> Iterator[Example]:
    sentences, documents = _blocks(path)
    if not sentences:
        return
    count = Counter(len(row) for rows in sentences for _, row in rows).most_common(1)[0][0]
    for rows in sentences:
        while rows and rows[0][1][0].startswith("#") and len(rows[0][1]) != count:
            del rows[0]  # a comment
        for number, row in rows:
            if len(row) != count or count < 2:
                expected = f"most lines have {count}" if len(row) != count else "two are needed"
                raise UserError(
                    f"{path}, line {number} has {len(row)} column{'s' * (len(row) != 1)}, but "
                    f"{expected}. Give each line a word and its tag, with a space or tab between."
                )
    documents = [document for document, rows in zip(documents, sentences, strict=True) if rows]
    sentences = [rows for rows in sentences if rows]
    conllu = count == 10 and all(rows[0][1][0] in ("1", "1-2", "1-3") for rows in sentences)
    if conllu:  # its ranges (1-2) and empty nodes (1.1) are not words
        sentences = [[row for row in rows if row[1][0].isdigit()] for rows in sentences]
    columns = list(zip(*(row for rows in sentences for _, row in rows), strict=True))
    of_spans = [i for i, column in enumerate(columns) if marks_spans(column)]
    tag_at = _column(path, tag, count, 3 if conllu else max(of_spans, default=count - 1))
    others = [i for i in range(count) if i != tag_at]
    worded = [i for i in others if not _is_numbering([[row[i] for _, row in s] for s in sentences])]
    word_at = _column(path, word, count, (worded or others)[0])
    checked = _check_tags(path, [[(n, row[tag_at]) for n, row in rows] for rows in sentences])
    for rows, tags, document in zip(sentences, checked, documents, strict=True):
        words = [row[word_at] for _, row in rows]
        group = (str(path), document) if document else None
        yield Example(words, tags, f"{path}, line {rows[0][0]}", group)


def _is_numbering(column: list[list[str]]) -> bool:
    """Whether a column, given by sentence, counts the words or names their sentence or document."""
    counts = all(cell.isdecimal() for cells in column for cell in cells)
    return counts or (all(len(set(cells)) == 1 for cells in column) and max(map(len, column)) > 1)


def _blocks(path: Path) -> tuple[list[list[Row]], list[int]]:
    """The runs of lines between empty ones, and the number of the document that each is in."""
    sentences: list[list[Row]] = []
    documents, document, is_open = [], 0, False
    lines = [line.strip() for line in read_lines(path)]
    cut = _cutter(lines)
    for number, line in enumerate(lines, start=1):
        row = cut(line)
        is_header = not sentences and _HEADER.fullmatch(" ".join(row))
        starts_document = line.startswith(("-DOCSTART-", "# newdoc"))
        document += starts_document
        if not row or starts_document:
            is_open = False
        elif is_open or not (_COMMENT.match(line) or is_header):
            if not is_open:
                sentences.append([])
                documents.append(document)
            is_open = True
            sentences[-1].append((number, row))
    return sentences, documents


def _column(path: Path, given: str | None, count: int, default: int) -> int:
    if given is None:
        return default
    if not given.isdecimal() or not 1 <= int(given) <= count:
        raise UserError(f"{path} has columns 1 to {count}. Name one by its number, not {given!r}.")
    return int(given) - 1


def _check_tags(path: Path, sentences: list[list[tuple[int, str]]]) -> list[list[str]]:
    """Tags with their prefixes in capitals. Among B- and I- tags, a bare one is a slip."""
    counts = Counter(tag for tags in sentences for _, tag in tags)
    tidy = {
        tag: tag[0].upper() + tag[1:]
        for tag in counts
        if PREFIXED.fullmatch(tag) or tag in ("O", "o")
    }
    prefixed = sum(counts[tag] for tag in tidy if len(tag) > 1)
    if prefixed <= sum(count for tag, count in counts.items() if tag not in tidy):
        return [[tag for _, tag in tags] for tags in sentences]
    for number, tag in (pair for tags in sentences for pair in tags):
        if tag not in tidy:
            raise UserError(
                f"{path}, line {number}: the tag {tag!r} is neither O nor of the form B-label or "
                "I-label, as the others are. Correct or remove the line."
            )
    return [[tidy[tag] for _, tag in tags] for tags in sentences]
