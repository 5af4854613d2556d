"""The default fit, in stages.

1. Search: fit from one start after another, until the misfits are mere noise, or two agree.
2. Compare: see whether the readings prefer a rival, such as log-normal noise.
3. Reweigh: model the noise, and fit again, until the weights stop changing.
4. Assess: refuse the fit, or give the unknowns their intervals.

The solution is then tabulated, and checked, in `export`.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from fieldgate.errors import ProblemError
from fieldgate_training.epinn.errors.assessment import Assessment, assess
from fieldgate_training.epinn.errors.mixture import model_errors, sensor_offsets
from fieldgate_training.epinn.errors.noise import Noise, model_noise, rms
from fieldgate_training.epinn.fit.estimate import Fit, Solution, Weights, settled
from fieldgate_training.epinn.fit.exchanges import settle_exchanges
from fieldgate_training.epinn.fit.rivals import choose_hole, choose_lognormal
from fieldgate_training.epinn.fit.search import find_solver, search
from fieldgate_training.epinn.fit.starts import Starts
from fieldgate_training.epinn.problem.task import Task

UNSETTLED = (
    "The search may have failed, as no two of its starts led to the same best fit. "
    "Give each unknown a guess near its true value"
)


@dataclass(frozen=True)
class Result:
    fit: Fit
    solution: Solution
    noise: Noise | None = None  # a forward problem has neither of these
    assessment: Assessment | None = None
    warnings: list[str] = field(default_factory=list)


def fit_staged(task: Task) -> Result:
    starts = Starts(task)
    solver = find_solver(task, starts)
    fit, bias, confirmed = search(task, starts, solver)
    if not task.by_solution:
        return Result(fit, fit.solution())
    searched = fit.task
    fit, warnings = choose_hole(choose_lognormal(fit))
    if solver and (not solver.march or task.domain.dimensions == 1) and not task.equations.fields:
        fit, exchanges = settle_exchanges(solver, fit)
        warnings += exchanges
    noise = _with_offsets(fit, _reweigh(fit))
    solution = fit.solution()
    try:
        assessment = assess(fit, noise, np.hypot(bias, solution.bias))
    except ProblemError as error:
        if confirmed:
            raise
        raise ProblemError(f"{error}. {UNSETTLED}") from error
    warnings += [f"{UNSETTLED}."] * (not confirmed and fit.task is searched)
    return Result(fit, solution, noise, assessment, assessment.warnings + warnings)


def _reweigh(fit: Fit) -> Noise:
    for rounds in range(20 if fit.task.logged.any() else 6):
        noise = model_noise(fit.task, fit.estimate, fit.precision)
        change = np.log(noise.sigma / fit.estimate.sigma)
        small = rms(change) < 0.1 and not (noise.outliers & (change > 1)).any()
        # Even weights must be met exactly, so that the answer is that of least squares.
        even = all(np.ptp(change[pool[~noise.outliers[pool]]]) < 1e-3 for pool in noise.pools)
        if rounds and small and (even or noise.reweighed) and settled(fit.task, fit.estimate):
            break
        fit.run(noise.weights)
    return noise


def _with_offsets(fit: Fit, noise: Noise) -> Noise:
    """Where the sensors clearly have offsets, fit those too, which takes their bias away."""
    task = fit.task
    if task.problem.sensor.noise_model != "auto" or task.logged.any() or not task.several_sensors:
        return noise
    errors = model_errors(task, fit.estimate, noise, correlated=True)
    if errors.offsets < 0.9:
        return noise
    for _ in range(3):
        offsets = sensor_offsets(task, fit.estimate, errors.correlation)
        fit.run(Weights(task.values - offsets, noise.sigma))
    # Least squares had absorbed a part of the offsets, which are all noise to a new reading.
    misfits = (task.values - fit.estimate.fitted) / noise.scale
    factor = max(rms(misfits[~noise.outliers]), 1)
    return replace(noise, even=noise.even * factor, offset_share=errors.correlation)
