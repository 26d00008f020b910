"""Gradient-boosted trees as a peer for a forecast with known columns.

    python benchmarks/peers/boosted.py bikes --target cnt --horizon 24 --known temp --known hum

It takes the data options of `netloupe train forecast`. It is fitted and scored on the same windows,
with the same past rows and known columns. One model gives every step of the horizon. The loss and
the number of trees are chosen on netloupe's validation windows, and the test part is scored once
with that model, and once more after refitting on the validation windows too.
"""

import argparse
import time
from itertools import islice
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from netloupe.data.request import Request, Roles
from netloupe.data.series.modality import Series
from netloupe.recipes.registry import find_recipe
from netloupe.settings import Settings
from netloupe.training.splitting import default_share

LOSSES = "absolute_error", "poisson", "squared_error"
MOST_ROWS = 400_000  # pairs of a window and a step that are trained on
MOST_TREES, RECENT = 1500, 6


def windows(folder: Path, request: Request, options):
    """Return the fitted modality, and the windows that netloupe trains, validates and tests on."""
    recipe = find_recipe("forecast", "series")
    read, split = recipe.reader.read, recipe.reader.split
    reading = read(split(folder, "train"), request)
    series = Series.infer([example.input for example in reading.examples], options)
    examples = series.cut_records(reading.examples)
    sides = series.split(examples, default_share(recipe, examples))
    train, valid = ([examples[i] for i in side] for side in sides)
    later = Request("forecast", Roles(), reading.format, "series", reading.roles)
    test = series.cut_records(read(split(folder, "test"), later).examples)
    return series.fit(train, Settings()), train, valid, test


def known_table(series: Series, record):
    """Return a series' known columns, with texts as codes, and the parts of its dates."""
    columns = []
    for encoding, column in zip(series.known_encodings, record.known, strict=True):
        values = encoding.values(column)[: len(record.values)]
        codes = {text: code for code, text in enumerate([encoding.usual, *encoding.categories])}
        columns.append([codes.get(v, len(codes)) for v in values] if encoding.is_text else values)
    if (dates := record.dates) is not None:
        columns += [dates.hour, dates.day_of_week]
    return np.array(columns, float).T


def features(series: Series, moment, known):
    """Return a row for each step, and the window's level, which the trees' target is divided by.

    Trees cannot follow a trend, so the past is relative to that level as well.
    """
    past, season, steps = moment.before(series.window), series.season, np.arange(series.horizon)
    levels = np.abs(past).mean(0) + 1e-9
    past, own = past / levels, past[:, 0] / levels[0]
    seasons = np.arange(1, min(8, series.window // season) + 1)
    same_phase = series.window - season * seasons + steps[:, None] % season
    before = known[moment.now - series.window : moment.now]
    ahead, lags = known[moment.now + steps], own[same_phase]
    changes = own[-RECENT:] - own[np.maximum(0, np.arange(-RECENT, 0) + len(own) - season)]
    shared = [levels[:1], own[-RECENT:], changes, past[-1], past[-season:].mean(0), before[-1]]
    shared = np.hstack([*shared, own.std(), before[-season:].mean(0), before.mean(0)])
    by_step = [steps, ahead, ahead - before.mean(0), known[moment.now + steps - 1], lags]
    by_step += [lags.mean(1), np.median(lags, 1), lags.max(1), past[same_phase[:, 0], 1:]]
    by_step += [before[same_phase[:, 0]], before[same_phase[:, -1]]]
    return np.column_stack([*by_step, np.tile(shared, (len(steps), 1))]), levels[0]


def arrays(series: Series, examples):
    """Return the features, targets and levels of every measured value in these windows."""
    moments = [example.input for example in examples]
    tables = {record: known_table(series, record) for record in {m.record for m in moments}}
    rows, levels = zip(*(features(series, m, tables[m.record]) for m in moments), strict=True)
    truth = np.concatenate([moment.after(series.horizon)[:, 0] for moment in moments])
    parts = np.vstack(rows, dtype=np.float32), truth, np.repeat(levels, series.horizon)
    return [part[~np.isnan(truth)] for part in parts]


def fitted(loss, trees, x, y, levels):
    rows = np.random.default_rng(0).permutation(len(y))[:MOST_ROWS]
    model = HistGradientBoostingRegressor(
        loss=loss, max_iter=trees, learning_rate=0.05, max_leaf_nodes=63, min_samples_leaf=50,
        max_features=0.3, early_stopping=False, random_state=0,
    )  # fmt: skip
    return model.fit(x[rows], (y / levels)[rows], sample_weight=levels[rows] / levels.mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for role in Roles._fields[:5]:
        parser.add_argument(f"--{role}", action="append", default=[])
    for setting in ("window", "horizon"):
        parser.add_argument(f"--{setting}", type=int)
    parser.add_argument("--loss", action="append", choices=LOSSES, help="default: try them all")
    parser.add_argument("--trees", type=int, default=MOST_TREES, help="the most to try")
    given = vars(parser.parse_args())
    request = Request("forecast", Roles(*(tuple(given[role]) for role in Roles._fields[:5])))
    options = {name: given[name] for name in ("window", "horizon") if given[name]}
    series, *parts = windows(given["folder"], request, options)
    train, valid, (x, y, levels) = (arrays(series, part) for part in parts)

    trials = []
    for loss in given["loss"] or [
        name for name in LOSSES if name != "poisson" or min(train[1]) >= 0
    ]:
        began, model = time.perf_counter(), fitted(loss, given["trees"], *train)
        errors = [np.abs(p * valid[2] - valid[1]).mean() for p in model.staged_predict(valid[0])]
        trees, seconds = int(np.argmin(errors)) + 1, time.perf_counter() - began
        print(f"{loss}: validation mae {min(errors):.4f} with {trees} trees; {seconds:.0f} s")
        trials.append((min(errors), loss, trees, model))
    _, loss, trees, model = min(trials)
    predicted = next(islice(model.staged_predict(x), trees - 1, None))
    print(f"Test mae on {len(parts[2]):,} windows: {np.abs(predicted * levels - y).mean():.4f}")
    model = fitted(loss, trees, *map(np.concatenate, zip(train, valid, strict=True)))
    print(f"After refitting: {np.abs(model.predict(x) * levels - y).mean():.4f}")


if __name__ == "__main__":
    main()
