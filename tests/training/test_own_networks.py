"""Training a user's own network. All data is generated."""

import copy
import json
import math
import signal
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from memory_samples import bars, waves
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.data import TensorDataset

import netloupe
from netloupe import UserError
from netloupe.cli import main
from netloupe.errors import log

QUICK = dict(epochs=4, quiet=True)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dense(shape, outputs):
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), outputs))


class Tutorial(nn.Module):
    """As PyTorch's tutorials write it, with a `view` that channels-last memory would break."""

    def __init__(self, channels=3, outputs=2):
        super().__init__()
        self.conv, self.dense = nn.Conv2d(channels, 4, 3), nn.Linear(16, outputs)

    def forward(self, x):
        x = nn.functional.adaptive_max_pool2d(self.conv(x).relu(), 2)
        return self.dense(x.view(-1, 16)).squeeze()


class Packing(nn.Module):
    def __init__(self, shape, outputs):
        super().__init__()
        self.rnn, self.dense = nn.GRU(shape[-1], 8, batch_first=True), nn.Linear(8, outputs)

    def forward(self, x, lengths):
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        return self.dense(self.rnn(packed)[1][0])


class Bag(nn.Module):
    def __init__(self, entries, outputs):
        super().__init__()
        self.words = nn.Embedding(entries, outputs, padding_idx=0)

    def forward(self, ids):
        return {"logits": self.words(ids).sum(1)}


def labels(run, inputs):
    return [result["prediction"] for result in run.predict(inputs)]


def test_the_module_gets_the_trained_weights_and_its_outputs_are_the_users_classes():
    x, y = waves(240, classes=12)  # whose names sort as 0, 1, 10, 11, 2
    net = dense((24, 2), 12)
    run = netloupe.train("classify", (x, y), model=net, learning_rate=0.02, **QUICK)
    answers = net(torch.tensor(x)).argmax(1)
    assert (answers.numpy() == y).mean() > 0.9
    assert labels(run, x) == list(map(str, answers.tolist()))
    fresh = dense((24, 2), 12)
    assert labels(netloupe.load(run.path, model=fresh), x) == labels(run, x)
    assert torch.equal(fresh[1].weight, net[1].weight)
    nn.init.zeros_(net[1].weight)
    assert labels(run, x) == list(map(str, answers.tolist()))


def test_a_network_may_have_outputs_for_numbers_that_the_data_lacks():
    x, y = waves(60)
    net = dense((24, 2), 5)
    run = netloupe.train("classify", (x, 2 * y), model=net, learning_rate=0.02, **QUICK)
    assert run.scores["accuracy"] == 1
    assert (net(torch.tensor(x))[:, ::2].argmax(1).numpy() == y).all()


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((5,), torch.float32),
        ((2, 30), torch.float32),
        ((3, 80, 70), torch.float32),
        ((9, 9, 3), torch.float32),
        ((9, 9), torch.uint8),
        ((7,), torch.int64),
        ((1, 4, 4, 4), torch.float32),
    ],
)
def test_the_network_gets_the_very_tensors(shape, dtype):
    x, received = (200 * torch.rand(20, *shape)).to(dtype), set()

    class Spy(nn.Linear):
        def forward(self, batch):
            assert (batch.dtype, batch.shape[1:], batch.is_contiguous()) == (dtype, shape, True)
            received.update(row.numpy().tobytes() for row in batch)
            return super().forward(batch.flatten(1).float())

    data = TensorDataset(x, torch.arange(20) % 2)
    run = netloupe.train("classify", data, model=Spy(math.prod(shape), 2), epochs=1, quiet=True)
    assert len(netloupe.load(run.path, model=Spy(math.prod(shape), 2)).predict(x)) == 20
    assert received == {row.numpy().tobytes() for row in x}


def test_bytes_and_files_become_standardised_floats(shapes):
    x, y = bars(60)
    run = netloupe.train("classify", (x, y), model=(net := Tutorial()), **QUICK)
    pixels = torch.tensor((x - run.job.modality.mean) / run.job.modality.std).float()
    wanted = net(pixels.movedim(-1, 1).contiguous()).argmax(1).tolist()
    assert labels(run, x) == [*map(str, wanted)] == [labels(run, [image])[0] for image in x]
    netloupe.check("classify", (x, y), model=lambda shape, outputs: {3: Tutorial()}[shape[0]])
    for channels in (1, 3):
        summary = netloupe.check("classify", shapes, model=Tutorial(channels, 3))
        assert summary["samples"][0]["shape"][0] == channels


@pytest.mark.parametrize("data", ["review_table", "tones", "slides", "windows", "letter_file"])
def test_a_function_gets_the_shape_of_any_modality(data, request):
    path = request.getfixturevalue(data)
    run = netloupe.train("classify", path, model=dense, epochs=1, quiet=True)
    example = run.job.modality.dummy_input()
    assert (
        netloupe.load(run.path, model=dense).predict([example])[0]["probabilities"]
        == (run.predict([example])[0]["probabilities"])
    )


def test_lengths_and_ids_go_to_a_network_that_takes_them(review_table):
    x, y = waves(60)
    ragged = [row[: 12 + i % 12] for i, row in enumerate(x)]
    for model in (Packing, dense):
        run = netloupe.train("classify", (ragged, y), model=model, epochs=1, quiet=True)
        alone = [run.predict([row])[0]["confidence"] for row in ragged[:5]]
        assert [r["confidence"] for r in run.predict(ragged[:5])] == pytest.approx(alone, abs=1e-5)
    classes = len(netloupe.check("classify", review_table)["labels"])
    run = netloupe.train("classify", review_table, model=Bag(999, classes), epochs=1, quiet=True)
    assert run.model.contract.form == "ids"
    with pytest.raises(UserError, match="Bag embeds 5 ids"):
        netloupe.check("classify", review_table, model=Bag(5, classes))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (dense((24, 2), 7), r"shape \(3, 7\) for a batch of 3.*\(3, 3\).*last layer 3 outputs"),
        (nn.Linear(2, 3), r"shape \(3, 24, 3\).*It gets your tensors of shape \(batch, 24, 2\)"),
        (nn.GRU(2, 3), "gives a tuple"),
        (dense((9,), 3), r"failed on your tensors of shape \(batch, 24, 2\): RuntimeError: mat1"),
        (dense((24, 2), 3).append(nn.Softmax(1)), "ends in a softmax"),
        (dense((24, 2), 3).requires_grad_(False), "no parameter that can be trained"),
        (lambda shape, outputs: None, "must return an nn.Module"),
        (lambda shape, outputs: 1 / 0, r"\(\(24, 2\), 3\) failed: ZeroDivisionError"),
        ("net.py", "FILE.py:NAME"),
    ],
)
def test_a_network_that_does_not_fit_is_explained_before_training(model, message):
    with pytest.raises(UserError, match=message):
        netloupe.train("classify", waves(30), model=model, out="run", **QUICK)
    assert not Path("run").exists()


def test_other_tasks_and_our_networks_settings_are_refused(bookings):
    with pytest.raises(UserError, match="tag cannot train a network of your own"):
        netloupe.check("tag", bookings, model=dense)
    with pytest.raises(UserError, match="size would have no effect"):
        netloupe.check("classify", waves(30), model=dense, size=8)


def test_an_interrupted_run_resumes_to_the_same_weights():
    nets = [net := dense((24, 2), 3), copy.deepcopy(net), dense((24, 2), 3)]
    netloupe.train("classify", waves(40), model=nets[0], out="whole", **QUICK)
    stop = [lambda numbers: numbers["epoch"] == 2 and signal.raise_signal(signal.SIGINT)]
    run = netloupe.train("classify", waves(40), model=nets[1], callbacks=stop, **QUICK)
    assert run.history["ending"] == "interrupted"
    heard = []
    options = dict(model=nets[2], resume=True, callbacks=[heard.append])
    netloupe.train("classify", waves(40), **options, **QUICK)
    assert torch.equal(nets[0][1].weight, nets[2][1].weight)
    assert [numbers["epoch"] for numbers in heard] == [3, 4]


def test_commands_run_only_the_file_that_they_are_given(monkeypatch, capsys):
    def command(line):
        monkeypatch.setattr(sys, "argv", ["netloupe", *line.split()])
        with pytest.raises(SystemExit):
            main()
        return "".join(capsys.readouterr())

    monkeypatch.setattr(log, "handlers", [])
    Path("Net.py").write_text(
        "from torch import nn\nprint('Net.py ran')\ndef Build(shape, outputs):\n"
        "    return nn.Sequential(nn.Flatten(), nn.Linear(shape[0] * shape[1], outputs))\n"
    )
    x, y = waves(40)
    np.savez("waves.npz", x=x, y=y)
    np.save("x.npy", x[:3])
    printed = command("train classify waves.npz --model Net.py:Build --epochs 2")
    assert "Your network gets your tensors of shape (batch, 24, 2)." in printed
    for line in ("evaluate R waves.npz", "predict R x.npy", "export R a.onnx", "explore R"):
        printed = command(line.replace("R", "runs/waves"))
        assert "--model FILE.py:Build" in printed
        assert "Net.py ran" not in printed
    printed = command("predict runs/waves x.npy --model Net.py:Build --json")
    run = netloupe.load("runs/waves", model="Net.py:Build")
    assert [json.loads(line)["prediction"] for line in printed.splitlines()[1:]] == labels(
        run, x[:3]
    )
    with pytest.raises(UserError, match=r"do not fit Sequential.*size mismatch for 1\.weight"):
        netloupe.load("runs/waves", model=dense((9,), 3))
    command("export runs/waves a.onnx --model Net.py:Build")
    scores = onnxruntime.InferenceSession("a.onnx").run(None, {"inputs": x})[0]
    assert list(map(str, scores.argmax(1))) == labels(run, x)


def test_own_networks_are_compared_and_explored_beside_ours():
    models = [Tutorial(), Tutorial(), "cnn"]
    found = netloupe.compare("classify", bars(30), models=models, epochs=1, quiet=True)
    assert [row["name"] for row in found.table] == ["Tutorial", "Tutorial-2", "cnn"]
    for explorer in (found.explore(), netloupe.explore(found.path, model=Tutorial)):
        assert len(explorer.request("about")["sessions"]) == 3


def test_numbers_and_several_labels():
    x = torch.randn(300, 11)
    net, y = nn.Linear(11, 2), torch.stack([100 + 20 * x[:, 0], -x[:, 1]], 1)
    run = netloupe.train("regress", (x, y), model=net, learning_rate=0.05, **QUICK)
    assert netloupe.load(run.path, model=net).evaluate((x, y))["r2"] > 0.99
    scale = run.job.task.scales[0]
    answers = (net(x)[:, 0] * scale["spread"] + scale["centre"]).tolist()
    assert [result["prediction"]["y1"] for result in run.predict(x)] == pytest.approx(answers)
    net, flags = nn.Linear(11, 11), x > 0.3
    run = netloupe.train("classify", (x, flags), model=net, learning_rate=0.05, **QUICK)
    assert netloupe.load(run.path, model=net).evaluate((x, flags))["micro_f1"] > 0.8
    assert ((net(x) > 0) == flags).float().mean() > 0.9
    with pytest.raises(UserError, match=r"shape \(3, 1\), with the numbers to predict"):
        netloupe.check("regress", (x, y[:, 0]), model=nn.Linear(11, 2))
