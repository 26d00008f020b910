"""Opening sound and video files with FFmpeg."""

import re
from typing import Any, BinaryIO


def open_container(av: Any, file: BinaryIO, formats: str, start: int = 0) -> Any:
    """Open a file with the PyAV module `av`, from the byte `start` on.

    It must have one of FFmpeg's comma-separated `formats`. A single format is not probed for.
    """
    # Left to itself, FFmpeg would also open a playlist under any name, and fetch what that lists.
    guards = {"format_whitelist": formats, "protocol_whitelist": "none"}
    # PyAV 18, the last for Python 3.11, must be told to put up with a title that is not UTF-8.
    lenient = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
    format, options = None if "," in formats else formats, {"skip_initial_bytes": str(start)}
    return av.open(file, "r", format, container_options=guards | options, **lenient)


def stated_end(stream: Any) -> float | None:
    """Return the time in seconds at which the file says that a stream ends, if it says so."""
    if stated := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", "")):
        return 3600 * float(stated[1]) + 60 * float(stated[2]) + float(stated[3])
    if not stream.duration:
        return None
    ticks = stream.duration
    if stream.container.format.name == "avi":  # FFmpeg shortens it to what is left of the file
        ticks = max(ticks, stream.frames)
    return float(stream.time_base) * float((stream.start_time or 0) + ticks)
