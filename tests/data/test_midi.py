import mido
import pytest
from signal_samples import tune, write_midi

from netloupe import UserError
from netloupe.data.modality import decode_all
from netloupe.data.music import readers
from netloupe.data.music.midi import read_midi
from netloupe.data.music.modality import Music
from netloupe.data.unreadable import inputs_of


def on(note, **more):
    return mido.Message("note_on", note=note, **more)


def off(note, **more):
    return mido.Message("note_off", note=note, **more)


def control(number, value=0, **more):
    return mido.Message("control_change", control=number, value=value, **more)


def save(path, *tracks, type=1):
    """The messages' times are delays in beats."""
    mido.MidiFile(type=type, ticks_per_beat=1, tracks=list(map(mido.MidiTrack, tracks))).save(path)
    return path


def notes(path):
    return sorted(read_midi(path).notes.tolist(), key=lambda note: note[1])


def test_the_pedal_sustains_its_channel_from_any_track(tmp_path):
    melody = [on(60), off(60, time=1), on(62), off(62, time=2), on(64), off(64, time=1)]
    other = [on(40, channel=1), off(40, channel=1, time=1)]
    pedal = [control(64, 127), control(64, 0, time=3), control(64, 100), control(64, 10, time=3)]
    path = save(tmp_path / "a.mid", melody, other, pedal)
    assert notes(path) == [[60, 0, 3], [40, 0, 1], [62, 1, 3], [64, 3, 6]]
    assert len(Music.infer([str(path)], {}).decode(path).roll) == 6
    assert len(Music(3, 1).decode(path).roll) == 4  # as a run of format 1 reads it


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ([on(60), on(60, time=1), off(60, time=1)], [[60, 0, 1], [60, 1, 2]]),
        ([on(60), on(60), off(60, time=2)], [[60, 0, 2], [60, 0, 2]]),
        ([on(60), on(62, time=1), off(62, time=1)], [[60, 0, 1], [62, 1, 2]]),
        ([on(60), control(123, time=2)], [[60, 0, 2]]),
        ([off(60), on(60, time=1), off(60, time=1)], [[60, 1, 2]]),
    ],
)
def test_an_unmatched_note_does_not_drone(tmp_path, start, expected):
    path = save(tmp_path / "a.mid", [*start, on(60, time=6), off(60, time=1)])
    assert notes(path) == [*expected, [60, 8, 9]]


def test_unknown_chunks_events_and_wrappers_change_nothing(tmp_path):
    track = [mido.UnknownMetaMessage(0x08, b"piano", time=2), on(60), off(60, time=1)]
    content, alien = save(path := tmp_path / "a.mid", track).read_bytes(), b"XFIH\0\0\0\4MTrk"
    for changed in (
        content[:14] + alien + content[14:] + alien,
        b"RIFF\0\0\0\0RMIDdata\0\0\0\0" + content + b"LIST\4\0\0\0INFO",
        content[:10] + b"\0\0" + content[12:],
    ):
        path.write_bytes(changed)
        assert notes(path) == [[60, 2, 3]]
    path.write_bytes(content[:10] + b"\0\2" + content[12:])
    with pytest.raises(UserError, match="ends too soon"):
        read_midi(path)


def test_the_tracks_of_type_2_follow_each_other(tmp_path):
    path = save(tmp_path / "a.mid", [on(60), off(60, time=2)], [on(62), off(62, time=1)], type=2)
    assert notes(path) == [[60, 0, 2], [62, 2, 3]]


def test_no_roll_is_left_out_in_silence(tmp_path):
    (tmp_path / "a.json").write_text("[[[60]], []]")
    (tmp_path / "b.json").write_text("[[[60")
    inputs = inputs_of(readers.read_music(tmp_path))
    assert inputs == [[[60]], f"{tmp_path}/a.json, piece 2", f"{tmp_path}/b.json"]
    _, empty, broken = map(str, decode_all(Music(), inputs))
    assert "is empty" in empty
    assert "is not JSON" in broken
    for key in ("extra", "training"):
        (tmp_path / "b.json").write_text(f'{{"train": [[[60]]], "{key}": [[[62]]], "by": ["x"]}}')
        with pytest.raises(UserError, match=f"under train, {key}\\. Keep"):
            readers.splits_in(tmp_path / "b.json")
    write_midi(tmp_path / "c.mid", tune(60, 1))
    with pytest.raises(UserError, match="both MIDI files and piano rolls"):
        readers.read_music(tmp_path)
