"""Which sensors of a stream's frame are to blame. Each check adds to those before it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fieldgate.gate.case import Case
from fieldgate.gate.checks.equations import Imbalances, evidence
from fieldgate.gate.predictors.lagged import Row
from fieldgate.readers.numbers import Array

TIE = 3.0  # in log odds: sensors that are closer cannot be told apart
REDUNDANT = 0.5  # from this squared partial correlation, one sensor may be taken for another
CLEAR = 3.0  # standard deviations


class Blame(NamedTuple):
    sensor: int
    ties: list[int]
    equation: int | None = None


def blamed(case: Case, threshold: float) -> list[Blame]:
    found: dict[int, Blame] = {}
    for check in (_by_equations, _by_network):
        for blame in check(case, threshold):
            found.setdefault(blame.sensor, blame)
    return list(found.values()) or list(_by_statistics(case, threshold))


def _by_equations(case: Case, threshold: float) -> Iterator[Blame]:
    """The sensor that best explains the broken equations, given what the network believes."""
    if not case.sight.imbalances:
        return
    misfit, now, last = (part[0] for part in case.sight.imbalances)
    scores = case.scores.equations.copy()
    while scores.max() > threshold:
        on_average, equation = np.unravel_index(scores.argmax(), scores.shape)
        limits = case.observer.limits.equations
        shown = case.sight.balances[0] * limits[0] / limits[1] if on_average else misfit
        shown = shown * (scores.max(0) > 0)
        as_new, as_lasting = (
            evidence(Imbalances(shown, slopes, 0 * last))[0] ** 2 for slopes in (now, now + last)
        )
        explained = case.channels.by_sensor(np.maximum(as_new, as_lasting))
        explained *= case.channels.by_sensor(now[:, equation] != 0)
        if not explained.any():  # as on a grid
            yield Blame(int(case.logits.argmax()), [], int(equation))
            return
        # A gross error is not linear, so the equations' say is bounded.
        odds = case.logits - np.minimum((explained.max() - explained) / 2, 2 * TIE)
        odds[explained < explained.max() / 2] = -np.inf
        best, *others = np.argsort(-odds).tolist()
        yield Blame(best, [k for k in others if odds[k] > odds[best] - TIE], int(equation))
        scores[:, now[best] != 0] = 0


def _by_network(case: Case, threshold: float) -> Iterator[Blame]:
    flagged = np.flatnonzero(case.scores.network > threshold)
    sensors = flagged[np.argsort(-case.ranks[flagged])].tolist()
    if sensors and case.wildest is not None:  # the network may have taken a neighbour for it
        sensors.insert(0, case.wildest)
    for sensor in dict.fromkeys(sensors):
        if not _confirmed(case, sensor, case.reconstruction.errors):
            yield Blame(sensor, _ties(case, sensor))


def _by_statistics(case: Case, threshold: float) -> Iterator[Blame]:
    """Unless the whole frame has moved. The network saw nothing, so it breaks no tie."""
    scores = case.scores
    sensor = int(scores.statistics.argmax())
    if scores.statistics[sensor] <= threshold or _confirmed(case, sensor, case.level.errors):
        return
    misfits = case.sight.memory[0, Row.FAST_MISFIT]
    left = np.abs(misfits - misfits[sensor] * _partial_correlations(case, sensor))
    if scores.statistics[sensor] > scores.whole.max() or left.max() < abs(misfits[sensor]) / 2:
        best, *others = sorted([sensor, *_redundant(case, sensor)], key=lambda k: -case.logits[k])
        yield Blame(best, others)


def _ties(case: Case, sensor: int) -> list[int]:
    explained = np.square(case.misfits)
    close = explained > min(0.8 * explained[sensor], explained[sensor] - 2 * TIE * CLEAR)
    close &= case.logits > case.logits[sensor] - TIE
    return [k for k in _redundant(case, sensor) if close[k]]


def _redundant(case: Case, sensor: int) -> list[int]:
    """The sensors whose fault would move the same errors."""
    shared = case.channels.by_sensor(_partial_correlations(case, sensor) ** 2)
    alike = (shared > REDUNDANT) & ~case.aside & (case.misfits > CLEAR / 2)
    return [k for k in np.flatnonzero(alike).tolist() if k != sensor]


def _partial_correlations(case: Case, sensor: int) -> Array:
    """How far each channel's misfit moves with the sensor's."""
    precision = case.observer.level.precision
    column = precision(np.eye(1, len(precision.own), sensor)[0])
    correlations: Array = column / np.sqrt(precision.own * precision.own[sensor])
    return correlations


def _confirmed(case: Case, sensor: int, errors: Array) -> bool:
    """Whether the equations hold with the reading, and would not without its supposed error."""
    if (
        not case.sight.imbalances
        or case.channels.counters[sensor]
        or case.sensors["repeats"][sensor]
    ):
        return False
    misfit, _, slope = (part[0, sensor] for part in evidence(case.sight.imbalances))
    supposed = errors[sensor] / case.channels.unit[sensor] * slope
    return bool(abs(misfit) < CLEAR < abs(misfit - supposed))
