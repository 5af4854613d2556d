"""Would the readings be met better if one term of the equation were a little larger or smaller?

Such an error can shift the unknowns by many standard errors and leave almost no trace in the
misfits. Asking about each term by itself finds it, and names it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.problem.task import Fit

SIGNIFICANCE, SIGNIFICANCE_GIVEN_MISFIT = 0.005, 0.1
VAGUEST = 0.1  # a term whose size the readings know less well than this is not tested


@dataclass(frozen=True)
class TermError:
    key: str
    term: str
    change: float  # relative
    shift: Array  # how far making it would move the raw unknowns, plus that move's error


def likeliest_term_error(fit: Fit) -> TermError | None:
    """A score test of each term's size."""
    state, posterior = fit.state, fit.posterior
    pushes: list[Array] = []
    names = []
    for rows in posterior.physics:
        channels = state.channels(rows.points, rows.jet)
        terms = rows.residual.terms(rows.coordinates, channels, state.estimates)
        pushes += map(state.linearise(rows).pull_back, rows.relative(terms, state.estimates))
        names += [(rows.residual.key, name) for name in rows.residual.term_names]
    if not names:
        return None
    moves, responses = posterior.respond(np.transpose(pushes))
    errors = 1 / np.linalg.norm(responses, axis=0)
    scores = np.where(errors < VAGUEST, -posterior.misfits @ responses * errors, 0)
    # Of two sides that say the same, name the source: it comes first, and is the usual culprit.
    worst = int(np.argmax(np.abs(scores) >= 0.9 * np.abs(scores).max()))
    tests = max(int(np.count_nonzero(scores)), 1)
    freedom = max(len(posterior.misfits) - posterior.leverage.sum(), 1)
    # Once the misfits have shown that something is wrong, the question is only what.
    chance = SIGNIFICANCE_GIVEN_MISFIT if fit.misfit.structured else SIGNIFICANCE / tests
    if not abs(scores[worst]) > -stdtrit(freedom, chance / 2):
        return None
    change = float(scores[worst] * errors[worst])
    shift = np.abs(moves[state.network.size :, worst]) * (abs(change) + errors[worst])
    return TermError(*names[worst], change, shift)
