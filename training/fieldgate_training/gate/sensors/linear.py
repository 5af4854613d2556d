"""The closed-form predictors: one for each fold, fitted without it, and last one for all folds."""

from typing import NamedTuple

import numpy as np

from fieldgate.gate.predictors.lagged import RATES, REGULAR, Lagged, Row, describe
from fieldgate.gate.predictors.level import Level
from fieldgate.gate.predictors.precision import DENSE_UP_TO, Precision
from fieldgate.readers.numbers import Array
from fieldgate.streams.order import OUTAGE
from fieldgate_training.gate.sensors.gaussians import (
    best_shrinkage,
    fit_gaussian,
    log_error,
    principal_loadings,
)
from fieldgate_training.gate.sensors.series import Series, moving_average, repeats_of, slowness

RIDGES = (1e-4, 1e-3, 0.01, 0.1, 1, 10)
WIDE_RANK = 32  # of the autoregression of more sensors than a dense matrix takes
UNSEEN_SPREAD = 8.0  # with n independent values, a later error is (1 + 8/n) times as large


def parts(series: Series) -> list[Array]:
    """The rows that each model is fitted on."""
    return [*(series.folds != fold for fold in range(series.folds.max() + 1)), series.folds >= 0]


def fit_levels(series: Series) -> list[Level]:
    rows = series.filled
    held = series.folds % 2 == 1
    tested = rows - series.references[:, 0] if series.ages.any() else rows - rows[~held].mean(0)
    shrinkage = best_shrinkage(_centred(rows[~held]), tested[held], series.floor)
    precisions = [
        fit_gaussian(_centred(rows[part]), series.floor)(shrinkage) for part in parts(series)
    ]
    errors = held_out_errors(series, precisions, rows)
    spread = series.usual_size(errors, series.present)
    return [Level.linear(precision, spread) for precision in precisions]


def held_out_errors(series: Series, precisions: list[Precision], rows: Array) -> Array:
    errors = np.empty(rows.shape)
    for fold, precision in enumerate(precisions[:-1]):
        errors[series.folds == fold] = precision.errors(rows[series.folds == fold])
    return errors


def _centred(rows: Array) -> Array:
    centred: Array = rows - rows.mean(0)
    return centred


class Autoregression(NamedTuple):
    own: Array
    cross: Array


class LaggedFit:
    def __init__(self, series: Series) -> None:
        self._series = series
        self._departures = series.filled[:, None] - series.references
        self._changes = self._departures[:, 1]
        self._past = np.roll(self._departures, 1, 0)
        self._regular = (series.steps >= REGULAR[0]) & (series.steps <= REGULAR[1])
        self._measured = series.present & np.roll(series.present, 1, 0) & self._regular[:, None]
        shares = self._measured.mean(1)
        self._fitted = self._regular & (shares >= min(0.9, np.median(shares[self._regular])))
        count = series.readings.shape[1]
        self._basis = np.eye(count)
        if count > DENSE_UP_TO:
            loadings = principal_loadings(self._departures[self._regular, 2], WIDE_RANK)
            self._basis = np.linalg.qr(loadings.T)[0]
        self._regressors = (self._past @ self._basis).reshape(len(series), -1)

    def models(self, levels: list[Level]) -> list[Lagged]:
        series = self._series
        held = series.folds % 2 == 1
        ridge = min(RIDGES, key=lambda each: self._loss(held, each))
        errors = self._innovations(self._regress(~held, ridge))[:, 1]
        known = errors[self._usable(~held)]
        shrinkage = best_shrinkage(known, errors[self._usable(held)], series.floor)

        regressions = []
        precisions = []
        innovations = np.empty((len(series), 2, len(self._basis)))
        for fold, part in enumerate(parts(series)):
            regressions.append(self._regress(part, ridge))
            errors = self._innovations(regressions[-1])
            precisions.append(fit_gaussian(errors[self._usable(part), 1], series.floor)(shrinkage))
            innovations[series.folds == fold] = errors[series.folds == fold]
        given = held_out_errors(series, precisions, innovations[:, 1])
        shared = self._shared(innovations, given, levels)
        return [
            Lagged(precision, each.own, self._basis, each.cross, *shared)
            for precision, each in zip(precisions, regressions, strict=True)
        ]

    def _usable(self, part: Array) -> Array:
        """All fitted rows will do, where a part has next to none."""
        rows: Array = part & self._fitted
        return rows if rows.sum() > 2 else self._fitted

    def _loss(self, held: Array, ridge: float) -> float:
        errors = self._innovations(self._regress(~held, ridge))[self._usable(held), 1]
        return log_error(errors, self._series.floor)

    def _regress(self, part: Array, ridge: float) -> Autoregression:
        """Each channel on its own past, and then what is left on the past of all."""
        rows = self._usable(part)
        past = self._past[rows].transpose(2, 1, 0)
        changes = self._changes[rows]
        grams = past @ past.mT
        grams += np.eye(4) * (1e-3 * grams + 1e-9)
        moments = past @ changes.T[..., None]
        own = np.zeros((2, 4, len(past)))
        own[0, 1] = moments[:, 1, 0] / grams[:, 1, 1]
        own[1] = np.linalg.solve(grams, moments)[..., 0].T
        left = changes - (self._past[rows] * own[1]).sum(1)
        regressors = self._regressors[rows]
        gram = regressors.T @ regressors
        gram += np.diag(ridge * gram.diagonal() + 1e-6 * len(left))
        return Autoregression(own, np.linalg.solve(gram, regressors.T @ left))

    def _innovations(self, regression: Autoregression) -> Array:
        errors: Array = self._changes[:, None] - np.einsum(
            "tkc,fkc->tfc", self._past, regression.own
        )
        errors[:, 1] -= self._regressors @ regression.cross
        return errors

    def _shared(self, innovations: Array, given: Array, levels: list[Level]) -> list[Array]:
        """What all folds have in common, measured on their held-out frames."""
        series = self._series
        precisions = [level.precision for level in levels]
        errors = held_out_errors(series, precisions, self._departures[:, 0])
        usual = series.usual_size(errors, series.present)
        unseen = 1 + UNSEEN_SPREAD * slowness(errors * series.present)
        restarts = series.steps > OUTAGE
        changes = [errors - moving_average(errors, rate, restarts) for rate in RATES[4:7]]
        rows = [*innovations.swapaxes(0, 1), *self._departures.swapaxes(0, 1), given, *changes]
        scales = np.array([series.usual_size(each, self._measured) for each in rows])
        tails = [
            np.quantile(np.abs(rows[row] * self._measured) / scales[row], 0.998, 0)
            for row in (Row.OWN_FORECAST, 6)
        ]
        tails.append(np.quantile(np.abs(errors) / usual, 0.998, 0))
        spread = usual * unseen
        scales[7:] /= spread
        scales[Row.BASELINE] *= unseen
        scales[[Row.SLOW, 9]] *= np.sqrt(unseen)

        repeats = repeats_of(series.readings)
        longest = repeats.max(0) + 2.0
        low = series.filled.min(0)
        high = series.filled.max(0)
        anchors = np.stack([series.zero.clip(low - 3, high + 3), low, high])
        shape = np.stack([(series.filled**3).mean(0), low - series.zero])
        repeating = np.stack([(repeats > 0).mean(0), longest])
        traits = describe(scales, np.array(tails), repeating, shape, len(series))
        constant = low == high
        traits[constant] = 0
        return [scales, spread, anchors, np.where(constant, np.inf, longest), traits]
