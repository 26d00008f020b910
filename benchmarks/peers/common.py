"""What the two peers share: reading raw files into arrays, and scoring."""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

WINDOW = HORIZON = 96
EPOCHS = {"images": 4, "sentiment": 6, "tagging": 12, "forecasting": 6}


def images(root):
    """For each of the training and test parts, (pixels, labels)."""
    from PIL import Image

    classes = sorted(path.name for path in (root / "train").iterdir())
    for part in ("train", "test"):
        paths = sorted((root / part).glob("*/*"))
        pixels = np.stack([np.asarray(Image.open(path)) for path in paths])
        yield (
            pixels[..., None] / np.float32(255),
            np.array([classes.index(p.parent.name) for p in paths]),
        )


def _numbered(parts, padding=0):
    """Rows of words as padded numbers from 2. A word that the first part lacks is 1."""
    numbers = {word: i for i, word in enumerate(Counter(w for row in parts[0] for w in row), 2)}
    for rows in parts:
        array = np.full((len(rows), max(map(len, rows))), padding)
        for own, row in zip(array, rows, strict=True):
            own[: len(row)] = [numbers.get(word, 1) for word in row]
        yield array


def _lines(path):
    return [line.split() for line in path.read_text(encoding="utf-8").splitlines()]


def sentiment(root):
    parts = [_lines(root / f"stsa.binary.{part}") for part in ("train", "test")]
    labels = (np.array([int(row[0]) for row in rows]) for rows in parts)
    return zip(_numbered([[row[1:] for row in rows] for rows in parts]), labels, strict=True)


def tagging(root):
    words, tags = (
        [_lines(root / part / name) for part in ("train", "test")] for name in ("seq.in", "seq.out")
    )
    return zip(_numbered(words), _numbered(tags), strict=True)


def forecasting(root):
    import pandas as pd

    parts = [
        pd.read_csv(root / f"{part}.csv", index_col=0).to_numpy("f") for part in ("train", "test")
    ]
    for rows in parts:
        scaled = (rows - parts[0].mean(0)) / parts[0].std(0)
        both = np.lib.stride_tricks.sliding_window_view(scaled, WINDOW + HORIZON, 0).swapaxes(1, 2)
        yield both[:, :WINDOW].copy(), both[:, WINDOW:].copy()


def score(job, root, outputs, truth):
    if job == "forecasting":
        return float(((outputs - truth) ** 2).mean())
    if job != "tagging":
        return float((outputs.argmax(-1) == truth).mean())
    from seqeval.metrics import f1_score

    names = ["O", "O", *Counter(tag for row in _lines(root / "train/seq.out") for tag in row)]
    tags = _lines(root / "test/seq.out")
    said = [
        [names[i] for i in row[: len(own)]]
        for row, own in zip(outputs.argmax(-1), tags, strict=True)
    ]
    return float(f1_score(tags, said))


def main(train):
    """`train` takes the job, its training arrays and the test inputs, and gives their outputs."""
    job, root = sys.argv[1], Path(sys.argv[2])
    (x, y), (test, truth) = globals()[job](root)
    print(score(job, root, train(job, x, y, test), truth))
