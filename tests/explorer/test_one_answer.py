"""Every view of every job shows the prediction that `predict` gives for the same raw input.

The stored runs are barely trained, so their decoders often differ from each step's likeliest.
"""

import itertools
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from pages import named, near, open_view, shown
from PIL import Image
from playwright.sync_api import expect

import netloupe
from netloupe.explorer.views import VIEWS
from netloupe.models.decoding import ctc
from netloupe.runs.folder import FORMAT
from netloupe.tasks.forecast import ENDS

STORED = Path(__file__).parents[1] / "runs" / f"format-{FORMAT}"
SAMPLED = {"generate-text": {"seed": 0, "length": 200}}
NO_PREDICTION = {
    *("compare", "responses", "maps", "arithmetic", "filters", "gates", "cell", "curves"),
    *("transfer", "surface", "convolution", "pooling", "sharing", "field", "architectures"),
    "by-hand",
    "errors",  # which has only scores; see test_forecast_errors.py
    "prediction",  # which no built-in job needs; see test_outside.py
    "mistakes",  # whose inputs are its own; see below
}


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def unmarked(tags):
    return [tag if tag == "O" else tag[2:] for tag in tags]


def collapsed(path):
    return "".join(symbol for symbol, _ in itertools.groupby(path) if symbol != "·")


def above_the_view(page, result, explorer):
    if "spans" in result:
        assert texts(page, ".input .span") == [s["text"] + s["label"] for s in result["spans"]]
    elif isinstance(result["prediction"], float):
        (written,) = texts(page, ".input .verdict strong")
        numbers = [float(number) for number in re.findall(r"-?[\d.]+", written)]
        width = result["upper"] - result["lower"]
        assert numbers == near([result[end] for end in ENDS], abs=width / 100)
    elif "probabilities" in result and isinstance(result["prediction"], list):
        (written,) = texts(page, ".input .verdict strong")
        assert re.findall(r"(\w+) \(", written) == result["prediction"]
    elif isinstance(result["prediction"], str) and "seed" not in result:
        assert texts(page, ".input .verdict strong") == [result["prediction"] or "(nothing)"]
        if "probabilities" in result:
            assert f"({result['confidence']:.1%})" in texts(page, ".input .verdict")[0]


def reading(page, result, explorer):
    named(page, "Probabilities").focus()
    for _ in explorer.request("reading")["pieces"]:
        page.keyboard.press("ArrowRight")
    first = page.locator("#tip").inner_text().splitlines()[0]
    assert first == f"{result['prediction']}: {result['confidence']:.1%}"


def signal(page, result, explorer):
    found = explorer.request("signal")
    if "prediction" in found:
        drawn = named(page, "Forecast").evaluate("chart => chart.data.map((trace) => trace.y)")
        middle, lower, upper = ([row[found["column"]] for row in result[end]] for end in ENDS)
        assert (drawn[-1], drawn[0]) in [(middle, upper), (middle, lower + upper)]
    elif "alignment" in found:
        path = [symbol or "·" for symbol in found["alignment"]["path"]]
        assert collapsed(path) == result["prediction"]
        drawn = "".join(named(page, "The transcript").all_text_contents())
        assert "".join(path).replace(" ", "␣").startswith(drawn[:8])
    elif "notes" in found:
        sounding = [
            [key for key, start, steps in sorted(found["notes"]) if start <= step < start + steps]
            for step in range(found["given"], found["frames"])
        ]
        assert sounding == result["prediction"]


def recording(page, result, explorer):
    traces = named(page, "Predictions along the recording").evaluate("chart => chart.data")
    (drawn,) = (trace for trace in traces if trace.get("name") == "predicted")
    expected = result["prediction"]
    last = drawn["y"][drawn["x"].index(explorer.request("recording")["here"])]
    assert last == (expected if isinstance(expected, str) else near(expected))


def film(page, result, explorer):
    if "probabilities" in result:
        expect(named(page, "Verdict so far").locator("span").last).to_have_text(
            result["prediction"]
        )
        last = named(page, result["prediction"]).locator("span").last
        expect(last).to_have_text(f"{result['confidence']:.0%}")


def board(page, result, explorer):
    assert texts(page, ".board .legend span")[1] == f"{result['confidence']:.1%}"


def attention(page, result, explorer):
    written = "".join(texts(page, ".choices button")[:-1]).replace("␣", "")
    assert written == result["prediction"].replace(" ", "")


def beam(page, result, explorer):
    assert texts(page, ".measures strong") == [result["prediction"] or "(nothing)"]


def next_(page, result, explorer):
    assert texts(page, ".running")[-1].endswith(result["prediction"])


def answers_of(explorer, result):
    """The last recurrent layer's answers, which must spell the prediction."""
    layer = explorer.request("about")["sessions"][0]["recurrent"][-1]
    sequence = explorer.request("sequence", {"layer": layer})
    answers = sequence["answers"]
    has_several = "probabilities" in result and isinstance(result["prediction"], list)
    if "seed" in result or "lower" in result or has_several:  # which no one score stands for
        return None
    if sequence["shape"] == "CTC":
        assert collapsed(symbol or "·" for symbol in answers) == result["prediction"]
    elif "hypotheses" in result:
        assert "".join(answers[:-1]).split() == result["prediction"].split()
    else:
        assert answers == (result["prediction"] if "spans" in result else [result["prediction"]])
    return answers


def unrolled(page, result, explorer):
    if answers := answers_of(explorer, result):
        names = unmarked(answers) if "spans" in result else answers
        spelled = [(name.strip() or ("␣" if name else "blank"))[:13] for name in names]
        drawn = [text[:13] for text in texts(page, ".unrolled .answer")]
        assert json.dumps(drawn)[1:-1] in json.dumps(spelled)


def gradients(page, result, explorer):
    if answers := answers_of(explorer, result):
        name = f"“{answers[-1].strip() or '␣'}”" if answers[-1] else "the blank"
        expect(page.get_by_text(f"moves the score of {name}")).to_be_visible()


def why(page, result, explorer):
    row = page.locator("tr:has([aria-pressed=true])")
    expect(row.get_by_role("button")).to_have_text(result["prediction"])
    expect(row.locator("output")).to_have_text(f"{result['confidence']:.1%}")


def invariance(page, result, explorer):
    assert shown(page, "probability 0") == near([result["confidence"]], abs=6e-4)


def pair(page, result, explorer):
    if "spans" in result:
        drawn = named(page, "First answer").locator("span").all_text_contents()
        tags = [tag.replace("·", "O") for tag in drawn if tag]
        assert tags == unmarked(result["prediction"])[: len(tags)] != []
    elif "probabilities" in result and isinstance(result["prediction"], str):
        verdict = f"The first is {result['prediction']} ({result['confidence']:.1%})"
        expect(page.get_by_text(verdict)).to_be_visible()


CHECKS = {
    check.__name__.strip("_"): check
    for check in (
        *(reading, recording, signal, film, board, attention, beam, next_),
        *(unrolled, gradients, why, invariance, pair),
    )
}


def test_each_view_is_checked_or_states_no_prediction():
    assert set(VIEWS) == set(CHECKS) | NO_PREDICTION


def test_every_view_shows_what_predict_gives(stored_run, pair_name, job_data, page, served):
    raw = "one and two" if pair_name == "generate-text" else stored_run.inputs_in(job_data)[-1]
    beats = {"seed": 0, "length": 24 * stored_run.settings.get("beat", 0)}
    settings = beats if pair_name == "generate-music" else SAMPLED.get(pair_name, {})
    result, explorer = stored_run.predict([raw], **settings)[0], stored_run.explore(raw)
    about, address = explorer.request("about")["sessions"][0], served(explorer)
    views = [view["name"] for view in about["views"] if view["name"] in CHECKS]
    assert views
    for view in views:
        is_of_layer = view in ("unrolled", "gradients")
        open_view(page, address, view, **{"layer": about["recurrent"][-1]} if is_of_layer else {})
        above_the_view(page, result, explorer)
        CHECKS[view](page, result, explorer)


def test_a_taggers_views_follow_its_decoder_and_not_each_steps_likeliest(tag_run):
    run, text = netloupe.load(tag_run.path), "leave Shanghai on 1 June"
    inside = run.job.task.tags.index("I-origin")
    run.model.dense.bias.data[inside] += 30  # which no sentence may start with
    tags, explorer = run.predict([text])[0]["prediction"], run.explore(text)
    assert (run.model(*run.encode([text]))[0, 0, 0].argmax(), tags[0]) == (inside, "B-origin")
    assert [step[0][0] for step in explorer.request("pair")["models"][0]["answers"][0]] == tags
    asked = {"layer": "rnn", "step": 0, "gain": 1, "output": "answer"}
    chosen = run.job.task.tags.index("B-origin")
    norms = netloupe.probe.through_time(
        run.model, run.encode([text]), None, lambda y: y[0, 0, 0, chosen]
    )
    torch.testing.assert_close(
        explorer.request("gradients", asked)["states"][0]["powers"], norms["h"].log10()
    )


@pytest.mark.parametrize("seed", range(8))
def test_a_transcripts_alignment_is_the_likeliest_path_that_spells_it(seed):
    random = np.random.default_rng(seed)
    scores, text = random.normal(size=(6, 3)), random.integers(1, 3, seed % 4).tolist()
    paths = itertools.product(range(3), repeat=6)
    spelling = [p for p in paths if [s for s, _ in itertools.groupby(p) if s] == text]
    assert tuple(ctc.alignment(scores, text)) == max(
        spelling, key=lambda p: scores[range(6), p].sum()
    )


def test_a_blank_input_has_no_prediction_here_either(text_run):
    assert "blank" in text_run.predict([" ", "fine"])[0]["error"]
    with pytest.raises(netloupe.UserError, match="blank"):
        text_run.explore().request("input", {"text": " "})


def test_a_second_model_gets_the_picture_and_not_the_firsts_copy(
    image_run, shapes, tmp_path, page, served
):
    settings = {"epochs": 1, "size": 4, "image_size": 4, "quiet": True}
    small = netloupe.train("classify", shapes, out=tmp_path / "small", **settings)
    picture = shapes / "test/cross/0.png"
    explorer = small.explore(Image.open(picture), data=shapes / "test", against=image_run)
    share = image_run.predict([picture])[0]["probabilities"]
    open_view(page, served(explorer), "invariance", example=10)
    assert shown(page, "probability 1") == near([share["cross"]], abs=6e-4)
    found = explorer.request("invariance", {"change": "scale"})
    assert found["models"][1]["probabilities"][10] == near(share[found["label"]], abs=1e-5)
    assert found["models"][1]["accuracy"][10] == near(image_run.evaluate(shapes)["accuracy"])


def test_a_second_model_cuts_a_text_in_its_own_way(text_run, review_table, tmp_path):
    settings = {"epochs": 1, "size": 4, "tokens": "characters", "quiet": True}
    other, both = (
        netloupe.train("classify", review_table, out=tmp_path, **settings),
        ["A, b", "c d"],
    )
    found = text_run.explore(both[0], beside=both[1], against=other).request("pair")["models"][1]
    expected = [pytest.approx(result["probabilities"], abs=1e-5) for result in other.predict(both)]
    assert [verdict["probabilities"] for verdict in found["verdicts"]] == expected


@pytest.mark.parametrize("name", ["image", "text", "tag", "translate", "speech", "go"])
def test_mistakes_are_predicts_and_evaluates(name, request, shapes):
    run = request.getfixturevalue(f"{name}_run")
    stored = netloupe.load(next(STORED.glob(f"{run.job.task.name}-{run.job.kind.name}")))
    data = shapes / "test" if name == "image" else run._saved.origin.data
    explorer = stored.explore(data=data)
    found, scores = explorer.request("mistakes"), stored.evaluate(data)
    assert (found["n"], found["score"]) == (scores["n"], near(scores[stored.job.task.main_metric]))
    for mistake in found["worst"][:3]:
        raw = explorer._sessions[0].raw_example(mistake["example"])
        assert mistake["answer"]["prediction"] == stored.predict([raw])[0]["prediction"]
