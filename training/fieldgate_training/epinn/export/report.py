"""The page that shows a fit: its unknowns, the readings in their band, and the misfits."""

from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from fieldgate.epinn.answers import Array
from fieldgate.epinn.manifest import Axis, EpinnManifest
from fieldgate.epinn.model import Z_95, Epinn
from fieldgate.reports.document import Section, render
from fieldgate_training.epinn.problem.readings import Readings

MOST_DRAWN = 4000
MOST_SENSORS = 8


def report(model: Epinn, readings: Readings) -> str:
    manifest = model.manifest
    some = np.random.default_rng(0).permutation(len(readings.values))[:MOST_DRAWN]
    points, values = readings.points[some], readings.values[some]
    with rc_context({"text.parse_math": False}):  # a $ in a unit is a dollar
        sections = [
            Section("Warnings", manifest.warnings or ["None."]),
            _unknowns(manifest),
            Section("Equation", [manifest.equation, *manifest.conditions], _constants(manifest)),
            Section("Readings and the 95% band", figure=_band(model, points, values)),
            Section("Misfits", _misfit_text(manifest), figure=_misfits(model, points, values)),
        ]
        if len(manifest.coordinates) > 1:
            sections.insert(4, Section("The field", figure=_maps(model, points)))
        return render(f"{manifest.name} {manifest.version}", sections)


def _unknowns(manifest: EpinnManifest) -> Section:
    rows = [
        [name, f"{each.mean:.6g}", f"{each.std:.2g}", f"{each.lower:.6g} to {each.upper:.6g}"]
        for name, each in manifest.parameters.items()
    ]
    header = ["Unknown", "Estimate", "Standard error", "95% interval"]
    return Section("Unknowns", table=[header, *rows]) if rows else Section("Unknowns", ["None."])


def _constants(manifest: EpinnManifest) -> list[list[str]]:
    rows = [[name, f"{value:.12g}"] for name, value in manifest.constants.items()]
    return [["Constant", "Value"], *rows] if rows else []


def _misfit_text(manifest: EpinnManifest) -> list[str]:
    fit = manifest.fit
    size = f"{fit.misfit:.2g} {manifest.unit or ''}".strip()
    return [
        f"The {fit.readings:,} readings differ from the fit by {size} (root mean square), and "
        f"{fit.coverage:.1%} lie in the band. On fresh points the equation holds to "
        f"{fit.residual:.1g} of its terms. If it is the right one, no pattern shows below."
    ]


def _band(model: Epinn, points: Array, values: Array) -> Figure:
    """A curve for each sensor where there are few, and otherwise the readings against the mean."""
    manifest = model.manifest
    figure, (plot,) = _figure(1)
    plot.set_ylabel(_label(manifest))
    along = int(np.argmax([len(np.unique(column)) for column in points.T]))
    others = [name for index, name in enumerate(manifest.coordinates) if index != along]
    sensors, members = np.unique(np.delete(points, along, axis=1), axis=0, return_inverse=True)
    if len(sensors) > MOST_SENSORS:
        fit = model.predict(points)
        plot.vlines(fit.mean, fit.lower, fit.upper, alpha=0.3, label="95% band")
        plot.plot(fit.mean, values, "k.", markersize=3, label="readings")
        plot.set_xlabel(f"fitted {_label(manifest)}")
    else:
        name, axis = list(manifest.coordinates.items())[along]
        line = _spaced(axis, axis.readings if others else axis.range, 1000)
        for number, sensor in enumerate(sensors):
            fit = model.predict(np.insert(np.tile(sensor, (len(line), 1)), along, line, axis=1))
            place = ", ".join(f"{k} = {v:.6g}" for k, v in zip(others, sensor, strict=True))
            colour, own = f"C{number}", members == number
            plot.fill_between(line, fit.lower, fit.upper, color=colour, alpha=0.25, linewidth=0)
            plot.plot(line, fit.mean, color=colour, label=place or "mean")
            plot.plot(points[own, along], values[own], ".", color=colour if others else "k", ms=4)
        plot.set(xlabel=name, xscale=axis.scale)
    plot.legend()
    return _plain_ticks(figure)


def _maps(model: Epinn, points: Array) -> Figure:
    """The first two coordinates. A third is held at its middle reading."""
    (x_name, x), (y_name, y), *third = model.manifest.coordinates.items()
    grid = np.meshgrid(_spaced(x, x.range, 120), _spaced(y, y.range, 120))
    middle = np.median(points[:, 2:], axis=0)
    fit = model.predict(np.c_[np.reshape(grid, (2, -1)).T, np.tile(middle, (grid[0].size, 1))])
    where = f" at {third[0][0]} = {middle[0]:.6g}" if third else ""
    figure, plots = _figure(2)
    for plot, title, field in zip(plots, ("mean", "σ_p"), (fit.mean, fit.sigma_p), strict=True):
        mesh = plot.pcolormesh(*grid, field.reshape(grid[0].shape), shading="gouraud")
        figure.colorbar(mesh, label=_label(model.manifest))
        plot.plot(*points[:500, :2].T, "w.", markersize=2)
        plot.set(title=title + where, xlabel=x_name, ylabel=y_name, xscale=x.scale, yscale=y.scale)
    return _plain_ticks(figure)


def _misfits(model: Epinn, points: Array, values: Array) -> Figure:
    fit = model.predict(points)
    figure, plots = _figure(points.shape[1])
    coordinates = model.manifest.coordinates.items()
    for plot, along, (name, axis) in zip(plots, points.T, coordinates, strict=True):
        plot.axhspan(-Z_95, Z_95, alpha=0.2)
        plot.plot(along, (values - fit.mean) / fit.sigma_p, "k.", markersize=4)
        plot.set(xlabel=name, xscale=axis.scale)
    plots[0].set_ylabel("(reading − mean) / σ_p")
    return _plain_ticks(figure)


def _figure(columns: int) -> tuple[Figure, Any]:
    figure = Figure(figsize=(9.6, 4), layout="constrained")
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


def _label(manifest: EpinnManifest) -> str:
    return f"{manifest.solution} ({manifest.unit})" if manifest.unit else manifest.solution
