"""From an E-PINN's problem file to its bundle and report."""

import sys
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from fieldgate.bundle import Bundle
from fieldgate.cli.terminal import printable
from fieldgate.epinn.manifest import EpinnManifest
from fieldgate.epinn.model import Epinn
from fieldgate.errors import DeviceError, ProblemError
from fieldgate.runtime import Device
from fieldgate_training.epinn.export.bundle import bundle_of
from fieldgate_training.epinn.export.predictor import Predictor
from fieldgate_training.epinn.export.report import report
from fieldgate_training.epinn.export.summary import summary
from fieldgate_training.epinn.fit.estimate import FitFailedError
from fieldgate_training.epinn.fit.staged import fit_staged
from fieldgate_training.epinn.problem.readings import Readings, load_readings
from fieldgate_training.epinn.problem.task import Task
from fieldgate_training.epinn.schema import EpinnProblem
from fieldgate_training.problem import read_problem


def train(problem_path: Path, device: Device, seed: int) -> tuple[Bundle[EpinnManifest], str]:
    problem = read_problem(problem_path, EpinnProblem)
    readings = load_readings(problem)
    model = fit_model(problem, readings, device, seed)
    for line in summary(model.manifest):
        print(printable(line))
    for warning in model.manifest.warnings:
        print(f"Warning: {printable(warning)}", file=sys.stderr)
    return model.bundle, report(model, readings)


def fit_model(
    problem: EpinnProblem, readings: Readings, device: Device = "cpu", seed: int = 0
) -> Epinn:
    """Fit, assess and export. Only the joint method has work that is worth a GPU."""
    # The matrices are too small to gain from threads, and a trial step may well overflow.
    with threadpool_limits(1), np.errstate(all="ignore"):
        try:
            bundle = bundle_of(_predictor(Task(problem, readings, seed), device))
        except (np.linalg.LinAlgError, FitFailedError) as error:
            raise ProblemError("the fit is not finite: check the equation and guesses") from error
    model = Epinn(bundle, "cpu", 1)
    try:
        model.verify()
    except DeviceError as error:
        raise ProblemError("the exported graph is not finite, or differs from the fit") from error
    return model


def _predictor(task: Task, device: Device) -> Predictor:
    if task.problem.method == "joint":
        from fieldgate_training.epinn.joint.train import train_jointly  # it alone needs torch

        return train_jointly(task, device)
    return Predictor(fit_staged(task))
