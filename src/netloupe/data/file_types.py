"""Telling the modality of files from their names, and where those are not enough, their content."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from netloupe.data.audio import readers as audio
from netloupe.data.examples import evenly
from netloupe.data.files import read_lines, suffix
from netloupe.data.image import readers as image
from netloupe.data.ink import readers as ink
from netloupe.data.music import midi
from netloupe.data.table import readers as table
from netloupe.data.video import readers as video
from netloupe.data.video.modality import are_animated
from netloupe.errors import UserError

TEXT_FILES = {".txt", ".md", ".text"}
SUFFIXES: dict[str, Collection[str]] = {
    "image": image.SUFFIXES,
    "audio": audio.SUFFIXES,
    "video": video.SUFFIXES,
    "strokes": ink.SUFFIXES,
    "music": midi.SUFFIXES,
    "text": TEXT_FILES,
    "sensors": table.SUFFIXES,
}
RECORDED = "image", "audio", "video", "strokes", "music"
"""The files of these modalities often have tables and texts beside them, as labels and notes."""


def modality_of(paths: Iterable[str], among: Collection[str] = SUFFIXES) -> str | None:
    """Return the modality that most of the files have, or None if none can be read."""
    paths = list(paths)
    endings = Counter(map(suffix, paths))
    counts = {name: sum(endings[e] for e in SUFFIXES[name]) for name in SUFFIXES if name in among}
    recorded = {name: n for name, n in counts.items() if name in RECORDED and 4 * n >= len(paths)}
    most = max((recorded or counts).values(), default=0)
    if not most:
        return None
    first, *others = (name for name, count in (recorded or counts).items() if count == most)
    some = evenly([path for path in paths if suffix(path) in SUFFIXES[first]], 9)
    if first == "image" and "video" in others and are_animated(some):
        return "video"
    if first == "audio" and "video" in others and 2 * sum(map(video.has_video, some)) > len(some):
        return "video"
    return "sensors" if first == "text" and "sensors" in others and _is_numeric(some[0]) else first


def _is_numeric(path: str) -> bool:
    with suppress(UserError, OSError):
        lines = [line for line in read_lines(Path(path)) if line]
        return len(lines) > 3 and not any(re.search(r"[^\W\d_]{4}", x) for x in lines[1:50])
    return False
