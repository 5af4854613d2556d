"""Recordings as historians thin them, against the same recordings whole.

python -m benchmarks.operation.deadbands [NAME...] [--gates FOLDER]
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.operation.recordings import chosen, trained
from benchmarks.streams.trial import FAULTS, with_faults
from benchmarks.tables import row, table
from fieldgate import InputNote

DEADBAND = 0.1  # standard deviations
SLOWER = 4
WITHDRAWN = "unavailable"  # or a gap in the recording would pass for a value that holds


def on_change(readings: pd.DataFrame, spreads: pd.Series) -> pd.DataFrame:
    thinned = readings.copy()
    for sensor, spread in spreads.items():
        cells: list[Any] = []
        last = np.nan
        for value in readings[sensor].tolist():
            if np.isnan(value):
                cells.append(None if np.isnan(last) else WITHDRAWN)
                last = value
            elif abs(value - last) <= DEADBAND * spread:
                cells.append(None)
            else:
                cells.append(repr(value))
                last = value
        thinned[sensor] = cells
    return thinned


def three_slower(readings: pd.DataFrame, spreads: pd.Series) -> pd.DataFrame:
    thinned = readings.copy()
    thinned.loc[np.arange(len(readings)) % SLOWER > 0, spreads.index[:3]] = np.nan
    return thinned


FORMS: dict[str, Callable[[pd.DataFrame, pd.Series], pd.DataFrame]] = {
    "whole": lambda readings, spreads: readings,
    "deadband": on_change,
    "slower": three_slower,
}


def attended(gate: Any, readings: pd.DataFrame, live: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which frames were stopped, and whom they blamed. 80 stops in 100 frames are accepted."""
    stream = gate.stream()
    frames = gate.batch(readings)
    stopped: list[bool] = []
    blamed = []
    since = 0
    for start in range(0, len(frames), 50):
        for verdict in stream.extend(frames[start : start + 50], readings["t"][start:][:50]):
            stopped.append(verdict.decision != "accepted" and live[len(stopped)])
            is_violation = verdict.decision == "physics violation" and verdict.suspects
            blamed.append(verdict.suspects[0].sensor if is_violation else "")
        if sum(stopped[max(since, len(stopped) - 100) :]) >= 80:
            stream.accept()
            since = len(stopped)
    return np.array(stopped), np.array(blamed)


def main() -> None:
    warnings.simplefilter("ignore", InputNote)
    table("Recording", *(f"{what}, {form}" for what in ("Stopped", "Named") for form in FORMS))
    for folder, past, later in chosen(__doc__):
        spreads = past.iloc[:, 1:].std()
        live = later.iloc[:, 1:].notna().mean(axis=1).to_numpy() >= 0.5
        faulty, placed = with_faults(past, later, FAULTS, np.random.default_rng(0))
        stopped = []
        named = []
        for form, thin in FORMS.items():
            gate = trained(thin(past, spreads), folder if form == "whole" else folder / form)
            stopped.append(attended(gate, thin(later, spreads), live)[0].mean())
            blamed = attended(gate, thin(faulty, spreads), live)[1]
            named.append(np.mean([(blamed[rows] == spreads.index[k]).any() for rows, k in placed]))
        row(folder.name, *stopped, *named)


if __name__ == "__main__":
    main()
