"""Other readings of the same problem file, which the data can choose among.

Each is fitted, and judged by how well it predicts every reading from all the others.
"""

from contextlib import suppress
from copy import copy

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from fieldgate_training.epinn.collocation.partial import PartialCollocation
from fieldgate_training.epinn.errors.noise import CLEAR_EVIDENCE, CORRELATED, refitted
from fieldgate_training.epinn.errors.refusals import GROSS
from fieldgate_training.epinn.fit.estimate import Fit, FitFailedError, Weights, settled
from fieldgate_training.epinn.fit.holds import gain, loss, negative_likelihood
from fieldgate_training.epinn.fit.search import search, typical
from fieldgate_training.epinn.fit.starts import Starts
from fieldgate_training.epinn.problem.domain import points_of


def choose_lognormal(fit: Fit) -> Fit:
    """Whether the noise multiplies the solutions whose readings are all above zero.

    It must explain them clearly better, and either rescue a gross misfit or show its skew.
    """
    task = copy(fit.task)
    estimate = fit.estimate
    positive = [j for j, own in task.by_solution.items() if (task.values[own] > 0).all()]
    task.logged = np.isin(task.which, positive) & (task.stated == 0)
    if task.problem.sensor.noise_model != "auto" or not task.logged.any():
        return fit
    sigma = np.where(task.logged, 0.1, estimate.sigma)
    weights = Weights(task.values, np.where(task.spikes, 1e4, 1) * sigma).at(task, estimate.fitted)
    left = refitted(estimate, weights.values - estimate.fitted, weights.sigma, task.spikes)
    hoped = loss(fit) - negative_likelihood(task, left * sigma)
    with suppress(FitFailedError):
        if hoped > CLEAR_EVIDENCE:
            other = fit.for_task(task)
            for _ in range(20):
                weights = weights.at(task, other.run(weights).fitted)
                if settled(task, other.estimate):
                    errors = other.estimate.misfits / weights.around
                    if_normal = np.where(task.logged, np.expm1(errors), errors)
                    skew = negative_likelihood(task, if_normal) - negative_likelihood(task, errors)
                    gross = typical(fit.task, estimate.misfits) > GROSS
                    return (
                        other if gain(fit, other) > CLEAR_EVIDENCE and (gross or skew > 2) else fit
                    )
    return fit


def choose_hole(fit: Fit) -> tuple[Fit, list[str]]:
    """Whether the equations fail in a large region without readings, where there may be no body."""
    task = copy(fit.task)
    language = task.equations.language
    axes = [language.coordinates.index(x) for x in language.space]
    correlation, error = task.path.correlation(fit.estimate.misfits, ~task.spikes)
    if len(axes) < 2 or not isinstance(fit, PartialCollocation):
        return fit, []
    if correlation < CORRELATED * error and np.isinf(fit.cap):
        return fit, []
    sensors = np.unique(task.points[:, axes], axis=0)
    tree = KDTree(sensors)
    # Among scattered sensors, an empty ball is seldom so wide as this.
    radius = 1.5 * np.median(tree.query(sensors, [4])[0])
    shape = [41] * len(axes)
    probes = points_of([np.linspace(-1, 1, count) for count in shape])
    distances = tree.query(probes)[0] * (np.abs(probes).max(axis=1) < 1 - radius / 2)
    regions = ndimage.label((distances > radius).reshape(shape))[0].ravel()
    empty = probes[np.isin(regions, regions[distances > 1.5 * radius])]
    if not 0 < len(empty) < len(probes) / 2:
        return fit, []
    centres = KDTree(empty)
    task.hole = lambda points, reach=1.6: centres.query(points[:, axes])[0] < reach * radius
    other = search(task, Starts(task), None).fit
    assert isinstance(other, PartialCollocation)
    relaxed = other.estimate
    entries = relaxed.unknowns.entries(fit.estimate.unknowns.values(fit.estimate.vector))
    moved = abs(entries - relaxed.vector[: len(entries)]) > 3 * np.linalg.norm(
        relaxed.moves, axis=1
    )
    if not (moved.any() or other.cap > fit.cap or gain(fit, other) > 2 * CLEAR_EVIDENCE):
        return fit, []
    widest = probes[regions == regions[distances.argmax()]]
    ends = np.clip([widest.min(axis=0) - radius, widest.max(axis=0) + radius], -1, 1)
    spans = (task.domain.along(axis, own) for axis, own in zip(axes, ends.T, strict=True))
    region = " and ".join(
        f"{x} is {a:.2g} to {b:.2g}" for x, (a, b) in zip(language.space, spans, strict=True)
    )
    return other, [
        f"There are no readings in a region where {region}, and the others show that the equations "
        "do not hold there. They were not imposed in that empty region, and it has no solution."
    ]
