"""Converting between MIDI files and piano rolls."""

import io
import os
import struct
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netloupe.errors import UserError, extra, listing

SUFFIXES = {".mid", ".midi", ".kar", ".rmi"}
LOWEST, KEYS = 21, 88  # a piano's
OFF, HELD, STRUCK = range(3)
DRUMS = 9  # their channel, counted from 0
SUSTAIN, ALL_SOUND_OFF, RESET, ALL_NOTES_OFF = 64, 120, 121, 123  # the numbers of controllers
USUAL_TEMPO = 500_000  # microseconds a beat
TICKS = 480  # a beat, in what is written
LONGEST = 200_000  # steps

Roll = NDArray[np.int8]
"""(steps, keys), each OFF, HELD or STRUCK."""


class Score(NamedTuple):
    notes: NDArray[np.float64]  # (notes, 3): the pitch, and its start and end in beats
    tempo: int


Timed = list[tuple[int, Any]]
"""Pairs of a time in ticks and a message of mido's."""


def read_midi(path: str | os.PathLike[str], pedal: bool = True) -> Score:
    """Read every track but the drums as one instrument. With `pedal`, it can sustain notes."""
    file, tracks, now = _parse(path), list[Timed](), 0
    if file.ticks_per_beat <= 0:
        raise UserError(f"{path} is timed in frames, not beats. Save it with ticks to a beat.")
    for track in file.tracks:
        now = now if file.type == 2 else 0  # in type 2, one track is played after another
        tracks.append([(now := now + message.time, message) for message in track])
    messages = [timed for track in tracks for timed in track]
    pedals, notes = _pedals(messages) if pedal else {}, []
    for track in tracks:
        for channel, pitch, start, end in _notes(track):
            changes = pedals.get(channel, [])
            if (next_change := bisect_left(changes, end)) % 2:  # the pedal is down
                end = changes[next_change]
            notes.append((pitch, start, end))
    if not notes:
        raise UserError(f"{path} has no notes, or only drums.")
    tempos = (message.tempo for _, message in messages if message.type == "set_tempo")
    beats = np.array(notes) / (1, file.ticks_per_beat, file.ticks_per_beat)
    return Score(beats, next(tempos, USUAL_TEMPO))


def _parse(path: str | os.PathLike[str]) -> Any:
    """Return a `mido.MidiFile`. mido needs help with what the standard tells readers to skip."""
    mido = extra("mido", "music")
    try:
        content = _standard_chunks(Path(path).read_bytes())
        file = mido.MidiFile(file=io.BytesIO(content), clip=True)
        unknown = {m.type_byte for track in file.tracks for m in track if m.type == "unknown_meta"}
        for type_byte in unknown:
            _declare_meta_event(mido, type_byte)
        return mido.MidiFile(file=io.BytesIO(content), clip=True) if unknown else file
    except Exception as error:  # mido raises many kinds, some of them its own
        reason = getattr(error, "strerror", None) or str(error) or "it ends too soon"
        raise UserError(f"{path} cannot be read as MIDI: {reason}.") from None


def _standard_chunks(content: bytes) -> bytes:
    """Keep the header and the tracks, without a wrapper such as RIFF's or any other chunks."""
    if (start := content.find(b"MThd", 0, 256)) < 0:
        raise ValueError("it has no MThd header")
    chunks: list[bytes] = []
    while start + 8 <= len(content):
        end = start + 8 + int.from_bytes(content[start + 4 : start + 8])
        if not chunks or content.startswith(b"MTrk", start):
            chunks.append(content[start:end])
        start = end
    if not chunks or len(chunks[0]) < 14:
        raise EOFError
    header, *tracks = chunks
    count = max(len(tracks), int.from_bytes(header[10:12]))  # mido fails if tracks are missing
    return b"".join([header[:10], struct.pack(">H", count), header[12:], *tracks])


def _declare_meta_event(mido: Any, type_byte: int) -> None:
    """Declare a meta event to mido, which loses the delay before one that it does not know."""
    members = {
        "type_byte": type_byte,
        "attributes": ["data"],
        "defaults": [()],
        "decode": lambda _, message, data: setattr(message, "data", tuple(data)),
        "encode": lambda _, message: list(message.data),
    }
    meta = mido.midifiles.meta
    meta.add_meta_spec(type(f"MetaSpec_meta_{type_byte}", (meta.MetaSpec,), members))


def _notes(track: Timed) -> Iterator[tuple[int, int, int, int]]:
    """Yield the channel, pitch, start and end of each note that is not a drum's.

    A note that has no note-off of its own would drone to the end of the track. It ends when its
    key is next released, or when the next note starts on its channel.
    """
    held = defaultdict[tuple[int, int], list[int]](list)
    releases = defaultdict[tuple[int, int], list[int]](list)
    onsets = defaultdict[int, list[int]](list)
    for now, message in track:
        if message.type in ("note_on", "note_off") and message.channel != DRUMS:
            key = message.channel, message.note
            if message.type == "note_on" and message.velocity:
                held[key].append(now)
                onsets[message.channel].append(now)
            elif held[key]:
                releases[key].append(now)
                yield *key, held[key].pop(), now
        elif message.is_cc(ALL_NOTES_OFF) or message.is_cc(ALL_SOUND_OFF):
            for key in [key for key in held if key[0] == message.channel]:
                yield from ((*key, start, now) for start in held.pop(key))
    for key, starts in held.items():
        ends = sorted([*releases[key], *onsets[key[0]], track[-1][0]]) if starts else []
        for start in starts:
            yield *key, start, ends[min(bisect_right(ends, start), len(ends) - 1)]


def _pedals(messages: Timed) -> dict[int, list[int]]:
    """Return for each channel the times at which its sustain pedal goes down and up, in turn."""
    changes = defaultdict[int, list[int]](list)
    pedalling = [(now, m) for now, m in messages if m.is_cc(SUSTAIN) or m.is_cc(RESET)]
    for now, message in sorted(pedalling, key=lambda timed: timed[0]):
        is_down = message.control == SUSTAIN and message.value >= 64
        if is_down != bool(len(changes[message.channel]) % 2):
            changes[message.channel].append(now)
    last = max((now for now, _ in messages), default=0)
    return {channel: [*t, last] if len(t) % 2 else t for channel, t in changes.items()}


def keys_of(pitches: Any, name: object) -> NDArray[np.int64]:
    keys = np.asarray(pitches).astype(np.int64) - LOWEST
    if len(outside := np.unique(keys[(keys < 0) | (keys >= KEYS)])):
        raise UserError(
            f"{name} has the pitches {listing((outside + LOWEST).tolist())}, and a piano's are "
            f"{LOWEST} to {LOWEST + KEYS - 1}. Transpose or remove those notes."
        )
    return keys


def to_roll(score: Score, beat: int, name: object) -> Roll:
    """Make a roll with `beat` steps to a beat. A note shorter than a step still gets one."""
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
    """Return each note's pitch, first step and length. It lasts until off or struck again."""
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
