"""Sound as a modality: each clip is decoded once, to a log-mel spectrogram."""

import base64
import io
import os
import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from netloupe.data.audio.augment import SoundAugmentation
from netloupe.data.audio.readers import Segment, name_of, read_sound, sampling_rate
from netloupe.data.copies.links import Link
from netloupe.data.copies.signals import similar_sounds
from netloupe.data.display import InputForm
from netloupe.data.modality import Rendering
from netloupe.data.signals import Framed, Frames, SignalFiles
from netloupe.errors import UserError, extra, log
from netloupe.settings import Options, Settings
from netloupe.storage import stored

HIGHEST_RATE, BANDS = 16_000, 40
FRAMES, WINDOW = 100, 0.025  # a second; seconds
FLOOR = 1e-7  # of the power of a clip's loudest band
SILENCE = 1e-4  # of full scale


@dataclass(frozen=True)
class Audio(SignalFiles):
    name: ClassVar[str] = "audio"
    noun: ClassVar[str] = "clips"
    augmentations: ClassVar[tuple[str, ...]] = "mask", "warp"
    input_form = InputForm("sound", files="audio/*", takes_bytes=True)

    rate: int = stored("rate", default=HIGHEST_RATE)

    @classmethod
    def infer(cls, inputs: Sequence[Any], options: Options) -> Self:
        """The rate that nine clips in ten reach, or the network could tell clips by their rates."""
        extra("soundfile", "audio")
        rates = []
        for input in inputs[:: 1 + len(inputs) // 200]:
            with suppress(UserError):
                rates.append(sampling_rate(input))
        return cls(rate=min(HIGHEST_RATE, sorted(rates or [HIGHEST_RATE])[len(rates) // 10]))

    def describe(self) -> str:
        return f"{self.rate:,} samples a second"

    def samples(self, input: Any) -> Frames:
        """Return the sound in mono, at this rate."""
        samples, rate = read_sound(input)
        if rate != self.rate:
            samples = extra("soxr", "audio").resample(samples, rate, self.rate)
        return samples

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
            log.warning(f"Kept, though it is silent: {name_of(input)}")
            samples = torch.zeros(max(1, len(samples)))
        window, size = torch.hann_window(round(WINDOW * self.rate)), 2 * len(self._bands) - 2
        spectra = torch.stft(
            samples - samples.mean(), size, self.rate // FRAMES, len(window), window,
            pad_mode="constant", return_complex=True,
        )  # fmt: skip
        power = (spectra.real.square() + spectra.imag.square()).T @ self._bands
        return Framed((power / power.max().clamp(min=1e-20) + FLOOR).log().numpy(), input)

    def identity(self, input: Any) -> bytes:
        if isinstance(input, Segment):
            return super().identity(input.path) + repr(input[1:]).encode()
        return super().identity(input)

    def is_slow(self, inputs: Sequence[Any]) -> bool:
        paths = [i.path if isinstance(i, Segment) else i for i in inputs[:20]]
        files = [i for i in paths if isinstance(i, str) and os.path.isfile(i)]
        return len(files) > 1 and statistics.mean(map(os.path.getsize, files)) > 200_000

    def augmentation(self, settings: Settings) -> SoundAugmentation:
        return SoundAugmentation(self.chosen(settings), torch.tensor(self.mean))

    def near_copies(self, values: Sequence[Framed]) -> list[Link]:
        return similar_sounds([value.frames for value in values])

    def _wav(self, samples: Any) -> bytes:
        file = io.BytesIO()
        extra("soundfile", "audio").write(file, samples.clip(-1, 1), self.rate, format="WAV")
        return file.getvalue()

    def render(self, value: Framed) -> Rendering:
        sound = base64.b64encode(self._wav(self.samples(value.original))).decode()
        return {"text": self.caption(value), "sound": f"data:audio/wav;base64,{sound}"}

    def plot(self, value: Framed) -> dict[str, Any]:
        bands = torch.from_numpy(value.frames).T
        return {"frames": len(value.frames), "spectrogram": bands, "seconds": 1 / FRAMES}

    def caption(self, value: Framed) -> str:
        sound = value.original
        name = "A sound" if isinstance(sound, bytes) else os.path.basename(name_of(sound))
        return f"{name} ({len(value.frames) / FRAMES:.1f} s)"

    def dummy_input(self) -> bytes:
        """A rising tone."""
        seconds = np.linspace(0, 1, self.rate, dtype=np.float32)
        return self._wav(0.3 * np.sin(2 * np.pi * (200 + 700 * seconds) * seconds))
