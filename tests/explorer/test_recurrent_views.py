"""The views of a recurrent model in a real browser, served and saved, against PyTorch."""

import copy
from types import SimpleNamespace

import own_cells
import pytest
import torch
from pages import assert_grid, choose, named, near, number, open_view, point, settle, shown, tip
from playwright.sync_api import expect
from torch import nn

import netloupe
from netloupe import probe
from netloupe.nn import Cell, Recurrent, cells

FIRST, SECOND = "leave Shanghai on 1 June", "arrive in Shanghai on 1 June"


@pytest.fixture(scope="module")
def compared(bookings, tmp_path_factory):
    out, settings = tmp_path_factory.mktemp("compared"), {"epochs": 3, "size": 8, "quiet": True}
    return netloupe.compare(
        "tag", bookings, cells=["lstm"], models=["feedforward"], out=out, **settings
    )


@pytest.fixture(scope="module", params=["served", "file"])
def site(request, serve, tag_run, compared, bookings, tmp_path_factory):
    options = {"beside": SECOND, "against": str(compared.runs[1].path), "data": str(bookings)}
    explorer = tag_run.explore(FIRST, **options)
    if request.param == "served":
        flags = [f"--{name}={value}" for name, value in options.items()]
        address = serve("explore", str(tag_run.path), "--input", FIRST, *flags)
    else:
        address = explorer.save(tmp_path_factory.mktemp("pages") / "page.html").as_uri()
    gates = netloupe.trace(tag_run.model, *tag_run.encode([FIRST]))["rnn"].gates
    return SimpleNamespace(
        address=address,
        saved=request.param == "file",
        gates={name: values[:, 0] for name, values in gates.items()},
        examples=explorer._sessions[0].examples,
    )


def is_painted(lane):
    return lane.locator("canvas").first.evaluate(
        "c => new Set(new Uint32Array(c.getContext('2d').getImageData(0, 0, c.width, c.height)"
        ".data.buffer)).size > 3"
    )


def test_gates_sort_colour_the_words_and_find_their_examples(page, site, tag_run):
    open_view(page, site.address, "gates")
    expect(page.locator(".tagged .span")).to_have_text(["Shanghaiorigin", "1 Junedeparture_date"])
    for direction, name in enumerate(["forward →", "← backward"]):
        choose(page, "Pass", name)
        for gate, values in site.gates.items():
            point(page, f"{gate} at each step", (32, 5), 5, 1)
            assert tip(page) == (
                f"{gate}, unit 5, at “Shanghai”",
                near(values[direction, 1, 5], rel=1e-3),
            )
            assert is_painted(named(page, f"{gate} at each step"))
    named(page, "h at each step").press("ArrowRight")
    expect(page.locator("#tip")).to_contain_text("unit 5, at “on”")

    choose(page, "Gate", "forget")
    choose(page, "Step width", "48 px")
    forget = site.gates["forget"][1]
    slowness = -forget.diff(dim=0).var(0, correction=0) / forget.var(0, correction=0)
    firsts = {"mean": forget.mean(0), "variation": forget.var(0), "slowness": slowness}
    for order, scores in firsts.items():
        choose(page, "Sort units by", order)
        point(page, "forget at each step", (32, 5), 0, 0)
        assert tip(page)[0] == f"forget, unit {scores.argmax()}, at “leave”"
    choose(page, "Unit", 3)
    choose(page, "Sort units by", "likeness to this unit")
    point(page, "c at each step", (32, 5), 0, 0, click=True)
    expect(page.get_by_text("Coloured by c, unit 3")).to_be_visible()
    settle(page)
    assert "background" in named(page, "The input").locator("span").first.get_attribute("style")
    sampled = [example.input.words for example in site.examples]
    states = netloupe.trace(tag_run.model, *tag_run.encode(sampled))["rnn"].gates["c"][1, :, :, 3]
    peaks = states.masked_fill(states == 0, -99).amax(1).topk(5).values
    assert shown(page, "peak") == near(peaks, rel=1e-3, abs=0.05 * site.saved)


def test_the_cell_steps_through_time_with_its_values(page, site):
    open_view(page, site.address, "cell")
    choose(page, "Unit", 2)
    point(page, "Input", (1, 5), 0, 3, click=True)
    for name, values in site.gates.items():
        assert shown(page, name) == near([values[0, 3, 2]], rel=1e-3)
    drawn = page.locator('[data-name="forget"] .value').text_content()
    assert number(drawn) == near(site.gates["forget"][0, 3, 2], abs=0.006)
    assert_grid(page, "c of each unit", site.gates["c"][0, 3][None])
    choose(page, "Pass", "← backward")
    named(page, "Step").press("Home")
    named(page, "Step on").click()
    point(page, "h of each unit", (1, 32), 0, 9, click=True)
    settle(page)
    assert shown(page, "h") == near([site.gates["h"][1, 3, 9]], rel=1e-3)


def test_the_unrolled_network_in_each_shape(page, site):
    open_view(page, site.address, "unrolled")
    answers, picture = page.locator(".unrolled .answer"), named(page, "The unrolled network")
    expect(answers).to_have_text(["O", "origin", "O", "departure_date", "departure_date"])

    def lit_by_the_second_answer():
        picture.locator("g", has=answers.page.locator(".answer")).nth(1).hover()
        return picture.locator("g:not(.faint) .state").count()

    assert lit_by_the_second_answer() == 2 + 4
    for label, value in {"Direction": "forward", "Layers": 3, "Input": "one-hot"}.items():
        choose(page, label, value)
    assert lit_by_the_second_answer() == 3 * 2
    choose(page, "Fed back", "the output (Jordan)")
    assert lit_by_the_second_answer() == 3 * 2 * 2
    for shape, count in {"many to one": 1, "CTC": 8, "encoder and decoder": 4}.items():
        choose(page, "Shape", shape)
        expect(answers).to_have_count(count)
    named(page, "Step").press("Home")
    expect(picture.locator("g:not(.faint) .state")).to_have_count(3 * 2)


def test_two_sentences_part_only_in_the_model_with_a_memory(page, site, tag_run):
    open_view(page, site.address, "pair")
    assert shown(page, "changed") == [3, 0]
    other = netloupe.trace(tag_run.model, *tag_run.encode([SECOND]))
    point(page, "Distance in rnn, forward", (1, 6), 0, 2)
    assert tip(page)[1] == near(
        (other["rnn"].gates["h"][0, 0, 2] - site.gates["h"][0, 1]).norm(), rel=1e-3
    )
    point(page, "Distance in hidden", (1, 6), 0, 2)
    assert tip(page)[1] == 0
    named(page, "Second answer").first.hover(position={"x": 2.5 * 76, "y": 9})
    share = other[""].output[0, 2, 0].softmax(0).max()
    expect(page.locator("#tip")).to_contain_text(f"B-destination: {share:.1%}")
    ours, theirs = site.gates["h"][:, 1:], other["rnn"].gates["h"][:, 0, 2:]
    peaks = (theirs - ours).abs().amax(1)
    assert list(map(abs, shown(page, "difference"))) == near(peaks.flatten().topk(8)[0], rel=1e-2)
    direction, unit = divmod(int(peaks.argmax()), 32)
    page.get_by_role("link", name=f"unit {unit}", exact=True).first.click()
    expect(page.get_by_text(f"Coloured by h, unit {unit}")).to_be_visible()
    expect(named(page, "Pass").get_by_role("button").nth(direction)).to_have_attribute(
        "aria-pressed", "true"
    )
    page.locator(".timeline").scroll_into_view_if_needed()
    expect(named(page, "h at each step")).to_be_in_viewport(ratio=0.99)
    page.go_back()
    expect(named(page, "The other sentence")).to_be_editable(editable=not site.saved)
    if not site.saved:
        named(page, "The other sentence").fill("leave Shanghai on 2 June")
        page.get_by_role("button", name="Compare").click()
        expect(page.locator("output[name=changed]").first).to_have_text("0")


def test_gradients_and_the_spectrum(page, site, tag_run):
    def gradient(t):
        point(page, "Gradient at each step", (1, 5), 0, t)
        return number(page.locator("#tip").inner_text().splitlines()[0].rpartition(": ")[2])

    open_view(page, site.address, "gradients")
    x = tag_run.encode([FIRST])
    tag = tag_run.model(*x)[0, 4].argmax()
    choose(page, "Recurrent weights", "× 4")
    expected = probe.through_time(tag_run.model, x, output=lambda y: y[0, 4, 0, tag], gain=4)
    assert gradient(1) == near(expected["h"][0, 1], rel=1e-2)
    radius = torch.linalg.eigvals(tag_run.model.rnn.weight_f_l0[:, :32].detach()).abs().max()
    assert shown(page, "radius f") == near([4 * radius], rel=1e-2)
    choose(page, "Recurrent weights", "× 1")
    choose(page, "At step", 2)
    choose(page, "Pass", "← backward")
    expected = probe.through_time(tag_run.model, x, output=lambda y: y[0, 2].max())
    assert [gradient(1), gradient(4)] == near([0, expected["h"][1, 4]], rel=1e-2)
    choose(page, "Output", "all units")
    assert gradient(int(named(page, "At step").get_attribute("aria-valuetext"))) >= 32**0.5 - 0.01

    choose(page, "Spectral radius", 2)
    choose(page, "Bias of the gate that keeps", 5)
    expect(page.locator(".js-plotly-plot")).to_have_count(1)
    drawn = named(page, "Gradient of each cell").evaluate("c => c.data.map((d) => d.y.at(-1))")
    assert drawn[::2] == near(
        [probe.fading(cells.elman, 2, 0)[0], probe.fading(cells.lstm, 2, 5)[0]], rel=1e-4
    )


def test_the_runs_own_error_surface(page, site, tag_run):
    open_view(page, site.address, "surface")
    explorer = tag_run.explore(data=tag_run._saved.origin.data)
    found, plan = explorer.request("surface"), named(page, "The loss from above").first
    plan.hover(position={"x": 2, "y": 2})
    assert tip(page) == ("gain 0, bias shift 3", near(found["losses"][0, 0], rel=1e-3))
    if not site.saved:
        plan.click(position={"x": 2, "y": 2})
    named(page, "Learning rate").first.press("Home")
    settle(page)
    start = {} if site.saved else {"start": [0, 3]}
    path = explorer.request("descent", {"rate": 0.1, "clip": 0.3, **start})
    assert shown(page, "own with clipping") == near(path["losses"][-1:], rel=1e-3)
    named(page, "Gradient norm").scroll_into_view_if_needed()
    page.wait_for_function("document.querySelector('[aria-label=\"Gradient norm\"]').data")
    clipped = named(page, "Gradient norm").evaluate("chart => chart.data[1].y")
    assert clipped == [norm for norm in tag_run.history["steps"]["gradient_norm"] if norm > 1]


def test_the_cliff_of_one_unit(page, lessons):
    open_view(page, lessons, "surface")
    assert shown(page, "unit with clipping")[0] < 0.01 < shown(page, "unit without clipping")[0]
    for label, value in {
        "Learning rate": 0.1,
        "Clip the norm at": 0.1,
        "Turn the relief": "45°",
    }.items():
        choose(page, label, value)
    named(page, "The loss from above").click(position={"x": 0.5, "y": 0.5})
    settle(page)
    for name, clip in (("without", 0), ("with", 0.1)):
        path = probe.descend(probe.one_unit_loss, (3.6, -1.3), 0.1, clip)
        assert shown(page, f"unit {name} clipping") == near(path.losses[-1:], rel=1e-3)
    named(page, "Step on the unit surface").press("Home")
    assert shown(page, "unit with clipping") == near(path.losses[:1], rel=1e-3)


@pytest.mark.parametrize("name", ["gru_original", "gru", "lstm"])
def test_a_cell_by_hand(page, lessons, name):
    open_view(page, lessons, "by-hand")
    choose(page, "Cell", name)
    memory = "c" if name == "lstm" else "h"
    assert shown(page, memory)[:4] == [0.76] * 4  # written, and then kept
    named(page, "Step on").click()
    gates = ["forget", "input", "output"] if name == "lstm" else ["reset", "update"]
    for label, value in zip(
        ["Input x", *(f"{g} gate" for g in gates)], ["-1.5", "0.4", "0.7", "0.9"], strict=False
    ):
        named(page, label).fill(value)
    named(page, "Step on").click()
    page.get_by_role("button", name="add", exact=True).click()
    page.wait_for_url("**t=2**")
    page.reload()
    settle(page)
    settings = {key: shown(page, key) for key in ("x", *gates)}
    assert settings["x"][1] == -1.5
    for state, values in probe.by_hand(cells.BY_NAME[name], settings).items():
        assert shown(page, state) == near(values, abs=0.006)
        assert shown(page, f"{state} now") == near([values[2]], abs=0.006)
    expect(page.locator(".worked math")).to_have_count(6 if name == "lstm" else 4)
    formula = page.locator(".worked tr", has=page.locator(f'[name="{memory} now"]')).locator("td")
    sum, value = formula.last.inner_text().translate({0x2212: "-", 0xD7: "*"}).split(" = ")
    assert eval(sum) == pytest.approx(float(value), abs=0.02)


OVERLAPS = """() => {
  const parts = document.querySelectorAll(".diagram :is(.layer, .operation)");
  const boxes = [...parts].map((part) => part.getBoundingClientRect());
  const meet = (a, b) =>
    a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  return boxes.filter((a, i) => boxes.slice(0, i).some((b) => meet(a, b))).length;
}"""


def test_the_lesson_draws_all_six_cells(page, lessons):
    open_view(page, lessons, "cell")
    expect(named(page, "Diagram of gru_original")).to_be_visible()
    layers = {"elman": 1, "jordan": 2, "lstm": 4, "peephole": 4, "gru": 4, "gru_original": 3}
    for name, count in layers.items():
        choose(page, "Cell", name)
        expect(page.locator(".diagram .layer")).to_have_count(count)
        expect(page.locator(".lead.peephole")).to_have_count(3 * (name == "peephole"))
        assert page.evaluate(OVERLAPS) == 0
    layer, x = probe.latch(cells.gru_original)
    assert shown(page, "h") == near([layer(x)[0][1, 0, 0].item()], rel=1e-3)


def test_ones_own_cells_are_drawn_from_their_definitions(page, tmp_path):
    own = {name: c for name, c in vars(own_cells).items() if isinstance(c, Cell)}

    class All(nn.ModuleDict):
        def forward(self, x):
            return [layer(x)[0] for layer in self.values()]

    model, x = All({name: Recurrent(c, 4, 4, 2) for name, c in own.items()}), torch.randn(70, 1, 4)
    open_view(
        page,
        netloupe.explore(model, x).view("cell").save(tmp_path / "page.html").as_uri(),
        "cell",
        t=66,
    )
    for name, cell in own.items():
        choose(page, "Layer", name)
        choose(page, "Pass", "layer 2")
        assert page.evaluate(OVERLAPS) == 0
        assert shown(page, cell.output) == near([model[name](x)[0][66, 0, 0].item()], rel=1e-3)


def test_a_long_trace_draws_only_what_is_on_screen(page, tmp_path):
    layer, x = nn.GRU(2, 64), torch.randn(5000, 1, 2)
    explorer = netloupe.explore(copy.deepcopy(layer), x).view("gates")
    open_view(page, explorer.save(tmp_path / "page.html").as_uri(), "gates")
    page.locator(".timeline").evaluate("node => node.scrollTo(1e6, 1e6)")
    point(page, "h at each step", (64, 5000), 63, 4990)
    assert tip(page) == (
        "h, unit 63, at step 4990",
        near(layer(x)[0][4990, 0, 63].item(), abs=0.01),
    )
    assert page.locator(".timeline .lane canvas").count() <= 24  # of 316


def test_compared_runs_and_a_findings_link(page, compared, tmp_path):
    page.goto(compared.explore().view("compare").save(tmp_path / "page.html").as_uri())
    choose(page, "Against", "epoch")
    rows = compared.table
    for key in ("score", "parameters"):
        assert shown(page, key) == near([row[key] for row in rows], abs=1e-4)
    expect(page.locator(".js-plotly-plot")).to_have_count(2)
    curve = named(page, "validation f1").evaluate("chart => chart.data[1].y")
    assert curve == [point["f1"] for point in rows[1]["curve"]]

    explorer = netloupe.explore(nn.LSTM(4, 16), 1000 * torch.randn(60, 1, 4))
    page.goto(explorer.save(tmp_path / "faulty.html").as_uri())
    page.locator(".findings li", has_text="Saturated").get_by_role("link").click()
    gate = next(f for f in explorer.findings() if f.kind == "saturated").link["gate"]
    expect(named(page, "Gate")).to_have_value(gate)


@pytest.mark.parametrize("how", ["served", "file"])
def test_a_verdict_forms_word_by_word(page, served, text_run, review_table, tmp_path, how):
    def share(text):
        return torch.tensor(text_run.predict([text])[0]["probabilities"]["bad"]).double()

    words, explorer = (
        ["it", "is", "not", "great"],
        text_run.explore("it is not great", data=review_table),
    )
    if how == "served":
        address = served(text_run.explore(" ".join(words)))
    else:
        address = explorer.save(tmp_path / "page.html").as_uri()
    open_view(page, address, "reading")
    expect(page.locator(".verdict strong")).to_have_text("bad")
    point(page, "Probabilities", (1, 4), 0, 2)
    expect(page.locator("#tip")).to_contain_text(f"bad: {share('it is not'):.1%}")
    choose(page, "Class", "good")
    page.locator(".passage span", has_text="not").hover()
    assert tip(page)[1] == near(
        share("it is great").logit() - share("it is not great").logit(), rel=2e-3
    )
    for view in page.get_by_role("navigation").get_by_role("link").all():
        view.click()
        settle(page)
        expect(page.get_by_role("alert")).to_have_count(0)


@pytest.mark.parametrize(("index", "name"), [(3, "layer 2 ← backward"), (0, "layer 1 forward →")])
def test_one_units_gradient_is_that_of_the_chosen_pass(page, served, index, name):
    layer, x = nn.RNN(3, 4, 2, bidirectional=True), torch.randn(6, 1, 3)
    open_view(page, served(netloupe.explore(layer, x)), "gradients", output="unit", unit=2)
    choose(page, "Pass", name)
    last, before = (0, 1) if index % 2 else (5, 4)
    state = netloupe.trace(layer, x)[""].gates["h"][index, 0, last, 2]
    weights = layer.weight_hh_l1_reverse if index else layer.weight_hh_l0
    for step, expected in ((last, 1), (before, ((1 - state**2) * weights[2]).norm().item())):
        point(page, "Gradient at each step", (1, 6), 0, step)
        assert tip(page)[1] == pytest.approx(expected, rel=1e-2)
