"""Reading tables whose values have types of their own: JSON, Parquet and pandas."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from netloupe.data.files import DEEPEST, shards_of
from netloupe.data.table.table import Table
from netloupe.errors import UserError, extra, log

Fields = Mapping[str, Any]


def from_records(source: object, numbered: Iterable[tuple[int, Fields]], unit: str) -> Table:
    """Make a table of numbered records. A nested object gives columns such as `translation.de`."""
    lines, rows = [], []
    for line, record in numbered:
        row: dict[str, Any] = {}
        for key, value in record.items():
            inner = value.items() if isinstance(value, dict) else [(None, value)]
            row |= {str(key) if name is None else f"{key}.{name}": item for name, item in inner}
        lines.append(line)
        rows.append(row)
    titles = list(dict.fromkeys(key for row in rows for key in row))
    return Table.of(source, titles, ([r.get(key) for r in rows] for key in titles), lines, unit)


def from_pandas(source: object, frame: Any) -> Table:
    """Make a table of a data frame. An index with a name, dates or text becomes a column."""
    if frame is None:
        raise UserError("The run was trained on a data frame, which it does not keep.")
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        names = [name or "index" for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    titles = [" ".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in frame.columns]
    columns = [_plain_values(series) for _, series in frame.items()]
    has_header = titles != list(map(str, range(len(titles))))
    if has_header and any(isinstance(cells[0], dict) for cells in columns if cells):
        rows = (dict(zip(titles, row, strict=True)) for row in zip(*columns, strict=True))
        return from_records(source, enumerate(rows, 1), "row")
    numbers = range(1, len(frame) + 1)
    return Table.of(source, titles if has_header else None, columns, numbers, "row")


def _plain_values(series: Any) -> list[Any]:
    dated = series.dt.start_time if series.dtype.name.startswith("period") else series
    cells = dated.astype(object).where(series.notna(), None)
    lists = (list(cell) if type(cell) is tuple else cell for cell in cells)
    return [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in lists]


def from_parquet(path: Path) -> Table:
    arrow, parquet = extra("pyarrow", "parquet"), extra("pyarrow.parquet", "parquet")
    try:
        with parquet.ParquetFile(path) as file:
            stored = file.read()
        if len(shards := shards_of(path)) > 1:
            log.warning(f"{path} is the first of {len(shards)} shards, and all of them are read.")
            stored = arrow.concat_tables([stored, *map(parquet.read_table, shards[1:])])
    except (arrow.ArrowException, OSError) as error:
        raise UserError(f"{path} cannot be read as Parquet: {error}") from None
    if b"period[" in (stored.schema.metadata or {}).get(b"pandas", b""):  # stored as bare numbers
        return from_pandas(path, stored.to_pandas())
    rows = stored.to_pylist()
    # Hugging Face stores tags as numbers, and their names in the file's metadata.
    about = json.loads((stored.schema.metadata or {}).get(b"huggingface", b"{}"))
    for column, feature in about.get("info", {}).get("features", {}).items():
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", {})
        if column in stored.column_names and isinstance(tags := inner.get("names"), list):
            named = dict(enumerate(tags))
            for row in rows:
                row[column] = [named.get(tag, tag) for tag in row[column] or ()]
    return from_records(path, enumerate(rows, 1), "row")


def from_json(path: Path, lines: list[str]) -> Table:
    """Read JSON Lines, or one document that holds the records."""
    filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    first = filled[0][1].strip() if len(filled) > 1 else ""
    is_lines = first[:1] + first[-1:] in ("{}", "[]", '""')
    if is_lines or not filled:
        items = [(number, _parse(path, line, number)) for number, line in filled]
    else:
        items = list(enumerate(_items(_parse(path, "\n".join(lines), 1)), 1))
    records = ((number, _record(path, number, item)) for number, item in items)
    return from_records(path, records, "line" if is_lines else "row")


def _parse(path: Path, text: str, line: int) -> Any:
    try:
        value = json.loads(text)
        if text.count("[") + text.count("{") > DEEPEST and _is_deeper(value, DEEPEST):
            raise RecursionError
    except RecursionError:
        problem = f"is nested more than {DEEPEST} levels deep"
        raise UserError(f"{path}, line {line} {problem}. Flatten it.") from None
    except ValueError as error:
        line += getattr(error, "lineno", 1) - 1
        raise UserError(f"{path}, line {line} is not JSON. Give one object on each line.") from None
    return value


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return not levels or any(_is_deeper(item, levels - 1) for item in inner)


def _items(document: Any) -> Iterable[Any]:
    """Find the records: a list, the one list in an object, SQuAD's questions or pandas' columns."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    if {"columns", "data"} <= document.keys():  # pandas' split form
        return (dict(zip(document["columns"], row, strict=False)) for row in document["data"])
    if all(isinstance(v, dict) and v and v.keys() == values[0].keys() for v in values) and values:
        if all(key[0].isdecimal() for key in values[0] if key):
            rows = ({name: cells[key] for name, cells in document.items()} for key in values[0])
            return ({"index": key, **row} for key, row in zip(values[0], rows, strict=True))
        return ({"id": key, **record} for key, record in document.items())
    for columns in (document, *(value for value in values if isinstance(value, dict))):
        lengths = {len(cells) if isinstance(cells, list) else 0 for cells in columns.values()}
        if len(columns) > 1 and len(lengths) == 1 and min(lengths) > 2 and "tokens" not in columns:
            cells_by_row = zip(*columns.values(), strict=True)
            return (dict(zip(columns, row, strict=True)) for row in cells_by_row)
    if any(isinstance(document.get(key), str) for key in ("text", "content")):  # a single record
        return [document]
    lists = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict | list)]
    if len(lists) != 1:
        return [document]
    return _squad_questions(lists[0]) if "paragraphs" in lists[0][0] else lists[0]


def _squad_questions(articles: list[Any]) -> Iterator[Any]:
    for article in articles:
        try:
            for paragraph in article["paragraphs"]:
                for asked in paragraph["qas"]:
                    yield {
                        "id": asked.get("id"),
                        "context": paragraph["context"],
                        "question": asked["question"],
                        "answers": [answer["text"] for answer in asked.get("answers", ())],
                    }
        except (KeyError, TypeError, AttributeError):
            yield None


def _record(path: Path, number: int, item: Any) -> Fields:
    match item:
        case {
            "annotations": [{"result": [{"value": {"choices": labels}}, *_]}, *_],
            "data": dict(data),
        }:
            return {"id": item.get("id"), **data, "label": labels}  # Label Studio's classes
        case dict():
            return item
        case str():
            return {"text": item}
        case [str(text), dict(notes)]:  # spaCy's training data
            return {"text": text, **notes}
        case list():
            return {str(number): cell for number, cell in enumerate(item, 1)}
    raise UserError(f"{path}: item {number} is not an object with named columns.")
