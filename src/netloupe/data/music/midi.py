"""Between MIDI files and piano rolls."""

from __future__ import annotations

import io
import os
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netloupe.errors import UserError, extra, log

SUFFIXES = {".mid", ".midi"}
LOWEST, KEYS = 21, 88  # a piano's
OFF, HELD, STRUCK = range(3)
DRUMS = 9  # their channel, counted from 0
USUAL_TEMPO = 500_000  # microseconds a beat
TICKS = 480  # a beat, in what is written
LONGEST = 200_000  # steps

Roll = NDArray[np.int8]
"""(steps, keys), each OFF, HELD or STRUCK."""


class Score(NamedTuple):
    notes: NDArray[np.float64]  # (notes, 3): the pitch, and its start and end in beats
    tempo: int


def read_midi(path: str | os.PathLike[str]) -> Score:
    """Every track but the drums, as one instrument."""
    mido = extra("mido", "music")
    try:
        file = mido.MidiFile(path, clip=True)
    except Exception as error:  # mido raises many kinds, some of them its own
        reason = getattr(error, "strerror", None) or str(error) or "it ends too soon"
        raise UserError(f"{path} cannot be read as MIDI: {reason}.") from None
    if file.ticks_per_beat <= 0:
        raise UserError(f"{path} is timed in frames, not beats. Save it with ticks to a beat.")
    notes, tempos = [], []
    for track in file.tracks:
        now, started = 0, dict[tuple[int, int], list[int]]()
        for message in track:
            now += message.time
            if message.type == "set_tempo":
                tempos.append(message.tempo)
            elif message.type in ("note_on", "note_off") and message.channel != DRUMS:
                starts = started.setdefault((message.channel, message.note), [])
                if message.type == "note_on" and message.velocity:
                    starts.append(now)
                elif starts:
                    notes.append((message.note, starts.pop(0), now))
        notes += [(pitch, start, now) for (_, pitch), starts in started.items() for start in starts]
    if not notes:
        raise UserError(f"{path} has no notes, or only drums.")
    beats = np.array(notes) / (1, file.ticks_per_beat, file.ticks_per_beat)
    return Score(beats, next(iter(tempos), USUAL_TEMPO))


def keys_of(pitches: Any, name: object) -> NDArray[np.int64]:
    keys = np.asarray(pitches).astype(np.int64) - LOWEST
    if (outside := (keys < 0) | (keys >= KEYS)).any():
        log.warning(f"Moved {outside.sum()} notes of {name} by octaves, onto a piano's keys.")
    return np.where(keys < 0, keys % 12, np.where(outside, KEYS - 12 + (keys - KEYS) % 12, keys))


def to_roll(score: Score, beat: int, name: object) -> Roll:
    """With `beat` steps to a beat. No note is lost for being shorter than a step."""
    starts, ends = (score.notes[:, 1:] * beat + 0.5).astype(np.int64).T
    ends, keys = np.maximum(ends, starts + 1), keys_of(score.notes[:, 0], name)
    if ends.max() > LONGEST:
        raise UserError(f"{name} has {ends.max():,} steps, and the limit is {LONGEST:,}. Split it.")
    roll = np.zeros((ends.max(), KEYS), np.int8)
    for key, start, end in zip(keys, starts, ends, strict=True):
        roll[start:end, key] = HELD
    roll[starts, keys] = STRUCK
    return roll


def notes_of(roll: Roll) -> list[tuple[int, int, int]]:
    """Each one's pitch, first step and steps. A key that sounds on without a new stroke is held."""
    padded = np.pad(roll, ((1, 1), (0, 0))).T
    begins = (padded[:, 1:] == STRUCK) | ((padded[:, 1:] != OFF) & (padded[:, :-1] == OFF))
    ends = (padded[:, :-1] != OFF) & (padded[:, 1:] != HELD)
    (keys, starts), stops = begins.nonzero(), ends.nonzero()[1]
    notes = zip((keys + LOWEST).tolist(), starts.tolist(), (stops - starts).tolist(), strict=True)
    return sorted(notes, key=lambda note: note[1])


def to_midi(roll: Roll, beat: int, tempo: int) -> bytes:
    mido, notes = extra("mido", "music"), notes_of(roll)
    events = [(start + steps, 0, pitch) for pitch, start, steps in notes]
    events += [(start, 80, pitch) for pitch, start, _ in notes]
    track, now = mido.MidiTrack([mido.MetaMessage("set_tempo", tempo=tempo)]), 0
    for step, velocity, pitch in sorted(events):
        ticks, now = (step - now) * TICKS // beat, step
        type = "note_on" if velocity else "note_off"
        track.append(mido.Message(type, note=pitch, velocity=velocity, time=ticks))
    file = io.BytesIO()
    mido.MidiFile(ticks_per_beat=TICKS, tracks=[track]).save(file=file)
    return file.getvalue()
