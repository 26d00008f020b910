"""Scores and warnings as people read them."""

from __future__ import annotations

import json
import logging
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netloupe.errors import log, printable

if TYPE_CHECKING:
    from netloupe.api import Comparison, Run

MARGIN = 0.02  # of a forecast baseline's error, which choosing the best epoch can gain by luck
MOST_ROWS = 30  # of scores for each class or series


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
    task, merit, baseline = run.job.task, run.job.merit, card["baseline"]
    others = {name: card[name] for name in task.other_baselines if name in card}
    columns = {"model": card, "baseline": baseline, **others}
    about = "; ".join([task.baseline_name, *(f"{n}: {task.other_baselines[n]}" for n in others)])
    width = max(10, *map(len, card))
    heads = " ".join(f"{name:>10}" for name in columns)
    print(f"{title}\n{'':{width}} {heads}  (baseline: {about})")
    for name in baseline:
        print(f"{name:{width}} {' '.join(_cell(column[name]) for column in columns.values())}")
    notes = {name: card[name] for name in card if name not in (*baseline, *columns, "n")}
    for name, note in sorted(notes.items(), key=lambda item: isinstance(item[1], dict)):
        if isinstance(note, dict):
            if len(note) > 1:  # one row would only repeat the scores above
                _breakdown(name, note)
        else:
            print(f"{name.replace('_', ' '):{width}} {_cell(note)}")
    best = max(merit(column) for column in list(columns.values())[1:])
    is_beaten = merit(card) <= best + (MARGIN * abs(best) if others else 0)
    if is_beaten and merit(card) != 1 and run.history["ending"] == "finished":
        print("The model is no better than a baseline. Check the data, or add data or time.")


def _breakdown(title: str, rows: dict[str, dict[str, Any]]) -> None:
    """Print the scores of each class, column or series."""
    shown = {printable(name)[:40]: row for name, row in list(rows.items())[:MOST_ROWS]}
    width = max(10, len(title), *map(len, shown))
    names = list(dict.fromkeys(name for row in shown.values() for name in row))
    print(f"\n{title.replace('_', ' '):{width}} {' '.join(f'{name:>10}' for name in names)}")
    for label, row in shown.items():
        print(f"{label:{width}} {' '.join(_cell(row.get(name, '')) for name in names)}")
    if len(rows) > len(shown):
        print(f"and {len(rows) - len(shown):,} more, which evaluate --json lists")


def _cell(value: object) -> str:
    """Write a score with four decimals or, if it is not near 1, with four significant digits."""
    if not isinstance(value, float):
        return f"{value!s:>10}"
    return f"{value:10.4f}" if value == 0 or 0.001 <= abs(value) < 10 else f"{value:10.4g}"


def validation_scores(run: Run) -> None:
    best, last = run.history["best_epoch"], run.history["epochs"][-1]["epoch"]
    held = f"{run.scores['n']:,} {run.job.modality.noun}"
    ending = run.history["ending"]
    length = f" of {last:.4g}" if ending == "finished" else f" ({ending})"
    scores(run, run.scores, f"Validation on {held}, at epoch {best:.4g}{length}")


def training_result(run: Run, data: Path, model: str = "") -> None:
    validation_scores(run)
    folder = shlex.quote(str(run.path))
    if run.settings["model"].startswith("own:"):
        folder += f" --model {shlex.quote(model)}"
    print(printable(f"Saved in {run.path}. Next:\n  netloupe explore {folder}"))
    if "test" in run.job.recipe.reader.splits(data):
        print(printable(f"  netloupe evaluate {folder} {shlex.quote(str(data))}"))


def comparison(found: Comparison, as_json: bool) -> None:
    rows = found.table
    if as_json:
        print("\n".join(map(json.dumps, rows)))
        return
    width, noun = max(8, *(len(row["name"]) for row in rows)), found.runs[0].job.modality.noun
    print(f"Validation on {found.runs[0].scores['n']:,} {noun}")
    speed = f"{noun.split()[0]}/s"
    print(f"{'':{width}} {rows[0]['headline']:>8}  parameters {speed:>12}  epochs  seconds")
    line = "{score:8.4f} {parameters:11,} {speed:12,.0f} {epochs:7.1f} {seconds:8.1f}"
    for row in rows:
        print(f"{row['name']:{width}} {line.format(**row)}")
    print(f"{'baseline':{width}} {rows[0]['baseline']:8.4f}")
    folder = shlex.quote(str(found.path))
    print(printable(f"Saved in {found.path}. Next:\n  netloupe explore {folder}"))
