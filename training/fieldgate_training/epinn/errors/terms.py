"""Would the readings be met better if one term of an equation were larger or smaller, or added?

Such an error can shift the unknowns by many standard errors and leave almost no trace in the
misfits. A score test of each term by itself finds it, and names it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.errors.noise import CORRELATED, Noise, refitted
from fieldgate_training.epinn.fit.estimate import Fit

CHANCE = 0.005  # that a right equation has a term named
VAGUEST = 0.1  # a term whose size the readings know less well than this is not tested


@dataclass(frozen=True)
class TermError:
    key: str
    cure: str  # in words
    shift: Array  # how far making it would move each constant's entry, plus that move's error


def likeliest_term_error(fit: Fit, noise: Noise) -> TermError | None:
    task = fit.task
    estimate = fit.estimate
    names = [(each.key, term) for each in task.equations.residuals for term in each.terms]
    freedom = np.count_nonzero(~noise.outliers) - estimate.leverage.sum() - 1
    effects = fit.term_effects()
    if freedom < 1 or not effects.responses.size:
        return None
    # The fit limits what a quiet reading weighs. The test need not, and so sees smaller errors.
    sigma = noise.modelled if noise.reweighed else noise.sigma
    responses = refitted(estimate, effects.responses, sigma, noise.outliers)
    misfits = refitted(estimate, estimate.misfits, sigma, noise.outliers)
    lengths = np.linalg.norm(responses, axis=0)
    tested = lengths > 1 / VAGUEST
    directions = np.where(tested, responses / lengths, 0)
    along = misfits @ directions
    # Student's t, with the noise that each change would leave. The second estimate of it, White's,
    # holds even if the weights are wrong.
    squares = (misfits[:, None] - along * directions) ** 2
    variances = np.maximum(squares.sum(axis=0) / freedom, (squares * directions**2).sum(axis=0))
    scores = along / np.sqrt(variances)
    # Of two sides that say the same, name the source: it comes first, and is the usual culprit.
    worst = int(np.argmax(np.abs(scores) >= 0.9 * np.abs(scores).max()))
    tests = _distinct(directions[:, tested])
    if not abs(scores[worst]) > -stdtrit(freedom, CHANCE / tests / 2):
        return None
    change = float(along[worst] / lengths[worst])
    # A term is named only if it explains the misfit. Any term takes up some of a correlated one.
    left = misfits - change * responses[:, worst]
    correlation, error = task.path.correlation(left, ~noise.outliers)
    if correlation > CORRELATED * error and left @ left > misfits @ misfits / 4:
        return None
    key, term = [*names, *effects.added][worst]
    cure = f"{term} {100 * abs(change):.2g}% {'larger' if change > 0 else 'smaller'}"
    shift = np.abs(effects.moves[:, worst]) * (abs(change) + 1 / lengths[worst])
    return TermError(key, cure if worst < len(names) else f"an added term such as {term}", shift)


def _distinct(directions: Array) -> int:
    """Terms that balance each other move the readings alike, and so are one test."""
    repeats = np.triu(np.abs(directions.T @ directions) > 0.95, 1).any(axis=0)
    return max(int(np.count_nonzero(~repeats)), 1)
