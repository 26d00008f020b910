import math

import pytest
import torch
from pages import choose, named, near, number, open_view, point, settle, shown, tip
from playwright.sync_api import expect

import netloupe
from netloupe import probe

STORY = "Ana went to the hall. Li went to the attic. Where is Li?"


def saved(run, folder, input):
    return run.explore(input).save(folder / "page.html").as_uri()


@pytest.mark.parametrize("name", ["translate_run", "question_run", "caption_run", "generate_run"])
@pytest.mark.usefixtures("coarse_surface")
def test_every_view_of_a_writer_opens(name, request, page, served):
    explorer = request.getfixturevalue(name).explore()
    address = served(explorer)
    views = [view["name"] for view in explorer.request("about")["sessions"][0]["views"]]
    assert {"gates", "curves", "gradients"} < set(views)
    for view in views:
        open_view(page, address, view)
        expect(page.locator("main .card").first).to_be_visible()


def test_attention_on_the_page_is_the_models(translate_run, page, tmp_path):
    text, subwords = "eins zwei drei", translate_run.job.task.subwords
    said = torch.tensor([[1, *subwords.encode(["three two one"])[0]]])
    weights = probe.attended(translate_run.model, *translate_run.encode([text]), said, [4])
    weights = weights["attention.0"][0]
    open_view(page, saved(translate_run, tmp_path, text), "attention")
    for head, wanted in (("mean", weights.mean(0)), (2, weights[2])):
        choose(page, "Head", head)
        for step, word in enumerate(["three", "two", "one"]):
            point(page, word, (1, 3), 0, 2)
            assert tip(page)[1] == near(wanted[step, 2], abs=1e-3)
    named(page, "Token 2: two").click()
    expect(page.get_by_text("What “two” looked at")).to_be_visible()


def test_the_answer_is_copied_from_where_it_stands(question_run):
    found = question_run.explore(STORY).request("attention")
    copying = found["layers"][-1]["weights"][0, 0]
    assert found["output"][0] == found["source"][copying.argmax()] == " attic"


def test_the_beams_marked_path_is_the_prediction(translate_run, page, tmp_path):
    open_view(page, saved(translate_run, tmp_path, "vier null fünf eins"), "beam")
    for width in (5, 2):
        choose(page, "Beam", width)
        result = translate_run.predict(["vier null fünf eins"], beam=width)[0]
        totals = [hypothesis["log_probability"] for hypothesis in result["hypotheses"]]
        assert shown(page, "total") == pytest.approx(totals, abs=0.006)
        won = page.locator(".search .won text:not(.share)").all_text_contents()
        assert won == [*result["prediction"].split(), "⟨end⟩"]
        captions = page.locator(".search .share").evaluate_all(
            "all => all.map((t) => [+t.getAttribute('x'), +t.getAttribute('y'), t.textContent])"
        )
        downward = [(x, -number(text.split("·")[1])) for x, _, text in sorted(captions)]
        assert downward == sorted(downward)


def test_each_layer_has_its_own_tokens(translate_run):
    page = translate_run.explore("eins zwei")
    found = [
        page.request("sequence", {"layer": f"{n}.0.rnn"}) for n in ("encoder.layers", "decoder")
    ]
    assert [layer["tokens"] for layer in found] == [[" eins", " zwei"], ["⟨start⟩", " two", " one"]]
    assert found[1]["answers"] == [" two", " one", "⟨end⟩"]


def test_the_next_tokens_and_the_surprise_are_the_models(generate_run, page, tmp_path):
    text = "two and one make three.\n<b>"
    tokens, lengths = generate_run.encode([text])
    scores = generate_run.model(tokens, lengths)[0].detach()
    open_view(page, saved(generate_run, tmp_path, text), "next")
    words = page.locator(".running.choosable span")
    assert "".join(words.all_text_contents()).replace("↵", "") == text
    words.nth(8).click()
    settle(page)
    nats = -scores[8].log_softmax(0)[tokens[0, 9]]
    assert f"{nats:.2f} nats" in page.locator("#tip").inner_text()
    assert nats == pytest.approx(math.log(3), abs=0.5)
    for temperature in (0.5, 2):
        choose(page, "Temperature", temperature)
        assert shown(page, "share") == near(
            (scores[8] / temperature).softmax(0).topk(10)[0], abs=1e-3
        )
    written = generate_run.predict([text], temperature=2, seed=0, length=200)[0]["prediction"]
    assert page.locator(".running").last.text_content() == text + written


def test_a_text_cnns_maps_lie_along_its_words(review_table, page, tmp_path):
    options = {"model": "cnn", "size": 8, "layers": 2, "epochs": 1, "quiet": True}
    run = netloupe.train("classify", review_table, out=tmp_path / "run", **options)
    maps = netloupe.trace(run.model, *run.encode(["it is not dull"]))[
        "pooling.convolutions.1"
    ].output
    open_view(page, saved(run, tmp_path, "it is not dull"), "responses")
    peaks = maps[0].relu().amax(1).sort(descending=True).values
    assert shown(page, "peak") == near(peaks, abs=0.02 * float(peaks[0]))
