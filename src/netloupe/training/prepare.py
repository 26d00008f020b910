"""From a user's files and settings to a fitted job with its training and validation examples."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from netloupe.data.cache import decoded
from netloupe.data.examples import Example, Kind, located
from netloupe.data.files import resolved, run_script
from netloupe.data.mapped import release
from netloupe.data.splits import hold_out
from netloupe.errors import UserError, listing, log
from netloupe.nn import Cell, cells
from netloupe.nn.pretrained import Source, timm_source
from netloupe.settings import Settings, pretrained_name
from netloupe.tasks.jobs import Columns, Job, Pair
from netloupe.training.budget import Clock
from netloupe.training.progress import Display

MOST_VALID = 3000  # examples held out by default: more would cost training time and tell no more
MOST_VALID_STEPS = 5000  # the same in characters of running text, whose end may matter most
MOST_UNREADABLE = 3, 0.05  # training stops past both this count and this share
SHARED = "epochs", "seed", "learning_rate", "weight_decay", "clip"


@dataclass(frozen=True)
class Origin:
    """Where a run's validation examples are, without a copy of any."""

    data: Path
    part: Path
    columns: Columns
    held_out: list[int]  # among the examples that are read from `part`
    digest: str  # of the validation examples
    trained: str  # the digest of all that the training part held
    repeated: list[int]  # which of the validation examples are training examples too


class Prepared(NamedTuple):
    job: Job
    chosen: dict[str, Any]  # the settings that apply to this job
    train: list[Example]
    valid: list[Example]
    origin: Origin
    source: Source | None  # of a pretrained network


def fingerprints(kind: Kind, examples: Iterable[Example]) -> Iterator[bytes]:
    for example in examples:
        yield kind.fingerprint(example.input)
        release()


def digest(kind: Kind, contents: Iterable[bytes], examples: Iterable[Example]) -> str:
    """Of some examples, given their fingerprints."""
    summed = hashlib.sha256()
    for content, example in zip(contents, examples, strict=True):
        summed.update(
            content + kind.details(example.input) + ascii(example.target).encode() + b"\0"
        )
    return summed.hexdigest()


def find_cell(cell: str | Cell) -> tuple[str, Cell | None]:
    """The name to show for a cell, and the cell itself unless it is built in."""
    if isinstance(cell, Cell):
        return (
            (cell.name, None)
            if cells.BY_NAME.get(cell.name) == cell
            else (f"own:{cell.name}", cell)
        )
    if not isinstance(cell, str):
        raise UserError(f"cell must be a name or a function decorated with @cell, got {cell!r}.")
    if cell.lower() in cells.BY_NAME:
        return cell.lower(), None
    file, _, name = cell.rpartition(":")
    if not file.endswith(".py"):
        raise UserError(
            f"There is no cell {cell!r}. Use {', '.join(cells.BY_NAME)} or FILE.py:NAME."
        )
    found = run_script(file).get(name)
    if not isinstance(found, Cell):
        raise UserError(f"{file} has no cell {name!r}. Define that function under @cell.")
    return f"own:{name}", found


def prepare(
    pair: Pair,
    data: Path,
    valid: Path | None,
    columns: Columns,
    given: Mapping[str, Any],
    cell: Cell | None,
    clock: Clock,
    display: Display,
) -> Prepared:
    part = pair.part(data, "train")
    valid_part = pair.part(valid, "valid") if valid else pair.parts(data).get("valid")
    if valid_part and resolved(valid_part) == resolved(part):
        raise UserError(f"{part} cannot validate its own training. Leave out --valid.")
    if list(pair.parts(data)) == ["train"]:
        others = [path.name for path in data.glob(f"*{part.suffix}") if path != part]
        if part.is_file() and others:
            log.warning(f"{part} is taken as the training part, and not {listing(sorted(others))}.")
    if len(columns) > 1 + pair.most_inputs:
        raise UserError(
            f"This job takes at most {pair.most_inputs} --input, not {len(columns) - 1}."
        )
    columns = pair.columns(part, *columns) if pair.columns else columns
    found = pair.read(part, *columns)
    found_valid = pair.read(valid_part, *columns) if valid_part else []
    kind = pair.kind.survey([example.input for example in found], given)
    found, found_valid = kind.select(found), found_valid and kind.select(found_valid)
    choose_settings(pair, kind, [], given, not valid_part)  # a wrong one fails before the wait
    name = pretrained_name(given.get("model", ""))
    source = None if name is None else timm_source(name)
    examples = _decode(kind, found, part, clock, display)
    train, contents = list(examples.values()), list(fingerprints(kind, examples.values()))
    trained = digest(kind, contents, train)
    share = {} if valid_part else {"valid_share": given.get("valid_share", _share(pair, train))}
    if valid_part:
        held = _decode(kind, found_valid, valid_part, clock, display)
    else:
        train, held = _split(pair, kind, examples, contents, {**given, **share})
    chosen = choose_settings(pair, kind, train, given, not valid_part) | share
    settings = Settings(**chosen)
    kind = kind.fit(train, settings)
    task = pair.task.fit(train, str(part), kind, settings)
    if not held:
        raise UserError(
            f"{part} has too few different {kind.noun} ({len(train)}) to hold any out for "
            "validation. Add more, or give --valid."
        )
    if cell is None and "cell" in chosen:
        cell = task.cell(settings.cell)
    validation = list(held.values())
    held_contents = list(fingerprints(kind, validation))
    shared = set(held_contents).intersection(contents if valid_part else ())
    repeated = [i for i, content in enumerate(held_contents) if content in shared]
    if repeated:
        log.warning(
            f"{len(repeated):,} of the {len(held):,} validation {kind.noun} are in the training "
            f"data too, such as {validation[repeated[0]].source}. They flatter its score."
        )
    origin = Origin(
        resolved(data),
        resolved(valid_part or part),
        columns,
        list(held),
        digest(kind, held_contents, validation),
        trained,
        repeated,
    )
    job = Job.build(task, kind, settings, cell)
    if source is not None:
        job.model.get_submodule(job.backbone).load_state_dict(source.backbone)
    return Prepared(job, chosen, train, validation, origin, source)


def _decode(
    kind: Kind, found: Sequence[Example], part: Path, clock: Clock, display: Display
) -> dict[int, Example]:
    """The readable examples, by their place among those found."""
    examples, problems, began = {}, [], clock.elapsed()

    def tick(done: int, total: int) -> None:
        if done % 16 == 0:
            spent = clock.elapsed() - began
            if spent > 0.5:
                clock.require(spent / done * (total - done))
            display.show(done / total, lambda: f"reading {total:,} {kind.noun}")

    values = decoded(kind, [example.input for example in found], part, tick)
    for i, (example, value) in enumerate(zip(found, values, strict=True)):
        if isinstance(value, UserError):
            problems.append(located(example, value))
        else:
            examples[i] = example if value is example.input else Example(value, *example[1:])
    count, share = MOST_UNREADABLE
    if not examples or len(problems) > max(count, share * len(found)):
        named = listing(problems, 10, "\n  ")
        raise UserError(
            f"{len(problems)} of the {len(found)} {kind.noun} in {part} cannot be read. Repair or "
            f"remove them:\n  {named}"
        )
    for problem in problems:
        log.warning(f"Skipped: {problem}")
    return examples


def _share(pair: Pair, examples: Sequence[Example]) -> float:
    if pair.task.is_running:
        return min(0.1, round(MOST_VALID_STEPS / sum(len(e.target) for e in examples), 6))
    return 0.2 if len(examples) < 500 else min(0.1, round(MOST_VALID / len(examples), 4))


def _split(
    pair: Pair,
    kind: Kind,
    examples: dict[int, Example],
    contents: list[bytes],
    given: Mapping[str, Any],
) -> tuple[list[Example], dict[int, Example]]:
    numbers, listed, share = list(examples), list(examples.values()), given["valid_share"]
    if (split := kind.split(listed, share)) is None:
        held = hold_out(
            contents,
            [example.group for example in listed],
            [pair.task.stratum(example) for example in listed],
            share,
            given.get("seed", Settings.seed),
        )
        split = sorted(set(range(len(listed))) - set(held)), held
    return [listed[i] for i in split[0]], {numbers[i]: listed[i] for i in split[1]}


def choose_settings(
    pair: Pair, kind: Kind, train: Sequence[Example], given: Mapping[str, Any], drawn: bool
) -> dict[str, Any]:
    chosen = {name: getattr(Settings, name) for name in SHARED + ("valid_share",) * drawn}
    chosen |= {"label_smoothing": Settings.label_smoothing} if pair.task.has_labels else {}
    chosen |= kind.defaults([example.input for example in train], given)
    chosen |= pair.task.defaults(kind, train, given)
    job = f"{pair.task.name} on {kind.noun}"
    if stray := sorted(set(given) - {*chosen, "minutes"}):
        raise UserError(
            f"{listing(stray)} would have no effect here. The settings of this run of {job} are "
            f"{', '.join(sorted(chosen))}."
        )
    if "minutes" in given:
        del chosen["epochs"]
    return chosen | dict(given)
