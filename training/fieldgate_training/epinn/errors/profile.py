"""Where an unknown's interval ends, by the likelihood's profile, as its curvature can mislead."""

from typing import NamedTuple

import numpy as np

from fieldgate_training.epinn.fit.estimate import Fit, FitFailedError, settled

# Over an interval that reaches no further than this share of an unknown's size, curvature serves.
# The second is for a run's own unknowns, which are many.
NARROW = (0.05, 1.0)
FARTHEST = (100, 7)  # that a value is followed: in sizes, or for a logarithm


class End(NamedTuple):
    entry: float
    fit: Fit | None = None  # the best one there, if the profile differs from the curvature
    closed: bool = True  # or else the readings allow values yet further out


def interval_end(fit: Fit, entry: int, reach: float) -> End:
    """`reach` is the signed distance to the end by the curvature, widened for the noise.

    The profile's limit is what the curvature predicts there, and so is widened alike.
    """
    best = fit.estimate
    unknowns = best.unknowns
    centre = best.vector[entry]
    size = unknowns.sizes(best.vector)[entry]
    side = np.sign(reach)
    room = abs((unknowns.high if side > 0 else unknowns.low)[entry] - centre)
    reach = abs(reach)
    curvature = End(centre + side * min(reach, room))
    own = np.count_nonzero(unknowns.owners == unknowns.owners[entry]) > 1
    if min(reach, room) < NARROW[bool(own)] * size:
        return curvature
    limit = reach / np.linalg.norm(best.moves[entry])
    farthest = min(FARTHEST[bool(unknowns.log[entry])] * size, room)
    # Distances inside and outside, each with the root of its rise in χ² over the limit.
    inside = low = 0.0
    outside = high = np.inf
    distance = min(reach, size, farthest)
    for _ in range(14):
        try:
            trial = _held(fit, entry, centre + side * distance)
            rise = np.sqrt(max(trial.estimate.chi2 - best.chi2, 0)) / limit
        except FitFailedError:
            rise = np.inf
        if abs(rise - 1) < 0.03 or (rise < 1 and distance == farthest):
            if abs(distance / reach - 1) < 0.03:
                return curvature
            return End(centre + side * distance, trial, rise > 0.97 or distance == room)
        if rise < 1:
            inside = distance
            low = rise
            fit = trial
        else:
            outside = distance
            high = rise
        if np.isinf(outside):
            distance = min(distance / max(rise, 0.5), farthest)
        else:
            distance = inside + (outside - inside) * np.clip((1 - low) / (high - low), 0.2, 0.8)
    if not inside:
        return curvature
    # If the profile never rose, the fits further out merely failed to follow a curved valley.
    return End(centre + side * min(outside, distance), fit, bool(low > 0.5))


def _held(fit: Fit, entry: int, value: float) -> Fit:
    for _ in range(8):
        fit = fit.held(entry, value, fit.estimate.weights.at(fit.task, fit.estimate.fitted))
        if settled(fit.task, fit.estimate):
            break
    return fit
