"""Two unknowns that can change places, as the rates of a drug's absorption and elimination can.

Such a problem has two best fits, each with small errors, and no local test shows the other.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.fit.estimate import Fit, FitFailedError
from fieldgate_training.epinn.shooting.fit import Shooting
from fieldgate_training.epinn.shooting.solver import Solver

MOST_PAIRS = 15
AS_GOOD = 4  # a fit whose χ² is higher by less than this, in units of the noise's variance
DISTINCT = 3  # standard errors by which the exchange must move an unknown


def settle_exchanges(solver: Solver, fit: Fit) -> tuple[Fit, list[str]]:
    """The fit whose order of the two the guesses share, and a warning that gives the other.

    Raises ProblemError if there are no such guesses, unless the two fits differ only in names.
    """
    declared = fit.task.problem.physics.unknowns
    for pair, other, better in _rivals(solver, fit):
        if better:
            return other, []
        names = [list(declared)[k] for k in pair]
        one, two = (declared[name].guess for name in names)
        agreement = (
            0 if one is None or two is None else (two - one) * np.diff(_values(fit)[pair])[0]
        )
        if agreement < 0:
            fit, other = other, fit
        both = " and ".join(names)
        renamed = np.allclose(np.sort(_values(fit)), np.sort(_values(other)), 0.01, 0)
        if not agreement and not (renamed and fit.task.measured.all()):
            raise ProblemError(
                f"physics.unknowns: the readings cannot determine which is which of {both}: "
                f"{_listed(fit)} fits as well as {_listed(other)}. "
                "Give both a guess, or ranges, to say which is the larger"
            )
        return fit, [
            f"{both} can change places: the readings fit as well with about {_listed(other)}. "
            "Give them ranges that rule this out, if you can."
        ]
    return fit, []


def _rivals(solver: Solver, fit: Fit) -> Iterator[tuple[list[int], Fit, bool]]:
    """Good fits with a pair of unknowns in the other order, and whether each is clearly better."""
    best = fit.estimate
    unknowns = best.unknowns
    spare = len(best.sigma) - unknowns.count
    variance = max(best.chi2 / spare, 1e-4) if spare > 0 else 1.0
    limit = best.chi2 + AS_GOOD * variance
    errors = np.linalg.norm(best.moves, axis=1) * np.sqrt(variance)
    values = _values(fit)
    pairs = [[i, j] for i, j in combinations(range(len(values)), 2) if values[i] * values[j] > 0]
    pairs.sort(key=lambda pair: np.ptp(np.log(np.abs(values[pair]))))
    for pair in pairs[:MOST_PAIRS]:
        exchanged = unknowns.values(best.vector)
        exchanged[unknowns.index[pair]] = exchanged[unknowns.index[pair[::-1]]]
        vector = unknowns.entries(exchanged)
        allowed = ((unknowns.low <= vector) & (vector <= unknowns.high)).all()
        if not (allowed and (np.abs(vector - best.vector) > DISTINCT * errors).any()):
            continue
        with suppress(FitFailedError):
            other = Shooting(solver, unknowns, vector).for_task(fit.task)
            # Is it worth fitting? See what one linear step in the other unknowns would leave.
            fitted, slopes = other.linearised(vector)
            rest = np.delete(slopes, unknowns.index[pair].ravel(), axis=1)
            table = np.c_[rest, best.weights.values - fitted] / best.sigma[:, None]
            if np.linalg.qr(table).R[-1, -1] ** 2 < 2 * limit:
                chi2 = other.run(best.weights).chi2
                if chi2 < limit and np.diff([values[pair], _values(other)[pair]]).prod() < 0:
                    yield pair, other, chi2 < 2 * best.chi2 - limit


def _values(fit: Fit) -> Array:
    """Of each declared constant, in the middle run."""
    constants = fit.estimate.unknowns.constants(fit.estimate.vector)
    return np.asarray(np.median(constants, axis=1)[: len(fit.task.problem.physics.unknowns)])


def _listed(fit: Fit) -> str:
    pairs = zip(fit.task.problem.physics.unknowns, _values(fit), strict=True)
    return ", ".join(f"{name} = {value:.3g}" for name, value in pairs)
