"""Long recordings with a target on each row."""

import random

import numpy as np
import pandas as pd
import pytest
from samples import write_table
from target_samples import machines, with_target

import netloupe
from netloupe import UserError
from netloupe.data.readers import CLASSIFY
from netloupe.data.request import Frame, Request, Roles
from netloupe.data.series.recordings import Recordings


def frame(count=3, name="load", **options):
    header, *rows = with_target(machines(count, **options), name)
    return pd.DataFrame(rows, columns=header)


def decoded(data, task="regress", window=8, **roles):
    request = Request(task, Roles(**roles), window=window)
    examples = CLASSIFY.read(
        Frame(data) if isinstance(data, pd.DataFrame) else data, request
    ).examples
    modality = Recordings.infer([example.input for example in examples], {"window": window})
    return modality, [e._replace(input=modality.decode(e.input)) for e in examples]


def windows(data, **options):
    return sorted((e.target, e.input.frames.tolist()) for e in decoded(data, **options)[1])


def test_a_window_ends_with_its_row_and_stays_within_its_group():
    data = frame()
    expected = [
        (
            rows.target.iloc[end],
            rows[["heat", "noise"]][max(0, end - 7) : end + 1].to_numpy("f").tolist(),
        )
        for _, rows in data.groupby("machine")
        for end in range(len(rows))
    ]
    assert windows(data) == sorted(expected)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.sample(frac=1, random_state=0),
        lambda data: data[::-1],
        lambda data: data.sort_values("step", kind="stable"),
        lambda data: data.assign(step=pd.to_datetime(data.step, unit="h").astype(str)),
        lambda data: data.assign(site=7, note="ok"),
    ],
    ids=["shuffled", "newest first", "taking turns", "dates", "constants"],
)
def test_the_order_of_rows_and_the_spelling_of_times_change_nothing(change):
    assert windows(change(frame()).reset_index(drop=True)) == windows(frame())


def test_a_folder_of_tables_has_a_group_for_each(tmp_path):
    for name, rows in frame().groupby("machine"):
        rows.drop(columns="machine").to_csv(tmp_path / f"{name}.csv", index=False)
    assert windows(tmp_path) == windows(frame())
    summary = netloupe.check("regress", tmp_path, window=8)
    assert (summary["split"]["train"], summary["split"]["valid"]) == (240, 120)
    assert " of m0-" in summary["samples"][0]["source"]


def test_rows_without_a_target_are_context_and_a_long_pause_starts_anew():
    data = frame(1, rows=40).drop(columns="machine")
    data.loc[:9, "target"], data.loc[20:, "step"] = None, data.step[20:] + 1000
    data.loc[12, "heat"] = None
    _, examples = decoded(data)
    assert [len(e.input.frames) for e in examples] == [8] * 10 + [*range(1, 8)] + [8] * 13
    assert examples[2].input.frames[-1, 0] == np.float32(data.heat[11])


@pytest.mark.parametrize("seed", range(6))
def test_no_row_is_in_a_window_of_both_splits(seed):
    draw = random.Random(seed)
    data = frame(draw.choice([1, 1, 4]), draw.choice(["load", "state"]), seed=seed, rows=300)
    task, window = (
        "classify" if data.target[0] in ("idle", "busy") else "regress",
        draw.randint(2, 20),
    )
    modality, examples = decoded(data, task, window)
    sides = modality.split(examples, 0.2)
    train, valid = (
        {tuple(row) for i in side for row in examples[i].input.frames} for side in sides
    )
    assert (train & valid, len(sides[0]) > 0.6 * len(data)) == (set(), True)
    if data.machine.nunique() > 1:
        assert not set(data.machine[sides[0]]) & set(data.machine[sides[1]])
    elif task == "regress":
        assert max(sides[0]) + window == min(sides[1])


def test_classes_that_follow_one_another_are_all_trained_on_and_validated():
    data = frame(1, rows=300).assign(target=np.repeat(["sit", "walk", "run"], 100))
    modality, examples = decoded(data, "classify")
    assert [data.target[side].nunique() for side in modality.split(examples, 0.2)] == [3, 3]


@pytest.mark.parametrize(
    ("task", "change", "options", "message"),
    [
        ("regress", lambda d: d.rename(columns={"machine": "which"}), {}, "apart with --group"),
        ("regress", lambda d: d.assign(watts=d.target * 3), {}, "'watts' .* gives the target away"),
        (
            "classify",
            lambda d: d.assign(code=d.target // 10, target=(d.target // 10).map("c{}".format)),
            {},
            "'code'",
        ),
        ("regress", lambda d: d[:30], {"window": 40}, "Lower --window"),
        ("regress", lambda d: d, {"window": None, "time": None}, "add --window N"),
        (
            "regress",
            lambda d: d.assign(heat=d.heat.where(d.machine != "m0-1")),
            {},
            "m0-1 has no number",
        ),
    ],
)
def test_a_doubtful_recording_is_refused_by_name(task, change, options, message):
    with pytest.raises(UserError, match=message):
        netloupe.check(task, change(frame()), **{"window": 8} | options)


def test_predict_answers_each_row_from_its_past_alone(load_run, tmp_path):
    data = frame(2, seed=9, rows=30).sample(frac=1, random_state=0).reset_index(drop=True)
    results = load_run.predict(data.drop(columns="target"))
    assert [(r["machine"], int(r["step"])) for r in results] == list(
        zip(data.machine, data.step, strict=True)
    )
    predicted = np.array([result["prediction"] for result in results])
    assert np.abs(predicted - data.target)[data.step > 1].mean() < 1.5
    early = load_run.predict(data[data.step < 12])
    assert [r["prediction"] for r in early] == pytest.approx(predicted[data.step < 12], rel=1e-5)
    file = write_table(tmp_path / "a.csv", [data.columns, *data.to_numpy()])
    last = data[data.machine == data.machine[0]].sort_values("step")[: data.step[0] + 1]
    both = load_run.predict([file, last[["heat", "noise"]].to_numpy()])
    assert [r["prediction"] for r in both] == pytest.approx([*predicted, predicted[0]], rel=1e-5)
