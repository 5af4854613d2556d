"""Three usual ways to flag single readings. Their limits are a margin times what training saw.

The two libraries may look ahead, as they do on an archive.
"""

from abc import ABC, abstractmethod

import numpy as np
import pandas as pd
from numpy.typing import NDArray

TAIL = 0.999
WINDOW = 12  # frames over which noise is measured


def _runs(readings: pd.Series) -> pd.Series:
    return readings.groupby((readings.diff() != 0).cumsum()).cumcount()


class Peer(ABC):
    """Tables have their times first. The methods take the frames as evenly spaced."""

    def __init__(self, past: pd.DataFrame) -> None:
        self._past = past = past.iloc[:, 1:]
        self._middle = (past.max() + past.min()) / 2
        self._half = (past.max() - past.min()) / 2
        self._step = past.diff().abs().quantile(TAIL)
        self._spike = past.diff().diff().abs().quantile(TAIL) / 2
        self._noise = past.rolling(WINDOW).std().quantile(TAIL)
        self._flat = past.apply(_runs).quantile(TAIL) + 2

    def flags(self, frames: pd.DataFrame, margin: float) -> NDArray:
        readings = frames.iloc[:, 1:].astype(float)
        readings.index = pd.date_range("2000", periods=len(frames), freq="s", unit="ns")
        return np.column_stack([self._flags(readings, name, margin) for name in readings])

    @abstractmethod
    def _flags(self, readings: pd.DataFrame, name: str, margin: float) -> NDArray: ...

    def _range(self, name: str, margin: float) -> tuple[float, float]:
        half = max(margin, 1) * self._half[name]
        return self._middle[name] - half, self._middle[name] + half

    def _flat_frames(self, name: str, margin: float) -> int:
        return int(np.clip(margin * self._flat[name], 3, 500))


class IoosQc(Peer):
    """QARTOD's range, spike, rate and flat-line tests."""

    def _flags(self, readings: pd.DataFrame, name: str, margin: float) -> NDArray:
        from ioos_qc import qartod

        values = readings[name].to_numpy()
        times = readings.index.to_numpy()
        flat = self._flat_frames(name, margin)
        flags = [
            qartod.gross_range_test(values, self._range(name, margin)),
            qartod.spike_test(values, fail_threshold=margin * self._spike[name]),
            qartod.rate_of_change_test(values, times, margin * self._step[name]),
            qartod.flat_line_test(values, times, flat, flat, 1e-12),
        ]
        return np.isin(flags, (qartod.QartodFlags.SUSPECT, qartod.QartodFlags.FAIL)).any(0)


class Saqc(Peer):
    """Its tests of range, of spikes and plateaus, of constants and of noise."""

    def _flags(self, readings: pd.DataFrame, name: str, margin: float) -> NDArray:
        from saqc import SaQC

        step = margin * self._step[name]
        checked = SaQC(readings[[name]])
        checked = checked.flagRange(name, *self._range(name, margin))
        checked = checked.flagOffset(name, window="60s", thresh=step, tolerance=step)
        checked = checked.flagConstants(name, window=self._flat_frames(name, margin), thresh=0)
        checked = checked.flagByScatterLowpass(name, f"{WINDOW}s", margin * self._noise[name])
        return checked.flags[name].to_numpy() > 0


class Boosted(Peer):
    """Each sensor's boosted regression on the others, beside step, flat-line and noise tests."""

    def __init__(self, past: pd.DataFrame) -> None:
        from sklearn.ensemble import HistGradientBoostingRegressor
        from sklearn.model_selection import cross_val_predict

        super().__init__(past)
        self._models = {}
        self._error = {}
        self._roughness = self._past.diff().rolling(WINDOW).std().quantile(TAIL)
        for name in self._past:
            known = self._past.dropna(subset=name)
            others = known.drop(columns=name)
            model = HistGradientBoostingRegressor(early_stopping=False, random_state=0)
            errors = known[name] - cross_val_predict(model, others, known[name], cv=3)
            self._error[name] = errors.abs().quantile(TAIL)
            self._models[name] = model.fit(others, known[name])

    def _flags(self, readings: pd.DataFrame, name: str, margin: float) -> NDArray:
        values = readings[name]
        errors = values - self._models[name].predict(readings.drop(columns=name))
        flags = errors.abs() > margin * self._error[name]
        flags |= values.diff().abs() > margin * self._step[name]
        flags |= values.diff().rolling(WINDOW).std() > margin * self._roughness[name]
        return (flags | (_runs(values) > self._flat_frames(name, margin))).to_numpy()


PEERS = {"ioos_qc": IoosQc, "SaQC": Saqc, "Boosted regression": Boosted}
