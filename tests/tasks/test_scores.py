import itertools

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from seqeval.metrics import f1_score as conlleval_f1
from sklearn.metrics import accuracy_score, f1_score, recall_score

from netloupe.tasks.classify import Choice, Classify
from netloupe.tasks.spans import Grammar, Span, scheme_of, to_spans, to_tags
from netloupe.tasks.tag import Tag

BIO = ["O", "B-a", "I-a", "B-b.c-d", "I-b.c-d"]


@pytest.mark.parametrize("tags", [BIO, [*BIO, "E-a", "S-a", "S-b.c-d"]])
@given(data=st.data())
def test_span_f1_is_conllevals(tags, data):
    pairs = st.lists(st.tuples(*[st.sampled_from(tags)] * 2), min_size=1, max_size=8)
    sentences = data.draw(st.lists(pairs, min_size=1, max_size=5))
    truths, guesses = ([[pair[i] for pair in s] for s in sentences] for i in (0, 1))
    task = Tag(BIO, scheme_of(tags), {}, [])
    expected = conlleval_f1(truths, guesses, zero_division=0)
    assert task.score(truths, guesses)["f1"] == pytest.approx(expected)


def test_a_label_that_training_never_saw_is_an_error():
    task = Tag(BIO, "BIO", {}, [])
    scores = task.score([["B-a", "B-new", "O"]], [["B-a", "O", "O"]])
    assert scores == {"f1": pytest.approx(2 / 3), "accuracy": pytest.approx(2 / 3)}
    assert task.unseen([["B-A", "B-new"]]) == ["new"]


@pytest.mark.parametrize(
    ("scheme", "tags"),
    [
        ("BIO", "B-a O B-a I-a I-a B-b"),
        ("BIOES", "S-a O B-a I-a E-a S-b"),
        ("BILOU", "U-a O B-a I-a L-a U-b"),
        ("BIO _", "B_a O B_a I_a I_a B_b"),
        ("runs", "a O a a a b"),
    ],
)
def test_schemes_are_recognised_read_and_written(scheme, tags):
    spans = [Span(0, 1, "a"), Span(2, 5, "a"), Span(5, 6, "b")]
    assert scheme_of(set(tags.split())) == scheme
    assert to_spans(tags.split(), scheme) == spans
    assert to_tags(spans, 6, scheme) == tags.split()


def test_bare_tags_mark_spans_too():
    tags = ["B", "I", "O", "B", "B"]
    spans = to_spans(tags, scheme_of(tags))
    assert [span[:2] for span in spans] == [(0, 2), (3, 4), (4, 5)]
    assert to_tags(spans, 5, scheme_of(tags)) == tags


@given(st.integers(0, 10**6), st.integers(0, 4))
def test_decoding_finds_the_best_well_formed_tags(seed, length):
    scores = np.random.default_rng(seed).normal(size=(length, len(BIO))).astype(np.float32)

    def is_well_formed(path):
        tags = [BIO[i] for i in path]
        return to_tags(to_spans(tags), length) == tags

    paths = filter(is_well_formed, itertools.product(range(len(BIO)), repeat=length))
    best = max(paths, key=lambda path: sum(scores[t, i] for t, i in enumerate(path)))
    assert Grammar(BIO).best(scores) == list(best)


@given(st.lists(st.tuples(st.sampled_from("abcz"), st.sampled_from("abc"))))
def test_class_scores_are_scikit_learns(pairs):
    assume(pairs)
    truths, guesses = map(list, zip(*pairs, strict=True))
    assert Classify(list("abc"), "a").score(truths, list(map(Choice, guesses))) == {
        "accuracy": pytest.approx(accuracy_score(truths, guesses)),
        "balanced_accuracy": pytest.approx(
            recall_score(truths, guesses, labels=sorted(set(truths)), average="macro")
        ),
        "macro_f1": pytest.approx(f1_score(truths, guesses, average="macro")),
    }
