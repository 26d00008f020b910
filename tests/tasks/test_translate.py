import itertools
import json
import random

import pytest
import sacrebleu
import torch
from samples import WRITER, reversals, whereabouts, write_table

import netloupe
from netloupe.models.decoding.beam import beam_search
from netloupe.models.encoders.recurrent import RecurrentEncoder
from netloupe.models.encoders.words import WordEncoder
from netloupe.models.seq2seq import Seq2Seq
from netloupe.nn import Recurrent, cells
from netloupe.tasks.text_metrics import tokenisation_for

SMALL = {**WRITER, "quiet": True}


def said(run, inputs, **settings):
    return [result["prediction"] for result in run.predict(inputs, **settings)]


def random_translator(cell, copy):
    def layer(**options):
        return [Recurrent(cell, 8, 8, batch_first=True, **options) for _ in range(2)]

    encoder = RecurrentEncoder(WordEncoder(4, 8), layer(bidirectional=True), 0)
    model = Seq2Seq(encoder, layer(), 4, 0, attention=True, copy=copy).eval()
    model.embedding.weight.data *= 4
    return model


def log_probability(model, source, tokens):
    """Of the tokens and their end, 1, read all at once."""
    shown = torch.tensor([[1, *tokens]]), torch.tensor([len(tokens) + 1])
    with torch.no_grad():
        scores = model(source[None], torch.tensor([len(source)]), *shown)[0].log_softmax(-1)
    return float(scores[range(len(tokens) + 1), [*tokens, 1]].sum())


@pytest.mark.parametrize(("cell", "copy"), [("lstm", False), ("gru", True), ("jordan", False)])
def test_a_wide_beam_is_a_full_search_and_a_beam_of_one_is_greedy(cell, copy):
    model = random_translator(cells.BY_NAME[cell], copy)
    sources, lengths = torch.randint(4, (3, 5, 1)), torch.tensor([5, 2, 3])
    with torch.no_grad():
        memory = model.encode(sources, lengths)
    allowed, limits = torch.tensor([False, True, True, True]), torch.tensor([3, 4, 2])
    wide, narrow = (beam_search(model, memory, n, 1, limits, allowed) for n in (40, 1))
    for row, limit in enumerate(limits.tolist()):
        source = sources[row, : lengths[row]]
        outputs = [o for n in range(limit + 1) for o in itertools.product([2, 3], repeat=n)]
        totals = {output: log_probability(model, source, output) for output in outputs}
        found = {tuple(h.tokens): h.log_probability for h in wide[row]}
        assert found == pytest.approx(totals, abs=1e-4)
        assert tuple(wide[row][0].tokens) == max(totals, key=lambda o: totals[o] / (len(o) + 1))
        greedy = []
        while len(greedy) < limit:
            shown = torch.tensor([[1, *greedy]]), torch.tensor([len(greedy) + 1])
            scores = model(source[None], lengths[row, None], *shown)[0, -1, 1:]
            if not scores.argmax():
                break
            greedy.append(1 + int(scores.argmax()))
        assert narrow[row][0].tokens == greedy


def test_the_scores_are_sacrebleus(translate_run, tmp_path):
    rows = [(source, target.replace("one", "One,")) for source, target in reversals(50, seed=1)]
    scores = translate_run.evaluate(write_table(tmp_path / "test.csv", [("de", "en"), *rows]))
    texts, truths = said(translate_run, [row[0] for row in rows]), [row[1] for row in rows]
    assert 10 < scores["bleu"] == pytest.approx(sacrebleu.corpus_bleu(texts, [truths]).score)
    assert scores["chrf"] == pytest.approx(sacrebleu.corpus_chrf(texts, [truths]).score)
    assert scores["exact"] == sum(map(str.__eq__, texts, truths)) / 50 < 0.6
    assert "case:mixed|eff:no|tok:13a" in scores["signature"]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Zwei Männer.", "13a"),
        ("12 + 3", "13a"),
        ("两个 Python 程序员在写很长的程序。", "zh"),
        ("二人の男が走っている。", "char"),
        ("ผู้ชายสองคน", "char"),
        ("दो आदमी दौड़ रहे हैं।", "intl"),
    ],
)
def test_bleus_tokenisation_suits_the_script(text, name):
    assert tokenisation_for([text]) == name


def test_chinese_comes_out_without_spaces_from_aligned_files(tmp_path):
    rows = reversals(600, words="零一二三四五", joint="")
    for name, side in zip(("a.de", "a.zh"), zip(*rows, strict=True), strict=True):
        (tmp_path / name).write_text("\n".join(side), "utf-8")
    data, options = f"{tmp_path}/a.de,{tmp_path}/a.zh", {"tokens": "subwords", "vocabulary": 20}
    netloupe.train("translate", data, out=tmp_path / "run", epochs=12, **SMALL, **options)
    run = netloupe.load(tmp_path / "run")
    assert said(run, ["eins  zwei\ndrei", "", " "]) == ["三二一", "", ""]
    assert "tok:zh" in run.scores["signature"]
    assert len(run.explore().request("about")["sessions"][0]["offers"]) == 10


@pytest.mark.parametrize("cell", [name for name in cells.BY_NAME if name != "lstm"])
def test_every_cell_learns_to_translate(cell, tmp_path):
    data = write_table(tmp_path / "a.csv", [row for row in reversals(900) if len(row[0]) < 16])
    run = netloupe.train(
        "translate", data, out=tmp_path / "run", cell=cell, epochs=8, seed=1, **SMALL
    )
    assert run.scores["baseline"]["exact"] < 0.1 < 0.6 < run.scores["exact"]


def test_without_attention_the_decoder_sees_only_a_summary(reversal_table, tmp_path):
    run = netloupe.train(
        "translate", reversal_table, out=tmp_path, attention=False, epochs=10, **SMALL
    )
    assert run.scores["chrf"] > 40
    assert not netloupe.probe.attended(
        run.model, *run.encode(["eins"]), *[torch.tensor([[1]]), [1]]
    )
    with pytest.raises(netloupe.UserError, match="no view 'attention'"):
        run.explore().view("attention")


def test_a_very_long_pair_is_trained_on_whole(tmp_path):
    rows = reversals(60)
    rows[3] = tuple(" ".join([side] * 300) for side in rows[3])
    data = write_table(tmp_path / "a.csv", rows)
    run = netloupe.train(
        "translate", data, out=tmp_path / "run", epochs=1, valid_share=0.05, **SMALL
    )
    assert sum(run.job.task.counts) > len(rows[3][1].split())
    assert run.encode([rows[3][0]])[1].item() == len(rows[3][0].split())
    assert run.evaluate(data)["n"] == 60


def test_an_output_that_never_ends_is_flagged(translate_run, caplog):
    run = netloupe.load(translate_run.path)
    run.model.bias.data[1] = -100
    assert run.predict(["eins zwei"])[0]["cut"]
    assert "had not ended them: outputs 1" in caplog.text


def test_only_decoding_settings_can_change(translate_run):
    assert len(translate_run.predict(["eins zwei"], beam=3)[0]["hypotheses"]) == 3
    with pytest.raises(netloupe.UserError, match=r"size cannot be changed.*Only beam"):
        translate_run.predict(["eins"], size=3)


def test_a_run_holds_no_target_of_its_own(tmp_path):
    rng = random.Random(0)
    rows = [(f"no {i} here", " ".join(rng.sample("abcdefghijklm", 9))) for i in range(40)]
    data = write_table(tmp_path / "a.csv", rows)
    run = netloupe.train("translate", data, out=tmp_path / "run", epochs=1, **SMALL)
    stored = json.dumps(json.loads((run.path / "run.json").read_text()))
    assert not any(target in stored for _, target in rows)


def test_a_question_comes_as_a_pair_or_at_the_end_of_its_passage(question_run):
    rows = whereabouts(40, seed=1)
    forms = [[row[:2] for row in rows], *([j.join(row[:2]) for row in rows] for j in " \t\n")]
    for inputs in forms:
        assert said(question_run, inputs) == [row[2] for row in rows]
    assert question_run.job.task.main_metric == "exact"
    with pytest.raises(netloupe.UserError, match="a passage and a question"):
        question_run.predict([("one", "two", "three")])


def test_questions_about_one_passage_stay_on_one_side(question_run, question_table):
    found = question_run.job.read(question_table, question_run._saved.origin.columns)
    held = set(question_run._saved.origin.held_out)
    sides = [{e.input[0] for i, e in enumerate(found) if (i in held) == side} for side in (0, 1)]
    assert all(sides)
    assert not sides[0] & sides[1]


def test_copying_answers_with_words_that_were_never_an_answer(tmp_path):
    rng = random.Random(0)

    def row(letters):
        word = "".join(rng.sample(letters, 2))
        return f"{''.join(rng.sample(letters, 3))}在{word}。", "在哪", word

    letters = [chr(0x4E00 + i) for i in range(150)]
    rows = [("passage", "question", "answer"), *(row(letters) for _ in range(500))]
    options = {"tokens": "characters", "epochs": 8, **SMALL}
    data = write_table(tmp_path / "a.csv", rows)
    run = netloupe.train("translate", data, out=tmp_path / "run", **options)
    assert run.scores["exact"] > 0.9


def test_babi_task_1_from_a_few_epochs(real_data, tmp_path):
    data = real_data / "babi/qa1_single-supporting-fact_train.txt"
    run = netloupe.train("translate", data, out=tmp_path, epochs=8, quiet=True)
    assert run.scores["exact"] > 0.95
