"""From a recording to the parameters and graphs of its single sensors, for either layout."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.random import Generator

from fieldgate.gate.checks.equations import Equations, Imbalances, Transient
from fieldgate.gate.finding import FARTHEST_READING
from fieldgate.gate.parameters import FRAME, PARAMETERS, STREAM, Parameters
from fieldgate.gate.predictors.channels import Channels
from fieldgate.gate.predictors.precision import DENSE_UP_TO
from fieldgate.readers.numbers import Array
from fieldgate.streams.order import OUTAGE
from fieldgate_training.gate.data.recording import LAST_FOLD, Recording
from fieldgate_training.gate.recurrent.adapt import adapt, sound_statistics
from fieldgate_training.gate.recurrent.graphs import filled_in, shipped_network
from fieldgate_training.gate.sensors.kinds import (
    LEAST_READINGS,
    Kind,
    rare_states,
    repeat_limits,
    resolutions,
    settings,
)
from fieldgate_training.gate.sensors.limits import Statistics, frame_limits, stream_limits
from fieldgate_training.gate.sensors.linear import LaggedFit, fit_levels
from fieldgate_training.gate.sensors.relations import with_relations
from fieldgate_training.gate.sensors.series import Series


class Physics(Protocol):
    def fit(
        self, recording: Recording, channels: Channels, noise: Array
    ) -> tuple[Equations | Transient, Imbalances, Array]:
        """The parameters, each frame's imbalances, and which equations a lone frame can test."""


@dataclass(frozen=True)
class Task:
    recording: Recording  # screened, and with the values that hold
    steps: Array  # from each frame's last, in usual steps
    folds: Array
    kinds: list[Kind]
    resolution: Array
    states: Array
    ends: Array  # (2, sensors): the least and the greatest possible reading
    false_alarm: float
    physics: Physics | None
    named: bool  # or else a grid's, whose fields have their own tests and predictor
    device: str


class Fit:
    """`earlier` has seen nothing of the last fold, and `served` has learned from all."""

    def __init__(self, task: Task, rng: Generator) -> None:
        self._task = task
        self.channels, self.series = _channels(task)
        series = self.series
        self._levels = fit_levels(series)
        if task.named:
            self._levels = with_relations(series, self._levels, task.device)
        self._lagged = (
            LaggedFit(series).models(self._levels) if task.recording.times is not None else []
        )
        self._rare = rare_states(task.recording.readings, task.states)

        self._equations = None
        self._imbalances = None
        self._static = np.zeros(0, bool)
        if task.physics:
            # The noise is at most the least that any predictor leaves.
            bounds = [self._levels[0].spread, *(each.scales[6] for each in self._lagged[:1])]
            noise = self.channels.by_sensor(np.min(bounds, 0)) * self.channels.unit
            self._equations, self._imbalances, self._static = task.physics.fit(
                task.recording, self.channels, noise
            )
        self._network = shipped_network() if self._lagged else None
        self._seen = self._learn(rng) if self._lagged else None
        self.frame_scores = np.zeros(0)
        self.distances = np.zeros(0)
        self.gradual = np.ones(len(task.kinds))
        self.earlier = self._files(LAST_FOLD, series.folds < LAST_FOLD)
        self.served = self._files(-1, series.folds >= 0)

    @property
    def nonlinear(self) -> Array:
        return self.channels.by_sensor(self._levels[-1].nonlinear)

    def _learn(self, rng: Generator) -> Statistics:
        assert self._network
        series = self.series
        imbalances = self._imbalances if self._task.named else None
        if series.readings.shape[1] > DENSE_UP_TO:  # each pattern of gaps would cost a large solve
            series = replace(series, readings=series.filled)
        models = list(zip(self._levels, self._lagged, strict=True))
        traits = adapt(
            self._network, series, models[:LAST_FOLD], imbalances, self._task.device, rng
        )
        self._lagged = [replace(each, traits=traits) for each in self._lagged]
        models = list(zip(self._levels, self._lagged, strict=True))
        return sound_statistics(self._network, series, models[:-1], imbalances)

    def _files(self, model: int, rows: Array) -> dict[str, bytes]:
        task = self._task
        series = self.series
        level = self._levels[model]
        misfits = self._imbalances.misfit if self._imbalances else np.zeros((len(series), 0))
        parameters = Parameters(self.channels, level)
        files = {}
        if task.named:
            limits, self.frame_scores, self.distances = frame_limits(
                series, self._levels, misfits * self._static, rows, task.false_alarm, self._rare
            )
            parameters = replace(parameters, frame_limits=limits)
            files[FRAME] = filled_in(FRAME, limits.constants(level))
        if self._seen:
            lagged = self._lagged[model]
            seen = Statistics(*(part[rows[self._seen.rows]] for part in self._seen))
            measured = ~self.channels.by_channel(self.channels.settings)
            over_time = stream_limits(
                series, lagged, seen, misfits, task.false_alarm, self._rare, measured
            )
            self.gradual = self.channels.by_sensor(over_time.gradual)
            parameters = replace(parameters, lagged=lagged, stream_limits=over_time)
            files[STREAM] = filled_in(
                STREAM, lagged.constants(level) | over_time.constants(), self._network
            )
        if isinstance(self._equations, Equations):
            parameters = replace(parameters, equations=self._equations)
        else:
            parameters = replace(parameters, transient=self._equations)
        return files | {PARAMETERS: parameters.to_bytes()}


def _channels(task: Task) -> tuple[Channels, Series]:
    readings = task.recording.readings
    periods, counters, restarts, deadbands = np.array(task.kinds, float).T
    count = len(periods) + np.count_nonzero(periods)
    nothing = np.zeros(len(periods), bool)
    channels = Channels(
        mean=np.zeros(count),
        scale=np.ones(count),
        low=task.ends[0],
        high=task.ends[1],
        unlearned=nothing,
        settings=settings(readings) & task.states,
        seen=task.ends,
        periods=periods,
        counters=counters > 0,
        restarts=restarts,
        carried=~np.isnan(deadbands),
        floors=task.ends[0],
        most_repeats=task.ends,
    )
    last = np.where(task.steps[:, None] > OUTAGE, np.nan, np.roll(readings, 1, 0))
    quantities = channels.rates(readings, last, task.steps[:, None])
    seen = np.stack([np.fmin.reduce(quantities), np.fmax.reduce(quantities)])
    unlearned = ~(seen[0] < seen[1]) | ((~np.isnan(quantities)).sum(0) < LEAST_READINGS)
    plain = np.ma.masked_invalid(channels.encode(quantities))
    ignored = channels.by_channel(unlearned)
    mean = plain.mean(0).filled(0)
    scale = np.where(ignored, 1, plain.std(0).filled(1).clip(1e-30))

    unit = replace(channels, scale=scale).unit
    reach = np.maximum(FARTHEST_READING * unit, np.abs(seen).max(0))
    reach[unlearned | channels.counters] = np.inf
    floors = np.nan_to_num(seen[0] + 0.1 * unit)
    channels = replace(
        channels,
        mean=mean,
        scale=scale,
        low=np.fmax(task.ends[0], mean[: len(unit)] - reach),
        high=np.fmin(task.ends[1], mean[: len(unit)] + reach),
        unlearned=unlearned,
        seen=seen,
        floors=floors,
        most_repeats=repeat_limits(readings, floors, quantities, channels.settings | unlearned),
    )
    steps = np.where(channels.counters, resolutions(quantities)[0], task.resolution)
    resolution = np.where(ignored, 1, channels.by_channel(steps / unit).clip(max=1))
    return channels, Series(
        channels.encode(quantities), task.steps, task.folds, -mean / scale * ~ignored, resolution
    )
