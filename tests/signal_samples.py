"""Generated sounds, writing, series and music."""

import datetime
import random

import mido
import numpy as np
import soundfile
from samples import write_table

PITCHES = {"a": 300, "b": 700, "c": 1500}
LETTERS = {
    "l": [(0, 4), (0, 0), (2, 0)],
    "v": [(0, 4), (1, 0), (2, 4)],
    "z": [(0, 4), (2, 4), (0, 0), (2, 0)],
}


def beeps(text, rng, rate=8000):
    """A tone for each letter, and a longer pause for a space."""
    parts = []
    for letter in text:
        time = np.arange(int(rate * rng.uniform(0.1, 0.14))) / rate
        parts += [0.4 * np.sin(2 * np.pi * PITCHES.get(letter, 0) * time), np.zeros(rate // 25)]
    sound = np.concatenate(parts)
    return sound + rng.normal(0, 0.003, len(sound))


def write_beeps(root, count, seed=0):
    rng, choose, rows = (
        np.random.default_rng(seed),
        random.Random(seed).choice,
        [("file", "sentence")],
    )
    for i in range(count):
        text = " ".join(choose(["ab", "c", "bba", "ca"]) for _ in range(2 + i % 2))
        soundfile.write(root / f"{i}.wav", beeps(text, rng), 8000)
        rows.append((f"{i}.wav", text))
    return write_table(root / "said.csv", rows)


def write_tones(root, each, seed=0):
    rng = np.random.default_rng(seed)
    for letter in PITCHES:
        (root / letter).mkdir(parents=True)
        for i in range(each):
            soundfile.write(root / letter / f"{i}.flac", beeps(letter, rng), 8000)
    return root


def written(word, rng):
    """A stroke for each letter, with y upward."""
    return [
        (
            100
            * (np.add(LETTERS[letter], (3 * i, 0)) + rng.normal(0, 0.15, (len(LETTERS[letter]), 2)))
        ).astype(int)
        for i, letter in enumerate(word)
    ]


def write_unipen(path, words, seed=0):
    rng, lines, count = np.random.default_rng(seed), [".COORD X Y"], 0
    for word in words:
        lines.append(f'.SEGMENT WORD {count}-{count + len(word) - 1} OK "{word}"')
        for stroke in written(word, rng):
            lines += [".PEN_DOWN", *(f"{x} {y}" for x, y in stroke), ".PEN_UP"]
        count += len(word)
    path.write_text("\n".join(lines))
    return path


def write_windows(root, each, seed=0):
    rng = np.random.default_rng(seed)
    for name, pace in (("walk", 0.4), ("run", 1.2)):
        (root / name).mkdir(parents=True)
        for i in range(each):
            steps = np.arange(rng.integers(20, 30))
            wave = np.sin(pace * steps + rng.uniform(0, 6))
            rows = np.column_stack([steps / 50, wave, rng.normal(9.8, 0.1, len(steps))]).round(3)
            write_table(root / name / f"{i}.csv", [("time", "x", "z"), *rows.tolist()])
    return root


def weekly(count, seed=0):
    """(date, sales, heat) rows: a week's pattern with noise, and a slow wave."""
    rng, first = np.random.default_rng(seed), datetime.date(2020, 1, 1)
    return [
        (
            first + datetime.timedelta(i),
            round(100 + [0, 3, 9, 4, 20, 35, -9][i % 7] + rng.normal(), 2),
            round(10 * np.sin(i / 3) + rng.normal(0, 0.3), 2),
        )
        for i in range(count)
    ]


def write_midi(path, notes, channel=0):
    """Notes are (pitch, start, end) in beats."""
    events = sorted(
        [(end, 0, p) for p, _, end in notes] + [(start, 90, p) for p, start, _ in notes]
    )
    track, now = mido.MidiTrack(), 0
    for beats, velocity, pitch in events:
        ticks, now = round(96 * beats) - now, round(96 * beats)
        track.append(
            mido.Message("note_on", note=pitch, velocity=velocity, time=ticks, channel=channel)
        )
    mido.MidiFile(ticks_per_beat=96, tracks=[track]).save(path)
    return path


def tune(root, bars):
    """In each bar a held note, under a fifth that is struck twice."""
    return [
        note
        for bar in range(0, 2 * bars, 2)
        for note in (
            (root, bar, bar + 2),
            (root + 7, bar, bar + 0.5),
            (root + 7, bar + 0.5, bar + 1),
        )
    ]
