"""A few frames from a video file, evenly apart in time. No more than those are ever in memory."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netloupe.data.files import open_bytes
from netloupe.data.image.readers import MOST_PIXELS, upright
from netloupe.errors import UserError, extra

SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".webm", ".mkv", ".gif"})
# Left to itself, FFmpeg would also open a playlist under such a name, and fetch what that lists.
_GUARDS = {"format_whitelist": "mov,avi,matroska,gif", "protocol_whitelist": "none"}
FAR = 3.0  # seconds, past which seeking is quicker than decoding every frame on the way
NEAR = 20  # frames, which is more than a decoder holds back
SHORTEST_SHARE = 0.8  # of the length that a file states


def name_of(input: Any) -> str:
    return "The clip" if isinstance(input, bytes) else os.fspath(input)


@contextmanager
def _opened(input: Any) -> Iterator[Any]:
    """The video stream. Whatever goes wrong while it is open becomes an error that names it."""
    av = extra("av", "video")
    file = open_bytes(input, "a video")
    # PyAV 18, the last for Python 3.11, must be told to put up with a title that is not UTF-8.
    lenient = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
    try:
        with file, av.open(file, "r", container_options=_GUARDS, **lenient) as clip:
            stream = clip.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise UserError(f"{name_of(input)} holds no video that can be decoded.")
            if stream.codec_context.width * stream.codec_context.height > MOST_PIXELS:
                raise UserError(f"{name_of(input)} has frames of over {MOST_PIXELS:,} pixels.")
            stream.codec_context.thread_count = 1  # clips are decoded side by side
            yield stream
    except (av.FFmpegError, OSError, EOFError, StopIteration):
        raise UserError(
            f"{name_of(input)} is damaged, or not MP4, MOV, AVI, WebM, MKV or GIF."
        ) from None


def upright_size(input: Any) -> tuple[int, int]:
    """The height and width that a player would show."""
    with _opened(input) as stream:
        frame = next(stream.container.decode(stream))
        size = frame.height, round(frame.width * (stream.sample_aspect_ratio or 1))
        return size[::-1] if _quarter_turns(frame) % 2 else size


def _quarter_turns(frame: Any) -> int:
    return int(round(frame.rotation / 90) % 4)


def _span(input: Any) -> tuple[float, float]:
    """In seconds, as the file states it. WebM need not, and then its packets are counted."""
    with _opened(input) as stream:
        start, tick = stream.start_time or 0, float(stream.time_base)
        if stated := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", "")):
            end = 3600 * float(stated[1]) + 60 * float(stated[2]) + float(stated[3])
        elif stream.duration:  # FFmpeg shortens that of an AVI file to what is left of it
            is_avi = stream.container.format.name == "avi"
            end = tick * (start + max(stream.duration, stream.frames * is_avi))
        else:
            packets = stream.container.demux(stream)
            end = tick * max((packet.pts or 0) + (packet.duration or 0) for packet in packets)
        return start * tick, end


def sample(input: Any, count: int, height: int, width: int) -> tuple[NDArray[np.uint8], float]:
    """(count, height, width, 3), upright: what shows in the middle of each equal part of a clip.

    Its length in seconds comes beside them.
    """
    start, end = _span(input)
    moments = start + (np.arange(count) + 0.5) * (end - start) / count
    frames = np.empty((count, height, width, 4), np.uint8)
    with _opened(input) as stream:
        for i, (frame, until) in enumerate(_showing(stream, moments.tolist())):
            if until < moments[i] and until - start < SHORTEST_SHARE * (end - start):
                raise UserError(
                    f"{name_of(input)} is cut short: it ends after {until - start:.1f} of its "
                    f"{end - start:.1f} seconds."
                )
            turns = _quarter_turns(frame)
            size = (height, width) if turns % 2 else (width, height)
            small = frame.reformat(*size, "rgba", interpolation="AREA", threads=1)
            frames[i] = np.rot90(small.to_ndarray(), turns)
    strip = upright(frames.reshape(-1, width, 4), "RGB", 0)  # a GIF may be transparent
    return np.asarray(strip).reshape(count, height, width, 3), end - start


def _showing(stream: Any, moments: list[float]) -> Iterator[tuple[Any, float]]:
    """The frame on screen at each moment, and the time until which it stays."""
    frames = _timed(stream, 0.0)
    shown, coming, may_seek = next(frames, None), next(frames, None), True
    if shown is None:
        raise EOFError
    near = max(1.0, NEAR / float(stream.average_rate or 1))
    for moment in moments:
        if may_seek and coming and moment - coming[1] > FAR:
            stream.codec_context.skip_frame = "DEFAULT"
            stream.container.seek(int(moment / stream.time_base), stream=stream)
            frames, reached = _timed(stream, moment), shown[1]
            shown, coming = next(frames, shown), next(frames, None)
            may_seek = shown[1] > reached  # or key frames are so rare that it only loses ground
        while coming and coming[1] <= moment:
            is_far = moment - coming[1] > near  # then no frame that others do not need is decoded
            stream.codec_context.skip_frame = "NONREF" if is_far else "DEFAULT"
            shown, coming = coming, next(frames, None)
        frame, time = shown
        yield frame, coming[1] if coming else time + float((frame.duration or 0) * stream.time_base)


def _timed(stream: Any, time: float) -> Iterator[tuple[Any, float]]:
    """AVI gives some frames no time of their own, and those follow the one before."""
    step = 1 / float(stream.average_rate or 25)
    for frame in stream.container.decode(stream):
        time = time if frame.time is None else frame.time
        yield frame, time
        time += step
