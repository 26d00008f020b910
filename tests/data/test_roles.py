"""What each column is taken for, and what is refused rather than guessed."""

import openpyxl
import pandas as pd
import pytest
from readings import pairs, reading, roles, unlabelled
from samples import reviews, write_table

import netloupe
from netloupe import UserError

TEXTS = [text for text, _ in reviews(60)]


@pytest.mark.parametrize("title", ["speaker", "Patient ID", "subject_id", "lesion_id", "user"])
def test_a_group_is_found_by_its_name(title):
    frame = pd.DataFrame({"id": range(60), "text": TEXTS, "mood": ["a", "b"] * 30})
    found = reading("classify", frame.assign(**{title: [i // 5 for i in range(60)]}))
    assert roles(found) == {"id": "id", "text": "input", "mood": "target", title: "group"}
    assert [example.group for example in found.examples] == [str(i // 5) for i in range(60)]


def test_flags_override_and_none_is_dropped():
    frame = pd.DataFrame({"text": TEXTS, "title": TEXTS[::-1], "label": ["a", "b"] * 30})
    frame = frame.assign(speaker=[i // 5 for i in range(60)], room=[i // 10 for i in range(60)])
    found = reading("classify", frame, "title", "room", "none")
    assert roles(found) == dict(
        text="ignored", title="input", label="ignored", speaker="ignored", room="target"
    )
    both = reading("classify", frame, group=("speaker", "room")).examples
    assert len({example.group for example in both}) == 6
    assert reading("classify", frame, input=("text", "title")).examples[0].input == (
        TEXTS[0],
        TEXTS[-1],
    )
    with pytest.raises(UserError, match="Train one run for each"):
        reading("classify", frame, target=("label", "room"))
    with pytest.raises(UserError, match="takes one --target here, not 2"):
        reading("translate", frame, input="text", target=("title", "label"))
    with pytest.raises(UserError, match="no use for --time"):
        reading("tag", frame, time="room")


def test_a_first_row_in_doubt_is_asked_about(tmp_path):
    rows = [
        ("where is my parcel", "delivery"),
        *((text, "ab"[i % 2]) for i, text in enumerate(TEXTS)),
    ]
    data = write_table(tmp_path / "a.csv", rows)
    with pytest.raises(UserError, match="header=true"):
        reading("classify", data)
    assert (pairs("classify", data, header=False), pairs("classify", data, header=True)) == (
        rows,
        rows[1:],
    )


def test_texts_that_start_with_a_number_keep_it(tmp_path):
    rows = [(f"{1 + i % 2} stars for film {i}", "ab"[i % 2]) for i in range(20)]
    assert pairs("classify", write_table(tmp_path / "a.csv", rows)) == rows
    (tmp_path / "new.txt").write_text("".join(f"{text}\n" for text, _ in rows))
    assert unlabelled("classify", tmp_path / "new.txt", "text", ("1",), ("2",)) == [
        t for t, _ in rows
    ]


def test_a_hidden_sheet_is_passed_over_and_another_can_be_chosen(tmp_path):
    book, data = openpyxl.Workbook(), tmp_path / "a.xlsx"
    for name, count in (("Lists", 4), ("May", 6), ("June", 8)):
        sheet = book.create_sheet(name)
        for row in [("text", "label"), *((TEXTS[i], i % 2) for i in range(count))]:
            sheet.append(row)
    book["Lists"].sheet_state = "hidden"
    book.save(data)
    with pytest.raises(UserError, match="sheet=NAME"):
        reading("classify", data)
    assert [len(pairs("classify", data, sheet=name)) for name in ("june", "Lists")] == [8, 4]
    book["May"].sheet_state = "hidden"
    book.save(data)
    assert len(pairs("classify", data)) == 8


def test_pandas_index_is_no_data(tmp_path):
    frame = pd.DataFrame({"de": TEXTS, "en": TEXTS[::-1]}).sample(frac=1, random_state=0)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv")
    frame.to_json(tmp_path / "a.json")
    for data in (frame, *tmp_path.iterdir()):
        assert pairs("translate", data) == list(zip(frame.de, frame.en, strict=True)), data


@pytest.mark.parametrize(
    "header",
    ["review_id review_body stars", "SentenceId Phrase Sentiment", "comments description category",
     "ItemID SentimentText Sentiment", "n text spam"],
)  # fmt: skip
def test_an_id_or_a_count_is_not_the_text_whatever_its_name(tmp_path, header):
    rows = [(7 * i + 100, f"{text} {i}", ["spam", "ham"][i % 2]) for i, text in enumerate(TEXTS)]
    assert pairs("classify", write_table(tmp_path / "a.csv", [header.split(), *rows])) == [
        row[1:] for row in rows
    ]


def test_no_example_is_taken_for_a_header_row_nor_a_header_for_an_example(tmp_path):
    rows = [(text, "other" if i < 15 else str(i % 3)) for i, text in enumerate(TEXTS)]
    header = [("text", "label")]
    for own in (header + rows, header + rows[:30] + header + rows[30:]):
        assert pairs("classify", write_table(tmp_path / "a.csv", own)) == rows


@pytest.mark.parametrize("order", [1, -1])
def test_two_stray_quotes_do_not_swallow_rows(tmp_path, order):
    rows = [[f"some text {i}", "ab"[i % 2]] for i in range(20)]
    rows[5][0], rows[9][0] = '"an open quote', 'it is 5"'
    lines = [",".join(row[::order]) for row in [["text", "label"], *rows]]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    with pytest.raises(UserError, match="line 7 has a double quote"):
        reading("classify", tmp_path / "a.csv")


def test_every_row_to_predict_for_keeps_its_place(tmp_path):
    (data := tmp_path / "a.csv").write_text("id,text,label\nA1,one,a\n,,\n3,two,b\n4,three,a\n5\n")
    assert unlabelled("classify", data, "text", ("text",)) == ["one", "", "two", "three", ""]
    data.write_text('text\nwell, yes\nno, no\n""\n')
    assert unlabelled("classify", data, "text", ("text",)) == ["well, yes", "no, no", ""]


def test_all_the_shards_of_a_split_are_read_and_no_other(tmp_path):
    frame = pd.DataFrame({"text": TEXTS, "label": [0, 1] * 30})
    names = ["train-00000-of-00002-ab12", "train-00001-of-00002-cd34", "test-00000-of-00001"]
    for i, name in enumerate(names):
        frame[20 * i : 20 * i + 20].to_parquet(tmp_path / f"{name}.parquet")
    assert netloupe.check("classify", tmp_path)["examples"] == 40


def test_a_table_that_marks_its_own_splits(tmp_path):
    marks = ["train"] * 40 + ["dev"] * 12 + ["test"] * 8
    frame = pd.DataFrame(
        {"text": [f"{t} {i}" for i, t in enumerate(TEXTS)], "y": [0, 1] * 30, "split": marks}
    )
    run = netloupe.train("classify", frame, out=tmp_path / "run", epochs=1, size=4, quiet=True)
    scores = run.evaluate(frame)
    assert (run.scores["n"], scores["n"], "trained_on" in scores) == (12, 8, False)
    assert len(run.predict(frame)) == 60


def test_a_person_is_kept_together_before_a_session():
    frame = pd.DataFrame({"session": range(60), "text": TEXTS, "label": [0, 1] * 30})
    frame = frame.assign(session=frame.session // 2, username=frame.session // 10)
    assert reading("classify", frame).groups == "username"


def test_half_of_a_pair_of_texts_is_not_read_in_silence():
    frame = pd.DataFrame({"question": TEXTS[::-1], "sentence": TEXTS, "label": [0, 1] * 30})
    with pytest.raises(UserError, match="--input"):
        reading("classify", frame)
