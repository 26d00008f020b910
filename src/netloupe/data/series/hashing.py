"""A rolling hash, which tells a series' windows apart in a time that does not grow with them."""

import numpy as np

from netloupe.data.series.readers import Record

_MODULUS = 2**64
_BASE = 0x9E3779B97F4A7C15  # any odd number has an inverse


class RollingHash:
    """Rabin and Karp's polynomial hash of rows, with their dates and known columns."""

    def __init__(self, record: Record) -> None:
        import pandas as pd

        count = len(record.values)
        columns = [*record.values.T, *([] if record.days is None else [record.days])]
        for known in record.known:
            words = np.where(np.isnan(known.numbers), known.texts, "")
            columns += [known.numbers[:count], words[:count]]
        rows = np.zeros(count, np.uint64)
        for column in columns:
            rows = pd.util.hash_array(rows + pd.util.hash_array(column))
        powers, self.inverses = (
            np.full(count, base, np.uint64).cumprod() for base in (_BASE, pow(_BASE, -1, _MODULUS))
        )
        self.sums = np.concatenate([np.zeros(1, np.uint64), (rows * powers).cumsum()])

    def of(self, start: int, stop: int) -> bytes:
        """Return the hash of these rows, which is the same wherever in a series they lie."""
        total = self.sums.item(min(stop, len(self.inverses))) - self.sums.item(start)
        return int(total * self.inverses.item(start) % _MODULUS).to_bytes(8)
