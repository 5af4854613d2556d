"""An E-PINN, loaded and ready to predict its solutions and to judge point readings."""

import io
import math
from collections import Counter
from collections.abc import Mapping
from functools import cached_property, partial
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fieldgate.bundle import Bundle
from fieldgate.decision import Decision
from fieldgate.epinn.answers import Array, LiveVerdict, Prediction, Predictions, Reading, Readings
from fieldgate.epinn.filter import STEP, Filter
from fieldgate.epinn.follower import PlantFollower
from fieldgate.epinn.inputs import as_points, read_points
from fieldgate.epinn.manifest import EpinnManifest
from fieldgate.errors import DeviceError, InputError
from fieldgate.readers.cleaning import without_sentinels
from fieldgate.readers.numbers import as_numbers
from fieldgate.readers.sensors.records import Records
from fieldgate.readers.stored import DEFAULTS, Options
from fieldgate.readers.tables.arrays import has_names
from fieldgate.readers.tables.table import open_table
from fieldgate.runtime import Device, Graph
from fieldgate.streams.order import Stepper
from fieldgate.streams.stream import Streaming

GRAPH = "epinn.onnx"
OUTPUTS = ("mean", "aleatoric", "epistemic", "degrees_of_freedom")  # each (point, solution)
REFERENCE = "reference.npy"  # a row holds a point, and then the graph's outputs there
# Up to 2,000 training readings, for plots. A row holds a point, and then each measured solution.
PLACES = "places.npy"
# Points a run. A CPU is fastest while they fit its cache, and a GPU needs many to be kept busy.
CHUNK = {"cpu": 512, "cuda": 32_768}
# A point costs a multiplication for each weight in the graph's file, and no layer holds more
# numbers than that. So this sets the work of a run, and bounds its memory.
POINTS_TIMES_BYTES = 2**30
Z_95 = 1.96
NORMAL = NormalDist()
ACCEPTED = Decision.ACCEPTED
MISSING = "The reading is missing."


class Epinn(Streaming[LiveVerdict]):
    """A trained E-PINN. Get one from `fieldgate.load`."""

    def __init__(self, bundle: Bundle[EpinnManifest], device: Device, threads: int | None) -> None:
        self.bundle = bundle
        self.manifest = manifest = bundle.manifest
        self._graph = Graph(bundle.files[GRAPH], device, threads)
        self._device = device
        self._chunk = points_a_run(len(bundle.files[GRAPH]), device)
        axes = manifest.coordinates.values()
        self._lowest, self._highest = np.array([axis.readings for axis in axes]).T
        self._tolerances = np.array([[each.tolerance] for each in manifest.solutions.values()])
        self._lognormal = np.array([[each.lognormal] for each in manifest.solutions.values()])
        self._ranges = {name: each.sensor_range for name, each in manifest.solutions.items()}
        self._ranges[manifest.solution] = manifest.sensor_range

    @cached_property
    def stepper(self) -> Stepper[LiveVerdict]:
        timing = self.manifest.time
        graph = Graph(self.bundle.files[STEP], self._device, threads=1)
        return Stepper(PlantFollower(self.manifest, Filter(self.manifest, graph)), timing)

    @cached_property
    def _records(self) -> Records:
        return Records(self.manifest)

    @property
    def ignored(self) -> Counter[str]:
        """How often each key of a frame was ignored, as it names no reading and no input."""
        return self._records.ignored

    def batch(self, frames: object) -> Array:
        """One frame of a stream or many, as rows of the measured solutions and then the inputs."""
        return np.atleast_2d(self._records(frames))

    def act(self, history: bytes | None, action: str, sensor: str | None = None) -> bytes:
        """The history after an operator's action. A sensor goes by its symbol or its column."""
        sensors = self.manifest.sensors
        if sensor in sensors.columns and sensor not in sensors.names:
            sensor = sensors.names[sensors.columns.index(sensor)]
        return super().act(history, action, sensor)

    def verify(self) -> None:
        """Warm the graph up. Raises DeviceError unless it gives the bundle's own numbers."""
        reference = np.load(io.BytesIO(self.bundle.files[REFERENCE]), allow_pickle=False)
        points, stored = np.hsplit(reference, [-len(OUTPUTS) * len(self.manifest.solutions)])
        expected = stored.T.reshape(len(OUTPUTS), -1, len(points))
        noise = expected[1] + self._tolerances
        scale = np.stack([noise, noise, noise + expected[2], expected[3]])
        if not (np.abs(self._run(self.points(points)) - expected) <= 1e-3 * scale).all():
            raise DeviceError(f"{self.manifest.name} does not give its reference outputs here")
        if self.manifest.live:
            self.run(None, [self.timing.start or 0], [math.nan] * len(self.manifest.sensors.names))

    def points(self, array: ArrayLike | Mapping[str, ArrayLike]) -> Array:
        """Check points, and return them as an (n, coordinates) array.

        Args:
            array: A row for each point, in the order of `manifest.coordinates`, or a DataFrame
                or dict with a column for each. A flat list is one point, or n of one coordinate.
                In a model of several experiments, the column `manifest.group` names each point's,
                or a last number in each row counts it from 0. Any other point is of a new one.
        """
        names = list(self.manifest.coordinates)
        points = as_points(array, self.bundle)
        groups = len(self.manifest.groups)
        if points.ndim < 2 and (len(names) == 1 or points.size in (0, len(names))):
            points = points.reshape(-1, len(names))
        if groups and points.shape[1:] == (len(names),):
            points = np.column_stack([points, np.full(len(points), groups)])
        names += ["group"] * bool(groups)
        if points.ndim != 2 or points.shape[1] != len(names):
            raise InputError(
                f"points have the shape {points.shape}; expected (n, {len(names)}), "
                f"a row of {', '.join(names)} for each point"
            )
        if not np.isfinite(points).all():
            row, column = np.argwhere(~np.isfinite(points))[0]
            raise InputError(f"point {row} (counting from 0) has no finite {names[column]}")
        if groups and not np.isin(points[:, -1], range(groups + 1)).all():
            raise InputError(f"a point's last number is that of its group, from 0 to {groups}")
        return np.ascontiguousarray(points, dtype=np.float64)

    def values(self, values: ArrayLike | Mapping[str, ArrayLike], points: Array) -> Array:
        """Check readings, and return them as (n,), or as (n, measured) for several solutions.

        Args:
            values: As for `check`.
            points: What the method `points` returned.
        """
        manifest = self.manifest
        measured = manifest.measured
        if manifest.several and hasattr(values, "columns") and has_names(values):
            values = {name: values[name] for name in values.columns}  # type: ignore[index]
        if isinstance(values, Mapping):
            if strangers := [name for name in values if name not in measured]:
                raise InputError(
                    f"values: {strangers[0]!r} is not a measured solution; "
                    f"there are {', '.join(measured)}"
                )
            absent = np.full(len(points), np.nan)
            table = np.stack([one_a_point(values.get(k, absent), points) for k in measured], axis=1)
        elif len(measured) == 1:
            table = one_a_point(values, points)[:, None]
        else:
            table = as_numbers(values, "values")
            if table.size == len(measured) * len(points) <= len(measured):
                table = table.reshape(len(points), len(measured))
            if table.shape != (len(points), len(measured)):
                raise InputError(
                    f"values have the shape {table.shape}; expected a row of {', '.join(measured)} "
                    f"for each of the {len(points)} points, or a list under each of these names"
                )
        return without_sentinels(table if manifest.several else table[:, 0], manifest.missing)

    def read(self, table: Any, options: Options = DEFAULTS) -> tuple[Array, dict[str, Array]]:
        """Take points and readings from a table by name.

        Args:
            table: A file, DataFrame or dict. A solution that has no column in it is left out.
            options: How to read a file.
        """
        columns = {name: self.manifest.columns.get(name, name) for name in self.manifest.measured}
        if len(columns) > 1:
            names = [*self.manifest.columns.values(), *self.manifest.columns]
            found = open_table(table, names, options).names
            columns = {k: v for k, v in columns.items() if k in found or v in found} or columns
        points, values = read_points(table, self.bundle, columns, options)
        return points, dict(zip(columns, values.T, strict=True))

    def predict(self, points: ArrayLike | Mapping[str, ArrayLike]) -> Prediction | Predictions:
        """The solution and its error bars at each point.

        Args:
            points: As for the method `points`.

        Returns:
            A `Prediction`. A model of several solutions gives `Predictions`, with one for each.
        """
        each = self.predict_each(points)
        return Predictions(each) if self.manifest.several else each[self.manifest.solution]

    def check(
        self,
        points: ArrayLike | Mapping[str, ArrayLike],
        values: ArrayLike | Mapping[str, ArrayLike] | None = None,
        false_alarm: float | None = None,
    ) -> list[Reading] | list[Readings]:
        """Judge the reading at each point.

        Args:
            points: As for the method `points`. Without `values`, a table that holds them too.
            values: One for each point, with NaN or None for a missing one. For several solutions,
                such a list under the name of each, or a row of `manifest.measured` for each point.
            false_alarm: The share of good readings to stop. By default, the model's own.

        Returns:
            A `Reading` for each point. A model of several solutions gives `Readings` for each.
        """
        manifest = self.manifest
        rate = manifest.false_alarm if false_alarm is None else false_alarm
        if not 1e-12 <= rate < 1:
            raise InputError("false_alarm is a share of good readings, from 1e-12 to below 1")
        if values is None:
            points, values = self.read(points)
        points = self.points(points)
        table = self.values(values, points).reshape(len(points), len(manifest.measured))
        # The rate is for a whole point, so the solutions that are read there share it.
        quantiles = np.array([NORMAL.inv_cdf(rate / 2 / n) for n in range(1, table.shape[1] + 1)])
        quantile = quantiles[np.maximum((~np.isnan(table)).sum(axis=1) - 1, 0)]
        outside = self._outside_readings(points)
        mean, aleatoric, epistemic, degrees_of_freedom = self._run(points)
        sigma_p = np.hypot(aleatoric, epistemic)
        unsure = outside | self._unsure(points, aleatoric, epistemic)
        judged = []
        for name, column in zip(manifest.measured, table.T, strict=True):
            j = manifest.outputs.index(name)
            width = band_width(quantile, degrees_of_freedom[j]) * (aleatoric[j] > 0)
            misfit = column - mean[j]
            if self._lognormal[j]:
                with np.errstate(all="ignore"):
                    misfit = mean[j] * np.log(np.maximum(column / mean[j], 1e-300))
            columns = column, misfit, mean[j], sigma_p[j], width, unsure[j], outside
            judge = partial(_judge, *self._ranges[name] or (-math.inf, math.inf))
            judged.append(list(map(judge, *(column.tolist() for column in columns))))
        if not manifest.several:
            return judged[0]
        return list(map(partial(_together, manifest.measured), *judged))

    def predict_each(self, points: ArrayLike | Mapping[str, ArrayLike]) -> dict[str, Prediction]:
        """As `predict`, but by the name of each solution, even where there is only one."""
        points = self.points(points)
        mean, aleatoric, epistemic, _ = self._run(points)
        sigma_p = np.hypot(aleatoric, epistemic)
        reach = Z_95 * sigma_p
        lower = mean - reach
        upper = mean + reach
        if self._lognormal.any():
            factor = np.exp(np.minimum(reach / np.maximum(mean, 1e-300), 100))
            lower = np.where(self._lognormal, mean / factor, lower)
            upper = np.where(self._lognormal, np.maximum(mean * factor, upper), upper)
        unsure = self._unsure(points, aleatoric, epistemic)
        columns = mean, sigma_p, aleatoric, epistemic, lower, upper
        each = map(Prediction, *columns, unsure | self._outside_readings(points))
        return dict(zip(self.manifest.solutions, each, strict=True))

    def _unsure(self, points: Array, aleatoric: Array, epistemic: Array) -> NDArray[Any]:
        unsure = epistemic > np.maximum(aleatoric, self._tolerances)
        groups = len(self.manifest.groups)
        # The band of a new experiment is wide because experiments differ, and for no gap.
        return np.asarray(unsure & (points[:, -1] < groups) if groups else unsure)

    def _outside_readings(self, points: Array) -> NDArray[Any]:
        points = points[:, : len(self._lowest)]
        return np.asarray(((points < self._lowest) | (points > self._highest)).any(axis=1))

    def _run(self, points: Array) -> Array:
        """(output, solution, point)."""
        outputs = np.empty((len(OUTPUTS), len(self._tolerances), len(points)))
        for start in range(0, len(points), self._chunk):
            chunk = slice(start, start + self._chunk)
            for output, result in zip(outputs, self._graph(points[chunk]), strict=True):
                output[:, chunk] = result.T
        return outputs


def points_a_run(graph_bytes: int, device: Device) -> int:
    """A power of two, so that a GPU pads nothing."""
    affordable = 1 << (POINTS_TIMES_BYTES // graph_bytes).bit_length() >> 1
    return min(max(affordable, CHUNK["cpu"]), CHUNK[device])


def _judge(
    low: float,
    high: float,
    value: float,
    misfit: float,
    mean: float,
    sigma: float,
    width: float,
    unsure: bool,
    outside: bool,
) -> Reading:
    z_score = misfit / sigma
    if -width < z_score < width and low <= value <= high and not unsure:
        return Reading(ACCEPTED, mean, z_score, sigma, None)
    decision = Decision.PHYSICS_VIOLATION
    if math.isnan(value):
        decision = Decision.MODEL_UNCERTAINTY
        detail = MISSING
    elif not (math.isfinite(z_score) and low <= value <= high):
        detail = "The reading is outside what the sensor can give: check the sensor."
    elif not width:
        decision = Decision.MODEL_UNCERTAINTY
        detail = "The model knows no noise to judge by: train it with readings or sensor.noise."
    elif unsure:
        where = "outside the range of" if outside else "in a gap between"
        decision = Decision.MODEL_UNCERTAINTY
        detail = f"The point is {where} the training readings: refit with readings near it."
    else:
        detail = (
            f"The reading is {abs(z_score):.3g} σ {'above' if z_score > 0 else 'below'} the "
            f"expected value, and good ones stay within {width:.3g} σ: check the sensor."
        )
    return Reading(decision, mean, z_score if math.isfinite(z_score) else None, sigma, detail)


def _together(names: list[str], *row: Reading) -> Readings:
    readings = dict(zip(names, row, strict=True))
    if not any(each.detail for each in row):
        return Readings(ACCEPTED, None, readings)
    present = {name: each for name, each in readings.items() if each.detail != MISSING}
    for decision in (Decision.PHYSICS_VIOLATION, Decision.MODEL_UNCERTAINTY):
        details = [
            f"{k}: {each.detail}" for k, each in present.items() if each.decision == decision
        ]
        if details:
            return Readings(decision, " ".join(details), readings)
    if present:
        return Readings(ACCEPTED, None, readings)
    return Readings(Decision.MODEL_UNCERTAINTY, MISSING, readings)


def one_a_point(values: ArrayLike, points: Array) -> Array:
    array = np.atleast_1d(as_numbers(values, "values"))
    if array.shape not in ((len(points),), (len(points), 1)):
        raise InputError(
            f"values have the shape {array.shape}; expected one for each of the "
            f"{len(points)} points"
        )
    return array.ravel()


def band_width(normal_quantile: Any, degrees_of_freedom: Array) -> Array:
    """The matching quantile of a Student's t, unsigned and in its standard deviations.

    This inverts Wallace's (1959) normalising transform, so that the service needs no SciPy.
    """
    n = degrees_of_freedom
    z = normal_quantile * (8 * n + 3) / (8 * n + 1)
    return np.asarray(np.sqrt((n - 2) * np.expm1(z**2 / n)))
