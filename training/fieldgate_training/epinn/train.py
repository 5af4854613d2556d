"""From an E-PINN's problem file to its bundle and report."""

import io
import sys
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from fieldgate.bundle import Bundle, seal
from fieldgate.cli.terminal import printable
from fieldgate.epinn.manifest import Axis, EpinnManifest, FitFigures
from fieldgate.epinn.model import GRAPH, OUTPUTS, REFERENCE, Z_95, Epinn
from fieldgate.errors import DeviceError, ProblemError
from fieldgate.runtime import Device
from fieldgate_training.epinn.errors.assessment import Assessment, assess, assess_joint
from fieldgate_training.epinn.export.predictor import Predictor
from fieldgate_training.epinn.export.report import report
from fieldgate_training.epinn.export.tracing import trace
from fieldgate_training.epinn.fit.staged import fit_staged
from fieldgate_training.epinn.problem.collocation import even_points
from fieldgate_training.epinn.problem.readings import Readings, load_readings
from fieldgate_training.epinn.problem.task import BLOCK, Fit, Task
from fieldgate_training.epinn.schema import EpinnProblem
from fieldgate_training.problem import read_problem


def train(problem_path: Path, device: Device, seed: int) -> tuple[Bundle[EpinnManifest], str]:
    problem = read_problem(problem_path, EpinnProblem)
    readings = load_readings(problem)
    model = fit_model(problem, readings, device, seed)
    for name, each in model.manifest.parameters.items():
        interval = f"95%: {each.lower:.6g} to {each.upper:.6g}"
        print(f"{name} = {each.mean:.6g} ± {each.std:.2g} ({interval})")
    for warning in model.manifest.warnings:
        print(f"Warning: {printable(warning)}", file=sys.stderr)
    return model.bundle, report(model, readings)


def fit_model(
    problem: EpinnProblem, readings: Readings, device: Device = "cpu", seed: int = 0
) -> Epinn:
    """Fit, assess and export. Only the joint method has work that is worth a GPU."""
    # The matrices are too small to gain from threads, and a trial step may well overflow.
    with threadpool_limits(1), np.errstate(all="ignore"):
        task = Task(problem, readings, seed)
        try:
            fit = fit_staged(task)
            assessment = assess(task, fit)
            if problem.method == "joint":
                from fieldgate_training.epinn.fit.joint import fit_joint  # it alone needs torch

                fit = fit_joint(task, device)
                assessment = assess_joint(task, fit, assessment)
        except np.linalg.LinAlgError as error:
            raise ProblemError("the fit is not finite: check the equation and guesses") from error
        predictor = Predictor(task, fit, assessment.widening)
        bundle = seal(_manifest(task, fit, assessment, predictor), _files(task, predictor))
    model = Epinn(bundle, "cpu", 1)
    try:
        model.verify()
    except DeviceError as error:
        raise ProblemError("the exported graph is not finite, or differs from the fit") from error
    return model


def _files(task: Task, predictor: Predictor) -> dict[str, bytes]:
    dimensions = task.points.shape[1]
    points = task.scales.outward(1.1 * even_points(64, dimensions, task.rng))
    reference = io.BytesIO()
    np.save(reference, np.hstack([points, *predictor(points)]))
    return {GRAPH: trace(predictor, "points", dimensions, OUTPUTS), REFERENCE: reference.getvalue()}


def _manifest(task: Task, fit: Fit, assessment: Assessment, predictor: Predictor) -> EpinnManifest:
    problem, physics, points = task.problem, task.problem.physics, task.readings.points
    blocks = np.array_split(points, len(points) // BLOCK + 1)
    mean, aleatoric, epistemic, _ = np.vstack([np.hstack(predictor(each)) for each in blocks]).T
    misfits = task.readings.values - mean
    return EpinnManifest(
        name=problem.name,
        coordinates={
            name: Axis(
                range=axis.range,
                scale=axis.scale,
                readings=(along.min(), along.max()),
                **task.readings.clocks.get(name, {}),
            )
            for (name, axis), along in zip(physics.coordinates.items(), points.T, strict=True)
        },
        solution=physics.solution,
        unit=problem.sensor.unit,
        columns=problem.columns,
        missing=problem.sensor.missing,
        units=task.readings.units,
        equation=" ".join(physics.equation.split()),
        conditions=[f"{each.equation} at {_place(each.at)}" for each in physics.conditions],
        constants=physics.constants,
        parameters=assessment.parameters,
        false_alarm=problem.decision.false_alarm,
        sensor_range=problem.sensor.range,
        method=problem.method,
        fit=FitFigures(
            readings=len(points),
            misfit=np.sqrt(np.mean(misfits**2)),
            systematic_misfit=fit.misfit.systematic * task.scales.spread,
            widening=assessment.widening,
            coverage=np.mean(np.abs(misfits) <= Z_95 * np.hypot(aleatoric, epistemic)),
            residual=fit.residuals[0],
        ),
        warnings=assessment.warnings,
    )


def _place(at: str | dict[str, float]) -> str:
    if isinstance(at, str):
        return f"the {at}"
    return ", ".join(f"{name} = {value:.12g}" for name, value in at.items())
