"""The errors of a fit whose misfits may be correlated, or hold an offset for each sensor.

A model of the noise is white noise plus a first-order autoregression along each sensor's series,
of one size or growing with the solution. An autoregression that never decays is that sensor's
offset. The restricted likelihood (REML) of the misfits weighs the models against each other, and
an interval is that of the mixture, so it allows for not knowing which model is right.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from fieldgate.epinn.answers import Array
from fieldgate.epinn.model import Z_95
from fieldgate_training.epinn.errors import proportional
from fieldgate_training.epinn.errors.covariances import Autoregression, restricted_likelihood
from fieldgate_training.epinn.errors.noise import STATED_READINGS, Noise, t_factor
from fieldgate_training.epinn.fit.estimate import Estimate
from fieldgate_training.epinn.problem.task import Task

CORRELATED_SHARES = {1.0: 0.85, 0.5: 0.1, 0.1: 0.05}  # of the variance, and the prior of each
OFFSET_SIZES = np.geomspace(0.25, 250, 11)  # in standard deviations of the white noise
USUAL_ERROR = 0.1  # of the spread: the size of an offset or a drift that is still plausible
LASTING = 1 - 1e-10  # the correlation of an offset


class Model(NamedTuple):
    rho: float
    share: float  # of the variance that is correlated
    sigma: Any = 1.0  # of each reading, over the scale that the fit gave it


@dataclass(frozen=True)
class Errors:
    """A mixture of Student's t distributions over the coefficients of a fit's modes."""

    probabilities: Array
    covariances: Array  # (model, mode, mode); the first model is white noise
    freedom: float
    correlated: float  # the probability of an autoregression
    offsets: float  # and of offsets
    correlation: float  # between neighbours, on average over the models

    @property
    def covariance(self) -> Array:
        return np.tensordot(self.probabilities, self.covariances, 1) * t_factor(self.freedom) ** 2

    def std(self, rows: Array) -> Array:
        """Half the 95% interval of each combination of the modes, over 1.96.

        A model that merely may be right can widen an interval, but does not narrow it.
        """
        sizes = np.sqrt(np.abs((rows @ self.covariances * rows).sum(axis=2))) + 1e-300
        low, high = t_factor(self.freedom) * np.array([sizes[0], sizes.max(axis=0)])
        for _ in range(30):
            middle = np.sqrt(low) * np.sqrt(high)
            short = self.probabilities @ special.stdtr(self.freedom, Z_95 * middle / sizes) < 0.975
            low = np.where(short, middle, low)
            high = np.where(short, high, middle)
        return np.asarray(high)

    def white_std(self, rows: Array) -> Array:
        variances = (rows @ self.covariances[0] * rows).sum(axis=1)
        return np.asarray(np.sqrt(np.abs(variances)) * t_factor(self.freedom))


def model_errors(task: Task, estimate: Estimate, noise: Noise, correlated: bool) -> Errors:
    """The sandwich covariance of the fit under each model of the noise."""
    order, follows = task.path.through(~noise.outliers)
    scale = noise.scale[order, None]
    columns = np.linalg.qr(estimate.columns[order] / scale)[0]
    table = np.c_[columns, estimate.misfits[order, None] / scale]
    gains, prior = _gains(task, estimate, noise.offset_share)
    gains = gains[order] * scale / estimate.sigma[order, None]
    spare = max(len(order) - columns.shape[1], 0)

    by_sensor, same_sensor = task.sensors.through(~noise.outliers)
    regrouped = np.argsort(order)[np.sort(order).searchsorted(by_sensor)]

    def matrix(model: Model) -> tuple[Autoregression, Any]:
        """With the order of the rows in which it is banded."""
        lasting = model.rho == LASTING
        return Autoregression(
            same_sensor if lasting else follows, *model
        ), regrouped if lasting else ...

    plain = all(head.plain for head in noise.heads.values())
    models = [(1.0, Model(0.0, 0.0))]
    if correlated and spare >= proportional.FEWEST_SPARE and follows.any():
        models += _correlated_models(task)
        unshaped = not (task.readings.sigmas or task.logged.any())
        if task.problem.sensor.noise_model == "auto" and plain and unshaped:
            shapes = proportional.proportional_shapes(task, estimate, noise.scale)[:, order]
            models += [(0.5, Model(0.0, 0.0, shape)) for shape in shapes]
            # A gain that drifts, which few readings cannot rule out.
            models.append((1.0, Model(0.95, 1.0, shapes[-1])))
    scores = np.log([prior for prior, _ in models])
    levels = np.ones(len(models))
    for number, (_, model) in enumerate(models if spare else ()):
        covariance, rows = matrix(model)
        likelihood, levels[number] = restricted_likelihood(covariance, table[rows])
        scores[number] += likelihood
    rhos, shares = np.transpose([model[:2] for _, model in models])
    # A model is the less plausible, the larger the errors that it supposes and that do not show.
    sizes = (noise.scale / np.where(task.logged, task.values, task.spreads[task.which]))[order]
    supposed = levels * [np.mean((sizes * model.sigma) ** 2) for _, model in models]
    unseen = np.where(rhos == LASTING, shares * supposed, np.maximum(supposed - supposed[0], 0))
    scores -= np.log1p((unseen / USUAL_ERROR**2) ** [1 + 2 * np.ndim(m.sigma) for _, m in models])
    if not plain or task.stated.any() or not correlated:  # the noise's size is known otherwise
        levels = np.maximum(levels, 1)
    probabilities = special.softmax(scores)
    likely = (probabilities > 1e-4) | (np.arange(len(models)) == 0)
    matrices = (matrix(models[number][1]) for number in np.flatnonzero(likely))
    quadratics = np.array([covariance.quadratic(gains[rows]) for covariance, rows in matrices])
    return Errors(
        probabilities[likely] / probabilities[likely].sum(),
        levels[likely, None, None] * quadratics + prior,
        max(spare + STATED_READINGS * bool(task.stated.all()), 1),
        float(probabilities[(rhos > 0) & (rhos < LASTING)].sum()),
        float(probabilities[rhos == LASTING].sum()),
        float(probabilities @ (rhos * shares)),
    )


def sensor_offsets(task: Task, estimate: Estimate, share: float) -> Array:
    """For each reading, its sensor's likeliest offset, if those are this share of the variance."""
    misfits = (task.values - estimate.fitted) / estimate.sigma
    left = misfits - estimate.whitened @ (misfits @ _gains(task, estimate, share)[0])
    return np.asarray(estimate.sigma * _lasting(task, left[:, None], share)[:, 0])


def _gains(task: Task, estimate: Estimate, share: float) -> tuple[Array, Array]:
    """How the modes follow each whitened reading, and the covariance that the priors leave them.

    It is generalised least squares, where the sensors' offsets are this share of the variance.
    """
    whitened = estimate.whitened
    prior = np.eye(whitened.shape[1]) - whitened.T @ whitened
    rows = (whitened - _lasting(task, whitened, share)) / (1 - share) if share else whitened
    inverse = np.linalg.inv(whitened.T @ rows + prior)
    return rows @ inverse, inverse @ prior @ inverse


def _lasting(task: Task, columns: Array, share: float) -> Array:
    """The part of each column that is taken for its series' offset."""
    series = task.sensors.series
    sums = np.transpose([np.bincount(series, column) for column in columns.T])
    return np.asarray((sums * share / (1 - share + share * np.bincount(series))[:, None])[series])


def _correlated_models(task: Task) -> list[tuple[float, Model]]:
    """Each with its prior. Those of one kind add up to that of white noise."""
    lengths = np.geomspace(0.6, np.bincount(task.path.series).max(), 9)  # in readings
    models = [
        (prior / len(lengths), Model(np.exp(-1 / length), share))
        for length, (share, prior) in product(lengths, CORRELATED_SHARES.items())
    ]
    if task.several_sensors:
        shares = OFFSET_SIZES**2 / (1 + OFFSET_SIZES**2)
        # The fewer the sensors, the more easily the unknowns hide their offsets.
        each = (task.sensors.series.max() + 1) / task.run_count / len(task.by_solution)
        prior = max(4 / each, 1) ** 2 if each > 1 else 1
        models += [(prior / len(shares), Model(LASTING, share)) for share in shares]
    return models
