"""Arrays, lists, NumPy's files and data sets, wherever a path would do. All data is generated."""

import json
import tracemalloc
from itertools import count
from signal import SIGINT, raise_signal

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from memory_samples import bars, waves
from PIL import Image
from samples import reversals, reviews
from torch.utils.data import (
    DataLoader,
    Dataset,
    IterableDataset,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
)
from torchvision import datasets, transforms

import netloupe
from netloupe import UserError
from netloupe.data import cache
from netloupe.data.memory import datasets as reading
from netloupe.data.memory.files import load_array
from netloupe.data.memory.sources import open_source

QUICK = dict(epochs=4, size=16, quiet=True)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def wave_run(tmp_path_factory):
    return netloupe.train("classify", waves(120), out=tmp_path_factory.mktemp("run"), **QUICK)


def probabilities(run, inputs):
    return np.array([list(result["probabilities"].values()) for result in run.predict(inputs)])


class Stream(IterableDataset):
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __iter__(self):
        return zip(self.x, self.y, strict=True)


def tensors(x, y):
    return TensorDataset(torch.tensor(x), torch.tensor(y))


def saved(name, **arrays):
    np.savez(name, **arrays)
    return name


def two_files(x, y):
    np.save("x.npy", x)
    np.save("y.npy", y)
    return "x.npy,y.npy"


FORMS = {
    "arrays": lambda x, y: (x, y),
    "doubles": lambda x, y: (np.asfortranarray(x, float), y.astype(float)[:, None]),
    "tensors": lambda x, y: (torch.tensor(x, requires_grad=True), torch.tensor(y)),
    "lists": lambda x, y: (x.tolist(), y.tolist()),
    "one_hot": lambda x, y: (list(x), np.eye(3)[y]),
    "series": lambda x, y: (x, pd.Series(y, index=range(5, 5 + len(y)))),
    "dict": lambda x, y: {"signal": x, "label": y},
    "pairs": lambda x, y: list(zip(x, y, strict=True)),
    "generator": lambda x, y: ({"x": a, "y": b} for a, b in zip(x, y, strict=True)),
    "dataset": tensors,
    "loader": lambda x, y: DataLoader(tensors(x, y), 7, shuffle=True, drop_last=True),
    "collated": lambda x, y: DataLoader(
        tensors(x / 2, y), 7, collate_fn=lambda b: (2 * b[0][0][None], b[0][1][None])
    ),
    "stream": lambda x, y: DataLoader(Stream(x, y), 7),
    "npz": lambda x, y: saved("data.npz", x=x, y=y),
    "npy": two_files,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_examples(form, wave_run):
    x, y = waves(30, seed=1)
    wanted = [result["prediction"] for result in wave_run.predict(list(x))]
    scores = wave_run.evaluate(FORMS[form](x, y))
    assert scores["accuracy"] == np.mean(np.array(wanted) == y.astype(str)) > 0.9
    inputs = wave_run.inputs_in(FORMS[form](x, y))
    assert np.array_equal(probabilities(wave_run, inputs), probabilities(wave_run, x))
    summary = netloupe.check("classify", FORMS[form](x, y))
    assert (summary["kind"], summary["labels"]) == ("sensors", {"0": 10, "1": 10, "2": 10})


def test_arrays_train_exactly_as_the_same_numbers_in_a_table_do():
    x, y = waves(60)
    table = pd.DataFrame({"a": list(x[..., 0]), "b": list(x[..., 1]), "label": y})
    runs = [netloupe.train("classify", data, **QUICK | {"epochs": 1}) for data in ((x, y), table)]
    assert np.array_equal(*(probabilities(run, x) for run in runs))


def test_images_train_exactly_as_their_files_do(tmp_path):
    x, y = bars(40)
    for i, pixels in enumerate(x):
        Image.fromarray(pixels).save(f"{i}.png")
    table = pd.DataFrame({"file": [f"{i}.png" for i in range(40)], "label": y})
    first = torch.tensor(x).movedim(-1, 1)
    forms = [table, (x, y), (first, y), (list(map(Image.fromarray, x)), y)]
    valid = bars(10, seed=1)
    runs = [netloupe.train("classify", d, valid=valid, **QUICK | {"epochs": 1}) for d in forms]
    for run, inputs in zip(runs, (x, first, table.file.tolist(), x), strict=True):
        assert np.array_equal(probabilities(run, inputs), probabilities(runs[0], x))
    with pytest.raises(UserError, match="list of inputs"):
        runs[1].predict(x[0])


def test_normalised_tensors_keep_their_values_and_files_get_the_same_ones(shapes):
    steps = [transforms.ToTensor(), transforms.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.25])]
    x, y = bars(40)
    normalised = torch.stack([transforms.Compose(steps)(image) for image in x])
    run = netloupe.load(netloupe.train("classify", (normalised, y), **QUICK).path)
    assert torch.equal(run.encode(normalised)[0], normalised)
    torch.testing.assert_close(run.encode(map(Image.fromarray, x))[0], normalised)
    assert run.evaluate((normalised, y))["accuracy"] > 0.9


def test_images_may_have_any_channels_and_are_shrunk():
    x, y = bars(40)
    bands = np.concatenate([x, x], 3) * np.float32(0.37) + np.random.default_rng(0).random((16, 6))
    run = netloupe.train("classify", (bands, y), image_size=8, **QUICK)
    assert run.encode(bands)[0].shape == (40, 6, 8, 8)
    assert run.evaluate((bands, y))["accuracy"] > 0.9
    with pytest.raises(UserError, match="takes arrays like training's"):
        run.predict([Image.fromarray(x[0])])


def test_a_data_sets_classes_are_named_and_numbers_stay_numbers(shapes, image_run):
    folder = datasets.ImageFolder(shapes / "test")
    assert image_run.evaluate(folder) == image_run.evaluate(shapes / "test")
    part = Subset(folder, range(0, len(folder), 2))
    assert sorted(netloupe.check("classify", part)["labels"]) == folder.classes
    numbered = [image for image, _ in folder], folder.targets
    for data, other in ((folder, numbered), (numbered, folder)):
        run = netloupe.train("classify", data, **QUICK | {"epochs": 1})
        assert run.evaluate(data) == run.evaluate(other)


def test_a_loaders_sampler_keeps_its_other_examples_back():
    loader = DataLoader(tensors(*waves(60)), 8, sampler=SubsetRandomSampler(range(0, 60, 2)))
    assert np.array_equal(open_source(loader).columns.values["x"], waves(60)[0][::2])


@pytest.mark.parametrize(
    ("shape", "dtype", "kind", "tensor"),
    [
        ((40,), float, "sensors", [40, 1]),
        ((40, 3), np.int16, "sensors", [40, 3]),
        ((1, 40), float, "sensors", [40, 1]),
        ((12, 12), np.uint8, "image", [1, 12, 12]),
        ((12, 10, 1), float, "image", [1, 12, 10]),
        ((3, 12, 10), np.uint8, "image", [3, 12, 10]),
        ((13, 9, 9), np.uint16, "image", [13, 9, 9]),
    ],
)
def test_axes_follow_from_the_shape(shape, dtype, kind, tensor):
    x = (200 * np.random.default_rng(0).random((20, *shape))).astype(dtype)
    summary = netloupe.check("classify", (x, np.arange(20) % 2))
    assert (summary["kind"], summary["samples"][0]["shape"]) == (kind, tensor)


def test_axes_in_doubt_are_asked_for_and_then_kept(wave_run):
    x, y = waves(120)
    with pytest.raises(UserError, match="axes=NCT for series of 24 steps with 2 channels"):
        netloupe.check("classify", (x.mT, y))
    with pytest.raises(UserError, match="axes=NHW for grey images of 16×16"):
        netloupe.check("classify", (bars(20)[0].mean(3), y[:20]))
    run = netloupe.load(netloupe.train("classify", (x.mT, y), axes="NCT", **QUICK).path)
    assert np.array_equal(probabilities(run, x.mT), probabilities(wave_run, x))
    with pytest.raises(UserError, match=r"not an array of shape \(24, 2\)"):
        run.predict(x)


def test_gaps_are_filled_and_padding_is_cut(wave_run):
    x = waves(3)[0]
    x[0, 5], x[1, 20:] = np.nan, np.nan
    frames, lengths = wave_run.encode(x)
    assert lengths.tolist() == [24, 20, 24]
    assert np.array_equal(frames[0], pd.DataFrame(x[0]).ffill())


def test_texts_go_to_each_tasks_own_reader(text_run, review_table):
    texts, moods = map(list, zip(*reviews(600), strict=True))
    assert text_run.evaluate((np.array(texts), moods)) == text_run.evaluate(review_table)
    assert netloupe.check("classify", (texts, moods))["kind"] == "text"
    assert netloupe.check("generate", texts)["task"] == "generate"
    sources, targets = map(list, zip(*reversals(50), strict=True))
    assert netloupe.check("translate", (sources, targets))["samples"][0]["target"] in targets
    words = [text.split() for text in texts]
    tags = [["B-x", *["O"] * (len(sentence) - 1)] for sentence in words]
    assert netloupe.check("tag", (words, tags))["labels"] == {"x": 600}
    assert netloupe.check("forecast", np.sin(np.arange(200.0)))["series"][0]["rows"] == 200
    assert netloupe.check("translate", (bars(50)[0], targets))["kind"] == "image"


def test_a_column_of_groups_stays_on_one_side():
    x, y = waves(120)
    patients = np.arange(120) // 12
    run = netloupe.train("classify", dict(x=x, y=y, who=patients), group="who", **QUICK)
    held = json.loads((run.path / "run.json").read_text())["origin"]["held_out"]
    assert set(np.bincount(patients[held])) == {0, 12}


def test_named_splits_are_found_and_the_test_is_not_opened():
    (x, y), (a, b) = waves(60), waves(15, seed=1)
    unread = np.array([object()])
    saved("w.npz", x_train=x, y_train=y, val_x=a, val_y=b, x_test=unread, y_test=unread)
    for data in ("w.npz", {"train": (x, y), "validation": (a, b), "test": iter(pytest.fail, 0)}):
        run = netloupe.train("classify", data, **QUICK)
        assert run.scores["n"] == 15
        session = netloupe.load(run.path).explore(data=data)._sessions[0]
        assert np.array_equal([example.input.frames for example in session.examples], a)
    assert run.evaluate("w.npz/valid")["accuracy"] == run.scores["accuracy"]
    with pytest.raises(UserError, match="Python objects"):
        run.evaluate("w.npz")


def test_a_folder_of_arrays_is_read_and_a_stray_one_is_not(bookings, tmp_path):
    for name, array in zip(("x_train", "y_train"), waves(30), strict=True):
        np.save(name, array)
    assert netloupe.check("classify", tmp_path)["examples"] == 30
    for name in ("train.txt", "test.txt"):
        (tmp_path / name).write_bytes(bookings.read_bytes())
    assert netloupe.check("tag", tmp_path)["examples"] == 600


def test_a_run_finds_its_examples_in_the_data_that_it_is_given_again(wave_run):
    session = netloupe.load(wave_run.path).explore(data=waves(120))._sessions[0]
    assert len(session.examples) == wave_run.scores["n"]
    x, y = waves(60)
    run = netloupe.train("classify", (x, y), valid=waves(15, seed=1), **QUICK)
    assert run.evaluate((x, y))["trained_on"] == 60


def test_compare_reads_a_generator_once():
    pairs = zip(*waves(40), strict=True)
    found = netloupe.compare("classify", pairs, models=["rnn", "cnn"], epochs=1, quiet=True)
    assert [run.scores["n"] for run in found.runs] == [found.runs[0].scores["n"]] * 2


class Noisy(Dataset):
    def __init__(self):
        (self.x, self.y), self.reads = waves(40), 0

    def __len__(self):
        return len(self.x)

    def __getitem__(self, i):
        self.reads += 1
        return self.x[i] + np.random.normal(0, 0.1, (24, 2)) + torch.randn(1).item(), self.y[i]


def test_random_transforms_are_drawn_for_each_epoch_and_a_seed_repeats_them():
    state, data = np.random.get_state()[1].copy(), [Noisy(), Noisy(), Noisy()]
    runs = [
        netloupe.train("classify", own, valid=waves(9, seed=1), **QUICK | {"epochs": epochs})
        for own, epochs in zip(data, (1, 2, 2), strict=True)
    ]
    assert data[1].reads - data[0].reads == 40
    assert runs[1].history["steps"]["loss"] == runs[2].history["steps"]["loss"]
    assert np.array_equal(np.random.get_state()[1], state)
    options = QUICK | dict(valid=waves(9, seed=1), epochs=2, out="stopped")
    netloupe.train("classify", Noisy(), callbacks=[lambda _: raise_signal(SIGINT)], **options)
    resumed = netloupe.train("classify", Noisy(), resume=True, **options)
    assert resumed.history["steps"]["loss"] == runs[1].history["steps"]["loss"]


def test_a_large_data_set_goes_to_disk(monkeypatch):
    x, y = bars(30)
    pairs = [(Image.fromarray(image), label) for image, label in zip(x, y, strict=True)]
    options = QUICK | dict(epochs=1, image_size=8)
    usual = netloupe.train("classify", pairs, **options)
    monkeypatch.setattr(cache, "IN_MEMORY", 2000)
    values = open_source(pairs).columns.values["x"]
    assert np.array_equal(values, x)
    assert not values[-1].flags.writeable
    assert netloupe.train("classify", pairs, **options).scores == usual.scores


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((2048, 4), np.float64), ((64, 64, 3), np.uint8), ((3, 48, 48), np.float32)],
)
def test_an_array_is_not_copied(shape, dtype, monkeypatch):
    monkeypatch.setattr("netloupe.data.signals.SAMPLED", 2**16)
    monkeypatch.setattr("netloupe.data.image.modality._SAMPLED_NUMBERS", 2**16)
    monkeypatch.setattr("netloupe.data.image.floats.SAMPLED", 2**14)
    monkeypatch.setattr("netloupe.data.copies.overlaps.CHUNK_NUMBERS", 2**15)
    rows = 2**25 // np.empty(shape, dtype).nbytes
    x = np.random.default_rng(0).integers(0, 255, (rows, *shape), np.uint8).astype(dtype)
    netloupe.check("classify", (x[:20], np.arange(20) % 2))  # which imports all that it needs
    tracemalloc.start()
    netloupe.check("classify", TensorDataset(torch.from_numpy(x), torch.arange(rows) % 2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * x.nbytes


@given(
    st.lists(st.integers(1, 4), min_size=1, max_size=4),
    st.sampled_from(["u1", "<i2", ">f4", "f8", "U3"]),
    st.sampled_from("CF"),
)
def test_a_mapped_file_holds_what_numpy_loads(tmp_path_factory, shape, dtype, order):
    file = tmp_path_factory.mktemp("npy") / "x.npy"
    np.save(file, np.arange(np.prod(shape)).reshape(shape).astype(dtype, order))
    assert np.array_equal(load_array(file), np.load(file))
    assert not load_array(file).flags.owndata


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((np.zeros((9, 20)), [0, 1]), "9 in x, 2 in y"),
        (([], []), "no examples"),
        (np.zeros((9, 20)), r"only inputs. Give \(x, y\)"),
        ((np.zeros((9, 2, 2, 2, 2)), np.arange(9) % 2), "A network of your own"),
        ((np.zeros((9, 20), complex), np.arange(9) % 2), "complex"),
        ((np.zeros((2, 20)), [0, None]), "row 2 has no label"),
        ((np.zeros((9, 20)), np.full((9, 2), 0.5)), "use regress"),
        (dict(a=np.zeros((9, 20)), b=np.zeros((9, 20)), y=np.arange(9)), "Which of a, b"),
        (((np.zeros(5), i % 2) for i in count()), "has not ended"),
        ((np.arange(180).reshape(9, 20) * 47 % 101, np.arange(9) % 2), "ids of tokens"),
        (3, "a path, a DataFrame, a pair"),
    ],
)
def test_bad_data_is_explained(data, message, monkeypatch):
    monkeypatch.setattr(reading, "MOST_STREAMED", 100)
    with pytest.raises(UserError, match=message):
        netloupe.check("classify", data)


def test_hugging_face_data_sets():
    hf = pytest.importorskip("datasets")
    x, y = bars(40)
    features = hf.Features(img=hf.Image(), label=hf.ClassLabel(names=["upright", "flat"]))
    images = hf.Dataset.from_dict({"img": list(map(Image.fromarray, x)), "label": y}, features)
    splits = hf.DatasetDict(train=images.select(range(30)), test=images.select(range(30, 40)))
    run = netloupe.train("classify", splits, **QUICK)
    assert np.array_equal(probabilities(run, splits["test"]), probabilities(run, x[30:]))
    for form in (splits, splits["test"].with_format("torch"), splits["test"].to_iterable_dataset()):
        assert run.evaluate(form) == run.evaluate((x[30:], np.array(["upright", "flat"])[y[30:]]))
    texts, moods = zip(*reviews(60), strict=True)
    table = hf.Dataset.from_dict({"text": texts, "label": moods}).class_encode_column("label")
    assert set(netloupe.check("classify", table)["labels"]) == set(moods)
    series = hf.Dataset.from_dict({"x": waves(30)[0], "y": waves(30)[1]})
    assert netloupe.check("classify", series)["samples"][0]["shape"] == [24, 2]


def targets_of(task, data, **settings):
    run = netloupe.train(task, data, **QUICK | dict(epochs=1) | settings)
    request = run.job.request(run._saved.origin.columns, run._saved.origin.format)
    return run, [e.target for e in run.job.recipe.reader.read(open_source(data), request).examples]


def test_numbers_reach_regress_as_they_are():
    x = waves(40)[0]
    y = x[:, 0].round(3).astype(float) * [1e-7, 1000]
    assert targets_of("regress", tensors(x, y[:, 1]))[1] == y[:, 1].tolist()
    run, targets = targets_of("regress", tensors(x, y))
    assert targets == [{"y1": a, "y2": b} for a, b in y.tolist()]
    assert run.evaluate((x, y.tolist())) == run.evaluate({"x": x, "y": y})
    named = pd.DataFrame(y, columns=["small", "large"])
    run = targets_of("regress", (x, named))[0]
    assert list(run.predict(x[:1])[0]["prediction"]) == ["small", "large"]
    assert run.evaluate((x, y)) == run.evaluate((x, named[["large", "small"]]))


def test_flags_and_lists_are_several_labels():
    x = waves(40)[0]
    flags = (x[:, [3, 9, 15], 0] > 0).astype(np.float32)
    lists = [np.flatnonzero(row).tolist() for row in flags]
    for data in ((x, flags), tensors(x, flags), (x, lists)):
        assert targets_of("classify", data)[1] == [list(map(str, row)) for row in lists]
    run, targets = targets_of("classify", (x, pd.DataFrame(flags, columns=list("cab"))))
    words = [sorted("cab"[i] for i in row) for row in lists]
    assert targets == words
    assert run.evaluate((x, flags)) == run.evaluate((x, words))


def test_several_texts_and_long_recordings():
    texts, moods = map(list, zip(*reviews(60), strict=True))
    pairs, frame = [("re", text) for text in texts], pd.DataFrame({"a": "re", "b": texts})
    run = targets_of("classify", (frame, moods))[0]
    assert run.evaluate((pairs, moods)) == run.evaluate((frame[["b", "a"]], moods))
    x = waves(20)[0].reshape(-1, 2)
    run = targets_of("regress", (x, x[:, 0] * x[:, 1]), window=8)[0]
    answers = [result["prediction"] for result in run.predict(x)]
    assert run.evaluate((x, answers))["mae"] < 1e-6
    assert answers[20] == pytest.approx(run.predict([x[:21]])[0]["prediction"], abs=1e-5)
