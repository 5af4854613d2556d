"""An E-PINN, loaded and ready to predict its field and to judge point readings."""

import io
import math
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fieldgate.bundle import Bundle
from fieldgate.decision import Decision
from fieldgate.epinn.answers import Array, Prediction, Reading
from fieldgate.epinn.inputs import as_points, read_points
from fieldgate.epinn.manifest import EpinnManifest
from fieldgate.errors import DeviceError, InputError
from fieldgate.readers.cleaning import without_sentinels
from fieldgate.readers.numbers import as_numbers
from fieldgate.runtime import Device, Graph

GRAPH = "epinn.onnx"
OUTPUTS = ("mean", "aleatoric", "epistemic", "degrees_of_freedom")
REFERENCE = "reference.npy"  # a row holds a point, and then the graph's outputs there
CHUNK = 512  # points a pass: bounds the graph's memory, and keeps it in the cache
Z_95 = 1.96


class Epinn:
    def __init__(self, bundle: Bundle[EpinnManifest], device: Device, threads: int | None) -> None:
        self.bundle = bundle
        self.manifest = bundle.manifest
        self._graph = Graph(bundle.files[GRAPH], device, threads)
        axes = self.manifest.coordinates.values()
        self._lowest, self._highest = np.array([axis.readings for axis in axes]).T

    def verify(self) -> None:
        """Warm the graph up, and refuse a device that does not give the bundle's own numbers."""
        reference = np.load(io.BytesIO(self.bundle.files[REFERENCE]), allow_pickle=False)
        points, expected = reference[:, : -len(OUTPUTS)], reference[:, -len(OUTPUTS) :].T
        aleatoric = expected[1]
        scale = np.stack([aleatoric, aleatoric, aleatoric + expected[2], expected[3]])
        if not (np.abs(self._run(self.points(points)) - expected) <= 1e-3 * scale).all():
            raise DeviceError(f"{self.manifest.name} does not give its reference outputs here")

    def points(self, array: ArrayLike) -> Array:
        """Points as an (n, coordinates) array. A flat list is one point, or n of one coordinate."""
        names = list(self.manifest.coordinates)
        points = as_points(array, self.manifest)
        if points.ndim < 2 and (len(names) == 1 or points.size in (0, len(names))):
            points = points.reshape(-1, len(names))
        if points.ndim != 2 or points.shape[1] != len(names):
            raise InputError(
                f"points have the shape {points.shape}; expected (n, {len(names)}), "
                f"a row of {', '.join(names)} for each point"
            )
        if not np.isfinite(points).all():
            row, column = np.argwhere(~np.isfinite(points))[0]
            raise InputError(f"point {row} (counting from 0) has no finite {names[column]}")
        return np.ascontiguousarray(points, dtype=np.float64)

    def predict(self, points: ArrayLike) -> Prediction:
        """The field and its error bars at each point."""
        return self._predict(self.points(points))[0]

    def check(
        self, points: ArrayLike, values: ArrayLike | None = None, false_alarm: float | None = None
    ) -> list[Reading]:
        """Judge one reading at each point. NaN or None is a missing reading.

        Without `values`, they are in the solution's column of `points`, which is then a table.
        """
        rate = self.manifest.false_alarm if false_alarm is None else false_alarm
        if not 1e-12 <= rate < 1:
            raise InputError("false_alarm is a share of good readings, from 1e-12 to below 1")
        if values is None:
            solution = self.manifest.solution
            measured = {solution: self.manifest.columns[solution]}
            points, values = read_points(points, self.manifest, measured)
        points = self.points(points)
        values = without_sentinels(one_a_point(values, points), self.manifest.missing)
        prediction, degrees_of_freedom = self._predict(points)
        columns = (
            values,
            prediction.mean,
            prediction.sigma_p,
            band_width(rate, degrees_of_freedom),
            prediction.extrapolated,
            self._outside_readings(points),
        )
        return list(map(self._judge, *(column.tolist() for column in columns)))

    def _judge(
        self, value: float, mean: float, sigma: float, width: float, unsure: bool, outside: bool
    ) -> Reading:
        z_score = (value - mean) / sigma
        low, high = self.manifest.sensor_range or (-math.inf, math.inf)
        decision, detail = Decision.PHYSICS_VIOLATION, None
        if math.isnan(value):
            decision, detail = Decision.MODEL_UNCERTAINTY, "The reading is missing."
        elif not (math.isfinite(z_score) and low <= value <= high):
            detail = "The reading is outside what the sensor can give: check the sensor."
        elif unsure:
            where = "outside the range of" if outside else "in a gap between"
            decision = Decision.MODEL_UNCERTAINTY
            detail = f"The point is {where} the training readings: refit with readings near it."
        elif abs(z_score) > width:
            detail = (
                f"The reading is {abs(z_score):.3g} σ {'above' if z_score > 0 else 'below'} the "
                f"expected value, and good ones stay within {width:.3g} σ: check the sensor."
            )
        else:
            decision = Decision.ACCEPTED
        return Reading(decision, mean, z_score if math.isfinite(z_score) else None, sigma, detail)

    def _predict(self, points: Array) -> tuple[Prediction, Array]:
        mean, aleatoric, epistemic, degrees_of_freedom = self._run(points)
        sigma_p = np.hypot(aleatoric, epistemic)
        prediction = Prediction(
            mean,
            sigma_p,
            aleatoric,
            epistemic,
            lower=mean - Z_95 * sigma_p,
            upper=mean + Z_95 * sigma_p,
            extrapolated=self._outside_readings(points) | (epistemic > aleatoric),
        )
        return prediction, degrees_of_freedom

    def _outside_readings(self, points: Array) -> NDArray[Any]:
        return np.asarray(((points < self._lowest) | (points > self._highest)).any(axis=1))

    def _run(self, points: Array) -> Array:
        outputs = np.empty((len(OUTPUTS), len(points)))
        for start in range(0, len(points), CHUNK):
            outputs[:, start : start + CHUNK] = self._graph(points[start : start + CHUNK])
        return outputs


def one_a_point(values: ArrayLike, points: Array) -> Array:
    array = np.atleast_1d(as_numbers(values, "values"))
    if array.shape not in ((len(points),), (len(points), 1)):
        raise InputError(
            f"values have the shape {array.shape}; expected one for each of the "
            f"{len(points)} points"
        )
    return array.ravel()


def band_width(false_alarm: float, degrees_of_freedom: Array) -> Array:
    """Half the band that holds 1 − false_alarm of a Student's t, in its standard deviations.

    This inverts Wallace's (1959) normalising transform, so that the service needs no SciPy.
    """
    n = degrees_of_freedom
    z = NormalDist().inv_cdf(false_alarm / 2) * (8 * n + 3) / (8 * n + 1)
    return np.asarray(np.sqrt((n - 2) * np.expm1(z**2 / n)))
