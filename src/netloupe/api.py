"""The Python interface: `train`, `compare`, `load`, `explore` and the `Run` that they share."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from torch import nn

from netloupe.data.memory.axes import TakesArrays
from netloupe.data.memory.columns import as_numpy, is_numeric
from netloupe.data.memory.sources import is_data_set, loaded, open_source
from netloupe.data.modality import AnswersEachRow, examples_in
from netloupe.data.request import Format, Request, Roles, Source
from netloupe.errors import SaveError, UserError, listing, log
from netloupe.nn import Cell
from netloupe.recipes import predicting
from netloupe.recipes.evaluation import evaluate_chunks
from netloupe.recipes.own import OWN, names_a_network, require_network
from netloupe.recipes.pipeline import Pipeline
from netloupe.recipes.registry import reader_for
from netloupe.runs import claims, folder
from netloupe.runs.provenance import among_training
from netloupe.settings import parse, split_off_files
from netloupe.training import compare as comparing
from netloupe.training.clock import Clock
from netloupe.training.prepare import read_training

if TYPE_CHECKING:
    from netloupe.explorer.findings import Findings
    from netloupe.explorer.page import Explorer

AnyPath = str | os.PathLike[str]
Data = Any
"""A path, a DataFrame, a pair (x, y), a dict of columns, or a torch or Hugging Face data set."""
Network = str | nn.Module | Callable[..., nn.Module]
"""A model's name, FILE.py:NAME, a module, or a function of an input's shape and the outputs."""
Columns = str | int | Sequence[str | int] | None
"""One or several, by name or by number from 1."""
_ROLES = "input", "target", "group", "time", "known"
_NOT_SETTINGS = "valid", *_ROLES, "device", "quiet", "callbacks"


class Run:
    """A trained network, with all that it needs to take raw inputs."""

    def __init__(self, saved: folder.RunRecord) -> None:
        self._saved = saved

    def __repr__(self) -> str:
        main_metric = self.job.metric
        return (
            f"<Run {self.path}: {self.job.task.name}, {main_metric} {self.scores[main_metric]:.4f}>"
        )

    @property
    def path(self) -> Path:
        return self._saved.path

    @property
    def job(self) -> Pipeline:
        """The fitted task and modality, with the labels, the vocabulary or the size of images."""
        return self._saved.pipeline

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
        return self.job.batch([self.job.modality.decode(input) for input in self._raw(inputs)])

    def predict(self, inputs: Iterable[Any], **settings: Any) -> list[dict[str, Any]]:
        """One dict for each input, in order, with `input` and `prediction`, or with an `error`.

        `inputs` is a list, an array or a data frame with a row for each, or a data set. The
        settings are `top` to classify, `beam` to translate, and `temperature`, `top_p`, `length`
        and `seed` to generate.
        """
        return predicting.predict(self.job.with_decoding(settings), self._raw(inputs))

    def _raw(self, inputs: Any) -> Iterable[Any]:
        """Return the raw inputs. A text's letters or one picture's rows are not a list of them."""
        if is_data_set(inputs):
            return self.inputs_in(inputs)
        modality, shape = self.job.modality, tuple(getattr(inputs := as_numpy(inputs), "shape", ()))
        if isinstance(modality, AnswersEachRow) and len(shape) in (1, 2) and is_numeric(inputs):
            return self.inputs_in(inputs)
        if isinstance(modality, TakesArrays):
            is_one = is_numeric(inputs) and modality.is_one_input(shape)
        else:
            is_one = len(shape) in (2, 3)
        if is_one or isinstance(inputs, str | bytes) or not isinstance(inputs, Iterable):
            raise UserError(
                "Give a list of inputs, even if there is only one: run.predict([input])."
            )
        return inputs

    def evaluate(
        self, data: Data, *, input: Columns = None, target: Columns = None, **settings: Any
    ) -> dict[str, Any]:
        """The scores on labelled data, or on its `test` part, with `n` and the `baseline`'s.

        `trained_on` counts the examples that training had too, if there are any.
        """
        settings, of_files = split_off_files(parse(settings))
        job = self.job.with_decoding(settings)
        part, request = self._request(data, _roles(input, target), of_files)
        examples = examples_in(job.modality, job.recipe.reader.read(part, request).examples)
        scores = evaluate_chunks(job, predicting.chunks(job, examples), str(part))
        if known := among_training(job, self._saved.origin, examples):
            log.warning(
                f"{len(known):,} of these {len(examples):,} {job.modality.noun} were in the "
                f"training data, such as {known[0].source}. The scores are better than new data "
                "would get."
            )
            scores["trained_on"] = len(known)
        return scores

    def inputs_in(self, data: Data, *, input: Columns = None, **settings: Any) -> predicting.Inputs:
        """The raw inputs in files or in memory, labelled or not, for `predict`."""
        others, of_files = split_off_files(parse(settings))
        if others:
            raise UserError(f"{listing(sorted(others))} has no effect on how files are read.")
        part, request = self._request(data, _roles(input), of_files)
        part = loaded(part) if self.job.recipe.reader.media else part
        return predicting.find_inputs(self.job, part, request)

    def _request(
        self, data: Data, roles: Roles, of_files: Mapping[str, Any]
    ) -> tuple[Source, Request]:
        """Find the part to read. Training's encoding and sheet hold only for its own data."""
        origin, source = self._saved.origin, open_source(data)
        format = origin.format_for(source)
        if of_files.get("axes", format.axes) != format.axes:
            raise UserError(
                "Give arrays the same order of axes as in training, and leave out axes."
            )
        request = self.job.request(origin.columns, replace(format, **of_files))
        part = self.job.recipe.reader.split(source, "test")
        return part, replace(request, roles=roles, split="test")

    def save(self, path: AnyPath) -> Run:
        """Write a copy of the run into a new folder, and return that copy."""
        with claims.new_folder(Path(path)) as claimed:
            folder.save(saved := self._saved._replace(path=claimed))
        return Run(saved)

    def export(self, path: AnyPath) -> list[Path]:
        """Write the network as ONNX, checked in onnxruntime. A translator makes two files."""
        from netloupe.runs.export import export

        return export(self.job, self.settings, Path(path))

    def explore(self, input: Any = None, **options: Any) -> Explorer:
        """The explorer's page for this run, with the options of `netloupe.explore`."""
        return explore(self, input, **options)

    def findings(self) -> Findings:
        """What looks wrong with the network or its data, with the evidence and what to try."""
        return self.explore().findings()


def _roles(*columns: Columns) -> Roles:
    """Take the columns of each role, in the order of `_ROLES`."""
    listed = (
        [] if own is None else [own] if isinstance(own, str | int) else own for own in columns
    )
    return Roles(*(tuple(map(str, own)) for own in listed))


def check(
    task: str,
    data: Data,
    *,
    valid: Data = None,
    input: Columns = None,
    target: Columns = None,
    group: Columns = None,
    time: Columns = None,
    known: Columns = None,
    init: Run | AnyPath | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Describe what `train` would read from `data` with the same options, without training."""
    from netloupe.training.train import Command, check

    columns = _roles(input, target, group, time, known)
    return check(Command(task, *_sources(data, valid), columns, settings, _folder_of(init)))


def _sources(data: Data, valid: Data) -> tuple[Source, Source | None]:
    return open_source(data), None if valid is None else open_source(valid, "valid")


def _folder_of(run: Run | AnyPath | None) -> Path | None:
    if not isinstance(run, Run | str | os.PathLike | None):
        raise UserError(f"init takes a run or its folder, not {type(run).__name__}.")
    return run.path if isinstance(run, Run) else None if run is None else Path(run)


def train(
    task: str,
    data: Data,
    *,
    valid: Data = None,
    out: AnyPath | None = None,
    input: Columns = None,
    target: Columns = None,
    group: Columns = None,
    time: Columns = None,
    known: Columns = None,
    model: Network | None = None,
    cell: str | Cell | None = None,
    init: Run | AnyPath | None = None,
    callbacks: Sequence[Callable[[dict[str, float]], object]] = (),
    device: str = "cpu",
    resume: bool = False,
    quiet: bool = False,
    started: float | None = None,
    **settings: Any,
) -> Run:
    """Train a network for `task` on files or data in memory, and save it in the folder `out`.

    `minutes` or `epochs` bounds the run, and any other setting of `netloupe train --help` is a
    keyword too. `input`, `target`, `group`, `time` and `known` choose columns. The minutes count
    from this call, or from `started`, a reading of `time.perf_counter()`. `resume` goes on from
    the last checkpoint, and `init` from another run's weights. `model` may be your own module,
    which then gets the trained weights. Each of `callbacks` gets each validation's numbers.
    """
    started = perf_counter() if started is None else started
    from netloupe.training.train import Command, train

    if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
        raise UserError("callbacks takes a list of functions, as in callbacks=[print].")
    command = Command(
        task, *_sources(data, valid), _roles(input, target, group, time, known),
        {**settings, "model": model, "cell": cell}, _folder_of(init),
        None if out is None else Path(out), resume, started, callbacks,
    )  # fmt: skip
    try:
        return Run(train(command, device, quiet))
    except SaveError as error:
        error.run = Run(error.run)
        raise


def load(path: AnyPath, *, model: Network | None = None) -> Run:
    """Open a run folder. Nothing in it is executed, and its data need not be there.

    A run of your own network needs that as `model`. A module is given the run's weights.
    """
    network = require_network(model)
    saved = folder.load(Path(path), network=network)
    if network:
        network.receive(saved.pipeline.model)
    return Run(saved)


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
        return explore([run._saved for run in self.runs], input, **options)


def compare(
    task: str | None = None,
    data: Data = None,
    *,
    cells: Sequence[str | Cell] = (),
    models: Sequence[Network] = (),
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
    modality = "text"
    if task and data is not None:
        data, options["valid"] = _sources(data, options.get("valid"))
        given, of_files = split_off_files(parse(settings))
        request = Request(task, _roles(*map(options.get, _ROLES)), Format(**of_files))
        reader = reader_for(task, data)
        given["model"] = OWN if models and not cells and all(map(names_a_network, models)) else ""
        modality = read_training(reader, reader.split(data, "train"), request, given).modality
    runs = comparing.variants(task or "tag", modality, cells, models, settings)
    out = Path(out) if out else None

    def train_one(name: str, own: Mapping[str, Any], began: float) -> folder.RunRecord:
        rest = {key: options[key] for key in _NOT_SETTINGS if key in options}
        return train(task or "tag", source, out=path / name, started=began, **rest, **own)._saved

    with comparing.claim(out, data, options.get("device", "cpu")) as (path, source):
        return Comparison(path, list(map(Run, comparing.in_turn(runs, train_one, clock))))


def explore(
    source: Run | AnyPath | nn.Module | list[folder.RunRecord] | None = None,
    input: Any = None,
    *,
    data: Data = None,
    against: Run | AnyPath | nn.Module | None = None,
    beside: Any = None,
    preprocess: Callable[[Any], Any] | None = None,
    classes: Sequence[str] | None = None,
    output: str | int | Callable[[Any], Any] | None = None,
    model: Network | Sequence[Network] | None = None,
) -> Explorer:
    """The explorer for a run, a module, "timm:NAME", "torchvision:NAME" or "FILE.py:NAME".

    A folder of runs compares them, and no source gives the lessons. `input` is what it opens on: a
    picture, a text, a table, or for a module its tensor, its tuple of arguments or its dict of
    keywords. `beside` is a second sequence to compare that with, and `against` a second model of
    the same classes. `model` is the network, or a list of those, for runs that have your own.

    Three options describe a module of your own. `preprocess` turns a Pillow image into a tensor,
    and `classes` names the classes. `output` says where their scores are, by a key, a position or
    a function of the model's output, or with False that it has none.

    The result shows itself in a notebook, and has `.serve()` and `.save("page.html")`. A saved
    page holds examples from the data only when `data` is given.
    """
    from netloupe.explorer.opening import open_explorer

    source_run, other_run = (s._saved if isinstance(s, Run) else s for s in (source, against))
    models = model if isinstance(model, list | tuple) else [model]
    networks = list(filter(None, map(require_network, models)))
    options = beside, preprocess, classes, output, networks
    return open_explorer(source_run, input, data, other_run, *options)
