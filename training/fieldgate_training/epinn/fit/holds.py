"""Whether inputs are held between their rows, judged by how well held-out readings are met."""

from contextlib import suppress
from typing import Any

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.errors.noise import CLEAR_EVIDENCE, rms
from fieldgate_training.epinn.fit.estimate import Fit, FitFailedError
from fieldgate_training.epinn.problem.task import Task


def choose_holds(fit: Fit) -> tuple[Fit, Array]:
    """The best fit, and how far the choices that are as good would move each constant's entry."""
    weights = fit.estimate.weights
    bias = np.zeros(fit.estimate.unknowns.count)
    for name, declared in fit.task.problem.inputs.items():
        varies = any(np.ptp(signal.values) for signal in fit.task.inputs[name])
        if declared.hold is None and varies and fit.task.can_hold(name):
            fit.run(weights)
            fits = []
            for hold in (False, True, "before"):
                with suppress(FitFailedError):
                    other = fit.for_task(fit.task.holding(name, hold))
                    other.run(weights)
                    fits.append(other)
            fit = min(fits or [fit], key=loss)
            for other in (each for each in fits if gain(each, fit) < CLEAR_EVIDENCE / 2):
                moved = (other.estimate.vector - fit.estimate.vector)[: len(bias)]
                bias = np.maximum(bias, np.abs(moved) / 1.5)
    return fit, bias


def gain(old: Fit, new: Fit) -> float:
    """In log likelihood, where misfits that neighbours share count as fewer."""
    estimate = new.estimate
    rho = new.task.path.correlation(estimate.misfits / estimate.sigma, ~new.task.spikes)[0]
    return float((loss(old) - loss(new)) * (1 - np.clip(rho, 0, 0.95)) / (1 + max(rho, 0)))


def loss(fit: Fit) -> float:
    return negative_likelihood(fit.task, fit.estimate.held_out / fit.estimate.weights.around)


def negative_likelihood(task: Task, errors: Any) -> float:
    """Of the readings, given their errors, which for the log-normal ones are in the logarithm."""
    kept = [own[~task.spikes[own]] for own in task.by_solution.values()]
    jacobian = np.log(task.values[task.logged & ~task.spikes]).sum()
    return float(sum(len(own) * np.log(rms(errors[own]) + 1e-300) for own in kept) + jacobian)
