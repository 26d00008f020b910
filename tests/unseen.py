"""For each job, generated examples like those that it trained on, but from another seed."""

import random

from media_samples import write_captures, write_slides
from samples import reversals, reviews, sums, write_shapes, write_table
from signal_samples import (
    tune,
    weekly,
    write_beeps,
    write_midi,
    write_tones,
    write_unipen,
    write_windows,
)
from target_samples import machines, ratings, remarks, with_target

from netloupe.demo.bookings import write_bookings

SEED = 1


def bookings(folder):
    write_bookings(folder / "all.conll", 700)  # of which training has the first 600
    sentences = (folder / "all.conll").read_text().strip().split("\n\n")
    (folder / "new.conll").write_text("\n\n".join(sentences[600:]))
    return folder / "new.conll"


def new_rows(folder, header, generate):
    """Without the rows that training has too, as there are few different ones."""
    rows = set(generate(200, SEED)) - set(generate(600))
    return write_table(folder / "new.csv", [header, *sorted(rows)])


def captioned(folder, header, files, caption):
    rows = [(path.relative_to(folder), caption.format(path.parent.name)) for path in files]
    return write_table(folder / "new.csv", [header, *sorted(rows)])


def text(folder):
    (folder / "new.txt").write_text("".join(f"{line}\n" for line in sums(200, SEED)))
    return folder / "new.txt"


def tunes(folder):
    """Longer than any of training's."""
    for i in range(4):
        write_midi(folder / f"{i}.mid", tune(60 + i % 2, 19 + i // 2))
    return folder


def words(folder):
    draw = random.Random(SEED)
    said = ["".join(draw.choices("lvz", k=draw.randint(2, 3))) for _ in range(40)]
    return write_unipen(folder / "new.dat", said, SEED)


WRITERS = {
    "classify-image": lambda f: write_shapes(f, 20, seed=SEED),
    "classify-text": lambda f: new_rows(f, ("said", "mood"), reviews),
    "classify-audio": lambda f: write_tones(f, 10, SEED),
    "classify-video": lambda f: write_slides(f, 12, SEED),
    "classify-sensors": lambda f: write_windows(f, 15, SEED),
    "classify-strokes": lambda f: write_unipen(f / "new.dat", "lvz" * 15, SEED),
    "classify-recording": lambda f: write_table(
        f / "new.csv", with_target(machines(2, SEED), "state")
    ),
    "classify-text-several": lambda f: new_rows(f, ("text", "labels"), remarks),
    "regress-text": lambda f: new_rows(f, ("review", "stars"), ratings),
    "regress-recording": lambda f: write_table(
        f / "new.csv", with_target(machines(2, SEED), "load")
    ),
    "tag-text": bookings,
    "translate-text": lambda f: new_rows(f, ("de", "en"), reversals),
    "translate-image": lambda f: captioned(
        f, ("picture", "said"), write_shapes(f / "new", 20, seed=SEED).glob("*/*"), "a {} on grey"
    ),
    "translate-video": lambda f: captioned(
        f, ("clip", "caption"), write_slides(f / "new", 12, SEED).glob("*/*"), "{}ward"
    ),
    "transcribe-audio": lambda f: write_beeps(f, 30, SEED),
    "transcribe-strokes": words,
    "forecast-series": lambda f: write_table(
        f / "new.csv", [("day", "sales", "heat"), *weekly(900, SEED)[700:]]
    ),
    "generate-music": tunes,
    "generate-text": text,
    "play-go": lambda f: write_captures(f / "new", 50, SEED),
}
