"""Limits from held-out frames, such that all the tests together keep to a rate of false alarms."""

from typing import NamedTuple

import numpy as np

from fieldgate.gate.checks import gain
from fieldgate.gate.checks.equations import UNDEFINED
from fieldgate.gate.observer import BALANCE_RATE
from fieldgate.gate.parameters import FrameLimits, StreamLimits
from fieldgate.gate.predictors.lagged import KNEE, REGULAR, Lagged
from fieldgate.gate.predictors.level import Level
from fieldgate.readers.numbers import Array
from fieldgate_training.gate.recurrent.plants import MOST_SENSORS
from fieldgate_training.gate.sensors.linear import held_out_errors
from fieldgate_training.gate.sensors.relations import held_out_misfits
from fieldgate_training.gate.sensors.series import Series, moving_average, slowness

TAIL = 0.995
NETWORK_SHARE = 0.6  # of a stream's false alarms
UNSEEN_TAIL = 6.0  # with n independent values, a limit is (1 + 6/n) times as wide
UNSEEN_LEVEL = 60.0  # and a gradual error must be (1 + 60/n) times as large to be held
HIGHEST_LOGIT = 0.5  # so that faults which are left in the file cannot blind the network
LEAST_LIMITS = (0.45, 0.45, 0.15, 0.12)  # of a sensor's statistics: about those of normal noise
LEAST_GROSS = 10.0  # spreads


class Statistics(NamedTuple):
    """Of sound frames in a stream, each judged by the model that did not see its fold."""

    rows: Array
    logits: Array  # (frames, channels)
    signed: Array  # (frames, 4, channels)
    noise: Array


def calibrate(groups: list[Array], rate: float, rare: list[Array]) -> tuple[list[Array], Array]:
    """The limits of each group's columns, and each frame's score.

    Each column's tail sets its scale, and one factor on all scales sets the rate. A limit must also
    pass every rare state that training saw.
    """
    scales = [_scale(group) for group in groups]
    ratios = np.hstack([np.abs(group) / scale for group, scale in zip(groups, scales, strict=True)])
    ordinary = ~np.any([np.zeros(len(ratios), bool), *rare], 0)
    factor = np.quantile(ratios.max(1)[ordinary if ordinary.mean() > 0.5 else ...], 1 - rate)
    limits = []
    for group, scale in zip(groups, scales, strict=True):
        covered = [1.3 * np.quantile(np.abs(group[mask]), 0.99, 0) for mask in rare if mask.any()]
        limits.append(np.max([factor * scale * (1 + UNSEEN_TAIL * _slowness(group)), *covered], 0))
    scores = np.hstack([np.abs(group) / limit for group, limit in zip(groups, limits, strict=True)])
    return limits, scores.max(1)


def _scale(group: Array) -> Array:
    """A column's tail may be light by chance, so none is taken as lighter than the usual one."""
    tails: Array = np.quantile(np.abs(group), TAIL, 0)
    return np.maximum(tails, np.median(tails[tails > 0])) if tails.any() else np.ones(len(tails))


def _slowness(group: Array) -> Array:
    return slowness(group - group.mean(0) * (group.min(0) >= 0))


def frame_limits(
    series: Series, levels: list[Level], misfits: Array, rows: Array, rate: float, rare: list[Array]
) -> tuple[FrameLimits, Array, Array]:
    """From some `rows`, with their scores and distances. The `misfits` hold no derivative."""
    precisions = [level.precision for level in levels]
    errors = held_out_errors(series, precisions, series.filled)
    own = np.array([each.own for each in precisions])[series.folds]
    distances = np.sqrt(np.abs((errors * own * series.filled).mean(1, keepdims=True)))
    networks = held_out_misfits(series, levels) * (
        levels[0].usable(~series.present) & series.present
    )
    groups = [errors * series.present / levels[0].spread, networks, distances, _defined(misfits)]
    limits, scores = calibrate(
        [group[rows] for group in groups], rate, [mask[rows] for mask in rare]
    )
    sensors = np.stack([limits[0] * levels[0].spread, limits[1]])
    return FrameLimits(sensors, limits[2], limits[3]), scores, distances[rows, 0]


def stream_limits(
    series: Series,
    lagged: Lagged,
    seen: Statistics,
    misfits: Array,
    rate: float,
    rare: list[Array],
    measured: Array,
) -> StreamLimits:
    """`misfits` are those of the equations, in each frame of the series."""
    level, change, own, bias = seen.signed.swapaxes(0, 1)
    misfits = _defined(misfits)
    averages = moving_average(misfits.clip(-KNEE, KNEE), BALANCE_RATE, np.zeros(len(series), bool))
    # A shower is no fault of a rain gauge, and no upset of the whole station.
    resting = measured & series.resting
    measured = measured & ~resting
    shares = ~resting / max(int(np.count_nonzero(~resting)), 1)
    whole = [np.square(each) @ shares[:, None] for each in (level, change, own, bias)]
    noise = seen.noise.clip(0) * measured
    groups = [level, change, bias, noise, misfits[seen.rows], averages[seen.rows], *whole]
    masks = [(mask | np.roll(mask, 1))[seen.rows] for mask in rare]  # with the way out of each
    limits, _ = calibrate(groups, (1 - NETWORK_SHARE) * rate, masks)
    limits[:4] = [np.maximum(*pair) for pair in zip(limits, LEAST_LIMITS, strict=False)]
    limits[2][series.resting] = np.inf
    limits[3][~measured] = np.inf

    logits = seen.logits.max(1, where=measured, initial=-30)
    median, high, limit = np.quantile(logits, [0.5, 0.97, 1 - NETWORK_SHARE * rate])
    # Among more sensors than the network has met, each is less likely to be the faulty one.
    highest = HIGHEST_LOGIT + np.log(max(measured.sum() / MOST_SENSORS, 1))
    limit = max(min(limit, max(highest, high)), median + 1)
    level_misfits = KNEE * level / (1 - np.abs(level)).clip(1e-3)
    return StreamLimits(
        logits=np.array([median, limit]),
        measured=measured,
        sensors=np.stack([*limits[:2], np.full(own.shape[1], np.inf), *limits[2:4]]),
        shares=shares,
        whole=np.concatenate(limits[6:]),
        equations=np.stack(limits[4:6]),
        gross=np.maximum(2 * np.quantile(np.abs(level_misfits), TAIL, 0), LEAST_GROSS),
        gradual=1 + UNSEEN_LEVEL * slowness(level) * len(level) / len(series),
        gains=_gain_limits(series, lagged),
    )


def _defined(misfits: Array) -> Array:
    return np.where(np.abs(misfits) < UNDEFINED, misfits, 0)


def _gain_limits(series: Series, lagged: Lagged) -> Array:
    """Half as much again as the largest common changes of sound frames."""
    regular = np.flatnonzero(series.steps < REGULAR[1])
    last = series.filled[regular - 1]
    changes = series.filled[regular] - last
    sizes = [gain.common_change(each, changes, last - series.zero) for each in gain.metrics(lagged)]
    limits: Array = 1.5 * np.quantile(np.abs(sizes), 0.999, 1)
    return limits
