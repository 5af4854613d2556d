"""The last checks of a fit: its equations as written, a second solution, and what is left open."""

from typing import NamedTuple

import numpy as np

from fieldgate.epinn.manifest import SolverCheck
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.export.balance import imbalances, stepped_over
from fieldgate_training.epinn.export.predictor import Predictor
from fieldgate_training.epinn.problem.domain import points_of

# Limits on an imbalance: in one coordinate, in several, and for a network or a condition on a side,
# which are met less closely.
UNSATISFIED = (0.02, 0.04, 0.1)
AGREES = 0.3  # standard deviations of the noise, or without any, hundredths of the solution's size
REFUSED_SHARE = 0.1  # of the domain: if more differs by over the noise, the fit is refused
UNDETERMINED = 0.5  # a typical error, as a share of the output's size


class Verified(NamedTuple):
    check: SolverCheck | None
    residual: float
    warnings: list[str]


def verify(predictor: Predictor) -> Verified:
    """Raises ProblemError where the served mean is not the solution."""
    warnings = _left_open(predictor)
    estimate = predictor.result.fit.estimate
    constants = estimate.unknowns.constants(estimate.vector)
    solved = predictor.task, predictor.solution, constants, predictor.sizes
    found = imbalances(*solved)
    several = predictor.task.domain.dimensions > 1
    joint = predictor.task.problem.method == "joint"
    limits = {k: UNSATISFIED[2 if joint else several * (1 + ("conditions" in k))] for k in found}
    key = max(found, key=lambda key: found[key] / limits[key])
    if found[key] > limits[key]:
        raise ProblemError(
            f"{key}: the fit does not satisfy it, by {found[key]:.0%} of the solution's size. "
            "A condition or the readings contradict it, or it has a jump or a narrow feature that "
            "could not be solved"
        )
    if narrow := [] if joint else stepped_over(*solved):
        raise ProblemError(
            f"{narrow[0]}: a term is so narrow a function of a solution that the solver stepped "
            "over it. Widen it"
        )
    check, more = _compare(predictor)
    return Verified(check, max(found.values()), warnings + more)


def _compare(predictor: Predictor) -> tuple[SolverCheck | None, list[str]]:
    """The served mean against the second solution, at fresh points."""
    task = predictor.task
    solution = predictor.result.solution
    count = len(task.spreads)
    steps = round(4000 ** (1 / task.domain.dimensions))
    grid = [
        2 * (np.arange(steps) + task.rng.uniform(0.2, 0.8)) / steps - 1 for _ in task.domain.half
    ]
    kept = ~task.hole(points_of(grid))
    served, std = predictor.table.on_grid(grid).reshape(2, len(task.outputs), -1, len(kept))
    expected = (solution.second or solution.mean)(grid).reshape(len(served), -1, len(kept))
    gaps = np.abs(served[:, : task.run_count] - expected)[:count, :, kept].reshape(count, -1).T
    sizes = predictor.sizes[:count]
    noise = np.where(predictor.noise[:count], predictor.noise[:count], sizes / 100)
    allowed = noise
    if not solution.method:  # where the readings leave the solution open, two meshes may differ
        allowed = np.hypot(noise, std[:count, : task.run_count, kept].reshape(count, -1).T)
    in_noise = np.nan_to_num(gaps / allowed, nan=np.inf)
    against = solution.method or "a fit on another mesh"
    judged = task.measured | ~task.measured.any()
    if np.mean(in_noise > 1, axis=0)[judged].max() > REFUSED_SHARE:
        raise ProblemError(
            f"the solution is too sharp or too unstable to be served: it differs from {against} by "
            'more than the noise. Narrow the ranges of the coordinates, or try scale = "log"'
        )
    share = np.mean(in_noise > AGREES, axis=0).max()
    warnings = [
        f"The solution is too sharp or too unstable to follow closely on {100 * share:.2g}% of "
        f"the domain, where it differs from {against}. The band is wider there."
    ] * bool(share > 0.005 * (len(grid) > 1))
    if not solution.method:
        return None, warnings
    largest = np.nanmax(gaps, axis=0)
    worst = (largest / noise)[judged].max() if task.by_solution else None
    return SolverCheck(method=against, difference=max(largest / sizes), in_noise=worst), warnings


def _left_open(predictor: Predictor) -> list[str]:
    task = predictor.task
    loose = np.flatnonzero(predictor.typical_errors > UNDETERMINED)
    names = [task.outputs[output] for output in loose if output not in task.by_solution]
    if names and not task.by_solution:
        raise ProblemError(
            f"physics.conditions: they do not determine {' and '.join(names)}. "
            "Without readings, a problem needs all its initial and boundary conditions"
        )
    return [
        f"The readings and conditions hardly determine {' and '.join(names)}: see how wide the "
        "band is. A condition may be missing."
    ] * bool(names)
