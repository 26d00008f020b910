"""A forecast's errors, summed for each series and target, and the scales that MASE divides by."""

from typing import Any, NamedTuple, Self

import numpy as np

from netloupe.data.table.numbers import Numbers


class Statistics(NamedTuple):
    """What is kept of one series' rows. Each field has a number for each target."""

    mean: Numbers
    change: Numbers  # the mean difference from a season before, which MASE divides by
    nonzero_change: Numbers  # the same where there is one, which is more for intermittent counts

    @classmethod
    def of(cls, rows: Numbers, season: int) -> Self:
        changes = np.abs(rows[season:] - rows[:-season])
        sums = np.nansum(rows, 0), np.nansum(changes, 0), np.nansum(changes, 0)
        counted = ~np.isnan(rows), changes >= 0, changes > 0
        return cls(*(total / n.sum(0).clip(min=1) for total, n in zip(sums, counted, strict=True)))


class Totals(NamedTuple):
    """Sums over the measured values. Each is (series, targets), or a part of that."""

    measured: Numbers
    absolute: Numbers
    squared: Numbers
    covered: Numbers
    variance: Numbers  # these two are no sums, but the divisors of `mse_scaled` and `mase`
    naive: Numbers

    def scores(self, has_interval: bool) -> dict[str, float]:
        """MASE leaves out what never changed. If nothing did, it divides by the deviation."""
        count, has_scale = self.measured.sum(), (self.naive > 0) & (self.measured > 0)
        if has_scale.any():
            mase = (self.absolute[has_scale] / self.naive[has_scale]).sum()
            mase /= self.measured[has_scale].sum()
        else:
            mase = (self.absolute / np.sqrt(self.variance)).sum() / count
        mse, mae = self.squared.sum() / count, self.absolute.sum() / count
        scores = {"mse": mse, "rmse": mse**0.5, "mae": mae, "mase": mase}
        scores["mse_scaled"] = (self.squared / self.variance).sum() / count
        if has_interval:
            scores["coverage"] = self.covered.sum() / count
        return {name: float(score) for name, score in scores.items()}

    def part(self, index: Any) -> Self:
        return type(self)(*(sums[index] for sums in self))
