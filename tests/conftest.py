import itertools
import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from media_samples import write_captures, write_slides
from samples import WRITER, reversals, reviews, sums, whereabouts, write_shapes, write_table
from signal_samples import (
    tune,
    weekly,
    write_beeps,
    write_midi,
    write_tones,
    write_unipen,
    write_windows,
)
from target_samples import machines, ratings, remarks, with_target
from thorough import is_thorough

import netloupe
from netloupe.demo.bookings import write_bookings
from netloupe.recipes.registry import all_recipes
from netloupe.runs.folder import FORMAT

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run those of thorough.py")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--thorough"):
        config.hook.pytest_deselected(items=[item for item in items if is_thorough(item.name)])
        items[:] = [item for item in items if not is_thorough(item.name)]


@pytest.fixture(autouse=True)
def seeded():
    """A test draws the same numbers whichever process runs it, and after whichever other."""
    torch.manual_seed(0)


@pytest.fixture(autouse=True, scope="module")
def threads(request):
    """Tiny networks gain nothing from a second thread, but the kernels' tests must have it."""
    torch.set_num_threads(2 if request.path.parent.name == "nn" else 1)


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    os.environ["NETLOUPE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """Generated pictures in class folders, with train and test parts."""
    root = tmp_path_factory.mktemp("shapes")
    write_shapes(root / "train", 40)
    write_shapes(root / "test", 10, seed=1)
    return root


@pytest.fixture(scope="session")
def bookings(tmp_path_factory):
    """Generated sentences as CoNLL columns."""
    file = tmp_path_factory.mktemp("text") / "bookings.conll"
    write_bookings(file, 600)
    return file


@pytest.fixture(scope="session")
def image_run(shapes, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "shapes"
    return netloupe.train("classify", shapes, out=out, epochs=6, size=8, quiet=True)


@pytest.fixture(scope="session")
def tag_run(bookings, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "bookings"
    return netloupe.train("tag", bookings, out=out, epochs=15, size=32, batch_size=8, quiet=True)


@pytest.fixture(scope="session")
def review_table(tmp_path_factory):
    return write_table(
        tmp_path_factory.mktemp("text") / "reviews.csv", [("said", "mood"), *reviews(600)]
    )


@pytest.fixture(scope="session")
def text_run(review_table, tmp_path_factory):
    out, settings = tmp_path_factory.mktemp("runs") / "reviews", {"size": 16, "dropout": 0.1}
    return netloupe.train("classify", review_table, out=out, epochs=15, quiet=True, **settings)


JOBS = {
    "classify-image": ("image_run", "shapes"),
    "classify-text": ("text_run", "review_table"),
    "classify-audio": ("tone_run", "tones"),
    "classify-video": ("clip_run", "slides"),
    "classify-sensors": ("sensor_run", "windows"),
    "classify-strokes": ("letter_run", "letter_file"),
    "classify-recording": ("state_run", "state_table"),
    "classify-text-several": ("topic_run", "topic_table"),
    "regress-text": ("rating_run", "rating_table"),  # test_regress.py has its other modalities
    "regress-recording": ("load_run", "load_table"),
    "tag-text": ("tag_run", "bookings"),
    "translate-text": ("translate_run", "reversal_table"),
    "translate-image": ("caption_run", "caption_table"),
    "translate-video": ("story_run", "slide_table"),
    "transcribe-audio": ("speech_run", "beep_table"),
    "transcribe-strokes": ("word_run", "word_file"),
    "forecast-series": ("forecast_run", "sales"),
    "generate-music": ("music_run", "tunes"),
    "generate-text": ("generate_run", "sums_file"),
    "play-go": ("go_run", "captures"),
}


PAIRS = [f"{r.task.name}-{r.modality.name}" for r in all_recipes() if r.task.name != "regress"]


@pytest.fixture(params=list(dict.fromkeys([*PAIRS, *JOBS])))
def pair_name(request):
    return request.param


@pytest.fixture
def job(request, pair_name):
    """A trained run and its data, for every pair of task and kind."""
    return tuple(map(request.getfixturevalue, JOBS[pair_name]))


@pytest.fixture
def job_data(request, pair_name):
    return request.getfixturevalue(JOBS[pair_name][1])


@pytest.fixture
def job_options(pair_name):
    """What `train` must be told to read the job's data."""
    return {"window": 8} if pair_name.endswith("recording") else {}


@pytest.fixture
def stored_run(pair_name):
    return netloupe.load(Path(__file__).parent / "runs" / f"format-{FORMAT}" / pair_name)


def trained(task, data, **settings):
    return netloupe.train(task, data, out=data.with_suffix(".run"), quiet=True, **settings)


@pytest.fixture(scope="session")
def reversal_table(tmp_path_factory):
    file = tmp_path_factory.mktemp("text") / "digits.csv"
    return write_table(file, [("de", "en"), *reversals(600)])


@pytest.fixture(scope="session")
def translate_run(reversal_table):
    return trained("translate", reversal_table, epochs=10, **WRITER)


@pytest.fixture(scope="session")
def question_table(tmp_path_factory):
    file = tmp_path_factory.mktemp("text") / "questions.csv"
    return write_table(file, [("context", "question", "answer"), *whereabouts(400)])


@pytest.fixture(scope="session")
def question_run(question_table):
    return trained("translate", question_table, epochs=8, **WRITER)


@pytest.fixture(scope="session")
def caption_table(tmp_path_factory):
    root = tmp_path_factory.mktemp("captions")
    paths = sorted(write_shapes(root / "pictures", 40).glob("*/*.png"))
    rows = [(path.relative_to(root), f"a {path.parent.name} on grey") for path in paths]
    return write_table(root / "captions.csv", [("picture", "said"), *rows])


@pytest.fixture(scope="session")
def caption_run(caption_table):
    return trained("translate", caption_table, epochs=10, size=8, layers=1, dropout=0)


@pytest.fixture(scope="session")
def sums_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("text") / "sums.txt"
    file.write_text("".join(f"{line}\n" for line in sums(800)))
    return file


@pytest.fixture(scope="session")
def generate_run(sums_file):
    settings = {"size": 48, "layers": 1, "learning_rate": 0.02, "dropout": 0, "window": 32}
    return trained("generate", sums_file, epochs=20, batch_size=8, length=40, **settings)


@pytest.fixture(scope="session")
def real_data():
    if "NETLOUPE_DATA" not in os.environ:
        pytest.skip("set NETLOUPE_DATA to the folder of real data sets (see docs/figures.md)")
    return Path(os.environ["NETLOUPE_DATA"])


@pytest.fixture(scope="session")
def tones(tmp_path_factory):
    return write_tones(tmp_path_factory.mktemp("sound") / "tones", 20)


@pytest.fixture(scope="session")
def tone_run(tones):
    return trained("classify", tones, epochs=5, size=16)


@pytest.fixture(scope="session")
def beep_table(tmp_path_factory):
    return write_beeps(tmp_path_factory.mktemp("sound"), 80)


@pytest.fixture(scope="session")
def speech_run(beep_table):
    settings = {"size": 32, "layers": 1, "learning_rate": 0.01, "augment": "none", "dropout": 0}
    return trained("transcribe", beep_table, epochs=12, **settings)


@pytest.fixture(scope="session")
def letter_file(tmp_path_factory):
    return write_unipen(tmp_path_factory.mktemp("ink") / "letters.dat", "lvz" * 30)


@pytest.fixture(scope="session")
def letter_run(letter_file):
    return trained("classify", letter_file, epochs=6, size=16, model="cnn")


@pytest.fixture(scope="session")
def word_file(tmp_path_factory):
    words = ["".join(word) for n in (2, 3) for word in itertools.product("lvz", repeat=n)]
    return write_unipen(tmp_path_factory.mktemp("ink") / "words.dat", words * 3)


@pytest.fixture(scope="session")
def word_run(word_file):
    return trained("transcribe", word_file, epochs=8, size=32, layers=1, learning_rate=0.01)


@pytest.fixture(scope="session")
def windows(tmp_path_factory):
    return write_windows(tmp_path_factory.mktemp("sensors") / "windows", 20)


@pytest.fixture(scope="session")
def sensor_run(windows):
    return trained("classify", windows, epochs=10, size=16)


@pytest.fixture(scope="session")
def sales(tmp_path_factory):
    rows = [("day", "sales", "heat"), *weekly(700)]
    return write_table(tmp_path_factory.mktemp("series") / "sales.csv", rows)


@pytest.fixture(scope="session")
def forecast_run(sales):
    return trained("forecast", sales, horizon=3, epochs=10, learning_rate=0.005)


@pytest.fixture(scope="session")
def tunes(tmp_path_factory):
    (root := tmp_path_factory.mktemp("music") / "tunes").mkdir()
    for i in range(30):
        write_midi(root / f"{i}.MID", tune(60 + i % 2, 4 + i // 2))
    return root


@pytest.fixture(scope="session")
def music_run(tunes):
    settings = {"size": 32, "embedding": 32, "learning_rate": 0.01, "augment": "none", "dropout": 0}
    return trained("generate", tunes, epochs=30, batch_size=4, length=8, **settings)


@pytest.fixture(scope="session")
def slides(tmp_path_factory):
    return write_slides(tmp_path_factory.mktemp("video") / "slides", 16)


@pytest.fixture(scope="session")
def clip_run(slides):
    return trained("classify", slides, epochs=6, size=32, frames=6)


@pytest.fixture(scope="session")
def slide_table(slides):
    rows = [(p.relative_to(slides.parent), f"{p.parent.name}ward") for p in slides.glob("*/*")]
    return write_table(slides.parent / "said.csv", [("clip", "caption"), *sorted(rows)])


@pytest.fixture(scope="session")
def story_run(slide_table):
    return trained("translate", slide_table, epochs=20, size=64, frames=4, muon=False)


@pytest.fixture(scope="session")
def captures(tmp_path_factory):
    return write_captures(tmp_path_factory.mktemp("go") / "captures", 100)


@pytest.fixture(scope="session")
def go_run(captures):
    return trained("play", captures, epochs=8, size=16, layers=1, batch_size=8, learning_rate=0.004)


@pytest.fixture(scope="session")
def rating_table(tmp_path_factory):
    file = tmp_path_factory.mktemp("text") / "ratings.csv"
    return write_table(file, [("review", "stars"), *ratings(500)])


@pytest.fixture(scope="session")
def rating_run(rating_table):
    return trained("regress", rating_table, epochs=12, size=16, embedding=16, dropout=0)


@pytest.fixture(scope="session")
def topic_table(tmp_path_factory):
    file = tmp_path_factory.mktemp("text") / "topics.csv"
    return write_table(file, [("text", "labels"), *remarks(400)])


@pytest.fixture(scope="session")
def topic_run(topic_table):
    return trained("classify", topic_table, epochs=10, size=16, embedding=16, dropout=0)


@pytest.fixture(scope="session")
def load_table(tmp_path_factory):
    return write_table(
        tmp_path_factory.mktemp("rows") / "load.csv", with_target(machines(6), "load")
    )


@pytest.fixture(scope="session")
def load_run(load_table):
    return trained("regress", load_table, window=8, epochs=8, size=16)


@pytest.fixture(scope="session")
def state_table(tmp_path_factory):
    file = tmp_path_factory.mktemp("rows") / "states.csv"
    return write_table(file, with_target(machines(6), "state"))


@pytest.fixture(scope="session")
def state_run(state_table):
    return trained("classify", state_table, window=8, epochs=4, size=16)
