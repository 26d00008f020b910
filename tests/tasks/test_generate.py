import math
import re
from collections import Counter

import numpy as np
import pytest
import torch
from samples import sums, write_table

import netloupe
from netloupe.models.decoding.sampling import draw
from netloupe.nn import cells
from netloupe.recipes.evaluation import EncodedDataset
from netloupe.training.distributed import ProcessGroup
from netloupe.training.loaders import BPTTLoader

SMALL = {"size": 48, "layers": 1, "learning_rate": 0.02, "dropout": 0, "quiet": True}
SMALL |= {"window": 32, "batch_size": 8}


def text_of(run, prompt="", **settings):
    return run.predict([prompt], **settings)[0]["prediction"]


def test_nll_is_that_of_one_pass_over_the_whole_text(generate_run, tmp_path):
    text = "\n".join(sums(900, seed=1)) + " é中"
    (tmp_path / "new.txt").write_text(text, "utf-8", newline="\r\n")
    tokens, lengths = generate_run.encode([text])
    with torch.no_grad():
        scores = generate_run.model(tokens, lengths)[0, :-1]
    total = torch.nn.functional.cross_entropy(scores, tokens[0, 1:], reduction="sum")
    found = generate_run.evaluate(tmp_path / "new.txt")
    assert (found["n"] > 30, found["characters"]) == (True, len(text))
    assert found["nll"] == pytest.approx(float(total) / len(text), rel=1e-3)
    assert found["nll"] > 2 * math.log(3) / 25  # the two terms of each line are pure chance


def test_validation_is_the_end_of_the_text(generate_run):
    held = generate_run._saved.origin.held_out
    assert held == list(range(held[0], held[0] + len(held)))
    assert held[0] > 35


def test_each_stream_carries_its_state_through_the_text(generate_run, sums_file, monkeypatch):
    monkeypatch.setattr("netloupe.training.loaders.COLD_STARTS", 0)
    job = generate_run.job
    feed = BPTTLoader(
        job,
        EncodedDataset(job, job.read(sums_file, generate_run._saved.origin.columns)),
        ProcessGroup(),
    )
    windows = [micro_batches[0] for micro_batches in feed.epoch()]
    inputs, targets = (torch.cat([w[side][0] for w in windows], 1) for side in (0, 1))
    assert inputs[:, 1:].equal(targets[:, :-1])
    assert len(sums_file.read_text()) - 8 < targets.numel() <= len(sums_file.read_text())
    outputs = [feed.run(job.model, window.inputs) for window in windows[:3]]
    whole = job.model(inputs[:, : sum(o.shape[1] for o in outputs)], None)
    torch.testing.assert_close(torch.cat(outputs, 1), whole, atol=1e-4, rtol=1e-4)
    assert not any(state.requires_grad for state in feed.state)


@pytest.mark.parametrize(("temperature", "top_p"), [(1, 1), (0.5, 1), (1, 0.75), (2, 0.3), (0, 1)])
def test_drawing_follows_the_tempered_nucleus(temperature, top_p):
    shares = np.array([0.1, 0.5, 0.0, 0.3, 0.1])
    with np.errstate(divide="ignore"):
        scores = np.log(shares).astype(np.float32)
    wanted = shares ** (1 / max(temperature, 0.01))
    wanted *= {1: [1, 1, 1, 1, 1], 0.75: [0, 1, 0, 1, 0], 0.3: [0, 1, 0, 0, 0]}[top_p]
    drawn = Counter(draw(scores, temperature, top_p, (i + 0.5) / 1000) for i in range(1000))
    assert [drawn[i] / 1000 for i in range(5)] == pytest.approx(wanted / wanted.sum(), abs=2e-3)


def test_a_seed_repeats_and_no_seed_is_reported(generate_run):
    first = generate_run.predict([""] * 2, length=300)
    assert first[0]["prediction"] != first[1]["prediction"]
    assert generate_run.predict([""] * 2, length=300, seed=first[0]["seed"]) == first
    assert text_of(generate_run, length=300, seed=first[0]["seed"]) == first[0]["prediction"]
    assert len(first[0]["prediction"]) == 300


def test_it_carries_a_prompt_on_and_writes_only_what_it_has_seen(generate_run, sums_file):
    assert text_of(generate_run, "two and one make", temperature=0).startswith(" three.\n")
    wild = text_of(generate_run, "新", temperature=50, top_p=1, length=2000)
    assert set(wild) == set(sums_file.read_text())


def test_subwords_finish_a_word_that_the_prompt_began(sums_file, tmp_path):
    run = netloupe.train("generate", sums_file, out=tmp_path, tokens="subwords", epochs=20, **SMALL)
    whole = "two and two make four.\n"
    for cut in range(len("two and two"), len(whole)):
        rest = whole[cut:]
        assert text_of(run, whole[:cut], temperature=0, length=len(rest)) == rest
    assert run.scores["nll"] < 0.15  # still for each character


@pytest.mark.parametrize("cell", list(cells.BY_NAME))
def test_every_cell_writes_whole_documents_like_a_tables(cell, tmp_path):
    rows = [(i, f"第{i % 7}个{'猫狗鱼'[i % 3]}{i}。") for i in range(300)]
    data = write_table(tmp_path / "a.csv", [("id", "said"), *rows])
    run = netloupe.train("generate", data, out=tmp_path / "run", cell=cell, epochs=12, **SMALL)
    texts = [result["prediction"] for result in run.predict([""] * 20, seed=0, temperature=0.5)]
    assert sum(bool(re.fullmatch(r"第\d个[猫狗鱼]\d+。", text)) for text in texts) > 15


def test_a_folder_gives_all_its_text_and_a_table_in_it_its_column(generate_run, tmp_path, caplog):
    for name, content in (("a.py", b"x = 1\n"), ("README.md", b"one"), ("b.png", b"\x89PNG\0")):
        (tmp_path / name).write_bytes(content)
    assert generate_run.evaluate(tmp_path)["characters"] == 6 + 3 + 2
    assert "not text" in caplog.text
    (tmp_path / "table").mkdir()
    write_table(tmp_path / "table/a.csv", [["lyrics"], *([line] for line in sums(9))])
    assert generate_run.evaluate(tmp_path / "table")["characters"] == len("\n".join(sums(9))) + 1


def test_too_little_text_is_explained(tmp_path):
    for text, message in [("", "holds no text"), ("ab", "too few")]:
        (tmp_path / "a.txt").write_text(text)
        with pytest.raises(netloupe.UserError, match=message):
            netloupe.train("generate", tmp_path / "a.txt", out=tmp_path / "run", quiet=True)
