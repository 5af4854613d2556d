"""The figures of an E-PINN's report."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from fieldgate.epinn.answers import Array, Prediction
from fieldgate.epinn.manifest import Axis
from fieldgate.epinn.model import Z_95, Epinn
from fieldgate_training.epinn.problem.readings import Readings

MOST_DRAWN = 4000
MOST_SENSORS = 8
HATCH = "///"


class Figures:
    def __init__(self, model: Epinn, readings: Readings) -> None:
        self.model = model
        self.manifest = model.manifest
        self._readings = readings
        self.names = list(self.manifest.coordinates)
        self.axes = list(self.manifest.coordinates.values())
        self._points = readings.points
        if readings.groups:  # a run is one more column of a point, and is drawn like a sensor
            self._points = np.column_stack([readings.points, readings.runs])
        middle = [np.mean(axis.range) for axis in self.axes]
        self.middle = (
            np.quantile(self._points, 0.5, 0, method="lower")
            if len(self._points)
            else np.array(middle)
        )

    def curves(self, name: str) -> Figure | None:
        """A curve for each sensor where there are few, and otherwise readings against the model."""
        points, values = self._of(name)
        varying = self._varying(name)
        if len(varying) > 1 and not len(values):
            return None
        figure, (plot,) = _figure(1)
        plot.set_ylabel(self._label(name))
        along = max(varying, key=lambda axis: len(np.unique(points[:, axis])))
        sensors = np.delete(points if len(values) else self.middle[None], along, axis=1)
        sensors, members = np.unique(sensors, axis=0, return_inverse=True)
        if len(sensors) > MOST_SENSORS:
            fit = self._predict(name, points)
            plot.vlines(fit.mean, fit.lower, fit.upper, alpha=0.3, label="95% band")
            plot.plot(fit.mean, values, "k.", markersize=3, label="readings")
            plot.plot(*[[fit.mean.min(), fit.mean.max()]] * 2, label="model")
            plot.set_xlabel(f"the model's {self._label(name)}")
            plot.legend()
            return figure
        axis = self.axes[along]
        others = [each for a, each in enumerate(self.names) if a != along]
        several = len(varying) > 1 or bool(self._readings.groups)
        line = _spaced(axis, axis.readings if several else axis.range, 1000)
        for number, sensor in enumerate(sensors):
            fit = self._predict(
                name, np.insert(np.tile(sensor, (len(line), 1)), along, line, axis=1)
            )
            words = [f"{k} = {v:.6g}" for k, v in zip(others, sensor, strict=False)]
            place = ", ".join(words + self._readings.groups[int(sensor[-1:].sum()) :][:1])
            colour = f"C{number}"
            first = number == 0
            plot.plot(line, fit.mean, color=colour, label=place if several else "model")
            style = {"color": colour, "alpha": 0.25, "linewidth": 0, "label": "95% band" * first}
            plot.fill_between(line, fit.lower, fit.upper, **style)
            if fit.extrapolated.any():
                style = {"facecolor": "none", "edgecolor": "0.75", "linewidth": 0, "hatch": HATCH}
                style |= {"transform": plot.get_xaxis_transform(), "label": "extrapolated" * first}
                plot.fill_between(line, 0, 1, where=fit.extrapolated, **style)
            if len(values):
                own = members.ravel() == number
                style = {"ms": 4, "label": "readings" * first}
                plot.plot(
                    points[own, along], values[own], ".", c=colour if several else "k", **style
                )
        plot.set(xlabel=self._axis_label(along), xscale=axis.scale)
        plot.legend()
        return _plain_ticks(figure)

    def maps(self, name: str) -> Figure | None:
        """The first two coordinates. A third is held at its middle reading."""
        varying = self._varying(name)
        if len(varying) < 2:
            return None
        pair = varying[:2]
        grid = np.meshgrid(*(_spaced(self.axes[a], self.axes[a].range, 120) for a in pair))
        points = np.tile(self.middle, (grid[0].size, 1))
        points[:, pair] = np.reshape(grid, (2, -1)).T
        fit = self._predict(name, points)
        shape = grid[0].shape
        where = "".join(f" at {self.names[a]} = {self.middle[a]:.6g}" for a in varying[2:])
        figure, plots = _figure(2)
        fields = {"best value": fit.mean, "standard error": fit.epistemic}
        for plot, (title, field) in zip(plots, fields.items(), strict=True):
            mesh = plot.pcolormesh(*grid, field.reshape(shape), shading="gouraud")
            figure.colorbar(mesh, label=self._label(name))
            if fit.extrapolated.any():
                outside = 1.0 * fit.extrapolated.reshape(shape)
                plot.contourf(*grid, outside, [0.5, 2], colors="none", hatches=["/"])
            plot.plot(*self._of(name)[0][:500, pair].T, "w.", markersize=2)
            plot.set(
                title=title + where,
                xscale=self.axes[pair[0]].scale,
                yscale=self.axes[pair[1]].scale,
            )
            plot.set(xlabel=self._axis_label(pair[0]), ylabel=self._axis_label(pair[1]))
        return _plain_ticks(figure)

    def misfits(self, name: str) -> Figure:
        points, values = self._of(name)
        fit = self._predict(name, points)
        figure, plots = _figure(len(self.axes), height=2.8)
        for axis, plot in enumerate(plots):
            plot.axhspan(-Z_95, Z_95, alpha=0.2)
            plot.plot(points[:, axis], (values - fit.mean) / fit.sigma_p, "k.", markersize=4)
            plot.set(xlabel=self._axis_label(axis), xscale=self.axes[axis].scale)
        plots[0].set_ylabel("misfit, in standard deviations")
        return _plain_ticks(figure)

    def _of(self, name: str) -> tuple[Array, Array]:
        """Some of a solution's readings, with their points."""
        if not self.manifest.solutions[name].fit:
            return self._points[:0], np.empty(0)
        values = self._readings.table[:, self.manifest.measured.index(name)]
        some = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(values)))[:MOST_DRAWN]
        return self._points[some], values[some]

    def _varying(self, name: str) -> list[int]:
        return [
            self.names.index(each) for each in self.manifest.solutions[name].varies or self.names
        ]

    def _predict(self, name: str, points: Array) -> Prediction:
        return self.model.predict_each(points)[name]

    def _label(self, name: str) -> str:
        unit = self.manifest.solutions[name].unit
        return f"{name} ({unit})" if unit else name

    def _axis_label(self, axis: int) -> str:
        unit = self.axes[axis].unit
        return f"{self.names[axis]} ({unit})" if unit else self.names[axis]


def _figure(columns: int, height: float = 4) -> tuple[Figure, Any]:
    figure = Figure(figsize=(9.6, height), layout="constrained")
    return figure, figure.subplots(1, columns, squeeze=False)[0]


def _plain_ticks(figure: Figure) -> Figure:
    """Logarithmic axes would write their ticks as maths, which is turned off."""
    for plot in figure.axes:
        for axis in (plot.xaxis, plot.yaxis):
            if axis.get_scale() == "log":
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter(LogFormatter(minor_thresholds=(1, 0.4)))
    return figure


def _spaced(axis: Axis, ends: tuple[float, float], count: int) -> Array:
    return np.asarray((np.geomspace if axis.scale == "log" else np.linspace)(*ends, count))
