"""The recipe of `forecast`."""

from collections.abc import Sequence
from dataclasses import replace

from torch import nn

from netloupe.data.examples import Example
from netloupe.data.readers import FORECAST
from netloupe.data.series.modality import Series
from netloupe.models.forecaster import Forecaster
from netloupe.models.pooling import ConvolutionalPooling
from netloupe.nn import Cell
from netloupe.recipes.layers import clamp, recurrent_layer
from netloupe.recipes.recipe import Defaults, Recipe
from netloupe.settings import Options, Settings
from netloupe.tasks.forecast import Forecast


def defaults(series: Series, examples: Sequence[Example], options: Options) -> Defaults:
    """The sizes and learning rates were tuned on ETTh1, and the minutes on two cores."""
    count, rows = max(1, len(examples)), max(1, len(examples) * len(series.names))
    is_seasonal = series.season > 1 and series.window >= 3 * series.season
    # The widest network ends a little better, if the minutes leave it time for ten epochs.
    widest = 256 if options.get("minutes", 0) > rows / 150_000 else 128
    size = 32 if rows < 2000 else 64 if rows < 20_000 else widest
    chosen: Defaults = dict(window=series.window, horizon=series.horizon, coverage=0.9)
    chosen["stride"] = series.season if is_seasonal else max(1, series.window // 8)
    chosen |= dict(size=size, layers=1, dropout=0.3, weight_decay=0.1)
    chosen |= dict(cell="gru", forget_bias=0.0) if options["model"] == "rnn" else {}
    chosen |= dict(
        learning_rate=8e-3 if size == 128 else 1e-3, batch_size=clamp(count // 32, 8, 64)
    )
    return chosen | dict(epochs=clamp(500_000 // rows, 3, 60))


def network(series: Series, task: Forecast, settings: Settings, cell: Cell | None) -> nn.Module:
    size = settings.size
    return Forecaster(
        recurrent_layer(cell, size, replace(settings, direction="forward"))
        if cell
        else ConvolutionalPooling(size, size, settings.layers),
        shape=(series.window, len(series.names), series.horizon),
        targets=series.targets,
        patch=settings.stride,
        width=size,
        cycles=len(series.cycles),
        from_last=task.from_last,
        spreads=task.spreads,
        dropout=settings.dropout,
    )


RECIPES: list[Recipe] = [Recipe(FORECAST, Series, Forecast, defaults, network, ("rnn", "cnn"))]
