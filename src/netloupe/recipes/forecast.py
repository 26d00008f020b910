"""The recipe of `forecast`."""

from collections.abc import Sequence
from dataclasses import replace

from torch import nn

from netloupe.data.examples import Example
from netloupe.data.readers import FORECAST
from netloupe.data.series.modality import Series
from netloupe.models.covariates import CovariateForecaster
from netloupe.models.forecaster import Forecaster, Shape
from netloupe.models.pooling import ConvolutionalPooling
from netloupe.nn import Cell
from netloupe.recipes.layers import clamp, recurrent_layer
from netloupe.recipes.recipe import Defaults, Recipe
from netloupe.settings import Options, Settings
from netloupe.tasks.forecast import Forecast


def defaults(series: Series, examples: Sequence[Example], options: Options) -> Defaults:
    """Size the network by its data. The numbers were tuned on validation parts.

    Those are of ETTh1 and Melbourne's temperatures, and with known columns of the bike rentals and
    of generated shops.
    """
    count, rows = max(1, len(examples)), max(1, len(examples) * len(series.names))
    is_seasonal = series.season > 1 and series.window >= 3 * series.season
    chosen: Defaults = dict(window=series.window, horizon=series.horizon, coverage=0.9)
    chosen["stride"] = series.season if is_seasonal else max(1, series.window // 8)
    chosen |= dict(layers=1, dropout=0.3, metric="auto")
    chosen |= dict(cell="gru", forget_bias=0.0) if options["model"] == "rnn" else {}
    if series.known:  # the decoders do most of the work, each on a part of the batch
        chosen |= dict(size=32, learning_rate=1e-2, weight_decay=0.5)
        chosen["sample"] = min(1.0, round(200_000 / count, 3))
        epochs, batch_size = clamp(170_000 // count, 3, 60), clamp(count // 32, 16, 128)
    else:
        size = 32 if rows < 2000 else 64 if rows < 20_000 else 128
        chosen |= dict(size=size, learning_rate=3e-3, weight_decay=0.1)
        epochs, batch_size = clamp(500_000 // rows, 3, 60), clamp(count // 32, 8, 64)
    return chosen | dict(epochs=epochs, batch_size=batch_size)


def network(series: Series, task: Forecast, settings: Settings, cell: Cell | None) -> nn.Module:
    size, dropout = settings.size, settings.dropout
    body = (
        recurrent_layer(cell, size, replace(settings, direction="forward"))
        if cell
        else ConvolutionalPooling(size, size, settings.layers)
    )
    rows = series.window, series.horizon, settings.stride
    shape = Shape(*rows, task.from_last, task.usual_spreads, task.floors)
    if not series.known:
        return Forecaster(body, shape, size, len(series.cycles), dropout)
    features = series.known_features(series.dummy_input().record).shape[1]
    known = len(series.known), features
    return CovariateForecaster(body, shape, size, known, series.season, dropout)


RECIPES: list[Recipe] = [Recipe(FORECAST, Series, Forecast, defaults, network, ("rnn", "cnn"))]
