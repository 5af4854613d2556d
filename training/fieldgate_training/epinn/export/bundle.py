"""From a fit to its bundle."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np

from fieldgate.bundle import Bundle, seal
from fieldgate.epinn.answers import Array
from fieldgate.epinn.manifest import Axis, EpinnManifest, FitFigures, Solution, SolverCheck
from fieldgate.epinn.model import GRAPH, OUTPUTS, PLACES, REFERENCE, Z_95
from fieldgate_training.epinn.errors.assessment import Assessment
from fieldgate_training.epinn.export.tracing import trace
from fieldgate_training.epinn.problem.task import Task
from fieldgate_training.epinn.schema import Periodic

REFERENCE_POINTS, MOST_PLACES = 64, 2000
MOST_SCORED, BLOCK = 20_000, 1000  # readings on which the fit's figures are measured

Predict = Callable[..., tuple[Any, Any, Any, Any]]


def bundle_of(
    task: Task,
    predict: Predict,
    assessment: Assessment | None,
    tolerances: Array,
    residual: float,
    check: SolverCheck | None,
    warnings: list[str],
) -> Bundle[EpinnManifest]:
    problem, physics, system = task.problem, task.problem.physics, task.equations.system
    solutions = {
        name: Solution(
            unit=problem.sensor_of(name).unit,
            column=problem.measured.get(name) if problem.data else _simulated(task, name),
            sensor_range=problem.sensor_of(name).range,
            varies=physics.fields[name].varies if name in physics.fields else None,
            fit=_figures(task, predict, assessment, j, residual) if j in task.groups else None,
            tolerance=tolerances[j],
        )
        for j, name in enumerate(task.outputs)
    }
    first = next((name for name, each in solutions.items() if each.column), task.outputs[0])
    unfitted = FitFigures(
        readings=0, misfit=0, systematic_misfit=0, widening=1, coverage=1, residual=residual
    )
    periodic = [f"periodic in {c.periodic}" for c in physics.conditions if isinstance(c, Periodic)]
    keys = ("parameters", "derived", "correlations", "noise_model")
    found = {key: getattr(assessment, key) for key in keys} if assessment else {"parameters": {}}
    manifest = EpinnManifest(
        name=problem.name,
        coordinates=_axes(task),
        solution=first,
        solutions=solutions,
        unit=solutions[first].unit,
        columns=problem.columns
        | {k: v.column or k for k, v in solutions.items() if v.column or k == first},
        inputs=problem.data.inputs if problem.data else {},
        equation="\n".join(each.text for each in system.equations),
        conditions=[f"{each.text} at {_place(each.at)}" for each in system.conditions] + periodic,
        constants=physics.constants,
        false_alarm=problem.decision.false_alarm,
        sensor_range=solutions[first].sensor_range,
        missing=problem.sensor.missing,
        units=task.readings.units,
        method=problem.method,
        fit=solutions[first].fit or unfitted,
        solver_check=check,
        warnings=warnings,
        **found,
    )
    return seal(manifest, _files(task, predict))


def _simulated(task: Task, name: str) -> str | None:
    """A forward model can judge the readings of a solution whose noise is stated."""
    return name if task.problem.sensor_of(name).noise else None


def _axes(task: Task) -> dict[str, Axis]:
    coordinates = task.problem.physics.coordinates.items()
    return {
        name: Axis(
            range=axis.range,
            scale=axis.scale,
            readings=(along.min(), along.max()) if len(along) else axis.range,
            **task.readings.clocks.get(name, {}),
        )
        for (name, axis), along in zip(coordinates, task.readings.points.T, strict=True)
    }


def _figures(
    task: Task, predict: Predict, assessment: Assessment | None, solution: int, residual: float
) -> FitFigures:
    assert assessment
    own = task.groups[solution]
    some = own[:: len(own) // MOST_SCORED + 1]
    blocks = np.array_split(task.domain.outward(task.points[some]), len(some) // BLOCK + 1)
    mean, aleatoric, epistemic, _ = np.hstack([np.array(predict(b))[..., solution] for b in blocks])
    misfits = task.values[some] - mean
    return FitFigures(
        readings=len(own),
        misfit=np.sqrt(np.mean(misfits**2)),
        systematic_misfit=assessment.misfits[solution].shared,
        widening=assessment.widening,
        coverage=np.mean(np.abs(misfits) <= Z_95 * np.hypot(aleatoric, epistemic)),
        residual=residual,
    )


def _files(task: Task, predict: Predict) -> dict[str, bytes]:
    dimensions = task.domain.dimensions
    points = task.domain.outward(task.rng.uniform(-1.1, 1.1, (REFERENCE_POINTS, dimensions)))
    places = np.unique(task.readings.points, axis=0)
    return {
        GRAPH: trace(predict, "points", dimensions, OUTPUTS, len(task.outputs)),
        REFERENCE: _saved(np.hstack([points, *predict(points)])),
        PLACES: _saved(places[:: (len(places) - 1) // MOST_PLACES + 1 or 1]),
    }


def _saved(array: Array) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def _place(at: Any) -> str:
    if isinstance(at, str):
        return f"the {at}"
    return ", ".join(f"{name} = {value:.12g}" for name, value in at.items())
