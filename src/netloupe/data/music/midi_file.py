"""Parsing a MIDI file with mido, which needs help with what the standard tells readers to skip."""

import io
import os
import struct
from pathlib import Path
from typing import Any

from netloupe.errors import UserError, extra


def parse_midi(path: str | os.PathLike[str]) -> Any:
    """Return a `mido.MidiFile`."""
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
