"""Results as people and programs read them. Users' text stays text in a terminal or spreadsheet."""

from __future__ import annotations

import csv
import json
import logging
import re
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netloupe.errors import UserError, log

if TYPE_CHECKING:
    from netloupe.api import Comparison, Run

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


class _Stderr(logging.Handler):
    """Says each thing once, though the runs of a comparison all read the same data."""

    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage() in self.said:
            return
        self.said.add(record.getMessage())
        # sys.stderr is looked up each time: the progress bar swaps it, to print above itself.
        print(f"Warning: {printable(record.getMessage())}", file=sys.stderr)


def warn_on_stderr() -> None:
    log.handlers = [_Stderr()]


def scores(run: Run, card: dict[str, Any], title: str) -> None:
    task, baseline = run.job.task, card["baseline"]
    columns = {"model": card, "baseline": baseline}
    columns |= {"seasonal": card["seasonal"]} if "seasonal" in card else {}
    about = task.trivial + "; seasonal: repeating the last season" * ("seasonal" in card)
    print(f"{title}\n{'':10} {' '.join(f'{name:>10}' for name in columns)}  (baseline: {about})")
    for name in baseline:
        form = (
            ".2f" if name in ("bleu", "chrf") else ".4g" if name.endswith(("se", "ae")) else ".4f"
        )
        print(f"{name:10} {' '.join(f'{column[name]:10{form}}' for column in columns.values())}")
    for name in [name for name in card if name not in (*baseline, *columns, "n")]:
        print(
            f"{name.replace('_', ' '):10} {card[name]:>10{'.4f' * isinstance(card[name], float)}}"
        )
    is_beaten = task.merit(card) <= max(map(task.merit, list(columns.values())[1:]))
    if is_beaten and task.merit(card) != 1 and run.history["ending"] == "finished":
        print("The model is no better than a baseline. Check the data, or add data or time.")


def validation_scores(run: Run) -> None:
    best, last = run.history["best_epoch"], run.history["epochs"][-1]["epoch"]
    held = f"{run.scores['n']:,} {run.job.kind.noun}"
    ending = run.history["ending"]
    length = f" of {last:.4g}" if ending == "finished" else f" ({ending})"
    scores(run, run.scores, f"Validation on {held}, at epoch {best:.4g}{length}")


def training_result(run: Run, data: Path) -> None:
    validation_scores(run)
    folder = shlex.quote(str(run.path))
    print(printable(f"Saved in {run.path}. Next:\n  netloupe explore {folder}"))
    if "test" in run.job.pair.parts(data):
        print(printable(f"  netloupe evaluate {folder} {shlex.quote(str(data))}"))


def comparison(found: Comparison, as_json: bool) -> None:
    rows = found.table
    if as_json:
        print("\n".join(map(json.dumps, rows)))
        return
    width, noun = max(8, *(len(row["name"]) for row in rows)), found.runs[0].job.kind.noun
    print(f"Validation on {found.runs[0].scores['n']:,} {noun}")
    speed = f"{noun.split()[0]}/s"
    print(f"{'':{width}} {rows[0]['headline']:>8}  parameters {speed:>12}  epochs  seconds")
    line = "{score:8.4f} {parameters:11,} {speed:12,.0f} {epochs:7.1f} {seconds:8.1f}"
    for row in rows:
        print(f"{row['name']:{width}} {line.format(**row)}")
    print(f"{'baseline':{width}} {rows[0]['baseline']:8.4f}")
    print(
        printable(
            f"Saved in {found.path}. Next:\n  netloupe explore {shlex.quote(str(found.path))}"
        )
    )


def check_new_file(path: Path) -> None:
    if path.suffix.lower() not in (".jsonl", ".json", ".csv", ".txt", ".mid", ".midi"):
        raise UserError(f"{path} must end in .jsonl, .json, .csv, .txt or, for music, .mid.")
    if path.exists():
        raise UserError(f"{path} already exists. Choose another --out, or delete it first.")


def predictions(run: Run, results: list[dict[str, Any]], as_json: bool, out: Path | None) -> None:
    if results and "seed" in results[0] and not as_json:
        print(f"To repeat this, add --set seed={results[0]['seed']}", file=sys.stderr)
    if out is not None:
        _write(run, results, out)
        return
    for result in results:
        if as_json:
            print(json.dumps(result))
        elif run.job.task.is_running:
            print("\t".join(map(printable, _carried_on(result, results).split("\t"))))
        else:
            shown = _text(result["input"]).replace("\n", " ")
            summary = run.job.task.summary(result)
            print(
                printable(
                    f"{shown}: {summary if 'lower' in result else summary.replace(chr(10), ' ')}"
                )
            )


def _carried_on(result: dict[str, Any], results: list[dict[str, Any]]) -> str:
    """A rule parts texts of several lines."""
    text = f"{result['input']}{result['prediction']}"
    return text + "\n---" * ("\n" in text and result is not results[-1])


def _text(value: Any) -> str:
    return " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _write(run: Run, results: list[dict[str, Any]], out: Path) -> None:
    kind = out.suffix.lower()
    out.parent.mkdir(parents=True, exist_ok=True)
    if kind in (".mid", ".midi"):
        if not hasattr(run.job.kind, "to_midi") or len(results) != 1:
            raise UserError("A .mid file takes one piece, from a run that was trained on music.")
        out.write_bytes(run.job.kind.to_midi(results[0]))
        return
    encoding = "utf-8-sig" if kind == ".csv" else "utf-8"  # Excel needs the mark
    with out.open("x", encoding=encoding, errors="backslashreplace", newline="") as file:
        if kind == ".json":
            json.dump(results, file)
        elif kind == ".jsonl":
            file.writelines(json.dumps(result) + "\n" for result in results)
        elif kind == ".csv" and results and "lower" in results[0]:
            cells = (
                [_not_a_formula(c) if isinstance(c, str) else c for c in row]
                for row in _forecasts(results)
            )
            csv.writer(file).writerows(cells)
        elif kind == ".txt":
            for result in results:
                text = _text(result["prediction"])
                print(_carried_on(result, results) if run.job.task.is_running else text, file=file)
        else:
            rows = [(r["input"], r["prediction"], run.job.task.summary(r)) for r in results]
            cells = ([_not_a_formula(_text(cell)) for cell in row] for row in rows)
            csv.writer(file).writerows([["input", "prediction", "summary"], *cells])


def _forecasts(results: list[dict[str, Any]]) -> list[list[Any]]:
    """A header, and a row for each step, with the ends of the intervals in columns of their own."""
    rows = [
        row
        | {
            f"{name} {end}": result[end][step][name]
            for name, value in row.items()
            if isinstance(value, float)
            for end in ("lower", "upper")
        }
        for result in results
        for step, row in enumerate(result["prediction"])
    ]
    names = list(dict.fromkeys(name for row in rows for name in row))
    return [names, *([row.get(name, "") for name in names] for row in rows)]


def _not_a_formula(text: str) -> str:
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
