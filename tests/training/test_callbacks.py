import copy
import signal

import torch
from samples import reviews, write_table
from torch import nn

import netloupe
from netloupe.models.base import Model, Parts
from netloupe.runs import folder
from netloupe.training import adversarial
from netloupe.training.loop import Callback, Trainer

SMALL = {"epochs": 1, "size": 8, "quiet": True}


def add_callback(monkeypatch, on_step_end):
    fit = Trainer.fit

    def fit_with_one_more(trainer, callbacks, checkpoint):
        callback = Callback()
        callback.on_step_end = lambda: on_step_end(trainer)
        fit(trainer, [*callbacks, callback], checkpoint)

    monkeypatch.setattr(Trainer, "fit", fit_with_one_more)


def test_the_saved_weights_are_a_running_average_of_the_trained_ones(
    bookings, tmp_path, monkeypatch
):
    trained = []
    add_callback(monkeypatch, lambda t: trained.append(copy.deepcopy(t.model.state_dict())))
    run = netloupe.train("tag", bookings, out=tmp_path, batch_size=12, **SMALL)
    average, before = trained[3], 4
    for step in [*range(8, len(trained), 4), len(trained)]:
        share, before = min(1, (step - before) / (1 + step / 10)), step
        average = {k: (1 - share) * v + share * trained[step - 1][k] for k, v in average.items()}
    assert share < 1
    torch.testing.assert_close(run.model.state_dict(), average)


def test_averaging_leaves_a_constant_mask_alone(bookings, tmp_path, monkeypatch):
    start = Trainer.__init__

    def with_mask(trainer, data, *others):
        data.pipeline.model.register_buffer("mask", torch.tensor(-torch.inf), persistent=False)
        start(trainer, data, *others)

    monkeypatch.setattr(Trainer, "__init__", with_mask)
    assert netloupe.train("tag", bookings, out=tmp_path, **SMALL).model.mask == -torch.inf


def test_a_checkpoint_has_the_keys_of_format_1(tmp_path, monkeypatch):
    data = write_table(tmp_path / "texts.csv", [("text", "label"), *reviews(60)])
    add_callback(monkeypatch, lambda t: t.epoch == 1 and signal.raise_signal(signal.SIGINT))
    netloupe.train("classify", data, out=tmp_path / "run", **SMALL | {"epochs": 2})
    checkpoint = folder.load(tmp_path / "run", resuming=True).checkpoint
    counters = "step", "averaged_at", "validated_at", "seconds", "time_validating", "time_stepping"
    assert set(checkpoint.facts) == {*counters, "loss", "first_loss", "history", "augment"}
    history = {"epochs", "best_epoch", "ending", "points", "pending", "stretch", "speed"}
    assert set(checkpoint.facts["history"]) == history
    weights = {f"{group}/dense.bias" for group in ("latest", "average", "best")}
    moments = {f"optimiser/dense.bias.{part}" for part in ("mean", "square", "steps")}
    assert {name for name in checkpoint.tensors if "/dense.bias" in name} == weights | moments


def test_the_second_adversarial_pass_sees_vectors_moved_along_the_gradient():
    class Words(Model):
        def parts(self):
            return Parts(embedding=self.words)

    model, ids, direction = Words(), torch.tensor([[0, 1, 2], [3, 4, 4]]), torch.randn(2, 3, 4)
    model.words, seen = nn.Embedding(5, 4), []
    for _ in adversarial.passes(model, 0.1):
        seen.append(model.words(ids))
        (seen[-1] * direction).sum().backward()
    clean, perturbed = seen
    scale = 0.1 * clean.norm(dim=(1, 2), keepdim=True) / direction.norm(dim=(1, 2), keepdim=True)
    torch.testing.assert_close(perturbed, clean + scale * direction)
    assert model.words(ids).equal(clean)
