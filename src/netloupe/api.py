"""The Python interface: `train`, `compare`, `load`, `explore` and the `Run` that they share."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import nn

from netloupe.data.examples import decode_all
from netloupe.errors import SaveError, UserError, listing, log
from netloupe.nn import Cell
from netloupe.settings import parse
from netloupe.tasks.jobs import Columns, Job, pair_for
from netloupe.training import claims, folder
from netloupe.training import compare as comparing
from netloupe.training.budget import Clock
from netloupe.training.scoring import evaluate

if TYPE_CHECKING:
    from netloupe.explorer.findings import Finding
    from netloupe.explorer.page import Explorer
    from netloupe.explorer.subjects import Subject

AnyPath = str | os.PathLike[str]
_NOT_SETTINGS = "valid", "input", "target", "device", "quiet"
CHUNK = 16  # batches that are decoded at a time, which bounds the memory of a large prediction


class Run:
    """A trained network, with all that it needs to take raw inputs."""

    def __init__(self, saved: folder.Saved) -> None:
        self._saved = saved

    def __repr__(self) -> str:
        headline = self.job.task.headline
        return f"<Run {self.path}: {self.job.task.name}, {headline} {self.scores[headline]:.4f}>"

    @property
    def path(self) -> Path:
        return self._saved.path

    @property
    def job(self) -> Job:
        """The task and the kind of data, as fitted: labels, vocabulary, picture size."""
        return self._saved.job

    @property
    def model(self) -> nn.Module:
        """The network, in evaluation mode. `run.model(*run.encode(inputs))` gives its scores."""
        return self.job.model

    @property
    def settings(self) -> dict[str, Any]:
        return self._saved.settings

    @property
    def history(self) -> dict[str, Any]:
        return self._saved.history

    @property
    def scores(self) -> dict[str, Any]:
        """The best epoch's scores on the validation part, in the form that `evaluate` returns."""
        return self._saved.scores

    def encode(self, inputs: Iterable[Any]) -> tuple[Any, ...]:
        """Raw inputs as one batch of the tensors that the model takes."""
        return self.job.batch([self.job.kind.decode(input) for input in _several(inputs)])

    def predict(self, inputs: Iterable[Any], **settings: Any) -> list[dict[str, Any]]:
        """One dict for each input, in order, with `input` and `prediction`.

        The settings are `beam` to translate, and `temperature`, `top_p`, `length` and `seed` to
        generate.
        """
        job, results = self.job.with_decoding(settings), list[dict[str, Any]]()
        for chunk in _chunks(job, _several(inputs)):
            values = list(decode_all(job.kind, chunk))
            if problems := [value for value in values if isinstance(value, UserError)]:
                raise UserError(listing(problems, 10, "\n"))
            for input, prediction in zip(chunk, job.predict(values, len(results)), strict=True):
                shown = os.fspath(input) if isinstance(input, os.PathLike) else input
                results.append({"input": shown, **prediction})
        if cut := [number for number, result in enumerate(results, start=1) if "cut" in result]:
            log.warning(f"Stopped, as the model had not ended them: outputs {listing(cut, 10)}")
        return results

    def evaluate(self, data: AnyPath, **settings: Any) -> dict[str, Any]:
        """The scores on labelled data, or on its `test` part, with `n` and the `baseline`'s."""
        job = self.job.with_decoding(settings)
        found = job.read(job.pair.part(Path(data), "test"), self._saved.origin.columns)
        return evaluate(job, _chunks(job, found), str(data))

    def inputs_in(self, data: AnyPath) -> list[Any]:
        """The raw inputs that a file or folder holds, labelled or not, for `predict`."""
        part = self.job.pair.part(Path(data), "test")
        return self.job.kind.find_inputs(part, *self._saved.origin.columns)

    def save(self, path: AnyPath) -> Run:
        """Write a copy of the run into a new folder, and return that copy."""
        with claims.new_folder(Path(path)) as claimed:
            folder.save(saved := self._saved._replace(path=claimed))
        return Run(saved)

    def export(self, path: AnyPath) -> list[Path]:
        """Write the network as ONNX, checked in onnxruntime. A translator makes two files."""
        from netloupe.training.export import export

        return export(self.job, self.settings, Path(path))

    def explore(self, input: Any = None, **options: Any) -> Explorer:
        """The explorer's page for this run, with the options of `netloupe.explore`."""
        return explore(self, input, **options)

    def findings(self) -> list[Finding]:
        """What looks wrong with the network or its data, with the evidence and what to try."""
        return self.explore().findings()


def _chunks(job: Job, items: Iterable[Any]) -> Iterator[list[Any]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, CHUNK * job.kind.most_rows)):
        yield chunk


def _several(inputs: Any) -> Iterable[Any]:
    """A text's letters, or one picture's rows, are not a list of inputs."""
    if (
        getattr(inputs, "ndim", 4) in (2, 3)
        or isinstance(inputs, str | bytes)
        or not isinstance(inputs, Iterable)
    ):
        raise UserError("Give a list of inputs, even if there is only one: run.predict([input]).")
    return inputs


def _columns(input: str | int | Sequence[str] | None, target: str | int | None) -> Columns:
    inputs = [] if input is None else [input] if isinstance(input, str | int) else list(input)
    named = [inputs[0] if inputs else None, target, *inputs[1:]]
    return tuple(None if column is None else str(column) for column in named)


def train(
    task: str,
    data: AnyPath,
    *,
    valid: AnyPath | None = None,
    out: AnyPath | None = None,
    input: str | int | Sequence[str] | None = None,
    target: str | int | None = None,
    cell: str | Cell | None = None,
    device: str = "cpu",
    resume: bool = False,
    quiet: bool = False,
    started: float | None = None,
    **settings: Any,
) -> Run:
    """Train a network for `task` on the files in `data`, and save it in the folder `out`.

    `minutes` or `epochs` bounds the run, and any other setting of `netloupe train --help` is a
    keyword too. `input` and `target` choose columns. The minutes count from this call, or from
    `started`, a reading of `time.perf_counter()`. `resume` goes on from the last checkpoint.
    """
    started = time.perf_counter() if started is None else started
    from netloupe.training.train import Command, train

    columns = _columns(input, target)
    valid_path, out_path = (None if path is None else Path(path) for path in (valid, out))
    options = {**settings, "cell": cell}
    command = Command(task, Path(data), valid_path, out_path, columns, options, resume, started)
    try:
        return Run(train(command, device, quiet))
    except SaveError as error:
        error.run = Run(error.run)
        raise


def load(path: AnyPath) -> Run:
    """Open a run folder. Nothing in it is executed, and its data need not be there."""
    return Run(folder.load(Path(path)))


@dataclass(frozen=True)
class Comparison:
    """Runs that were trained alike, each in its own folder under `path`."""

    path: Path
    runs: list[Run]

    @property
    def table(self) -> list[dict[str, Any]]:
        """Each run's `name`, validation `score`, `parameters`, `speed` and `curve`."""
        return [comparing.standing(run._saved) for run in self.runs]

    def explore(self, input: Any = None, **options: Any) -> Explorer:
        return explore(self.path, input, **options)


def compare(
    task: str | None = None,
    data: AnyPath | None = None,
    *,
    cells: Sequence[str | Cell] = (),
    models: Sequence[str] = (),
    out: AnyPath | None = None,
    minutes: float | None = None,
    started: float | None = None,
    **options: Any,
) -> Comparison:
    """Train each of `cells` and `models` for an equal share of `minutes`, or for `epochs`.

    The other options are those of `train`. Without a task and data, the task is a generated one
    that needs a long memory.
    """
    if (task is None) != (data is None):
        raise UserError("Give both a task and its data, or neither for the long-memory task.")
    settings = {key: value for key, value in options.items() if key not in _NOT_SETTINGS}
    clock = Clock(parse({**settings, "minutes": minutes}).get("minutes", 0), started)
    if data is None:
        cells = cells or (() if models else comparing.MEMORY_CELLS)
        settings = {**comparing.MEMORY_SETTINGS, **settings}
    columns = _columns(options.get("input"), options.get("target"))
    pair = pair_for(task or "tag", Path(data or ""), columns)
    runs = comparing.variants(pair, cells, models, settings)
    out, data = Path(out) if out else None, None if data is None else Path(data)

    def train_one(name: str, own: Mapping[str, Any], began: float) -> folder.Saved:
        rest = {key: options[key] for key in _NOT_SETTINGS if key in options}
        return train(task or "tag", source, out=path / name, started=began, **rest, **own)._saved

    with comparing.claim(out, data, options.get("device", "cpu")) as (path, source):
        return Comparison(path, list(map(Run, comparing.in_turn(runs, train_one, clock))))


def explore(
    source: Run | AnyPath | nn.Module | None = None,
    input: Any = None,
    *,
    data: AnyPath | None = None,
    against: Run | AnyPath | nn.Module | None = None,
    beside: Any = None,
    preprocess: Callable[[Any], Any] | None = None,
    classes: Sequence[str] | None = None,
) -> Explorer:
    """The explorer for a run, a module, "timm:NAME", "torchvision:NAME" or "FILE.py:NAME".

    A folder of runs compares them, and no source gives the lessons. `input` is what it opens on: a
    picture, a text, or for a module its tensor or tuple of arguments. `beside` is a second sequence
    to compare that with, and `against` a second model of the same classes. `preprocess`, from a
    Pillow image to a tensor, and `classes` describe a module of your own.

    The result shows itself in a notebook, and has `.serve()` and `.save("page.html")`. A saved
    page holds examples from the data only when `data` is given.
    """
    from netloupe.explorer.page import Explorer
    from netloupe.explorer.sources import Lessons, names_a_model, open_model, read_array
    from netloupe.explorer.writers import run_subject

    def open_source(source: Any, input: Any = None, data: Path | None = None) -> list[Subject]:
        if names_a_model(source):
            return [open_model(source, input, data, preprocess, classes)]
        if preprocess or classes:
            raise UserError("A run has its own preprocessing and classes. Leave those out.")
        if isinstance(source, Run):
            return [run_subject(source._saved, input, data)]
        if not isinstance(source, str | os.PathLike):
            raise UserError(
                "The first argument is a run, its folder, a model's name or an nn.Module, not "
                f"{'a class' if isinstance(source, type) else type(source).__name__}."
            )
        runs = [folder.load(path) for path in comparing.runs_in(Path(source)) or [Path(source)]]
        return [run_subject(run, input, data, peers=runs * (len(runs) > 1)) for run in runs]

    if source is None:
        if data or against or beside is not None:
            raise UserError("The lessons take no data and nothing to compare. Name a source too.")
        return Explorer([Lessons(input)])
    subjects = open_source(source, input, None if data is None else Path(data))
    open_other = cache(lambda: open_source(against)[0])  # once for all the runs of a folder
    for subject in subjects:
        subject.beside = None if beside is None else subject.take(read_array(beside))
        if against is not None:
            subject.compare_with(open_other)
    return Explorer(subjects)
