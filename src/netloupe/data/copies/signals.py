"""Finding series and sounds that are nearly the same, as wholes or where they overlap.

Each has a signature as a whole, and one for a short snippet around each of its sharpest changes.
Two near snippets suggest an offset, and the overlap at that offset must then agree in detail.
"""

import math
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

from netloupe.data.copies.links import Components, Link, unchained
from netloupe.data.copies.neighbours import Collected, cosines, near_pairs, unit
from netloupe.data.copies.overlaps import Indices, aligned, chunks, overlapping, sampled
from netloupe.data.memory_map import release
from netloupe.data.signals import Frames

# All that follows was tuned on turbofan, Daphnet, four UCR sets and the spoken digits of FSDD.
CHANNELS, FREQUENCIES = 8, 32  # of a signature, at most
LEVEL = 0.3  # the weight of the channels' means in a signature, beside 1 for its shape
SNIPPET, SNIPPETS = 16, 6  # its rows; how many a signal has at most
FEWEST_STEPS, FEWEST_DETAILS = 8, 20  # that are not 0, or else a likeness may be chance
QUIETEST = -10.0  # the log of the power, against a clip's loudest, under which codecs add noise


class CopyCriteria(NamedTuple):
    floor: float  # to which lower values are raised
    detail: Callable[[Frames], Frames]  # what is left when smooth shapes are taken away
    whole: float  # how near two signatures must be, as `near_pairs` takes it
    snippet: float
    correlation: float  # that the details of an overlap must reach


SERIES = CopyCriteria(-math.inf, lambda rows: np.diff(rows, 2, axis=0), 0.1, 0.1, 0.93)
SOUND = CopyCriteria(QUIETEST, lambda rows: np.diff(rows[2:] - rows[:-2], axis=1), 0.25, 0.5, 0.5)


def similar_series(windows: Sequence[Frames]) -> list[Link]:
    """Link the (time, channels) windows that overlap or are near copies."""
    return _similar(windows, SERIES)


def similar_sounds(clips: Sequence[Frames]) -> list[Link]:
    """Link the (time, bands) log-mel spectrograms that overlap or are near copies."""
    return _similar(clips, SOUND)


def _similar(signals: Sequence[Frames], criteria: CopyCriteria) -> list[Link]:
    """Link the near copies. The signals are sorted by a hash, so their order changes nothing."""
    if len(signals) < 2:
        return []
    hashes = []
    for signal in signals:
        hashes.append(zlib.crc32(signal.astype(np.float32, copy=False).tobytes()))
        release()
    order = sorted(range(len(signals)), key=hashes.__getitem__)
    signals = [signals[i] for i in order]
    certain = overlapping(signals) if criteria is SERIES else []  # sounds share no exact rows
    sample = np.concatenate(sampled(signals)).clip(criteria.floor)
    mean, std = sample.mean(0, np.float64), sample.std(0, np.float64)
    std[std <= 1e-6 * np.abs(mean)] = np.inf  # a constant channel is left out
    centre, scale = mean.astype(np.float32), (1 / std).astype(np.float32)

    def standardised(rows: Frames) -> Frames:
        return np.asarray((rows.clip(criteria.floor) - centre) * scale)

    wholes, snippets, places = _signatures(signals, standardised)
    distances = near_pairs(wholes, criteria.whole, criteria.whole)
    known, tried = Components(len(signals), certain), set()
    for a, b in near_pairs(snippets, criteria.snippet, criteria.snippet):
        (i, here), (j, there) = sorted(places[[a, b]].tolist())
        if known.are_apart(i, j) and (overlap := (i, j, here - there)) not in tried:
            tried.add(overlap)
            parts = (criteria.detail(standardised(part)) for part in aligned(signals, *overlap))
            if _correlation(*parts) > criteria.correlation:
                known.join(i, j)
                distances.setdefault((i, j), 1.0)  # in doubt, as clean waves and jingles agree too
            release()
    links = unchained(len(signals), distances | dict.fromkeys(certain, 0.0))
    return [(order[i], order[j]) for i, j in links]


def _signatures(
    signals: Sequence[Frames], standardised: Callable[[Frames], Frames]
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the signatures of the signals and of snippets, and each snippet's signal and row."""
    if (channels := signals[0].shape[1]) > CHANNELS:
        mixing = torch.randn(channels, CHANNELS, generator=torch.Generator().manual_seed(0))
    else:
        mixing = torch.eye(channels)
    mixing /= mixing.norm(dim=0)
    wholes = Collected(len(signals))
    snippets, places = Collected(SNIPPETS * len(signals)), Collected(SNIPPETS * len(signals))
    for first, rows, bounds in chunks(signals):
        rows = standardised(rows)
        steps = np.append(0, (rows[1:] != rows[:-1]).any(1).cumsum())
        x = torch.from_numpy(rows) @ mixing
        parts = x.split(np.diff(bounds).tolist())
        spectra = torch.stack([cosines(len(part), FREQUENCIES) @ part for part in parts])
        wholes.add(_signature(spectra, steps[bounds[1:] - 1] - steps[bounds[:-1]], LEVEL))
        owners, starts = _sharpest(x, bounds)
        spectra = cosines(SNIPPET, SNIPPET // 2) @ x[starts[:, None] + np.arange(SNIPPET)]
        snippets.add(_signature(spectra, steps[starts + SNIPPET - 1] - steps[starts], 0))
        places.add(torch.from_numpy(np.column_stack([first + owners, starts - bounds[owners]])))
    return wholes.rows, snippets.rows, places.rows


def _signature(spectra: Tensor, steps: Indices, level: float) -> Tensor:
    """Turn (batch, frequencies, channels) into signatures, which are 0 for nearly flat signals."""
    frequencies = torch.arange(1, spectra.shape[1])[:, None]
    shape = unit((spectra[:, 1:] * frequencies.sqrt()).flatten(1), 1e-9)
    signatures = torch.cat([shape, level * unit(spectra[:, 0], 1)], 1)
    return torch.where(torch.from_numpy(steps >= FEWEST_STEPS)[:, None], signatures, 0).half()


def _sharpest(x: Tensor, bounds: Indices) -> tuple[Indices, Indices]:
    """Return the signal and first row of each snippet, which lie alike wherever a cut was made."""
    starts = np.arange(len(x))
    owners = np.searchsorted(bounds, starts, "right") - 1
    change = (x.roll(-SNIPPET // 2 - 1, 0) - x.roll(-SNIPPET // 2 + 2, 0)).square().sum(1)
    change[torch.from_numpy(starts + SNIPPET > bounds[owners + 1])] = 0
    highest = max_pool1d(change[None], SNIPPET // 2 + 1, 1, SNIPPET // 4)[0]
    peaks = np.flatnonzero(((change == highest) & (change > 0)).numpy())
    peaks = peaks[np.lexsort((-change.numpy()[peaks], owners[peaks]))]
    ranks = np.arange(len(peaks)) - np.searchsorted(owners[peaks], owners[peaks])
    return owners[peaks[ranks < SNIPPETS]], peaks[ranks < SNIPPETS]


def _correlation(*details: Frames) -> float:
    """Return the lesser of two correlations, as each is blind to one kind of chance likeness.

    No single spike can decide that of signed square roots, and no cycle can decide that of phases.
    """
    if min(map(np.count_nonzero, details)) < FEWEST_DETAILS:
        return 0.0
    both = np.stack(details)
    roots = np.copysign(np.sqrt(np.abs(both)), both)
    spectra = np.fft.rfft(both * np.hanning(both.shape[1] + 2)[1:-1, None], axis=1)
    phases = spectra / (np.abs(spectra) + 1e-20)
    return min(
        float(np.vdot(a, b).real / math.sqrt(np.vdot(a, a).real * np.vdot(b, b).real))
        for a, b in (roots, phases)
    )
