"""From bytes to lines of text."""

import random

import pytest
from readings import pairs, reading
from samples import write_table

from netloupe import UserError

WORDS = {
    "cp1251": ("очень хороший фильм", "плохой и скучный"),
    "koi8_r": ("очень хороший фильм", "плохой и скучный"),
    "cp1250": ("bardzo dobry film, świetna gra", "słaby, nudny i zły"),
    "cp1253": ("πολύ καλή ταινία", "κακή και βαρετή"),
    "cp1254": ("çok güzel bir film, beğendim", "çok kötü, beğenmedim"),
    "gbk": ("这部电影很好看", "电影太差了"),
    "cp949": ("정말 좋은 영화", "재미없는 영화"),
    "cp932": ("この映画はとても面白かったです", "つまらない映画だと思いました"),
    "cp1252": ("it was 5 °C outside", "it cost £5"),
    "utf-16-le": ("schön und gut", "übel"),
}


@pytest.mark.parametrize("encoding", WORDS)
def test_code_pages(tmp_path, encoding):
    rows = [(f"{WORDS[encoding][i % 2]} {i}", "ab"[i % 2]) for i in range(20)]
    plain = [(f"a plain line {i}", "ab"[i % 2]) for i in range(20_000)]
    for own in (rows, plain + rows):
        text = write_table(data := tmp_path / "a.csv", [("text", "label"), *own]).read_text("utf-8")
        data.write_text(text, encoding)
        assert pairs("classify", data) == pairs("classify", data, encoding=encoding) == own


@pytest.mark.parametrize("strays", [1, 20, 200])
def test_a_mix_of_encodings_is_refused(tmp_path, strays):
    lines = ["schön Größe,a\n".encode()] * 20 + ["übel süß,b\n".encode("cp1252")] * strays
    (data := tmp_path / "a.csv").write_bytes(b"text,label\n" + b"".join(lines))
    with pytest.raises(UserError, match=r"line 22 is not text in utf-8.*encoding="):
        reading("classify", data)


def test_a_lone_cr_does_not_shift_aligned_files(tmp_path):
    chance, sides = random.Random(0), [[f"line {i} here" for i in range(30)] for _ in "ab"]
    for name, lines in zip("ab", sides, strict=True):
        at = chance.randrange(30)
        broken = [*lines[:at], lines[at].replace(" ", "\r", 1), *lines[at + 1 :]]
        (tmp_path / name).write_bytes("\n".join(broken).encode())
    assert pairs("translate", tmp_path / "a,b") == list(zip(*sides, strict=True))
