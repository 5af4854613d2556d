"""An E-PINN's readings, read and checked."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate.epinn.signals import Signal
from fieldgate.errors import ProblemError
from fieldgate.readers.times import Times
from fieldgate_training.epinn.problem.columns import read_data_columns
from fieldgate_training.epinn.problem.inputs import measured_input
from fieldgate_training.epinn.schema import EpinnProblem
from fieldgate_training.problem import refuse_sentinel

MOST_READINGS = 200_000
MOST_GROUPS = 100
LARGEST = 1e100
PLACEHOLDER = 100  # a value this many times the range of the rest away from them is suspect


@dataclass(frozen=True)
class Readings:
    points: Array
    values: Array  # (point,), or (point, measured solution) with NaN for the gaps of each
    missing: int = 0  # rows of the file that were left out
    units: dict[str, str] = field(default_factory=dict)  # the file's own, by symbol
    clocks: dict[str, dict[str, Any]] = field(default_factory=dict)  # keys of each Axis
    sigmas: dict[str, Array] = field(default_factory=dict)  # stated for each reading, by solution
    inputs: dict[str, list[Signal]] = field(default_factory=dict)  # one for each run
    groups: list[str] = field(default_factory=list)  # the name of each run, if there are several
    runs: Any = None  # and then the run of each point
    times: dict[str, Times] = field(default_factory=dict)  # the file's own, by symbol

    @property
    def table(self) -> Array:
        return self.values[:, None] if self.values.ndim == 1 else self.values


def load_readings(problem: EpinnProblem) -> Readings:
    data = problem.data
    coordinates = problem.physics.coordinates
    if data is None:
        clocks = {k: {"unit": axis.unit, "origin": axis.origin} for k, axis in coordinates.items()}
        return Readings(np.empty((0, len(coordinates))), np.empty((0, 0)), clocks=clocks)
    input_columns = {name: each.column for name, each in data.inputs.items()}
    sigma_columns = {f"σ of {name}": column for name, column in problem.sigmas.items()}
    wanted = problem.columns | input_columns | sigma_columns
    found = read_data_columns(
        data, wanted, coordinates, problem.sensor.missing, data.keep_copies, data.group
    )
    for name, column in (problem.measured | input_columns).items():
        limits = problem.sensor_of(name).range
        refuse_sentinel(found.values[name], column, limits)
        _refuse_outside(found.values[name], column, "sensor.range", limits or (-LARGEST, LARGEST))

    points = np.stack([found.values[name] for name in coordinates], axis=1)
    values = np.stack([found.values[name] for name in problem.measured], axis=1)
    read = ~np.isnan(values).all(axis=1)
    kept = read & ~np.isnan(points).any(axis=1)
    for (name, axis), along in zip(coordinates.items(), points.T, strict=True):
        key = f"physics.coordinates.{name}.range"
        _refuse_outside(np.where(read, along, axis.range[0]), wanted[name], key, axis.range, 1e-6)
    for (name, column), own in zip(problem.measured.items(), values.T, strict=True):
        _refuse_unusable(np.where(kept, own, np.nan), column, problem.sensor_of(name).range is None)
        if problem.sensor.noise_model == "lognormal":
            _refuse_outside(own, column, "sensor.noise_model", (1 / LARGEST, LARGEST))
    if (count := np.count_nonzero(~np.isnan(values[kept]))) > MOST_READINGS:
        raise ProblemError(f"data.path: {count:,} readings; a fit takes up to {MOST_READINGS:,}")
    if data.group and not 2 <= len(found.groups) <= MOST_GROUPS:
        raise ProblemError(
            f"data.group: {data.group} names {len(found.groups):,} groups; "
            f"a fit takes from 2 to {MOST_GROUPS}"
        )
    for run in np.setdiff1d(found.runs, found.runs[kept]):
        raise ProblemError(f"data.group: {found.groups[run]!r} has no complete reading")

    sigmas = {name: found.values[f"σ of {name}"] for name in problem.sigmas}
    for name, sigma in sigmas.items():
        usable = (sigma > 0) & (sigma < LARGEST)
        if (bad := kept & ~np.isnan(found.values[name]) & ~usable).any():
            raise ProblemError(
                f"data.sigma: {found.places[int(bad.argmax())]} has a reading of {wanted[name]}, "
                f"so its {problem.sigmas[name]} must be a number above zero"
            )
    inputs = {
        name: measured_input(problem, name, points, found.values[name], found.runs, kept)
        for name in data.inputs
    }
    in_use = kept | (~read & np.any([~np.isnan(found.values[name]) for name in inputs], axis=0))
    return Readings(
        points[kept],
        values[kept] if values.shape[1] > 1 else values[kept, 0],
        int(np.count_nonzero(~in_use)),
        {name: unit for name, unit in found.units.items() if name in problem.columns},
        found.clocks,
        {name: sigma[kept] for name, sigma in sigmas.items()},
        inputs,
        found.groups,
        found.runs[kept],
        found.times,
    )


def _refuse_outside(
    values: Array, name: str, key: str, limits: tuple[float, float], rounding: float = 0
) -> None:
    low, high = limits
    slack = rounding * (high - low)
    outside = (values < low - min(slack, rounding * abs(low))) | (values > high + slack)
    if outside.any():
        row = int(outside.argmax())
        raise ProblemError(
            f"{key}: reading {row + 1} has {name} = {values[row]:.12g}, "
            f"outside [{low:.12g}, {high:.12g}]"
        )


def _refuse_unusable(values: Array, name: str, suspect_placeholders: bool) -> None:
    ranked = np.sort(values[~np.isnan(values)])
    if not len(ranked):
        raise ProblemError(f"data.field: there is no complete reading of {name}")
    if len(ranked) > 2 and ranked[0] == ranked[-1]:
        raise ProblemError(f"data.field: every reading of {name} is the same; is it stuck?")
    if not suspect_placeholders or len(ranked) < 8:
        return
    # A logger's −9999 would set the scale of the whole fit, and so hide all else.
    low, high = ranked[[len(ranked) // 50 + 1, -len(ranked) // 50 - 1]]
    distance = np.maximum(low - values, values - high)
    if high > low and np.nanmax(distance) > PLACEHOLDER * (high - low):
        row = int(np.nanargmax(distance))
        raise ProblemError(
            f"data.field: reading {row + 1} has {name} = {values[row]:.12g}, far from the rest; "
            "add it to sensor.missing if it marks a gap, or state sensor.range if it is real"
        )
