"""From a user's files and settings to a fitted pipeline with its two splits of examples."""

import copy
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from netloupe.data.cache import decoded
from netloupe.data.examples import Example, located
from netloupe.data.files import run_script, shards_of
from netloupe.data.memory_map import release
from netloupe.data.modality import Modality, examples_in
from netloupe.data.readers import Reader
from netloupe.data.request import Frame, Reading, Request, Roles, Source, resolved
from netloupe.data.unreadable import are_too_many
from netloupe.errors import UserError, listing, log
from netloupe.models.base import parts_of
from netloupe.models.pretrained import PretrainedWeights, timm_source
from netloupe.nn import Cell, cells
from netloupe.recipes.contracts import fit_network
from netloupe.recipes.own import UserNetwork, is_own, own_pipeline, recipe_for
from netloupe.recipes.pipeline import Pipeline
from netloupe.recipes.recipe import Recipe
from netloupe.recipes.registry import reader_for
from netloupe.runs.folder import RunRecord, StoredRun
from netloupe.runs.provenance import DataProvenance
from netloupe.runs.seen import Seen
from netloupe.settings import Options, Settings, pretrained_name
from netloupe.tasks.task import HasOutputs, Task
from netloupe.training import warm_start
from netloupe.training.clock import Clock
from netloupe.training.display import Display
from netloupe.training.splitting import (
    Splitter,
    check_splits,
    default_share,
    find_repeated,
    without_seen,
)


class Prepared(NamedTuple):
    pipeline: Pipeline
    chosen: dict[str, Any]  # the settings that apply to this run
    train: list[Example]
    valid: list[Example]
    origin: DataProvenance
    source: PretrainedWeights | None  # of a pretrained network
    reading: Reading  # of the training part, with its raw examples
    split: str  # how the validation part came about


class Given(NamedTuple):
    """What a run starts from, apart from its data and its settings."""

    cell: Cell | None = None  # unless it is built in
    network: UserNetwork | None = None
    start: StoredRun | None = None  # the run of --init
    resumed: RunRecord | None = None


def fingerprints(modality: Modality, examples: Iterable[Example]) -> Iterator[bytes]:
    for example in examples:
        yield modality.fingerprint(example.input)
        release()


def digest(modality: Modality, contents: Iterable[bytes], examples: Iterable[Example]) -> str:
    """Hash some examples with their targets. `contents` are their fingerprints."""
    summed = hashlib.sha256()
    for content, (value, target, *_) in zip(contents, examples, strict=True):
        summed.update(content + modality.details(value) + ascii(target).encode() + b"\0")
    return summed.hexdigest()


def find_cell(cell: str | Cell) -> tuple[str, Cell | None]:
    """Return the name to show for a cell, and the cell itself unless it is built in."""
    if isinstance(cell, Cell):
        is_built_in = cells.BY_NAME.get(cell.name) == cell
        return (cell.name, None) if is_built_in else (f"own:{cell.name}", cell)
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
    request: Request,
    data: Source,
    valid: Source | None,
    options: Options,
    given: Given,
    clock: Clock,
    display: Display,
) -> Prepared:
    reader, start, resumed = reader_for(request.task, data), given.start, given.resumed
    part, valid_part = _splits(reader, data, valid)
    reading = read_training(reader, part, request, options)
    recipe = recipe_for(request.task, reading.modality, options.get("model", ""), given.network)
    format = reading.format or request.format
    later = Request(request.task, Roles(), format, reading.modality, reading.roles)
    raw_valid = reader.read(valid_part, later).examples if valid_part else []
    if start:
        warm_start.check_inputs(start, reading)
    if earlier := resumed.pipeline if resumed else start:
        modality = earlier.modality
    else:
        hints = {**options, "reading": later.to_json(reading.inner)}
        modality = recipe.infer_modality([example.input for example in reading.examples], hints)
    raw = examples_in(modality, reading.examples)
    raw_valid = examples_in(modality, raw_valid) if raw_valid else []
    recipe.choose_settings(modality, [], options, not valid_part)  # a mistake fails before the wait
    source, seen = _pretrained(options, given), _seen_before(given)

    examples = _decode(modality, raw, part, clock, display)
    train, contents = list(examples.values()), list(fingerprints(modality, examples.values()))
    trained = digest(modality, contents, train)
    if valid_part:
        held, rule = _decode(modality, raw_valid, valid_part, clock, display), f"from {valid_part}"
    else:
        options = {"valid_share": default_share(recipe, train), **options}
        held_before = start.origin.held_out if start else ()
        splitter = Splitter(recipe, modality, reading, raw, examples, contents, seen, held_before)
        before = resumed.origin.held_out if resumed else None
        seed = options.get("seed", Settings.seed)
        train, held, rule = splitter.split(options["valid_share"], seed, before)
        contents = [c for place, c in zip(examples, contents, strict=True) if place not in held]
        if reading.redraw:
            log.warning(
                "The data set has random transforms. Training draws them anew for each batch, and "
                "validation gets one draw of them. Give valid= a data set without them."
            )

    chosen, modality, task = _fit(recipe, modality, train, options, given, part, not valid_part)
    if not held:
        raise UserError(
            f"{part} has too few different {modality.noun} ({len(train)}) to hold any out for "
            "validation. Add more, or give --valid."
        )
    held_contents = list(fingerprints(modality, held.values()))
    held, held_contents = without_seen(seen, held, held_contents, modality.noun)
    validation, repeated = list(held.values()), []
    if valid_part:
        repeated = find_repeated(modality, train, contents, validation, held_contents)
    check_splits(task, reading, train, validation)
    paths = resolved(data), resolved(valid_part or part)
    digests = digest(modality, held_contents, validation), trained
    seen = seen.extended(contents, held_contents)
    origin = DataProvenance(*paths, reading.roles, format, list(held), *digests, repeated, seen)

    pipeline = _build(recipe, task, modality, chosen, given, train, format.classes or ())
    if resumed:
        pipeline.model.load_state_dict(resumed.pipeline.model.state_dict())
    elif start:
        warm_start.load_weights(start, pipeline)
    backbone = parts_of(pipeline.model).backbone
    if source and backbone and not earlier:
        backbone.load_state_dict(source.backbone)
    elif source and backbone and not source.backbone:  # it has been frozen so far
        source = source._replace(backbone=copy.deepcopy(backbone.state_dict()))
    return Prepared(pipeline, chosen, train, validation, origin, source, reading, rule)


def _pretrained(options: Options, given: Given) -> PretrainedWeights | None:
    """Return a pretrained network's first weights. An earlier run saves their download."""
    if (name := pretrained_name(options.get("model", ""))) is None:
        return None
    earlier = given.resumed or given.start
    return PretrainedWeights(earlier.source or {}, None) if earlier else timm_source(name)


def _seen_before(given: Given) -> Seen:
    """Return what the runs that this one goes on from were trained on."""
    if given.resumed:
        seen = given.resumed.origin.seen
        return seen._replace(filters=seen.filters[:-1])
    return given.start.origin.seen if given.start else Seen()


def _fit(
    recipe: Recipe,
    modality: Modality,
    train: Sequence[Example],
    options: Options,
    given: Given,
    part: Source,
    holds_out: bool,
) -> tuple[dict[str, Any], Modality, Task]:
    """Return the run's settings, and its modality and task as fitted to the training split."""
    if given.resumed:
        return given.resumed.settings, modality, given.resumed.pipeline.task
    chosen = recipe.choose_settings(modality, train, options, holds_out)
    settings, start = Settings(**chosen), given.start
    if start is None:
        modality = modality.fit(train, settings)
        return chosen, modality, recipe.task.fit(train, str(part), modality, settings)
    modality = warm_start.continued_modality(start, train, settings)
    task = recipe.task.fit(train, str(part), modality, settings)
    return chosen, modality, warm_start.continued_task(start, task)


def _build(
    recipe: Recipe,
    task: Task,
    modality: Modality,
    chosen: Options,
    given: Given,
    train: Sequence[Example],
    classes: Sequence[str],
) -> Pipeline:
    settings, cell = Settings(**chosen), given.cell
    if given.network is None:
        if cell is None and "cell" in chosen:
            cell = recipe.cells[settings.cell]
        return Pipeline.build(recipe, task, modality, settings, cell)
    if given.resumed:
        return given.resumed.pipeline
    assert isinstance(task, HasOutputs)
    contract = given.start.contract if given.start else None
    model = fit_network(given.network, modality, task, settings, train, classes, contract)
    return own_pipeline(recipe, task, modality, settings, model)


def read_training(reader: Reader, part: Source, request: Request, options: Options) -> Reading:
    """Read the training part. Ids can be its texts only if the settings spell them."""
    spells, keeps = options.get("tokens") == "characters", is_own(options.get("model", ""))
    request = replace(request, spells_inputs=spells, keeps_tensors=keeps)
    return reader.read(part, replace(request, window=options.get("window")))


def _splits(reader: Reader, data: Source, valid: Source | None) -> tuple[Source, Source | None]:
    """Return the training part, and the validation part if there is one."""
    splits, part = reader.splits(data), reader.split(data, "train")
    valid_part = reader.split(valid, "valid") if valid else splits.get("valid")
    if isinstance(part, Frame):
        is_same = isinstance(valid_part, Frame) and valid_part.data is part.data
    else:
        is_same = valid_part is not None and resolved(valid_part) == resolved(part)
        siblings = part.parent.glob(f"*{part.suffix}")
        others = [path.name for path in siblings if path not in shards_of(part)]
        if list(splits) == ["train"] and part.is_file() and others:
            log.warning(f"{part} is taken as the training part, and not {listing(sorted(others))}.")
    if is_same:
        raise UserError(f"{part} cannot validate its own training. Leave out --valid.")
    return part, valid_part


def _decode(
    modality: Modality, found: Sequence[Example], part: Source, clock: Clock, display: Display
) -> dict[int, Example]:
    """Decode the readable examples, and return them by their indices among those found."""
    examples, problems, began = {}, [], clock.elapsed()

    def tick(done: int, total: int) -> None:
        if done % 16 == 0:
            spent = clock.elapsed() - began
            if spent > 0.5:
                clock.require(spent / done * (total - done))
            display.show(done / total, lambda: f"reading {total:,} {modality.noun}")

    values = decoded(modality, [example.input for example in found], part, tick)
    for i, (example, value) in enumerate(zip(found, values, strict=True)):
        if isinstance(value, UserError):
            problems.append(located(example, value))
        else:
            examples[i] = example if value is example.input else Example(value, *example[1:])
    if not examples or are_too_many(len(problems), len(found)):
        named = listing(problems, 10, "\n  ")
        raise UserError(
            f"{len(problems)} of the {len(found)} {modality.noun} in {part} cannot be read. "
            f"Repair or remove them:\n  {named}"
        )
    for problem in problems:
        log.warning(f"Skipped: {problem}")
    return examples
