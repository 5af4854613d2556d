"""From a fit to its bundle."""

import io
from typing import Any

import numpy as np

from fieldgate.bundle import Bundle, seal
from fieldgate.epinn.answers import Array
from fieldgate.epinn.filter import STEP
from fieldgate.epinn.inputs import SIGNALS
from fieldgate.epinn.manifest import Axis, EpinnManifest, FitFigures, Solution
from fieldgate.epinn.model import GRAPH, OUTPUTS, PLACES, REFERENCE, Z_95
from fieldgate_training.epinn.errors.noise import rms
from fieldgate_training.epinn.export.predictor import Predictor
from fieldgate_training.epinn.export.tracing import trace
from fieldgate_training.epinn.export.verification import verify
from fieldgate_training.epinn.live.train import live_filter
from fieldgate_training.epinn.problem.task import Task
from fieldgate_training.epinn.schema import Periodic

MOST_PLACES = 2000
MOST_SCORED = 20_000  # readings on which the fit's figures are measured
UNSURE = 0.2  # an error above this share of its size marks an unmeasured output as extrapolated


def bundle_of(predictor: Predictor) -> Bundle[EpinnManifest]:
    task = predictor.task
    result = predictor.result
    problem = task.problem
    physics = problem.physics
    system = task.equations.system
    check, residual, warnings = verify(predictor)
    solutions = {name: _solution(predictor, j, residual) for j, name in enumerate(task.outputs)}
    live, step = live_filter(predictor) or (None, None)
    first = next((name for name, each in solutions.items() if each.column), task.outputs[0])
    unfitted = FitFigures(
        readings=0, misfit=0, systematic_misfit=0, widening=1, coverage=1, residual=residual
    )
    periodic = [f"periodic in {c.periodic}" for c in physics.conditions if isinstance(c, Periodic)]
    manifest = EpinnManifest(
        name=problem.name,
        coordinates=_axes(task),
        solution=first,
        solutions=solutions,
        unit=solutions[first].unit,
        columns=problem.columns
        | {k: v.column or k for k, v in solutions.items() if v.column or k == first},
        inputs={name: each.column for name, each in problem.inputs.items()},
        holds={name: signals[0].hold for name, signals in task.inputs.items()},
        group=problem.data.group if problem.data else None,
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
        live=live,
        warnings=result.warnings + warnings,
        **(result.assessment.keys if result.assessment else {"parameters": {}}),
    )
    return seal(manifest, _files(predictor) | ({STEP: step} if step else {}))


def _solution(predictor: Predictor, j: int, residual: float) -> Solution:
    task = predictor.task
    assessment = predictor.result.assessment
    name = task.outputs[j]
    sensor = task.problem.sensor_of(name)
    field = task.equations.fields.get(name)
    # A forward model can judge the readings of a solution whose noise is stated.
    column = task.problem.measured.get(name) if assessment else name if sensor.noise else None
    figures = None
    tolerance = 0.0 if predictor.noise[j] else UNSURE * predictor.sizes[j]
    if assessment and j in task.by_solution:
        own = task.by_solution[j]
        some = own[:: len(own) // MOST_SCORED + 1]
        points = _with_runs(task, task.points[some], task.runs[some])
        mean, aleatoric, epistemic, _ = np.array(predictor(points))[..., j]
        misfits = task.values[some] - mean
        # However wide its intervals are, the model is in no gap at its own readings.
        tolerance = 1.25 * epistemic.max(where=1.25 * epistemic > aleatoric, initial=0)
        tolerance = min(tolerance, UNSURE * predictor.sizes[j] + aleatoric.max())
        figures = FitFigures(
            readings=len(own),
            misfit=rms(misfits),
            systematic_misfit=assessment.misfits[j].shared,
            widening=assessment.widening,
            coverage=np.mean(np.abs(misfits) <= Z_95 * np.hypot(aleatoric, epistemic)),
            residual=residual,
        )
    return Solution(
        unit=sensor.unit,
        column=column,
        sensor_range=sensor.range,
        varies=field.varies if field else None,
        fit=figures,
        tolerance=tolerance,
        lognormal=predictor.logged[j],
    )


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


def _files(predictor: Predictor) -> dict[str, bytes]:
    task = predictor.task
    scaled = task.rng.uniform(-1.1, 1.1, (64, task.domain.dimensions))
    points = _with_runs(task, scaled, task.rng.integers(task.run_count + 1, size=len(scaled)))
    read = task.readings
    table = np.column_stack([read.points, *[read.runs] * (task.run_count > 1), read.table])
    sample = np.random.default_rng(0).permutation(len(table))[:MOST_PLACES]
    files = {
        GRAPH: trace(predictor, "points", points.shape[1], OUTPUTS, len(task.outputs)),
        REFERENCE: saved(np.hstack([points, *predictor(points)])),
        PLACES: saved(table[np.sort(sample)]),
    }
    rows = [
        np.c_[np.tile([number, run, signal.axis], (len(signal.at), 1)), signal.at, signal.values]
        for number, signals in enumerate(task.inputs.values())
        for run, signal in enumerate(signals)
    ]
    return files | ({SIGNALS: saved(np.concatenate(rows))} if rows else {})


def _with_runs(task: Task, scaled: Array, runs: Any) -> Array:
    points = task.domain.outward(scaled)
    return np.column_stack([points, runs]) if task.run_count > 1 else points


def saved(array: Array) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def _place(at: Any) -> str:
    if isinstance(at, str):
        return f"the {at}"
    return ", ".join(f"{name} = {value:.12g}" for name, value in at.items())
