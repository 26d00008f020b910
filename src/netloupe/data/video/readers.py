"""Reading a few evenly spaced frames of a video file. No other frames are kept in memory."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netloupe.data.ffmpeg import open_container, stated_end
from netloupe.data.files import open_bytes, suffix
from netloupe.data.image.readers import MOST_PIXELS, upright
from netloupe.errors import UserError, extra

SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".webm", ".mkv", ".gif"})
_FORMATS = "mov,avi,matroska,gif"
FAR = 3.0  # seconds, past which seeking is quicker than decoding every frame on the way
NEAR = 20  # frames, which is more than a decoder holds back
MOST_MISSING = 0.25, 0.05  # a clip is cut short past both these seconds and this share of it


def name_of(input: Any) -> str:
    return "The clip" if isinstance(input, bytes) else os.fspath(input)


@contextmanager
def _opened(input: Any) -> Iterator[Any]:
    """Open the video stream. Whatever goes wrong while it is open becomes an error naming it."""
    av = extra("av", "video")
    file, name = open_bytes(input, "a video"), name_of(input)
    try:
        with file, open_container(av, file, _FORMATS) as clip:
            stream = clip.streams.best("video")
            if stream is None or stream.codec_context is None or _is_cover(stream):
                raise UserError(f"{name} holds no video that can be decoded.")
            if stream.codec_context.width * stream.codec_context.height > MOST_PIXELS:
                raise UserError(f"{name} has frames of over {MOST_PIXELS:,} pixels.")
            stream.codec_context.thread_count = 1  # clips are decoded side by side
            yield stream
    except (av.FFmpegError, OSError, EOFError, StopIteration):
        raise UserError(f"{name} is damaged, or not MP4, MOV, AVI, WebM, MKV or GIF.") from None


def _is_avi(stream: Any) -> bool:
    return bool(stream.container.format.name == "avi")


def _is_cover(stream: Any) -> bool:
    return bool(stream.disposition & type(stream.disposition).attached_pic)


def has_video(path: str | os.PathLike[str]) -> bool:
    """Tell a clip from a sound, which may have cover art. A damaged file goes by its suffix."""
    av = extra("av", "video")
    with (
        suppress(av.FFmpegError, OSError, EOFError),
        open(path, "rb") as file,
        open_container(av, file, _FORMATS) as container,
    ):
        return not all(map(_is_cover, container.streams.video))
    return suffix(path) in SUFFIXES


def upright_size(input: Any) -> tuple[int, int]:
    """Return the height and width that a player would show."""
    with _opened(input) as stream:
        frame = next(stream.container.decode(stream))
        size = frame.height, max(1, round(frame.width * (stream.sample_aspect_ratio or 1)))
        return size[::-1] if _quarter_turns(frame) % 2 else size


def _quarter_turns(frame: Any) -> int:
    return int(round(frame.rotation / 90) % 4)


def _span(input: Any) -> tuple[float, float, float]:
    """Return the start, the end and the delay for `_timed`, in seconds.

    WebM need not state its end, and then its packets are counted.
    """
    with _opened(input) as stream:
        start, tick = stream.start_time or 0, float(stream.time_base)
        delay = next(_timed(stream, 0.0))[1] - start * tick if _is_avi(stream) else 0.0
        if (end := stated_end(stream)) is None:
            packets = stream.container.demux(stream)
            end = tick * max(((p.pts or 0) + (p.duration or 0) for p in packets), default=0)
        return start * tick, end, delay


def sample(input: Any, count: int, height: int, width: int) -> tuple[NDArray[np.uint8], float]:
    """Return (count, height, width, 3) evenly spaced frames, and the clip's length in seconds."""
    start, end, delay = _span(input)
    moments = start + (np.arange(count) + 0.5) * (end - start) / count
    seconds, share = MOST_MISSING
    frames = np.empty((count, height, width, 4), np.uint8)
    with _opened(input) as stream:
        for i, (frame, until) in enumerate(_showing(stream, moments.tolist(), delay)):
            if until < moments[i] and end - until > max(seconds, share * (end - start)):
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


def _showing(stream: Any, moments: list[float], delay: float) -> Iterator[tuple[Any, float]]:
    """Yield the frame on screen at each moment, and the time until which it stays."""
    frames = _timed(stream, 0.0, delay)
    shown, coming, may_seek = next(frames, None), next(frames, None), True
    if shown is None:
        raise EOFError
    near = max(1.0, NEAR / float(stream.average_rate or 1))
    for moment in moments:
        if may_seek and coming and moment - coming[1] > FAR:
            stream.codec_context.skip_frame = "DEFAULT"
            early = max(0.0, moment - near / 4)  # a key frame may show later than it is stored
            stream.container.seek(int(early / stream.time_base), stream=stream)
            frames, reached = _timed(stream, moment, delay), shown[1]
            shown, coming = next(frames, shown), next(frames, None)
            may_seek = shown[1] > reached  # or key frames are so rare that it only loses ground
        while coming and coming[1] <= moment:
            is_far = moment - coming[1] > near  # then no frame that others do not need is decoded
            stream.codec_context.skip_frame = "NONREF" if is_far else "DEFAULT"
            shown, coming = coming, next(frames, None)
        frame, time = shown
        yield frame, coming[1] if coming else time + float((frame.duration or 0) * stream.time_base)


def _timed(stream: Any, time: float, delay: float = 0.0) -> Iterator[tuple[Any, float]]:
    """Yield frames with their times. One that has none follows the one before.

    AVI stores no times of showing, and FFmpeg's guesses at them can be late and out of order.
    Its frames are timed by when they leave the decoder, less the `delay` of the first.
    """
    step, is_avi = 1 / float(stream.average_rate or 25), _is_avi(stream)
    for frame in stream.container.decode(stream):
        if not is_avi:
            time = time if frame.time is None else frame.time
        elif frame.dts is not None:
            time = float(frame.dts * stream.time_base) - delay
        yield frame, time
        time += step
