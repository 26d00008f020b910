"""What was understood of the data: as a dict for `check`, and as the first lines of `train`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from netloupe.data.examples import Example
from netloupe.data.modality import AnswersEachRow
from netloupe.data.series.calendar import in_words, written
from netloupe.data.series.readers import Record
from netloupe.errors import listing, printable
from netloupe.recipes.pipeline import Pipeline
from netloupe.tasks.task import HasLabels
from netloupe.training.prepare import Prepared

SHOWN_TOKENS, SHOWN_CHARACTERS = 24, 100


def summarise(prepared: Prepared, warnings: Sequence[str]) -> dict[str, Any]:
    pipeline, reading, train = prepared.pipeline, prepared.reading, prepared.train
    examples, labels = [*train, *prepared.valid], Counter[str]()

    if isinstance(pipeline.modality, AnswersEachRow):  # the split leaves some out
        examples = reading.examples

    def having(*roles: str) -> list[str]:
        return [column["name"] for column in reading.columns if column["role"] in roles]

    targets = having("target")
    if isinstance(task := pipeline.task, HasLabels):
        labels.update(label for example in examples for label in task.labels_in(example.target))
    return {
        "task": pipeline.task.name,
        "kind": pipeline.modality.name,
        "noun": pipeline.modality.noun,
        "examples": len(examples),
        "columns": list(reading.columns),
        "inputs": list(reading.roles.input) or having("input"),
        "target": targets if targets[1:] else next(iter(targets), None),
        "labels": dict(labels.most_common()),
        "series": [_series(e.input) for e in reading.examples if isinstance(e.input, Record)],
        "encoding": pipeline.modality.describe(),
        "learning": pipeline.task.describe(),
        "split": dict(train=len(train), valid=len(prepared.valid), how=prepared.split),
        "samples": [_sample(pipeline, train[i]) for i in sorted({0, len(train) - 1})],
        "warnings": list(warnings),
    }


def _series(record: Record) -> dict[str, Any]:
    start, end = (None, None) if record.dates is None else written(record.dates[[0, -1]])
    step = record.step and in_words(record.step)
    return {"key": record.key, "rows": len(record.values), "step": step, "start": start, "end": end}


def _sample(pipeline: Pipeline, example: Example) -> dict[str, Any]:
    """Describe an example as the network gets it. ⟨Brackets⟩ mark words outside its vocabulary."""
    shown = pipeline.modality.render(example.input)
    tokens = [shown["words"][i] for i in shown.get("read", ())]
    knows = getattr(pipeline.modality, "knows", lambda _: True)
    target = pipeline.task.normalise(example.target)
    is_shown = isinstance(target, str | list | float | dict) and not pipeline.task.stateful
    return {
        "source": example.source,
        "shape": list(pipeline.batch([example.input])[0].shape[1:]),
        "tokens": [token if knows(token) else f"⟨{token}⟩" for token in tokens[:SHOWN_TOKENS]],
        "target": target if is_shown else None,
    }


def lines(summary: Mapping[str, Any], data: object) -> str:
    """Write a summary for people. The warnings have been shown as they came."""
    rows = (f"  {title:9}{text}" for title, text in _rows(summary) if text)
    return printable(
        "\n".join([f"Read {summary['examples']:,} {summary['noun']} from {data}.", *rows])
    )


def _rows(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for role in ("input", "target", "group", "time", "known", "id", "split", "ignored"):
        columns = [f"{c['name']!r} ({c['type']})" for c in summary["columns"] if c["role"] == role]
        yield "marks" if role == "split" else role, listing(columns, 8)
    if labels := summary["labels"]:
        counts = [f"{label!r} {count:,}" for label, count in labels.items()]
        shown = counts if len(counts) <= 12 else [*counts[:9], "...", *counts[-2:]]
        yield "classes", f"{len(counts):,}: {', '.join(shown)}"
    series = summary["series"]
    for i, own in enumerate(series[:3]):
        dates = f"one every {own['step']}, from {own['start']} to {own['end']}"
        span = dates if own["step"] else "without dates"
        name = f"{' '.join(own['key'].values())!r}: " if own["key"] else ""
        yield "" if i else "series", f"{name}{own['rows']:,} rows, {span}"
    yield "", f"and {len(series) - 3:,} more" if series[3:] else ""
    yield "as", summary["encoding"]
    yield "targets", summary["learning"]
    split = summary["split"]
    yield "split", f"{split['train']:,} to train and {split['valid']:,} to validate, {split['how']}"
    for sample in summary["samples"]:
        tokens, target = sample["tokens"], sample["target"]
        more = " ..." if sample["shape"][0] > len(tokens) else ""
        shape = " × ".join(map(str, sample["shape"]))
        given = f"{'|'.join(tokens)!r}{more}" if tokens else f"{shape} numbers"
        answer = " ".join(target[:SHOWN_TOKENS]) if isinstance(target, list) else target
        answer = answer[:SHOWN_CHARACTERS] if isinstance(answer, str) else answer
        arrow = "" if answer is None else f" -> {answer!r}"
        yield "example", f"{sample['source']}: {given}{arrow}"
