import signal

import pytest
import torch

import netloupe
from netloupe.nn import GRU, LSTM, Recurrent, cells
from netloupe.training.loop import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def test_every_job_trains_and_resumes_there_and_opens_on_the_cpu(
    pair_name, job_data, job_options, tmp_path, monkeypatch
):
    task, step = pair_name.partition("-")[0], Trainer._train_step
    settings = {"out": tmp_path, "epochs": 3, "size": 16, "device": "cuda", "quiet": True}
    settings |= job_options

    def interrupted(trainer, *arguments):
        assert trainer.device.type == "cuda"
        if trainer.step == trainer.loader.steps + 1:
            signal.raise_signal(signal.SIGINT)
        return step(trainer, *arguments)

    monkeypatch.setattr(Trainer, "_train_step", interrupted)
    netloupe.train(task, job_data, **settings)
    run = netloupe.train(task, job_data, resume=True, **settings)
    losses, input = run.history["steps"]["loss"], run.job.kind.dummy_input()
    assert (run.history["ending"], min(losses) < losses[0]) == ("finished", True)
    assert "prediction" in netloupe.load(tmp_path).predict([input])[0]


@pytest.mark.parametrize(
    "kind", [*cells.BY_NAME.values(), LSTM, GRU], ids=lambda k: getattr(k, "name", k)
)
def test_a_layer_gives_the_cpus_outputs_gates_and_gradients(kind):
    sizes, options = (5, 7, 2), {"bidirectional": True}
    layer = (
        kind(*sizes, **options) if isinstance(kind, type) else Recurrent(kind, *sizes, **options)
    )
    x, found = torch.randn(9, 4, 5), []
    for device in ("cpu", "cuda"):
        own, lengths = x.to(device).requires_grad_(), torch.tensor([9, 1, 4, 6], device=device)
        output, state = layer.to(device)(own, lengths=lengths)
        gradients = torch.autograd.grad(output.square().sum(), [own, *layer.parameters()])
        found.append([output, state, gradients, layer.unroll(own, lengths=lengths).gates])
    has_operator = isinstance(kind, type) or kind in (cells.elman, cells.lstm, cells.gru)
    assert layer.path(own).name == ("torch" if has_operator else "loop")
    torch.testing.assert_close(*found, check_device=False, atol=5e-3, rtol=5e-3)  # cuDNN uses TF32


def test_a_model_on_the_gpu_is_traced_and_explored():
    nn, x = torch.nn, torch.rand(1, 3, 16, 16, device="cuda")
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(784, 3)).cuda()
    assert netloupe.receptive_field(model, x)["1"].size == (3, 3)
    torch.testing.assert_close(
        netloupe.explore(model, x).request("maps", {"layer": "0"})["values"].values, model[0](x)[0]
    )
    lstm, steps = nn.LSTM(3, 4).cuda(), torch.rand(6, 1, 3, device="cuda")
    states = netloupe.trace(lstm, steps)[""].gates["h"][0, 0]
    torch.testing.assert_close(states, lstm(steps)[0][:, 0], atol=2e-3, rtol=0, check_device=False)
    for page in (netloupe.explore(model, x), netloupe.explore(lstm, steps)):
        assert '"about"' in page.html()
