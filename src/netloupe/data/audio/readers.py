"""Reading the samples of a sound file, or of a segment of one.

libsndfile reads WAV, AIFF, FLAC and Ogg, as it seeks to the exact sample and opens a short file
several times as fast as FFmpeg. FFmpeg reads the rest. That includes MP3, which libsndfile cuts
off at a length that it estimates from the first frame.
"""

import math
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, groupby
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netloupe.data.ffmpeg import open_container, stated_end
from netloupe.data.files import open_bytes
from netloupe.errors import UserError, extra

_ENDINGS = "wav w64 flac mp3 mp2 ogg oga opus aif aiff aifc m4a m4b aac mp4 webm weba mka wma caf"
SUFFIXES = frozenset(f".{ending}" for ending in _ENDINGS.split())
LONGEST = 3600  # seconds
OVERSHOOT = 0.1  # seconds by which a part may pass the recording's end, as tables round their times
OPPOSITE = -0.5  # the correlation of two channels below which their sum loses most of the sound

_LIBSNDFILE_STARTS = b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b"fLaC", b"OggS", b"NIST", b".snd"
_FFMPEG_FORMATS = "mp3,aac,mov,matroska,asf,caf,ogg,flac,wav,w64,aiff"
_OGG_SERIAL = rb"(?s)OggS\0.{9}(.{4})"
_XING_SIZE = rb"(?s)(?:Xing|Info)\0\0\0[\3\7\13\17].{4}(.{4})"
_LEAST_HELD = 0.99  # of the bytes that a header promises
_UNKNOWN_SIZE = 0x7F000000  # a program that writes to a pipe promises at least this many bytes
_CODEC_DELAY = 0.25  # seconds by which a whole stream may decode shorter than it is said to be
_WARM_UP = 1.0  # seconds that are decoded before a part, as each frame builds on earlier ones

Samples = NDArray[np.float32]


class Segment(NamedTuple):
    """A part of a recording. The times are in seconds, and a `duration` of None means the rest."""

    path: str
    offset: float
    duration: float | None

    def __str__(self) -> str:
        end = "its end" if self.duration is None else f"{self.offset + self.duration:.10g} s"
        return f"{self.path} from {self.offset:.10g} s to {end}"


def name_of(input: Any) -> str:
    if isinstance(input, bytes):
        return "The sound"
    return str(input) if isinstance(input, Segment) else os.fspath(input)


def sampling_rate(input: Any) -> int:
    with _opened(input) as recording:
        return recording.rate


def read_sound(input: Any) -> tuple[Samples, int]:
    """Return the mono samples of a path, a file's bytes or a `Segment`, and their rate."""
    offset, duration = input[1:] if isinstance(input, Segment) else (0.0, None)
    if not (0 <= offset < math.inf and (duration is None or duration > 0)):
        raise UserError(f"{input} needs an offset of at least 0 and a duration above 0.")
    with _opened(input) as recording:
        name, rate = name_of(input), recording.rate
        wanted = min(duration or math.inf, LONGEST + 1)
        channels = recording.read(round(offset * rate), round(wanted * rate))
        seconds = len(channels) / rate
        if seconds > LONGEST:
            raise UserError(f"{name} lasts over {LONGEST // 60} minutes. Split it.")
        if duration is None and recording.is_cut(offset + seconds):
            raise UserError(
                f"{name} is cut short after {offset + seconds:.1f} s. Copy it again, or save what "
                "is left of it as a new file."
            )
    if (offset and not seconds) or (duration and seconds < wanted - min(OVERSHOOT, wanted / 10)):
        end = f"at {offset + seconds:.2f} s" if seconds else "before that"
        raise UserError(
            f"{name} is outside the recording, which ends {end}. Give its offset and duration in "
            "seconds."
        )
    if not seconds or not np.isfinite(channels).all():
        raise UserError(f"{name} is {'damaged' if seconds else 'empty'}.")
    return _mono(channels), rate


def _mono(channels: Samples) -> Samples:
    """Average (time, channels), after inverting any that would cancel the loudest channel."""
    if channels.shape[1] > 1:
        centred = channels - channels.mean(0, np.float64).astype(np.float32)
        covariance = (centred.T @ centred).astype(float)
        stds = np.sqrt(covariance.diagonal())
        is_opposite = covariance[stds.argmax()] < OPPOSITE * stds * stds.max()
        channels[:, is_opposite] *= -1
    mono: Samples = channels.mean(1)
    return mono


class _Libsndfile:
    def __init__(self, sound: Any) -> None:
        self.sound, self.rate = sound, int(sound.samplerate)

    @staticmethod
    def reads_whole(sound: Any) -> bool:
        """Whether libsndfile knows the length. It does not for MP3 in WAV, or a piped file."""
        is_mp3 = sound.subtype.startswith("MPEG")
        return 0 < sound.frames < 2**62 and sound.seekable() and not is_mp3

    def read(self, start: int, count: int) -> Samples:
        """Return (time, channels), with fewer than `count` samples if the recording ends first."""
        if start >= self.sound.frames:
            count = 0
        elif start:
            self.sound.seek(start)
        samples: Samples = self.sound.read(count, dtype="float32", always_2d=True)
        return samples

    def is_cut(self, end: float) -> bool:
        """Tell whether the file promised more than the `end` seconds that it held."""
        log = self.sound.extra_info
        if sizes := re.search(r"(?:data|SSND) : (\d+) \(should be (\d+)", log):
            promised, held = map(int, sizes.groups())
            return held < _LEAST_HELD * promised and promised < _UNKNOWN_SIZE
        if "lacks an end-of-stream" in log and "Junk after the last page" in log:
            return True  # many recorders leave out Ogg's mark of the end, but write whole pages
        return bool(end * self.rate < _LEAST_HELD * self.sound.frames)


class _FFmpeg:
    def __init__(self, av: Any, stream: Any, file: BinaryIO) -> None:
        self.av, self.stream, self.file = av, stream, file
        self.lost = 0.0  # seconds in packets that could not be decoded
        self.first_byte: int | None = None
        stream.codec_context.thread_count = 1  # clips are decoded side by side
        self.frames = self._decoded()
        if (first := next(self.frames, None)) is None:
            raise EOFError
        self.first, self.rate = first, int(first.sample_rate)

    def _decoded(self) -> Iterator[Any]:
        """Yield the frames. A tag inside an MP3 spoils one packet, so only a longer loss raises."""
        for packet in self.stream.container.demux(self.stream):
            if self.first_byte is None:
                self.first_byte = packet.pos
            try:
                yield from packet.decode()
            except self.av.InvalidDataError:
                self.lost += float((packet.duration or 0) * self.stream.time_base)
                if self.lost > _CODEC_DELAY:
                    raise

    def _converted(self, frames: Iterator[Any]) -> Iterator[Samples]:
        """Yield samples at the first frame's rate and channels, which change in joined files."""
        for _, alike in groupby(frames, lambda f: (f.sample_rate, f.layout.name, f.format.name)):
            resampler = self.av.AudioResampler("flt", self.first.layout, self.rate)
            for frame in chain(alike, [None]):
                for block in resampler.resample(frame):
                    yield block.to_ndarray().reshape(block.samples, -1)

    def read(self, start: int, count: int) -> Samples:
        """Return (time, channels), with fewer than `count` samples if the recording ends first."""
        frame, frames, origin = self.first, self.frames, self.first.time or 0.0
        blocks = [np.zeros((0, frame.layout.nb_channels), np.float32)]
        if (ahead := start / self.rate - _WARM_UP) > _WARM_UP:
            try:
                ticks = int((origin + ahead) / self.stream.time_base)
                self.stream.container.seek(ticks, stream=self.stream)
                frame = next(frames := self._decoded())
            except (self.av.FFmpegError, OverflowError, StopIteration):  # it is past the end
                return blocks[0]
        place = round(((frame.time or 0.0) - origin) * self.rate)
        if place > start:
            raise EOFError
        for block in self._converted(chain([frame], frames)):
            blocks.append(block[max(0, start - place) : start + count - place].copy())
            if (place := place + len(block)) >= start + count:
                break
        return np.concatenate(blocks)

    def is_cut(self, end: float) -> bool:
        """Tell whether the file promised more than the `end` seconds that it held."""
        format = self.stream.container.format.name
        if format == "mp3":  # FFmpeg may have guessed the length, but a Xing header gives the size
            self.file.seek(max(0, (self.first_byte or 0) - 2000))
            header = re.search(_XING_SIZE, self.file.read(2000))
            size = self.file.seek(0, os.SEEK_END)
            return header is not None and size < _LEAST_HELD * int.from_bytes(header[1])
        if format.split(",")[0] not in ("mov", "matroska", "flac"):  # the others' may be a guess
            return False
        return (self.first.time or 0.0) + end + _CODEC_DELAY < (stated_end(self.stream) or 0.0)


@contextmanager
def _opened(input: Any) -> Iterator[_Libsndfile | _FFmpeg]:
    """Open a recording. Whatever goes wrong while it is open becomes an error that names it."""
    source = input.path if isinstance(input, Segment) else input
    soundfile = extra("soundfile", "audio")
    errors = [soundfile.SoundFileError, OSError, EOFError]
    with ExitStack() as stack:
        file = stack.enter_context(open_bytes(source, "a sound"))
        try:
            sound = None
            if file.read(4) in _LIBSNDFILE_STARTS and not _is_chained_ogg(file):
                file.seek(0)
                with suppress(soundfile.SoundFileError):  # FFmpeg may know the codec inside
                    sound = stack.enter_context(soundfile.SoundFile(file))
            if sound is not None and _Libsndfile.reads_whole(sound):
                yield _Libsndfile(sound)
                return
            av = extra("av", "audio")
            errors.append(av.FFmpegError)
            start = _first_mp3_frame(file)
            formats = _FFMPEG_FORMATS if start is None else "mp3"
            file.seek(0)
            container = stack.enter_context(open_container(av, file, formats, start or 0))
            stream = container.streams.best("audio")
            if stream is None or stream.codec_context is None:
                raise UserError(f"{name_of(source)} holds no sound that can be decoded.")
            yield _FFmpeg(av, stream, file)
        except tuple(errors):
            raise UserError(
                f"{name_of(source)} is damaged, or not WAV, FLAC, MP3, Ogg, AIFF, M4A, AAC or WebM."
            ) from None


def _is_chained_ogg(file: BinaryIO) -> bool:
    """Tell whether the last page is of another stream than the first, where libsndfile stops."""
    file.seek(0)
    if not (first := re.match(_OGG_SERIAL, file.read(18))):
        return False
    file.seek(max(0, file.seek(0, os.SEEK_END) - 2**16))  # which is more than a page can hold
    return any(serial != first[1] for serial in re.findall(_OGG_SERIAL, file.read()))


def _first_mp3_frame(file: BinaryIO) -> int | None:
    """Find the frame after any ID3 tag and padding, behind which FFmpeg misses the Xing header."""
    file.seek(start := 0)
    if (head := file.read(10)).startswith(b"ID3"):
        start = 10 + sum(byte << 7 * i for i, byte in enumerate(head[:5:-1]))  # 7 bits to a byte
    file.seek(start)
    while (block := file.read(2**16)) and not block.lstrip(b"\0"):
        start += len(block)
    file.seek(start := start + len(block) - len(block.lstrip(b"\0")))
    return start if re.match(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]", file.read(2)) else None
