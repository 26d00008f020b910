import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from netloupe import UserError
from netloupe.data.examples import Example
from netloupe.data.text.augment import OTHER
from netloupe.data.text.modality import LONGEST, Text
from netloupe.settings import Settings


def fitted(sentence):
    """Three different examples have the sentence's words, so all of them are stored."""
    texts = [sentence.split() * times for times in (1, 2, 3)]
    return Text().fit([Example(Text().decode(text), [], "") for text in texts], Settings())


@pytest.mark.parametrize(
    ("known", "text", "words"),
    [
        ("fly", "Fly from Boston to Denver.", "Fly from Boston to Denver ."),
        ("st. louis i'd", "I\u2019d like St. Louis, now!", "I\u2019d like St. Louis , now !"),
        ("john 's do n't", "John's don't", "John 's do n't"),
        ("boston denver", "Boston-Denver (low-cost)", "Boston - Denver ( low-cost )"),
        ("a", "pay $1,000.50 at 10:30, O'Brien", "pay $ 1,000.50 at 10:30 , O'Brien"),
        ("5 10 pm", "5pm or 10:30 on b52", "5 pm or 10:30 on b52"),
        ("上海 六月", "我六月到上海。", "我 六月 到 上海 。"),
        ("a", "नमस्ते दुनिया", "नमस्ते दुनिया"),
    ],
)
def test_raw_text_is_cut_as_the_training_data_was(known, text, words):
    assert fitted(known).decode(text).words == words.split()


@given(st.text())
def test_every_visible_character_is_in_one_word_at_its_offset(text):
    sentence = fitted("st. a 's").decode(text)
    assert sentence.words == [text[start:end] for start, end in sentence.spans]
    assert "".join("".join(sentence.words).split()) == "".join(text.split())
    assert sentence.spans == sorted(sentence.spans)


def test_case_and_digits_share_an_entry_and_new_words_are_other():
    kind = fitted("boston 12")
    numbers, lengths = kind.encode([kind.decode("BOSTON 99 zanzibar .")])[torch.tensor([0])]
    assert numbers[0, :, 0].tolist() == [2, 1, OTHER]
    assert lengths.tolist() == [3]  # the full stop was never seen, so it is not read


def test_training_stands_other_in_for_rare_words_most():
    kind = fitted("the " * 200 + "rare")
    torch.manual_seed(0)
    batch = kind.encode([kind.decode("the rare")])[torch.zeros(2000, dtype=torch.long)]
    common, rare = (kind.augmentation(Settings())(batch)[0][..., 0] == OTHER).float().mean(0)
    assert 0 < common < 0.07 < 0.1 < rare < 0.5


def test_a_text_past_the_limit_is_refused():
    with pytest.raises(UserError, match="limit is 100,000"):
        Text().decode(["a"] * (LONGEST + 1))
