"""Three usual methods. Each gives scores of about 1 at the edge of its training frames."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.signal import lfilter

from benchmarks.streams.cases import Run

EXPLAINED = 0.9  # of the variance, in the principal components that are kept
LAGS, RIDGE, RATE, FLOOR = 2, 3.0, 0.3, 1e-4


class Standardised:
    """Gaps take the last reading, as they usually do with these methods."""

    def __init__(self, train: Run) -> None:
        self._mean, self._spread = np.nanmean(train.readings, 0), np.nanstd(train.readings, 0)
        self._spread[self._spread == 0] = 0.01
        self.fit(self.standard(train))
        self._edge = np.quantile(self.terms(self.standard(train)), 0.99, axis=0)

    def standard(self, run: Run) -> NDArray:
        return pd.DataFrame((run.readings - self._mean) / self._spread).ffill().fillna(0).to_numpy()

    def scores(self, run: Run) -> NDArray:
        return (self.terms(self.standard(run)) / self._edge).max(1)

    def fit(self, rows: NDArray) -> None:
        raise NotImplementedError

    def terms(self, rows: NDArray) -> NDArray:
        raise NotImplementedError


class Pca(Standardised):
    """Hotelling's T² in the leading components, and the squared residual beside them."""

    def fit(self, rows: NDArray) -> None:
        _, values, axes = np.linalg.svd(rows, full_matrices=False)
        kept = min(
            1 + np.searchsorted(np.cumsum(values**2), EXPLAINED * values @ values), len(values) - 1
        )
        self._axes, self._values = axes[:kept], values[:kept]

    def terms(self, rows: NDArray) -> NDArray:
        latent = rows @ self._axes.T
        parts = latent / self._values, rows - latent @ self._axes
        return np.column_stack([np.square(part).sum(1) for part in parts])


class Autoregression(Standardised):
    """A moving average of the logarithm of a vector autoregression's Mahalanobis error."""

    def fit(self, rows: NDArray) -> None:
        past = self._past(rows)
        self._weights = np.linalg.solve(
            past.T @ past + RIDGE * np.eye(past.shape[1]), past.T @ rows
        )
        errors = rows - past @ self._weights
        self._precision = np.linalg.inv(np.cov(errors.T) + FLOOR * np.eye(rows.shape[1]))

    def terms(self, rows: NDArray) -> NDArray:
        errors = rows - self._past(rows) @ self._weights
        size = np.log1p(np.vecdot(errors @ self._precision, errors))
        return np.exp(lfilter([RATE], [1, RATE - 1], size, zi=size[:1] * (1 - RATE))[0])[:, None]

    @staticmethod
    def _past(rows: NDArray) -> NDArray:
        return np.hstack([np.vstack([rows[[0] * k], rows[:-k]]) for k in range(1, LAGS + 1)])


class Qartod:
    """ioos_qc's range, spike, rate and flat-line tests, at multiples of the training's extremes."""

    def __init__(self, train: Run) -> None:
        readings, self._step = train.readings, np.median(np.diff(train.times))
        self._low, self._high = np.nanmin(readings, 0), np.nanmax(readings, 0)
        self._spike = np.nanmax(np.abs(np.diff(readings, 2, 0)), 0) / 2 + 1e-9
        self._rate = np.nanmax(np.abs(np.diff(readings, axis=0).T / np.diff(train.times)), 1) + 1e-9
        table = pd.DataFrame(readings)
        self._flat = np.array([(table[c].diff() != 0).cumsum().value_counts().max() for c in table])

    def alarms(self, run: Run, margin: float) -> NDArray:
        from ioos_qc import qartod

        times, flagged = run.times.astype("datetime64[s]"), np.zeros(len(run.times), bool)
        for k, values in enumerate(run.readings.T):
            middle, half = (self._high[k] + self._low[k]) / 2, (self._high[k] - self._low[k]) / 2
            flat = int((2 * margin * self._flat[k] + 2) * self._step)
            flags = [
                qartod.gross_range_test(values, (middle - margin * half, middle + margin * half)),
                # A spike shows only in the next frame, which is when it can be known.
                np.roll(qartod.spike_test(values, fail_threshold=margin * self._spike[k]), 1),
                qartod.rate_of_change_test(values, times, margin * self._rate[k]),
            ]
            if flat < self._step * len(values) / 2:
                flags.append(qartod.flat_line_test(values, times, flat, flat, 1e-12))
            flagged |= np.isin(flags, (qartod.QartodFlags.SUSPECT, qartod.QartodFlags.FAIL)).any(0)
        return flagged
