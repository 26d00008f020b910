"""`--init`: going on from an earlier run's architecture, vocabulary and weights, with new data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from netloupe.data.examples import Example
from netloupe.data.labels import label_key
from netloupe.data.modality import Modality
from netloupe.data.request import Reading
from netloupe.data.series.modality import Series
from netloupe.data.series.recordings import Recordings
from netloupe.data.text.growing import earlier_rows, grown
from netloupe.data.text.modality import Text
from netloupe.errors import UserError, listing, log
from netloupe.models.base import parts_of
from netloupe.models.own import OwnNetwork
from netloupe.nn import Cell
from netloupe.recipes.own import OWN, is_own
from netloupe.recipes.pipeline import Pipeline
from netloupe.runs.folder import StoredRun
from netloupe.settings import Options, Settings
from netloupe.storage import saved
from netloupe.tasks.forecast import Forecast
from netloupe.tasks.regress import Regress
from netloupe.tasks.target_scale import TargetScale
from netloupe.tasks.task import Decides, Task

ARCHITECTURE = (
    "model", "cell", "size", "layers", "direction", "tokens", "vocabulary", "attention", "copy",
    "one_hot", "embedding", "spelling", "context", "image_size", "drawings", "frames", "pooling",
    "stride", "beat", "board", "horizon", "norm",
)  # fmt: skip
"""These settings cannot change."""
INHERITED = *ARCHITECTURE, "seed", "window", "freeze", "coverage"  # as are those that were given
CHOSEN_ANEW = "minutes", "epochs", "batch_size", "learning_rate", "valid_share"
FARTHEST = 4  # standard deviations, or times as wide, that a target may move and be the same


def inherited_options(
    start: StoredRun, task: str, options: Options, cell: Cell | None
) -> dict[str, Any]:
    """Return the earlier run's settings with the user's, which must leave the network as it is."""
    if start.task.name != task:
        raise UserError(f"{start.path} is a run of {start.task.name}, so it cannot start {task}.")
    was = start.settings
    if is_own(was["model"]) and not is_own(options.get("model", "")):
        name = was["model"].removeprefix(OWN)
        raise UserError(f"{start.path} has the network {name}. Give that too, with --model.")
    changes = [
        f"{key} was {was.get(key, 'not set')} and is now {options[key]}"
        for key in (*ARCHITECTURE, *({"window"} & saved(start.modality).keys()))
        if key in options and options[key] != was.get(key)
        if key != "model" or not is_own(was["model"])
    ]
    if cell is not None and cell != start.cell:
        changes.append("the cell's equations differ")
    if changes:
        raise UserError(
            f"--init keeps the network of {start.path}, but {'; '.join(changes)}. Leave out the "
            "setting, or --init."
        )
    if not start.origin.seen.filters:
        log.warning(
            f"{start.path} is from an earlier release, which kept no record of its training "
            "examples. The split is drawn with its seed, but only --valid with new examples makes "
            "sure that none of them is validated on."
        )
    kept = {*INHERITED, *start.record["given"]} - {*CHOSEN_ANEW}
    return {key: value for key, value in was.items() if key in kept} | dict(options)


def check_inputs(start: StoredRun, reading: Reading) -> None:
    """Refuse data of another kind, or a table of numbers whose columns have other roles."""
    modality, before = start.modality, start.origin.columns
    if reading.modality != modality.name:
        raise UserError(
            f"{start.path} was trained on inputs of the kind {modality.name}, and these are of "
            f"the kind {reading.modality}. Give data of the same kind, or leave out --init."
        )
    roles = {Series: ("input", "target", "known"), Recordings: ("input",)}.get(type(modality), ())
    for role in roles:
        if (names := getattr(before, role)) != getattr(reading.roles, role):
            raise UserError(
                f"{start.path} has {listing(names) or 'no column'} as --{role}, and --init keeps "
                "its network. Give the same columns in the same order, or leave out --init."
            )


def continued_modality(start: StoredRun, train: Sequence[Example], settings: Settings) -> Modality:
    """Keep what the network has learned to expect. Only a table of word vectors can grow."""
    earlier, has_ids = start.modality, start.contract and start.contract.form == "ids"
    if isinstance(earlier, Text) and not settings.one_hot and not has_ids:
        return grown(earlier, earlier.fit(train, settings), train)
    return earlier


def continued_task(start: StoredRun, fitted: Task) -> Task[Any]:
    """Take the new data's classes, characters or targets. Unnamed outputs keep their meaning."""
    if isinstance(earlier := start.task, Forecast) and isinstance(fitted, Forecast):
        return replace(fitted, from_last=earlier.from_last, spreads=earlier.spreads)
    before, now = _output_names(start.task), _output_names(fitted)
    if not before:
        return start.task
    if lost := [name for name in before if label_key(name) not in set(map(label_key, now))]:
        log.warning(
            f"The new data has no {listing(list(map(repr, lost)))}, which {start.path} knew and "
            "this run will never predict. To keep them, add examples of them."
        )
    return fitted


def _output_names(task: Task) -> Sequence[str]:
    if isinstance(task, Regress):
        return task.names or ["its one number"]
    lists = (getattr(task, name, ()) for name in ("labels", "classes", "alphabet"))
    return next(filter(None, lists), ())


@torch.no_grad()
def load_weights(start: StoredRun, pipeline: Pipeline) -> None:
    """Copy the earlier weights. The rows of words and of classes go by their names."""
    model, weights = pipeline.model, dict(start.weights)
    fresh, names = model.state_dict(keep_vars=True), dict[Tensor, str]()
    names.update((tensor, name) for name, tensor in fresh.items())
    if isinstance(text := pipeline.modality, Text) and text is not start.modality:
        assert isinstance(start.modality, Text)
        for table in (parts_of(model).embedding or nn.Identity()).parameters():
            weights[names[table]] = weights[names[table]][earlier_rows(start.modality, text)]
    if isinstance(pipeline.task, Decides):  # what calibration has chosen is chosen again
        weights = {name: t for name, t in weights.items() if "." in name or name in fresh}
        weights |= {names[t]: t for t in model.buffers(recurse=False) if t in names}
    if isinstance(model, OwnNetwork):
        weights |= {names[tensor]: tensor for tensor in model.head.buffers()}
    for tensor in _last_layer(model).parameters(recurse=False):
        if (earlier := weights.get(names[tensor])) is not None and _output_names(start.task):
            weights[names[tensor]] = _rows_by_name(earlier, tensor, start, pipeline)
    shapes, wanted = ({n: t.shape for n, t in tensors.items()} for tensors in (weights, fresh))
    if different := sorted({name for name, _ in shapes.items() ^ wanted.items()}):
        raise UserError(
            f"The weights of {start.path} do not fit the network for this data, which differs in "
            f"{listing(different)}. Leave out --init."
        )
    model.load_state_dict(weights)


def _last_layer(model: nn.Module) -> nn.Module:
    """Return the layer that has a row of weights for each output."""
    if not isinstance(model, OwnNetwork):
        return parts_of(model).head or nn.Identity()
    layers = [
        m for m in model.network.modules() if isinstance(m, nn.Linear | nn.Conv1d | nn.Conv2d)
    ]
    fitting = [layer for layer in layers if len(layer.weight) == model.contract.outputs]
    return fitting[-1] if fitting else nn.Identity()


def _rows_by_name(earlier: Tensor, fresh: Tensor, start: StoredRun, pipeline: Pipeline) -> Tensor:
    """Keep the row of each known class, and start a new one from the mean of those."""
    before, now = _output_names(start.task), _output_names(pipeline.task)
    if earlier.shape[1:] != fresh.shape[1:]:
        return earlier
    order = pipeline.model.contract.order if isinstance(pipeline.model, OwnNetwork) else None
    sources = start.contract.order if start.contract else range(len(earlier))[-len(before) :]
    by_key = dict(zip(map(label_key, before), sources, strict=True))
    by_name = dict(zip(before, sources, strict=True))
    rows = earlier.mean(0).expand_as(fresh).clone()
    if order is None:  # a transcriber's blank comes before the rows that have names
        rows[: -len(now)] = earlier[: -len(before)]
    for name, row in zip(now, order or range(len(fresh))[-len(now) :], strict=True):
        if (source := by_name.get(name, by_key.get(label_key(name)))) is not None:
            rows[row] = earlier[source]
            if isinstance(start.task, Regress) and isinstance(pipeline.task, Regress):
                scale, shift = _change_of_units(
                    start.task.scales[source], pipeline.task.scales[row]
                )
                rows[row] = scale * rows[row] + (shift if rows.dim() == 1 else 0)
    return rows


def _change_of_units(before: dict[str, Any], now: dict[str, Any]) -> tuple[float, float]:
    """Return the scale and the shift after which an output stands for the same number as before.

    A quantity that has moved far from its earlier values is better learned from where it is.
    """
    old, new = TargetScale(**before), TargetScale(**now)
    scale, shift = old.spread / new.spread, (old.centre - new.centre) / new.spread
    is_near = old.offset == new.offset and max(scale, 1 / scale, abs(shift)) < FARTHEST
    return (scale, shift) if is_near else (1, 0)
