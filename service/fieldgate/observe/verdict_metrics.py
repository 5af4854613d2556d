"""Counting verdicts by source and sensor, with a bounded number of labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldgate.decision import Decision
from fieldgate.gate.layouts import Sensors
from fieldgate.gate.verdict import Verdict
from fieldgate.observe import metrics
from fieldgate.observe.instruments import Counter
from fieldgate.readers.recordings import Framed

LARGEST_RATIO = 10.0  # one wild score would swamp the histogram's sum for good
MOST_SENSOR_SERIES = 5000  # of each counter that has a label for the sensor


class SourceSeries:
    """The series of one model and source."""

    def __init__(self, model: str, source: str) -> None:
        self.labels = (model, source)
        series = metrics.DECISIONS.series
        self._decisions = {each: series[model, each.value, source] for each in Decision}

    def count(self, answers: Sequence[Any]) -> None:
        for answer in answers:
            self._decisions[answer.decision][0] += 1

    def count_frame(self, verdict: Verdict, frame: NDArray[Any], manifest: Framed) -> None:
        self._decisions[verdict.decision][0] += 1
        ratio = score_ratio(verdict.physics.score, verdict.physics.threshold)
        metrics.PHYSICS_SCORE.observe(ratio, self.labels)
        if verdict.uncertainty:
            metrics.ENTROPY.observe(verdict.uncertainty.entropy, self.labels)
        if verdict.suspects and verdict.decision is not Decision.ACCEPTED:
            for suspect in verdict.suspects:
                self._count_sensor(metrics.SUSPECTS, suspect.sensor, suspect.fault.value)
        if verdict.missing:
            self._count_missing(verdict, frame, manifest.sensors)

    def _count_missing(self, verdict: Verdict, frame: NDArray[Any], named: Sensors | None) -> None:
        if named is None:
            metrics.MISSING.add(*self.labels, "", amount=verdict.missing)
            return
        for index in np.flatnonzero(np.isnan(frame)).tolist():
            self._count_sensor(metrics.MISSING, named.names[index])

    def _count_sensor(self, counter: Counter, sensor: str, *more: str) -> None:
        labels = (*self.labels, printable(sensor), *more)
        if labels not in counter.series and len(counter.series) >= MOST_SENSOR_SERIES:
            labels = (*self.labels, metrics.OTHER, *more)
        counter.add(*labels)


class Sources:
    """The first so many sources get a label of their own, and the rest share one."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._named: set[str] = set()
        self._series: dict[tuple[str, str], SourceSeries] = {}

    def series(self, model: str, source: str | None) -> SourceSeries:
        if not source:
            source = metrics.UNNAMED_SOURCE
        elif source not in self._named:
            if len(self._named) < self._most:
                self._named.add(source)
            else:
                source = metrics.OTHER
        series = self._series.get((model, source))
        if series is None:
            series = self._series[model, source] = SourceSeries(model, printable(source))
        return series


def printable(label: str) -> str:
    if label.isprintable():
        return label
    return "".join(each if each.isprintable() else "\ufffd" for each in label)


def score_ratio(score: float | None, threshold: float) -> float:
    if score is None or score >= LARGEST_RATIO * threshold:
        return LARGEST_RATIO
    return score / threshold
