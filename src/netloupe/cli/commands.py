"""The commands and their options. Each imports the api only when it runs, so `--help` is quick."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

import netloupe
from netloupe.cli import output, predictions
from netloupe.cli.started import STARTED
from netloupe.errors import UserError, printable
from netloupe.settings import FIELDS, OWN_FLAGS, allowed, parse, split_off_files

if TYPE_CHECKING:
    from netloupe.api import Run
    from netloupe.explorer.page import Explorer

app = typer.Typer(
    help="Train a convolutional or recurrent network on your own files, then see inside it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

RunFolder = Annotated[Path, Argument(metavar="RUN", help="A folder that `netloupe train` wrote.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Html = Annotated[Path | None, Option(metavar="FILE", help="Write one offline file, and exit.")]
Port = Annotated[
    int | None, Option(min=0, max=65535, metavar="N", help="Default: 8765, or any free port.")
]
NoBrowser = Annotated[bool, Option("--no-browser", help="Only print the address.")]
Valid = Annotated[
    Path | None, Option(metavar="DATA", help="Default: DATA's own part, or one held out.")
]
Columns = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN",
        help="The inputs' column, by name or from 1. Once for each, if there are several.",
    ),
]
Target = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN", help="The column of the answers. Once for each, if there are several."
    ),
]
Group = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN",
        help="A speaker, patient or shop: it stays on one side of the split, or names a series. "
        "none turns this off.",
    ),
]
Time = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN",
        help="What orders a series, or where the parts of a recording start and end. none turns "
        "this off.",
    ),
]
Known = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="A forecast's input whose future is known, such as holidays."),
]
Task = Annotated[
    str,
    Argument(
        metavar="TASK",
        help="classify, regress, tag, transcribe, translate, generate, forecast or play.",
    ),
]
Data = Annotated[
    Path, Argument(metavar="DATA", help="Your files. A part named test is never opened.")
]
Epochs = Annotated[int | None, Option(metavar="N", help="Passes over the data.")]
Seed = Annotated[
    int | None, Option(metavar="S", help="With --epochs, a seed repeats a run exactly.")
]
Device = Annotated[str, Option(metavar="D", help="A PyTorch device.")]
Pairs = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting of train --help.")
]
Decoding = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="top to classify; beam to translate or transcribe; lexicon to transcribe; "
        "temperature, top_p, length and seed to generate; encoding, sheet and the like for files.",
    ),
]
Model = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="cnn, rnn, feedforward, timm:NAME, a classic such as resnet18, or FILE.py:NAME.",
    ),
]
OwnModel = Annotated[
    str | None,
    Option("--model", metavar="FILE.py:NAME", help="The network, if the run has one of your own."),
]
Init = Annotated[
    Path | None, Option(metavar="RUN", help="Start from an earlier run's network and weights.")
]
Window = Annotated[
    int | None, Option(metavar="N", help="Rows that each prediction or forecast reads.")
]
Horizon = Annotated[int | None, Option(metavar="N", help="Rows that it predicts.")]
Minutes = Annotated[float | None, Option(metavar="M", help="Time for the whole command.")]


def _settings_help(names: Collection[str], title: str) -> str:
    lines = [f"\b\n{title} for --set. Their defaults follow from the data:"]
    for name in (name for name in FIELDS if name in names and name not in OWN_FLAGS):
        limits = "" if name == "augment" else f" ({allowed(name)})"
        lines.append(f"  {name:16} {FIELDS[name].metadata['help']}{limits}")
    return "\n".join(lines)


def _checked(settings: list[str] | None, **flags: object) -> dict[str, Any]:
    """The --set pairs and the flags that were given. A mistake should not wait for torch."""
    pairs = [setting.partition("=") for setting in settings or []]
    for key, equals, _ in pairs:
        if not equals:
            raise UserError(f"--set takes KEY=VALUE, as in --set size=64, not {key!r}.")
    given: dict[str, Any] = {key: value for key, value in flags.items() if value is not None}
    for key, _, value in pairs:
        key, value = key.strip().replace("-", "_"), value.strip()
        if key in given and key != "missing" and parse({key: value}) != parse({key: given[key]}):
            raise UserError(f"{key} is given twice, as {given[key]} and as {value}. Give it once.")
        given[key] = f"{given[key]},{value}" if key in given and key == "missing" else value
    return parse(given) | {key: given[key] for key in ("model",) if key in given}  # maybe a path


class _Command(TyperCommand):
    """Fits the help to the task, and refuses a second value for an option that takes one."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, _, order = self.make_parser(ctx).parse_args(list(args))
        if self.epilog and "help" in values and isinstance(values.get("task"), str):
            self._narrow_help(values["task"])
        for option in order:
            takes_one = option.opts[0].startswith("--") and not (
                option.multiple or getattr(option, "is_flag", False)
            )
            if takes_one and order.count(option) > 1:
                raise UserError(f"{option.opts[0]} is given more than once, and takes one value.")
        return super().parse_args(ctx, args)

    def _narrow_help(self, task: str) -> None:
        from netloupe.recipes.registry import recipes_of, setting_names

        names, models = setting_names(task), [m for r in recipes_of(task) for m in r.models]
        if any(hasattr(recipe.task, "outputs") for recipe in recipes_of(task)):
            models.append("FILE.py:NAME")
        self.epilog = _settings_help(names, f"Settings of {task}")
        for option in self.params:
            if option.name in (*FIELDS, "input", "target", "group", "time", "known"):
                option.hidden = option.name not in (*names, "minutes")  # type: ignore[attr-defined]
            if option.name == "model":
                option.help = f"{', '.join(dict.fromkeys(models))}."  # type: ignore[attr-defined]


command = partial(app.command, cls=_Command)


@command(epilog=_settings_help(FIELDS, "Settings of all tasks"))
def train(
    task: Task,
    data: Data,
    valid: Valid = None,
    out: Annotated[
        Path | None, Option(metavar="RUN", help="Default: a new folder under runs/.")
    ] = None,
    input: Columns = None,
    target: Target = None,
    group: Group = None,
    time: Time = None,
    known: Known = None,
    model: Model = None,
    init: Init = None,
    cell: Annotated[
        str | None,
        Option(
            metavar="NAME", help="elman, jordan, lstm, peephole, gru, gru_original or FILE.py:NAME."
        ),
    ] = None,
    minutes: Minutes = None,
    epochs: Epochs = None,
    seed: Seed = None,
    resume: Annotated[
        bool, Option("--resume", help="Go on from the last checkpoint of the same command.")
    ] = False,
    device: Device = "cpu",
    window: Window = None,
    horizon: Horizon = None,
    settings: Pairs = None,
) -> None:
    """Train a network on your files. `train TASK --help` lists only that task's options."""
    checked = _checked(
        settings, model=model, cell=cell, minutes=minutes, epochs=epochs, seed=seed, window=window,
        horizon=horizon,
    )  # fmt: skip
    run = netloupe.train(
        task, data, valid=valid, out=out, input=input, target=target, group=group, time=time,
        known=known, init=init, device=device, resume=resume, started=STARTED, **checked,
    )  # fmt: skip
    if os.environ.get("RANK", "0") == "0":  # of torchrun's processes, the first speaks
        output.training_result(run, data, checked.get("model", ""))


@command()
def check(
    task: Task,
    data: Data,
    valid: Valid = None,
    input: Columns = None,
    target: Target = None,
    group: Group = None,
    time: Time = None,
    known: Known = None,
    model: Model = None,
    init: Init = None,
    seed: Seed = None,
    window: Window = None,
    horizon: Horizon = None,
    settings: Pairs = None,
    as_json: Json = False,
) -> None:
    """Show what train would read from your files, without training."""
    checked = _checked(settings, model=model, seed=seed, window=window, horizon=horizon)
    summary = netloupe.check(
        task, data, valid=valid, input=input, target=target, group=group, time=time, known=known,
        init=init, **checked,
    )  # fmt: skip
    from netloupe.training.summary import lines

    print(json.dumps(summary) if as_json else lines(summary, data))


@command()
def compare(
    task: Annotated[
        str | None, Argument(metavar="[TASK]", help="Default: a generated task of long memory.")
    ] = None,
    data: Annotated[Path | None, Argument(metavar="[DATA]", help="As for train.")] = None,
    cell: Annotated[
        list[str] | None, Option(metavar="NAME", help="Once for each. Default: all six.")
    ] = None,
    model: Annotated[list[str] | None, Option(metavar="NAME", help="Once for each.")] = None,
    valid: Valid = None,
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="Default: a new folder under runs/.")
    ] = None,
    input: Columns = None,
    target: Target = None,
    group: Group = None,
    time: Time = None,
    known: Known = None,
    minutes: Minutes = None,
    epochs: Epochs = None,
    seed: Seed = None,
    device: Device = "cpu",
    settings: Pairs = None,
    as_json: Json = False,
) -> None:
    """Train several cells or models for equal time, by default 15 seconds each."""
    checked = _checked(settings, minutes=minutes, epochs=epochs, seed=seed)
    found = netloupe.compare(
        task, data, cells=cell or (), models=model or (), valid=valid, out=out, input=input,
        target=target, group=group, time=time, known=known, device=device, started=STARTED,
        **checked,
    )  # fmt: skip
    output.comparison(found, as_json)


@command()
def evaluate(
    run: RunFolder,
    data: Annotated[
        Path, Argument(metavar="DATA", help="Labelled files, or a folder with a test part.")
    ],
    input: Columns = None,
    target: Target = None,
    model: OwnModel = None,
    as_json: Json = False,
    settings: Decoding = None,
) -> None:
    """Score a run on labelled data, beside a trivial baseline."""
    checked = _checked(settings)
    loaded = netloupe.load(run, model=model)
    scores = loaded.evaluate(data, input=input, target=target, **checked)
    if as_json:
        print(json.dumps(scores))
    else:
        output.scores(loaded, scores, f"{scores['n']:,} {loaded.job.modality.noun}")


@command()
def predict(
    run: RunFolder,
    inputs: Annotated[
        list[str] | None, Argument(metavar="[INPUT]...", help="Files, texts, prompts or Go moves.")
    ] = None,
    data: Annotated[
        Path | None,
        Option(
            "--from", metavar="DATA", help="A folder, a table, or a file with a text on each line."
        ),
    ] = None,
    input: Columns = None,
    model: OwnModel = None,
    as_json: Json = False,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write a .jsonl, .json, .csv, .txt or .mid file.")
    ] = None,
    settings: Decoding = None,
) -> None:
    """Predict for new inputs. The exit status is 1 if some were blank or could not be read."""
    checked, of_files = split_off_files(_checked(settings))
    if data is None and (input or of_files):
        raise UserError("--input and the settings of files go with --from DATA.")
    if out is not None:
        predictions.check_new_file(out)
    loaded = netloupe.load(run, model=model)
    if not inputs and data is None:
        if loaded.job.task.name != "generate":
            raise UserError("Give a file or a text in quotes, or --from DATA.")
        inputs = [""]
    if inputs and not inputs[1:] and data is None and _holds_several(loaded, Path(inputs[0])):
        inputs, data = [], Path(inputs[0])
    given = loaded.job.from_arguments(inputs or [])
    listed = loaded.inputs_in(data, input=input, **of_files).after(given) if data else given
    results = loaded.predict(listed, **checked)
    predictions.show(loaded, results, as_json, out)
    if any("error" in result for result in results):
        raise typer.Exit(1)


def _holds_several(run: Run, file: Path) -> bool:
    """Return whether a file is NumPy's, with an input on each row."""
    from netloupe.data.memory.axes import TakesArrays
    from netloupe.data.memory.files import load_array

    if not isinstance(modality := run.job.modality, TakesArrays):
        return False
    is_npy = file.suffix == ".npy"
    return file.suffix == ".npz" or (is_npy and not modality.is_one_input(load_array(file).shape))


@command()
def explore(
    source: Annotated[
        str | None,
        Argument(
            metavar="[SOURCE]",
            help="A run, a folder of runs, timm:NAME, torchvision:NAME or FILE.py:NAME. "
            "Default: the lessons.",
        ),
    ] = None,
    input: Annotated[
        str | None, Option(metavar="FILE_OR_TEXT", help="The example to open on.")
    ] = None,
    data: Annotated[
        Path | None,
        Option(
            "--data",
            metavar="DATA",
            help="Labelled examples to show. --html holds none without it.",
        ),
    ] = None,
    against: Annotated[
        str | None,
        Option(metavar="SOURCE", help="A second model of the same classes, to compare with."),
    ] = None,
    beside: Annotated[
        str | None, Option(metavar="FILE_OR_TEXT", help="A second sequence, to compare with.")
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="FILE.py:NAME", help="Each network of your own that the runs have."),
    ] = None,
    view: Annotated[
        str | None, Option(metavar="NAME", help="The view to open on, such as filters.")
    ] = None,
    alone: Annotated[bool, Option("--alone", help="Leave out every other view.")] = False,
    html: Html = None,
    port: Port = None,
    no_browser: NoBrowser = False,
) -> None:
    """See inside a run or any other model, in the browser."""
    page = netloupe.explore(source, input, data=data, against=against, beside=beside, model=model)
    _show(page.view(view, alone), html, port, no_browser)


@command()
def export(
    run: RunFolder,
    file: Annotated[Path, Argument(metavar="FILE.onnx", help="A new file.")],
    model: OwnModel = None,
) -> None:
    """Write a run as ONNX, to use it without PyTorch."""
    for path in netloupe.load(run, model=model).export(file):
        print(printable(f"Wrote {path}, which agrees with the run in onnxruntime."))


@command()
def gtp(run: RunFolder) -> None:
    """Play Go with a run, as an engine for any program that speaks GTP."""
    from netloupe.gtp import Engine

    lines = (line.decode(errors="replace") for line in sys.stdin.buffer)
    for reply in Engine(netloupe.load(run)).replies(lines):
        print(reply, end="", flush=True)


@command()
def demo(html: Html = None, port: Port = None, no_browser: NoBrowser = False) -> None:
    """Train a digit classifier and a sentence tagger on built-in data, and explore both."""
    from netloupe.demo import build_demo
    from netloupe.explorer.page import check_page_path

    if html is not None:
        check_page_path(html)
    with tempfile.TemporaryDirectory(prefix="netloupe-demo-") as folder:
        page = build_demo(Path(folder), output.validation_scores)
    _show(page, html, port, no_browser)


def _show(page: Explorer, html: Path | None, port: int | None, no_browser: bool) -> None:
    if html is None:
        page.serve(port, browser=not no_browser)
    else:
        print(f"Wrote {page.save(html)}")
