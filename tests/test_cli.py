import csv
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import reviews, write_shapes, write_table

from netloupe.cli import main
from netloupe.errors import log
from netloupe.settings import FIELDS


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(log, "handlers", [])

    def run(line):
        monkeypatch.setattr(sys, "argv", ["netloupe", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_help_lists_every_setting_and_loads_no_heavy_library():
    python = [sys.executable, "-X", "importtime", "-m", "netloupe", "train", "--help"]
    done = subprocess.run(python, capture_output=True, text=True, check=True)
    assert all(name in done.stdout for name in FIELDS)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "fastapi", "PIL", "llvmlite"}


@pytest.mark.parametrize("task", ["tag", "play", "forecast"])
def test_a_tasks_help_lists_what_its_runs_have_and_nothing_of_other_tasks(task, command):
    stored = next((Path(__file__).parent / "runs/format-1").glob(f"{task}-*/run.json"))
    listed = set(re.findall(r"^ +(?:--)?([a-z_]+) ", command(f"train {task} --help")[1], re.M))
    assert set(json.loads(stored.read_text())["settings"]) <= listed
    only_of = {"tag": "context", "play": "board", "forecast": "horizon", "translate": "beam"}
    assert listed & set(only_of.values()) == {only_of[task]}


def test_the_commands_of_runs_that_write(
    command, translate_run, question_run, generate_run, tmp_path
):
    (tmp_path / "new.de").write_text("eins zwei\n\nvier null\n")
    line = f"predict {translate_run.path} --from new.de --set beam=2 --out new.en.txt"
    assert command(line)[0] == 1  # for the blank line
    assert (tmp_path / "new.en.txt").read_text() == "two one\n\nzero four\n"
    story = "'Ana went to the hall. Li went to the attic.'"
    _, out, _ = command(
        f"predict {question_run.path} {story} 'Where is Ana?' {story} 'Where is Li?'"
    )
    assert [line.split(": ")[1] for line in out.splitlines()] == ["hall", "attic"]
    line = f"predict {generate_run.path} 'one and two' --set temperature=0 --set length=12"
    assert command(line)[1] == "one and two make three.\n"
    assert len(json.loads(command(f"predict {generate_run.path} --json")[1])["prediction"]) == 40
    code, _, err = command(f"predict {generate_run.path} --set beam=2")
    assert (code, "Only temperature" in err) == (2, True)


def test_forecasts_and_music_go_to_files(command, forecast_run, sales, music_run, tmp_path):
    assert command(f"predict {forecast_run.path} {sales} --out next.csv")[0] == 0
    rows = list(csv.DictReader((tmp_path / "next.csv").read_text("utf-8-sig").splitlines()))
    assert [row["day"] for row in rows] == ["2021-12-01", "2021-12-02", "2021-12-03"]
    assert float(rows[0]["heat lower"]) < float(rows[0]["heat"]) < float(rows[0]["heat upper"])
    assert "seasonal" in command(f"evaluate {forecast_run.path} {sales}")[1]
    assert command(f"predict {music_run.path} --out new.mid --set seed=1")[0] == 0
    assert (tmp_path / "new.mid").read_bytes().startswith(b"MThd")
    assert command(f"predict {forecast_run.path} {sales} --out next.mid")[0] == 2


def test_the_main_job(command, shapes, tmp_path):
    code, out, err = command(f"train classify {shapes} --epochs 6 --set size=8 --out 'my run'")
    assert (code, "Read 120 images" in err, "no better" in out) == (0, True, False)
    assert "netloupe explore 'my run'" in out

    scores = json.loads(command(f"evaluate 'my run' {shapes} --json")[1])
    assert list(scores)[:3] == ["accuracy", "balanced_accuracy", "macro_f1"]
    assert (scores["n"], scores["per_class"]["bar"]["n"], "baseline" in scores) == (30, 10, True)
    assert re.search(r"per class +precision +recall.*\nbar +[01]\.\d{4} ", out)

    out = command(f"predict 'my run' {shapes}/test/post/0.png --from {shapes}/test/bar --json")[1]
    results = [json.loads(line) for line in out.splitlines()]
    assert [result["prediction"] for result in results] == ["post"] + ["bar"] * 10
    assert sum(results[0]["probabilities"].values()) == pytest.approx(1)

    assert command("explore 'my run' --html page.html")[0] == 0
    assert (tmp_path / "page.html").stat().st_size > 1e6


def test_check_and_train_show_what_was_read(command, tmp_path):
    rows = [(f"T{i}", text, label, i // 10) for i, (text, label) in enumerate(reviews(100))]
    rows[0] = "T0", "\x1b[2J is fine", "good", 0
    write_table(tmp_path / "a.csv", [("id", "said", "mood", "author"), *rows])
    code, out, _ = command("check classify a.csv")
    assert (code, (tmp_path / "runs").exists(), "\x1b" in out) == (0, False, False)
    for line in ("input    'said'", "target   'mood'", "group    'author'", "each author (10)"):
        assert line in out
    assert out in command("train classify a.csv --epochs 1 --set size=4")[2]
    assert json.loads(command("check classify a.csv --json")[1])["examples"] == 100


def test_predict_writes_a_row_for_every_row_or_file(command, text_run, image_run, shapes, tmp_path):
    def written(line):
        code = command(f"predict {line} --out out.csv")[0]
        text = (tmp_path / "out.csv").read_text("utf-8-sig")
        (tmp_path / "out.csv").unlink()
        return code, list(csv.DictReader(text.splitlines()))

    write_table(tmp_path / "a.csv", [("Row ID", "said"), ("07", "is fine"), ("8", ""), ("9", "x")])
    code, rows = written(f"{text_run.path} --from a.csv")
    assert (code, [row["Row ID"] for row in rows]) == (1, ["07", "8", "9"])
    assert [bool(row["error"]) for row in rows] == [False, True, False]
    assert 0.5 <= float(rows[0]["confidence"]) <= 1
    shutil.copytree(shapes / "test/bar", tmp_path / "new")
    (tmp_path / "new/1.png").write_bytes(b"")
    code, rows = written(f"{image_run.path} --from new")
    assert (code, [row["input"] for row in rows]) == (1, [f"new/{i}.png" for i in range(10)])
    assert [row["prediction"] for row in rows] == ["bar", "", *["bar"] * 8]


def test_white_noise_is_not_called_predictable(command, tmp_path):
    write_table(tmp_path / "a.csv", [["y"], *np.random.default_rng(0).normal(size=(1500, 1))])
    assert "no better than a baseline" in command("train forecast a.csv --epochs 3")[1]


def test_a_run_that_learned_nothing_says_so(command, bookings):
    out = command(f"train tag {bookings} --epochs 1 --set learning_rate=0 --set size=32")[1]
    assert "no better than a baseline" in out


def test_a_cell_from_a_file(command, bookings, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from netloupe.nn import *\n@cell\ndef leaky(x, h):\n"
        "    return {'h': 0.5 * h + 0.5 * tanh(linear('h', h, x))}\n"
    )
    assert command(f"train tag {bookings} --cell mine.py:leaky --epochs 15 --set size=32")[0] == 0
    (tmp_path / "mine.py").unlink()
    assert command("predict runs/bookings 'fly from Oslo to Lima'")[1].endswith(
        "origin = Oslo; destination = Lima\n"
    )


def test_text_stays_text_in_a_spreadsheet_and_a_terminal(command, tag_run, tmp_path):
    (tmp_path / "lines.txt").write_text("=1+1\n\nleave Oslo \x1b[2J\n")
    assert command(f"predict {tag_run.path} --from lines.txt --out out.csv")[0] == 1
    with open(tmp_path / "out.csv", encoding="utf-8-sig", newline="") as file:
        assert [row["input"] for row in csv.DictReader(file)][:2] == ["'=1+1", ""]
    assert "\x1b" not in command(f"predict {tag_run.path} --from lines.txt")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train classify missing", "missing does not exist"),
        ("train classify empty", "empty has no class folders"),
        ("train classify one", "only one class, 'bar'"),
        ("train classify tiny", "too few different images"),
        ("train sing one", "no task 'sing'"),
        ("train tag uneven", "seq.in, line 2 has 2 words"),
        ("train tag uneven --cell lsmt", "no cell 'lsmt'"),
        ("train tag uneven --cell gone.py:x", "gone.py could not be run"),
        ("train tag uneven --minutes 1 --epochs 1", "not both"),
        ("train tag uneven --epochs 0", "epochs must be a whole number from 1"),
        ("train tag uneven --minutes nan", "minutes must be a number"),
        ("train tag uneven --set sise=3", "Did you mean size?"),
        ("train tag uneven --set clip=inf", "clip must be a number"),
        ("train tag uneven --cell gru --cell lstm", "--cell is given more than once"),
        ("train tag uneven --set size=3 --set size=4", "size is given twice"),
        ("check classify one --group speaker", "no columns: leave out --group"),
        ("check classify kept.csv --set encoding=elvish", "no encoding 'elvish'"),
        ("train tag uneven --set size", "KEY=VALUE"),
        ("train tag uneven --set direction=up", "both or forward"),
        ("train tag uneven --device abacus", "'abacus' cannot be used"),
        ("train classify one --set augment=blur", "crop,flip,scale,rotate"),
        ("train classify one --cell gru", "cell would have no effect"),
        ("train classify one --model rnn", "no model 'rnn' for images"),
        ("train classify one --out uneven", "uneven already exists"),
        ("evaluate empty one", "has no run.json"),
        ("predict RUN", "--from DATA"),
        ("predict RUN gone.png", "gone.png cannot be read"),
        ("predict RUN --from one --out kept.csv", "kept.csv already exists"),
        ("explore RUN --html kept.csv", "not a netloupe page"),
        ("explore RUN --view soup", "no view 'soup'"),
        ("explore RUN --data missing", "missing does not exist"),
    ],
)
def test_a_mistake_exits_with_2_and_one_message(command, image_run, tmp_path, line, message):
    write_shapes(tmp_path / "one", 5, ["bar"])
    write_shapes(tmp_path / "tiny", 1)
    (tmp_path / "empty").mkdir()
    (tmp_path / "uneven").mkdir()
    (tmp_path / "uneven/seq.in").write_text("a\nb c\n")
    (tmp_path / "uneven/seq.out").write_text("O\nO\n")
    (tmp_path / "kept.csv").write_text("mine")
    code, out, err = command(line.replace("RUN", str(image_run.path)))
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert (tmp_path / "kept.csv").read_text() == "mine"
    assert not (tmp_path / "runs").exists()
