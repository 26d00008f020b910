"""Predictions on a terminal or in a file. Users' text stays text in both, and in a spreadsheet."""

from __future__ import annotations

import csv
import io
import json
import re
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from netloupe.errors import UserError, printable
from netloupe.outputs import replacing

if TYPE_CHECKING:
    from netloupe.api import Run

Result = dict[str, Any]


def check_new_file(path: Path) -> None:
    if path.suffix.lower() not in (".jsonl", ".json", ".csv", ".txt", ".mid", ".midi"):
        raise UserError(f"{path} must end in .jsonl, .json, .csv, .txt or, for music, .mid.")
    if path.exists():
        raise UserError(f"{path} already exists. Choose another --out, or delete it first.")


def show(run: Run, results: list[Result], as_json: bool, out: Path | None) -> None:
    if results and "seed" in results[0] and not as_json:
        print(f"To repeat this, add --set seed={results[0]['seed']}", file=sys.stderr)
    if out is not None:
        _write(run, results, out)
        return
    for result in results:
        if as_json:
            print(json.dumps(result))
        elif run.job.task.stateful and "error" not in result:
            print("\t".join(map(printable, _carried_on(result, results).split("\t"))))
        else:
            input = result["input"] if "file" not in result else ""
            name = " ".join(filter(None, [*_ids(result).values(), _text(input)])).replace("\n", " ")
            print(printable(f"{name}: {_summary(run, result)}"))


def _summary(run: Run, result: Result) -> str:
    """Return one line, unless the task's summary starts on a line of its own."""
    summary = f"error: {result['error']}" if "error" in result else run.job.task.summary(result)
    return summary if summary.startswith("\n") else summary.replace("\n", " ")


def _ids(result: Result) -> dict[str, str]:
    """Return the ids, which come before the input."""
    keys = list(result)
    return {key: result[key] for key in keys[: keys.index("input")]}


def _carried_on(result: Result, results: list[Result]) -> str:
    """Return a prompt and its continuation. A rule comes between texts of several lines."""
    text = f"{result['input']}{result['prediction'] or ''}"
    return f"{text}\n---" if "\n" in text and result is not results[-1] else text


def _text(value: Any) -> str:
    if type(value) in (list, tuple):
        return " ".join(map(_text, value))
    return "" if value is None else str(value)


def _write(run: Run, results: list[Result], out: Path) -> None:
    from netloupe.data.modality import WritesMidi

    ending, modality = out.suffix.lower(), run.job.modality
    with replacing(out, overwrite=False) as file:
        if ending in (".mid", ".midi"):
            if not isinstance(modality, WritesMidi) or len(results) != 1:
                raise UserError("A .mid file takes one piece, from a run on music.")
            file.write(modality.to_midi(results[0]))
            return
        encoding = "utf-8-sig" if ending == ".csv" else "utf-8"  # Excel needs the mark
        text = io.TextIOWrapper(file, encoding, "backslashreplace", newline="")
        _write_text(run, results, ending, text)
        text.detach()


def _write_text(run: Run, results: list[Result], ending: str, file: TextIO) -> None:
    if ending == ".json":
        json.dump(results, file)
    elif ending == ".jsonl":
        file.writelines(json.dumps(result) + "\n" for result in results)
    elif ending == ".txt":
        for result in results:
            text = _text(result["prediction"])
            print(_carried_on(result, results) if run.job.task.stateful else text, file=file)
    else:
        rows = [row for result in results for row in _rows(run, result)]
        ids = (name for result in results for name in _ids(result))
        names = list(dict.fromkeys(chain(ids, *rows))) or ["input", "prediction"]
        names.sort(key=lambda name: name == "error")
        grid = [names, *([row.get(name, "") for name in names] for row in rows)]
        csv.writer(file).writerows(map(_not_a_formula, cells) for cells in grid)


def _rows(run: Run, result: Result) -> Iterator[dict[str, Any]]:
    failure = {"prediction": result["prediction"], "error": result.get("error")}
    for row in [failure] if "error" in result else run.job.task.table_rows(result):
        if "prediction" in row or not isinstance(result["prediction"], list):  # or it is a table
            row = {**_ids(result), "input": _text(result["input"]), **row}
        if isinstance(row.get("prediction", ""), list | None):
            row["prediction"] = _text(row["prediction"])
        yield row


def _not_a_formula(cell: Any) -> Any:
    is_risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_risky and not re.fullmatch(r"-\d+(\.\d+)?", cell) else cell
