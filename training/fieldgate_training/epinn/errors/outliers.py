"""Gross outliers: single readings that lie far from a fit to all the others."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.fit.estimate import Estimate
from fieldgate_training.epinn.problem.task import Task

MAD_TO_SIGMA = 1.4826
SUSPECT = 3.0  # robust standard deviations
NEAREST = 4.5  # standard deviations
CHANCE = 0.002  # that any reading of a clean file is taken for one
AT_ENDS = 0.05  # the largest share of the readings that may be dropped from the ends of series


def find_outliers(task: Task, estimate: Estimate, scale: Array, floor: Array) -> Any:
    """A robust refit of the linearised problem names suspects, and a t test judges them."""
    columns = np.linalg.qr(estimate.columns / scale[:, None])[0]
    left = misfits = estimate.misfits / scale
    none = np.zeros(len(misfits), bool)
    least = float(np.median(floor / scale))
    if len(misfits) - columns.shape[1] < 8:
        return none
    for _ in range(8):
        size = max(MAD_TO_SIGMA * float(np.median(np.abs(left))), least)
        left = _refit(columns, misfits, 1 / (1 + (left / (SUSPECT * size)) ** 2))[0]
    suspects = np.abs(left) > SUSPECT * size

    # Where three in a row miss on one side, the equation is off, and no reading is faulty. At the
    # end of a series nothing beyond shows that the equation holds, so two are enough there.
    order, follows = task.path.through(~none)
    side = (np.sign(left) * suspects)[order]
    runs = np.cumsum(np.r_[True, ~(follows[1:] & (side[1:] == side[:-1]))])
    ends = np.isin(runs, runs[~follows | ~np.r_[follows[1:], False]]) & (not task.path.scattered)
    suspects[order[np.bincount(runs)[runs] + ends > 2]] = False

    for _ in range(2):  # the second time without those that the first has cleared
        freedom = np.count_nonzero(~suspects) - columns.shape[1]
        if not suspects.any() or freedom < 4:
            return none
        left, variances = _refit(columns, misfits, np.where(suspects, 0.0, 1.0))
        size = max(float(np.sqrt(np.sum(left[~suspects] ** 2) / freedom)), least)
        limit = max(-stdtrit(freedom, CHANCE / len(misfits) / 2), NEAREST)
        suspects &= np.abs(left) > limit * size * np.sqrt(1 + variances)
    if suspects[order[ends]].sum() > AT_ENDS * len(misfits):
        suspects[order[ends]] = False
    return (
        suspects if suspects.sum() <= max(3, len(misfits) / 10) else none
    )  # or they are the noise


def _refit(columns: Array, misfits: Array, weights: Array) -> tuple[Array, Array]:
    """What weighted least squares leaves of the misfits, and the variance of what it takes."""
    inverse = np.linalg.inv((columns.T * weights) @ columns + 1e-9 * np.eye(columns.shape[1]))
    spread = columns @ inverse
    return misfits - spread @ (columns.T @ (weights * misfits)), (spread * columns).sum(axis=1)
