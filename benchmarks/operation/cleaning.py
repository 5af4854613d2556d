"""`gate.clean` on measured recordings with faults put in.

python -m benchmarks.operation.cleaning [NAME...] [--gates FOLDER]
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.operation.recordings import chosen, trained
from benchmarks.streams.trial import FAULTS, with_faults
from benchmarks.tables import row, table

ONSET = 300
LASTING = 1500  # frames


def lasting(gate: Any, past: pd.DataFrame, later: pd.DataFrame) -> Iterator[tuple[float, float]]:
    """For each sensor in turn, five standard deviations off: the shares flagged, and kept."""
    rng = np.random.default_rng(0)
    for number, sensor in enumerate(past.columns[1:]):
        faulty = later[:LASTING].copy()
        faulty.loc[ONSET:, sensor] += rng.choice([-5, 5]) * past[sensor].std()
        outage = range(ONSET - 20, ONSET) if number % 2 else []
        flags = gate.clean(faulty.drop(outage)).filter(regex="_flag$").loc[ONSET:]
        own = flags.pop(f"{sensor}_flag").to_numpy()
        others = flags.to_numpy()
        yield np.isin(own[own != 9], (3, 4)).mean(), (others[others != 9] == 1).mean()


def passing(gate: Any, past: pd.DataFrame, later: pd.DataFrame) -> pd.DataFrame:
    """Of each faulty reading: whether it was flagged, and the errors in standard deviations.

    Interpolation is told exactly where each fault is, and has the true readings on both sides.
    """
    faulty, placed = with_faults(past, later, FAULTS, np.random.default_rng(0))
    cleaned = gate.clean(faulty)
    parts = []
    for rows, index in placed:
        sensor = past.columns[1 + index]
        true = later[sensor]
        hidden = true.copy()
        hidden[rows] = np.nan
        guesses = {"estimate": cleaned[f"{sensor}_estimate"], "line": hidden.interpolate()}
        errors = {name: (each - true).abs() / past[sensor].std() for name, each in guesses.items()}
        parts.append(pd.DataFrame({**errors, "flagged": cleaned[f"{sensor}_flag"] > 1})[rows])
    return pd.concat(parts)


def main() -> None:
    titles = ["Lasting fault flagged", "Others kept", "With no fault", "Passing faults flagged"]
    table("Recording", *titles, "Of those, estimated", "Their error", "Error of all")
    for folder, past, later in chosen(__doc__):
        gate = trained(past, folder)
        flagged, kept = np.mean(list(lasting(gate, past, later)), 0).tolist()
        sound = gate.clean(later[:LASTING]).filter(regex="_flag$").to_numpy()[ONSET:]
        readings = passing(gate, past, later)
        caught = readings[readings["flagged"]]
        means = (each.dropna().mean() for each in (caught, readings))
        ratios = (f"{each['estimate'] / each['line']:.2f}" for each in means)
        shares = readings["flagged"].mean(), caught["estimate"].notna().mean()
        row(folder.name, flagged, kept, (sound[sound != 9] == 1).mean(), *shares, *ratios)


if __name__ == "__main__":
    main()
