"""Reading a column of labels, one or several on a row, and spelling each class in one way."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from netloupe.data.table import names
from netloupe.data.table.roles import Resolver
from netloupe.data.table.table import NUMBER, Column, Table, as_list, as_text
from netloupe.errors import UserError, listing, log

MOST_GRADES = 10  # fractions that are still classes, such as half stars
MOST_CODES = 20  # whole numbers that are classes whatever they look like
RARELY_SEVERAL = 0.005  # of the rows
_SEVERAL = "several", "words"  # the values of the setting `labels` that say how a cell is cut
_EXACT = "To take each value as a class of its own, add --set labels=exact."


def label_key(label: str) -> str:
    """Return what spellings of one label share: `Yes.` and `yes`, or `1.0` and `1`."""
    plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return re.sub(r"(?<=\d)\.0+(e\+00)?$|(?<=\w\w)[.,;:]$", "", plain)


def read_labels(resolver: Resolver, column: Column) -> list[Any]:
    """Return each row's label, or None where it has none, or else each row's list of labels.

    How a cell is cut into several goes into the resolver's format, for later files.
    """
    table, request, cells = resolver.table, resolver.request, column.cells
    mode = resolver.format.labels
    if column.type == "list" and mode == "exact":
        cells = [", ".join(sorted(map(as_text, as_list(value)))) for value in column.values]
    elif column.type == "list":
        lists = [list(map(as_text, as_list(value))) for value in column.values]
        if mode in _SEVERAL or _has_several(resolver, lists):
            return as_lists(resolver, lists)
        cells = [items[0] if items else "" for items in lists]
    if mode in _SEVERAL:
        return as_lists(resolver, _cut(cells, mode))
    # Among several numbered classes, R's NA and pandas' nan are missing labels.
    words = {cell for cell in set(cells) if not NUMBER.fullmatch(cell)}
    are_gaps = words <= {"", "NA", "nan", "NaN"} and column.distinct > 2 and mode != "exact"
    blank = {"", *words} if are_gaps else {""}
    labels = [unicodedata.normalize("NFC", cell) for cell in cells if cell not in blank]
    if request.is_training and mode != "exact" and labels:  # a run matches later spellings
        labels = _merge_spellings(labels, merge_all=mode == "merged")
        if combined := _combined_label(set(labels)):
            mode = "several" if re.search("[,;|]", combined) else "words"
            if _has_several(resolver, lists := _cut(cells, mode), mode):
                return as_lists(resolver, lists, mode)
        _refuse_quantities(table, column, Counter(labels))
    spelled = iter(labels)
    return [None if cell in blank else next(spelled) for cell in cells]


def as_lists(resolver: Resolver, lists: list[list[str]], mode: str = "several") -> list[list[str]]:
    """Take each row's labels as a sorted list, and note in the format that later files have too."""
    labels = [unicodedata.normalize("NFC", label) for row in lists for label in row]
    if resolver.request.is_training:
        labels = _merge_spellings(labels, merge_all=resolver.format.labels == "merged")
    if resolver.format.labels not in _SEVERAL:
        resolver.format = replace(resolver.format, labels=mode)
    spelled = iter(labels)
    return [sorted(set(islice(spelled, len(row))) - {""}) for row in lists]


def _cut(cells: Sequence[str], mode: str) -> list[list[str]]:
    """Cut cells at spaces, or at the first of the marks | ; and , that any of them has."""
    marks = (mark for mark in "|;," if any(mark in cell for cell in cells))
    separator = None if mode == "words" else next(marks, ",")
    return [[part.strip() for part in cell.split(separator) if part.strip()] for cell in cells]


def _has_several(resolver: Resolver, lists: list[list[str]], mode: str = "several") -> bool:
    """Return whether rows have several labels. Stop if so few have that they may be slips."""
    rows = [row for row, labels in enumerate(lists) if len(labels) > 1]
    if not rows or (resolver.request.is_training and len(rows) >= RARELY_SEVERAL * len(lists)):
        return bool(rows)
    where = f"{resolver.table.where(rows[0])} has several labels ({listing(lists[rows[0]])})"
    if not resolver.request.is_training:
        raise UserError(f"{where}, and the training data has one for each example.")
    raise UserError(
        f"{where}, but hardly any other row has. Correct it, or add --set labels={mode} to learn "
        f"several labels for an example. {_EXACT}"
    )


def _combined_label(labels: set[str]) -> str | None:
    """Return a label that lists others, as `news, sport` does beside `news` and `sport`."""
    for separator, fewest in (("[,;|]", 1), (" ", 3)):
        split = {label: [part.strip() for part in re.split(separator, label)] for label in labels}
        orders = Counter(frozenset(parts) for parts in split.values())
        # More labels than parts, in lists of several lengths, can only be combinations.
        sizes, words = set(map(len, split.values())), set().union(*orders)
        are_combined = separator != " " and len(sizes) > 1 and len(words) < len(labels)
        lists = [
            label
            for label, parts in sorted(split.items())
            if len(parts) > 1 and not re.fullmatch(r"\D?\d+(,\d+|(,\d{3})+)\D?", label)
            if are_combined
            or labels.issuperset(parts)
            or orders[frozenset(parts)] > 1
            or (re.search("[;|]", label) and not labels.isdisjoint(parts))
        ]
        if len(lists) >= fewest:
            return lists[0]
    return None


def _refuse_quantities(table: Table, column: Column, counts: Counter[str]) -> None:
    where = f"Column {column.name!r} of {table.source} has {len(counts):,} different"
    singles = list(counts.values()).count(1) / counts.total()
    if column.share(NUMBER.fullmatch) > 0.9 and len(counts) > MOST_GRADES:
        whole = [int(key) for key in map(label_key, counts) if re.fullmatch(r"-?\d{1,18}", key)]
        # Classes are numbered from 0 or 1 without many gaps, or else their column says so.
        is_numbering = whole and min(whole) <= 1 and max(whole) < 1.25 * len(whole)
        is_named = column.is_called(names.LABELS - {"target"}) or column.is_named_id
        are_codes = len(counts) <= MOST_CODES or is_numbering or is_named
        if len(whole) < len(counts) or not are_codes or singles > 0.3:
            raise UserError(
                f"{where} numbers, such as {column.sample[0]}. They look like a quantity, and "
                f"classify predicts classes. Use regress to predict a number. {_EXACT}"
            )
    if singles > 0.8 and len(counts) > MOST_GRADES:
        raise UserError(
            f"{where} values in {counts.total():,} rows, so they are no classes. Name the labels "
            f"with --target, or use translate to write a text. {_EXACT}"
        )


def _merge_spellings(labels: Sequence[str], merge_all: bool) -> list[str]:
    """Merge spellings of a word or a number. Case does matter in letters and symbols."""
    counts, spellings = Counter(labels), defaultdict(list)
    for label, _ in counts.most_common():
        spellings[label_key(label)].append(label)
    are_symbols = all(len(key) <= 2 for key in spellings)
    usual = {}
    for key, (first, *others) in spellings.items():
        first = key if key in counts and NUMBER.fullmatch(key) else first
        for label in {first, *spellings[key]} - {first} if others else ():
            if merge_all or NUMBER.fullmatch(key) or (len(key) > 1 and not are_symbols):
                usual[label] = first
                log.warning(f"The label {label!r} ({counts[label]:,} rows) is read as {first!r}.")
            elif counts[label] < min(10, counts[first] / 4):
                raise UserError(
                    f"The label {label!r} ({counts[label]} rows) may be a slip for {first!r}. Add "
                    "--set labels=merged if it is, or --set labels=exact if it is a class."
                )
    return [usual.get(label, label) for label in labels]
