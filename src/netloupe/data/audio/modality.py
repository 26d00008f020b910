"""Sound as a kind of data: each clip is decoded once, to a log-mel spectrogram."""

from __future__ import annotations

import base64
import io
import os
import re
import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from netloupe.data.audio.augment import SoundAugmentation
from netloupe.data.copies.links import Link
from netloupe.data.copies.signals import similar_sounds
from netloupe.data.files import open_bytes
from netloupe.data.signals import Framed, Frames, Signal
from netloupe.errors import UserError, extra, log
from netloupe.settings import Settings

SUFFIXES = {".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".aif", ".aiff"}
HIGHEST_RATE, BANDS = 16_000, 40
FRAMES, WINDOW = 100, 0.025  # a second; seconds
FLOOR = 1e-7  # of the power of a clip's loudest band
SILENCE = 1e-4  # of full scale
LONGEST = 3600  # seconds
_CUT = re.compile(r"data : \d+ \(should be|lacks an end-of-stream")  # in libsndfile's log


@contextmanager
def _opened(input: Any) -> Iterator[Any]:
    soundfile = extra("soundfile", "audio")
    try:
        with open_bytes(input, "a sound") as file, soundfile.SoundFile(file) as sound:
            yield sound
    except soundfile.SoundFileError:
        raise UserError(f"{_name(input)} is damaged, or not WAV, FLAC, MP3, Ogg or AIFF.") from None


def _name(input: Any) -> str:
    return "The sound" if isinstance(input, bytes) else os.fspath(input)


@dataclass(frozen=True)
class Audio(Signal):
    name: ClassVar[str] = "audio"
    noun: ClassVar[str] = "clips"
    suffixes: ClassVar[Collection[str]] = SUFFIXES
    is_cached: ClassVar[bool] = True
    augmentations: ClassVar[tuple[str, ...]] = "mask", "warp"

    rate: int = HIGHEST_RATE

    @classmethod
    def survey(cls, inputs: Sequence[Any], given: Mapping[str, Any]) -> Audio:
        """The rate that nine clips in ten reach, or the network could tell clips by their rates."""
        extra("soundfile", "audio")
        rates = []
        for input in inputs[:: 1 + len(inputs) // 200]:
            with suppress(UserError), _opened(input) as sound:
                rates.append(sound.samplerate)
        return cls(rate=min(HIGHEST_RATE, sorted(rates or [HIGHEST_RATE])[len(rates) // 10]))

    def samples(self, input: Any) -> Frames:
        """In mono, at this rate."""
        with _opened(input) as sound:
            if sound.frames > LONGEST * sound.samplerate:
                raise UserError(f"{_name(input)} lasts over {LONGEST // 60} minutes. Split it.")
            samples, rate = sound.read(dtype="float32", always_2d=True).mean(1), sound.samplerate
            if len(samples) < 0.9 * sound.frames or _CUT.search(sound.extra_info):
                log.warning(f"Kept, though it seems to be cut short: {_name(input)}")
        if not len(samples) or not np.isfinite(samples).all():
            raise UserError(f"{_name(input)} is {'damaged' if len(samples) else 'empty'}.")
        if rate != self.rate:
            samples = extra("soxr", "audio").resample(samples, rate, self.rate)
        return samples  # type: ignore[no-any-return]

    @cached_property
    def _bands(self) -> Tensor:
        """(frequencies, bands) triangles, evenly apart on the mel scale."""
        size = 2 ** int(np.ceil(np.log2(WINDOW * self.rate)))
        mels = torch.log1p(torch.linspace(0, self.rate / 2, size // 2 + 1) / 700)
        centres = torch.linspace(float(mels[1]), float(mels[-1]), BANDS + 2)
        return (1 - (mels[:, None] - centres[1:-1]).abs() / (centres[1] - centres[0])).relu()

    def decode(self, input: Any) -> Framed:
        """Power is measured against the clip's loudest, so its volume does not matter."""
        samples = torch.from_numpy(self.samples(input))
        if not len(samples) or samples.abs().max() < SILENCE:
            log.warning(f"Kept, though it is silent: {_name(input)}")
            samples = torch.zeros(max(1, len(samples)))
        window, size = torch.hann_window(round(WINDOW * self.rate)), 2 * len(self._bands) - 2
        spectra = torch.stft(
            samples - samples.mean(), size, self.rate // FRAMES, len(window), window,
            pad_mode="constant", return_complex=True,
        )  # fmt: skip
        power = (spectra.real.square() + spectra.imag.square()).T @ self._bands
        return Framed((power / power.max().clamp(min=1e-20) + FLOOR).log().numpy(), input)

    def is_slow(self, inputs: Sequence[Any]) -> bool:
        files = [i for i in inputs[:20] if isinstance(i, str) and os.path.isfile(i)]
        return len(files) > 1 and statistics.mean(map(os.path.getsize, files)) > 200_000

    def augmentation(self, settings: Settings) -> SoundAugmentation:
        return SoundAugmentation(self.chosen(settings), torch.tensor(self.mean))

    def near_copies(self, values: Sequence[Framed]) -> list[Link]:
        return similar_sounds([value.frames for value in values])

    def _wav(self, samples: Any) -> bytes:
        file = io.BytesIO()
        extra("soundfile", "audio").write(file, samples.clip(-1, 1), self.rate, format="WAV")
        return file.getvalue()

    def show(self, value: Framed) -> dict[str, Any]:
        sound = base64.b64encode(self._wav(self.samples(value.original))).decode()
        return {"text": self.caption(value), "sound": f"data:audio/wav;base64,{sound}"}

    def caption(self, value: Framed) -> str:
        name = "A sound" if isinstance(value.original, bytes) else os.path.basename(value.original)
        return f"{name} ({len(value.frames) / FRAMES:.1f} s)"

    def placeholder(self) -> bytes:
        """A rising tone."""
        seconds = np.linspace(0, 1, self.rate, dtype=np.float32)
        return self._wav(0.3 * np.sin(2 * np.pi * (200 + 700 * seconds) * seconds))
