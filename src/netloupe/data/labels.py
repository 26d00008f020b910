"""Checking that a column holds one class for each row, and spelling each class in one way."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

from netloupe.data.request import Request
from netloupe.data.table import names
from netloupe.data.table.table import NUMBER, Column, Table, as_list, as_text
from netloupe.errors import UserError, log

MOST_GRADES = 10  # fractions that are still classes, such as half stars
MOST_CODES = 20  # whole numbers that are classes whatever they look like
_EXACT = "To take each value as a class of its own, add --set labels=exact."


def label_key(label: str) -> str:
    """Return what spellings of one label share: `Yes.` and `yes`, or `1.0` and `1`."""
    plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return re.sub(r"(?<=\d)\.0+(e\+00)?$|(?<=\w\w)[.,;:]$", "", plain)


def read_labels(table: Table, column: Column, request: Request) -> list[str]:
    cells, mode = column.cells, request.format.labels
    if column.type == "list" and mode != "exact":
        lists = list(map(as_list, column.values))
        if several := [row for row, items in enumerate(lists) if len(items) > 1]:
            raise _several_labels(table, several[0], cells[several[0]])
        cells = [as_text(items[0]) if items else "" for items in lists]
    elif column.type == "list":
        cells = [", ".join(sorted(map(as_text, as_list(value)))) for value in column.values]
    # Among several numbered classes, R's NA and pandas' nan are missing labels.
    words = {cell for cell in set(cells) if not NUMBER.fullmatch(cell)}
    are_gaps = words <= {"", "NA", "nan", "NaN"} and column.distinct > 2 and mode != "exact"
    blank = {"", *words} if are_gaps else {""}
    if missing := [row for row, cell in enumerate(cells) if cell in blank]:
        more = f", nor have {len(missing) - 1} more" if missing[1:] else ""
        raise UserError(f"{table.where(missing[0])} has no label{more}. Label or remove it.")
    labels = [unicodedata.normalize("NFC", cell) for cell in cells]
    if not request.is_training or mode == "exact":
        return labels  # the run matches later spellings to its own
    labels = _merge_spellings(labels, merge_all=mode == "merged")
    if combined := _combined_label(set(labels)):
        raise _several_labels(table, labels.index(combined), combined)
    _refuse_quantities(table, column, Counter(labels))
    return labels


def _several_labels(table: Table, row: int, cell: str) -> UserError:
    return UserError(
        f"{table.where(row)} has several labels ({cell[:60]}), and classify takes one label for "
        f"each example. {_EXACT}"
    )


def _combined_label(labels: set[str]) -> str | None:
    """Return a label that lists others, as `news, sport` does beside `news` and `sport`."""
    for separator, fewest in (("[,;|]", 1), (" ", 3)):
        split = {label: [part.strip() for part in re.split(separator, label)] for label in labels}
        orders = Counter(frozenset(parts) for parts in split.values())
        lists = [
            label
            for label, parts in sorted(split.items())
            if len(parts) > 1 and not re.fullmatch(r"\D?\d+(,\d+|(,\d{3})+)\D?", label)
            if labels.issuperset(parts)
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
                f"classify predicts classes. Put them in a few ranges first. {_EXACT}"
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
