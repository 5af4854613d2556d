"""An E-PINN's readings, read and checked."""

from dataclasses import dataclass, field

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.problem.columns import read_data_columns
from fieldgate_training.epinn.schema import EpinnProblem
from fieldgate_training.problem import refuse_sentinel

FEWEST_READINGS = 8
MOST_READINGS = 200_000


@dataclass(frozen=True)
class Readings:
    points: Array
    values: Array
    missing: int = 0  # rows of the file that were left out
    units: dict[str, str] = field(default_factory=dict)  # the file's own, by symbol
    clocks: dict[str, dict[str, str | None]] = field(default_factory=dict)  # unit and origin


def load_readings(problem: EpinnProblem) -> Readings:
    names = list(problem.columns.values())
    data, sensor = problem.data, problem.sensor
    columns = read_data_columns(
        data, problem.columns, problem.physics.coordinates, sensor.missing, data.keep_copies
    )
    table = np.stack(list(columns.values.values()), axis=1)
    refuse_sentinel(table[:, -1], names[-1], sensor.range)
    limits = {
        f"physics.coordinates.{k}.range": c.range for k, c in problem.physics.coordinates.items()
    }
    limits["sensor.range"] = problem.sensor.range or (-1e100, 1e100)
    for name, column, (key, (low, high)) in zip(names, table.T, limits.items(), strict=True):
        rounding = 1e-6 * (high - low) if key != "sensor.range" else 0
        outside = (column < low - min(rounding, 1e-6 * abs(low))) | (column > high + rounding)
        if outside.any():
            row = int(outside.argmax())
            raise ProblemError(
                f"{key}: reading {row + 1} has {name} = {column[row]:.12g}, "
                f"outside [{low:.12g}, {high:.12g}]"
            )
    complete = table[~np.isnan(table).any(axis=1)]
    fewest = FEWEST_READINGS + len(problem.physics.unknowns)
    if not fewest <= len(complete) <= MOST_READINGS:
        raise ProblemError(
            f"data.path: {len(complete):,} complete readings; "
            f"this problem takes from {fewest} to {MOST_READINGS:,}"
        )
    if np.ptp(complete[:, -1]) == 0:
        raise ProblemError(f"data.field: every reading of {names[-1]} is the same; is it stuck?")
    if problem.sensor.range is None:
        _refuse_placeholders(table[:, -1], names[-1])
    return Readings(
        complete[:, :-1], complete[:, -1], len(table) - len(complete), columns.units, columns.clocks
    )


def _refuse_placeholders(values: Array, name: str) -> None:
    """A logger's −9999 would set the scale of the whole fit, and so hide all else."""
    ranked = np.sort(values[~np.isnan(values)])
    low, high = ranked[len(ranked) // 50 + 1], ranked[-len(ranked) // 50 - 1]
    distance = np.maximum(low - values, values - high)
    if high > low and np.nanmax(distance) > 100 * (high - low):
        row = int(np.nanargmax(distance))
        raise ProblemError(
            f"data.field: reading {row + 1} has {name} = {values[row]:.12g}, far from the rest; "
            "add it to sensor.missing if it marks a gap, or state sensor.range if it is real"
        )
