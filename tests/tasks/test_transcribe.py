import itertools
import shutil
from collections import Counter

import numpy as np
import pytest
import soundfile
import torch
from signal_samples import beeps, tune, write_midi, written

import netloupe
from netloupe.data.music.midi import read_midi
from netloupe.data.request import Roles
from netloupe.models.decoding.ctc import (
    SURE,
    Lexicon,
    Spelling,
    choose_threshold,
    decode,
    probability,
    search,
)
from netloupe.models.decoding.sampling import draw_chord
from netloupe.recipes.evaluation import EncodedDataset


@pytest.mark.parametrize("seed", range(20))
def test_a_wide_search_finds_the_text_whose_paths_weigh_most(seed):
    shares, totals = np.random.default_rng(seed).dirichlet([0.6] * 4, 5), Counter()
    for path in itertools.product(range(4), repeat=5):
        text = "".join("ab "[i - 1] for i, _ in itertools.groupby(path) if i)
        totals[text] += shares[range(5), path].prod()
    for words, novelty in (((), 1), (("ab", "b"), 0.05)):
        best = max(
            totals, key=lambda t: totals[t] * novelty ** sum(w not in words for w in t.split())
        )
        assert search(shares, "ab ", Lexicon(words, novelty), 300) == best
    assert probability(shares, "ab ", best) == pytest.approx(totals[best])


@pytest.mark.parametrize("novelty", [1e-4, 0.1])
def test_the_lexicon_corrects_a_doubtful_word_and_keeps_a_confident_one(novelty):
    a, space = [0, 1, 0, 0, 0], [0, 0, 0, 0, 1]
    confident, doubtful = [0, 0, 0.91, 0.09, 0], [0, 0, 0.6, 0.4, 0]
    shares, lexicon = np.array([a, confident, space, a, doubtful]), Lexicon(["ac"], novelty)
    assert decode(shares, "abc ", lexicon, 8, SURE) == "ab ac"
    assert decode(shares, "abc ", lexicon, 8, 0.5) == "ab ab"


def test_the_threshold_lies_over_validations_misspellings_up_to_a_limit():
    def threshold(*misspelled):
        words = [("ab", 0.8)] * 20 + [("xy", confidence) for confidence in misspelled]
        spelled = [([Spelling(*word, slice(0))], "ab") for word in words]
        return choose_threshold(spelled, Lexicon(["ab"], 0.001))

    assert threshold() == 0
    assert 0.3 < threshold(0.2, 0.3) < 0.8
    assert threshold(*[0.7, 0.99] * 10) == SURE


def test_new_words_are_kept_and_have_the_networks_confidence(speech_run, tmp_path):
    texts, rng = ["cb ab", "ca abc", "bca c"], np.random.default_rng(1)
    clips = [tmp_path / f"{i}.wav" for i in range(len(texts))]
    for clip, text in zip(clips, texts, strict=True):
        soundfile.write(clip, beeps(text, rng), 8000)
    run = netloupe.load(speech_run.path)
    for clip, result in zip(clips, run.predict(clips), strict=True):
        assert result["prediction"] == run.predict([clip], lexicon=False)[0]["prediction"]
        scores = run.job.run(run.encode([clip]))[0]
        said = torch.tensor([1 + run.job.task.alphabet.index(c) for c in result["prediction"]])
        loss = torch.nn.functional.ctc_loss(scores, said, [len(scores)], [len(said)], 0, "sum")
        assert result["confidence"] == pytest.approx(float((-loss).exp()), rel=1e-3)


def test_the_loss_of_a_padded_batch_is_torchs_of_each_alone(speech_run, beep_table):
    job = speech_run.job
    found = job.read(beep_table, Roles())[:6]
    data = EncodedDataset(
        job, [e._replace(input=job.kind.decode(e.input), target="ab cc") for e in found]
    )
    batch, total = next(data.eval_batches()), 0
    for value in data.values:
        scores = job.run(job.batch([value]))[0]
        wanted = torch.tensor([1 + job.task.alphabet.index(c) for c in "ab cc"])
        total += torch.nn.functional.ctc_loss(scores, wanted, [len(scores)], [5], reduction="sum")
    assert job.task.loss(batch.outputs, batch.targets) == pytest.approx(float(total) / 30, rel=1e-4)


def test_error_rates_count_edits(speech_run):
    scores = speech_run.job.task.score(["ab c ca", "bba"], ["ab ca", None])
    assert scores == {"wer": 2 / 4, "cer": 5 / 10}


def test_a_damaged_clip_and_too_long_a_text_are_named(beep_table, tmp_path, caplog):
    data = shutil.copytree(beep_table.parent, tmp_path / "data") / beep_table.name
    (data.parent / "3.wav").write_bytes(b"")
    data.write_text(data.read_text() + f"5.wav,{'abc ' * 200}\n")
    options = {"epochs": 1, "size": 8, "valid_share": 0.02, "quiet": True}
    run = netloupe.train("transcribe", data, out=tmp_path / "run", **options)
    assert "Skipped: " in caplog.text
    assert f"too long for its signal: {data}, line 82" in caplog.text
    assert run.evaluate(data)["n"] == 81
    assert "Counted as an error" in caplog.text


def test_the_stride_fits_one_fast_speaker_and_many_long_texts_are_refused(
    beep_table, tmp_path, caplog
):
    data = shutil.copytree(beep_table.parent, tmp_path / "data") / beep_table.name
    options = {"epochs": 1, "size": 8, "layers": 1, "valid": beep_table, "quiet": True}
    frames = int(100 * soundfile.info(data.parent / "5.wav").duration)
    data.write_text(data.read_text() + f"5.wav,{'ab' * (frames // 5)}\n")
    assert netloupe.train("transcribe", data, out=tmp_path / "a", **options).settings["stride"] == 2
    assert "too long" not in caplog.text
    data.write_text(data.read_text() + "".join(f"{i}.wav,{'abc' * 200}\n" for i in range(4)))
    with pytest.raises(netloupe.UserError, match=r"4 of the 85 texts.*too long.*line 83"):
        netloupe.train("transcribe", data, out=tmp_path / "b", **options)


def test_strokes_from_a_screen_are_read(word_run, letter_run):
    for run, word in ((word_run, "zvl"), (letter_run, "v")):
        strokes = [
            (stroke * (0.1, -0.1)).tolist() for stroke in written(word, np.random.default_rng(5))
        ]
        assert run.predict([strokes])[0]["prediction"] == word


def test_a_tune_is_carried_on_with_its_rhythm(music_run, tmp_path):
    prompt = write_midi(tmp_path / "a.mid", tune(61, 2))
    result = music_run.predict([prompt], temperature=0, length=8)[0]
    (tmp_path / "b.mid").write_bytes(music_run.job.kind.to_midi(result))
    assert sorted(map(tuple, read_midi(tmp_path / "b.mid").notes)) == sorted(tune(61, 4))


def test_a_chord_keeps_each_keys_probability_and_their_number():
    shares, generator = np.array([1e-9, 0.5, 0.3, 0.2, 0.999999, 1e-9]), np.random.default_rng(0)
    scores = np.log([1 - shares, shares]).T
    plain, sharp = (
        np.array([draw_chord(scores, t, generator) for _ in range(1500)]) for t in (1, 0.3)
    )
    assert plain.mean(0) == pytest.approx(shares, abs=0.04)
    assert sharp[:, 1].mean() > 0.65
    assert np.mean([*plain.sum(1), *sharp.sum(1)] == np.int64(2)) > 0.99


def test_piano_rolls_have_parts_and_a_score_for_independent_keys(tmp_path):
    piece = [[60, 64], [], [62]]
    parts = {"train": [piece * n for n in (1, 2, 3)], "valid": [piece * 4], "test": [piece, [[70]]]}
    (data := tmp_path / "rolls.json").write_text(str(parts).replace("'", '"'))
    run = netloupe.train("generate", data, out=tmp_path / "run", epochs=2, size=8, quiet=True)
    total = 0
    for steps in parts["test"]:
        rolls, lengths = run.encode([steps])
        scores = run.model(rolls, lengths)[0, :-1, :, 1].detach()
        total += torch.nn.BCEWithLogitsLoss(reduction="sum")(scores, rolls[0, 1:].float())
    assert (run.scores["n"], run.evaluate(data)["nll"]) == (
        1,
        pytest.approx(float(total) / 4, rel=1e-4),
    )
