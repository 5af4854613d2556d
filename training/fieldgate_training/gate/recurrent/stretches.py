"""Stretches of a recording, as a stream would have met them, and with faults put in."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from fieldgate.gate.checks.equations import Imbalances, evidence
from fieldgate.gate.predictors.lagged import (
    BASELINE_FRAMES,
    KNEE,
    Circumstances,
    Lagged,
    Row,
    View,
    Views,
    new_memory,
)
from fieldgate.gate.predictors.level import Level, Relations
from fieldgate.gate.state import KINDS
from fieldgate.readers.numbers import Array
from fieldgate.streams.order import OUTAGE
from fieldgate_training.gate.recurrent.faults import FAULTS
from fieldgate_training.gate.recurrent.plants import log_uniform
from fieldgate_training.gate.recurrent.predictor import Plant, Residuals, predict, relate
from fieldgate_training.gate.sensors.series import Series, repeats_of

LEAD = 12  # frames that only warm the memory
LENGTH = LEAD + 128
WIDTH = 8  # channels that an example keeps: the faulty ones, and those that look most like it


class Seen(NamedTuple):
    residuals: Residuals
    traits: Tensor
    equation_slope: Array


@dataclass
class Stretches:
    """Arrays are (stretches, frames, ...)."""

    series: Series
    level: Level
    lagged: Lagged
    imbalances: Imbalances | None  # of each frame of the series
    rows: Array

    def __post_init__(self) -> None:
        self.true = self.series.readings[self.rows]
        self.errors = np.zeros(self.true.shape)
        self.steps = self.series.steps[self.rows]
        self.ages = self.series.ages[self.rows]
        self.memory = self._memory()

    def replay(self) -> Iterator[Seen]:
        """The residuals of each frame in turn."""
        constants = self.lagged.constants(self.level)
        plant = Plant(*(torch.from_numpy(constants[name]) for name in Plant._fields))
        relations = Relations(*map(torch.from_numpy, self.level.relations))
        views = Views(self.lagged, self.level)
        readings = (self.true + self.errors).astype(np.float32)
        aside = np.isnan(readings)
        *equations, slopes = self._equations(aside)
        inputs = np.stack([readings, repeats_of(readings, 1), *equations], 2, dtype=np.float32)
        memory = self.memory.copy()
        before = aside[:, 0]
        for frame in range(self.rows.shape[1]):
            steps = self.steps[:, frame]
            memory[np.isinf(steps)] = new_memory(aside.shape[2])
            for stretch in np.flatnonzero(steps > OUTAGE):
                views.restart(memory[stretch], readings[stretch, frame])
            masks = (map(np.ndarray.tobytes, each) for each in (aside[:, frame], before))
            batch = map(Circumstances.of, *masks, steps.tolist(), self.ages[:, frame].tolist())
            view = View(*map(torch.from_numpy, views(list(batch))))
            before = aside[:, frame]
            now = inputs[:, frame]
            now[:, 0] = np.where(before, memory[:, Row.FORECAST], now[:, 0])
            seen = predict(torch.from_numpy(now), torch.from_numpy(memory), view, plant, relations)
            memory[:, : Row.ERROR] = seen.memory.numpy()
            yield Seen(seen, view.traits.expand(len(memory), -1, -1), slopes[:, frame])

    def _memory(self) -> Array:
        series = self.series
        first = self.rows[:, 0]
        references = series.references[first]
        memory = np.tile(new_memory(references.shape[2]), (len(first), 1, 1))
        memory[:, Row.BASELINE : Row.LAST_MISFIT] = references
        memory[:, : Row.BASELINE] = references[:, 1:2]
        errors = self.level.precision.errors(references[:, 1:] - references[:, :1])
        memory[:, Row.LAST_MISFIT : Row.NETWORK_BASELINE] = errors / self.lagged.spread
        earlier = series.filled[(first[:, None] - np.arange(100)).clip(0)]
        changes = np.abs(np.diff(earlier, axis=1)) / self.lagged.scales[Row.LAST]
        activity = np.square(changes / (KNEE + changes)).mean(1, keepdims=True)
        memory[:, Row.OWN_ACTIVITY : Row.ERROR] += activity
        memory[:, Row.OWN_ACTIVITY : Row.ERROR] /= 2
        memory[:, Row.NETWORK_BASELINE] = self._network_errors(earlier)
        return memory

    def _network_errors(self, readings: Array) -> Array:
        """The median of each stretch."""
        flat = torch.tensor(readings, dtype=torch.float32).flatten(0, 1)[:, None]
        estimates, _ = relate(flat, Relations(*map(torch.from_numpy, self.level.relations)))
        errors: Array = np.median(readings - estimates.numpy().reshape(readings.shape), 1)
        return errors

    def _equations(self, aside: Array) -> tuple[Array, Array, Array]:
        """The faults move the misfits along their slopes."""
        if self.imbalances is None:
            return (np.zeros(aside.shape),) * 3
        misfit, now, last = (part[self.rows] for part in self.imbalances)
        tested = ~((now != 0) & aside[..., None]).any(2)
        tested &= ~((last != 0) & np.roll(aside, 1, 1)[..., None]).any(2)
        misfit = misfit + (self.errors[:, :, None] @ now)[:, :, 0]
        misfit += (np.roll(self.errors, 1, 1)[:, :, None] @ last)[:, :, 0]
        mask = tested[:, :, None]
        return evidence(Imbalances(misfit * tested, now * mask, last * mask))

    def vary(self, size: float, rng: Generator) -> None:
        """Shift and rescale the stretches, which stay sound: so seasons are learned as such."""
        count, _, channels = self.true.shape
        zero, low = self.series.zero, self.lagged.anchors[1]
        floored = np.abs(low - zero) < 0.5
        sizes = np.full((count, 1, 1), size)
        if self.level.nonlinear.any():  # such relations would not survive it
            sizes *= rng.random(sizes.shape) < 0.4
        each = rng.standard_normal((4, count, 1, channels))
        # What has a floor, such as a pollutant, may all but vanish for a season.
        vanishing = 3 * np.minimum(each[3], 0) * floored
        scale = np.exp(sizes * (rng.standard_normal(sizes.shape) + each[0] / 2 + vanishing))
        pivot = np.where(floored, low, self.memory[:, Row.BASELINE, None])
        shift = pivot * (1 - scale) + 2 * sizes * each[1] * ~floored
        coarser = self.lagged.scales[Row.LAST] * rng.random(scale.shape) ** 6 / 2
        resolution = np.maximum(self.series.resolution, coarser)
        true = np.round((self.true * scale + shift - low) / resolution) * resolution + low
        detectable = low + 0.1 * rng.random(scale.shape) ** 3
        lowest = np.where(floored, detectable, np.where(low < zero, -np.inf, zero))
        self.true = np.where(
            (sizes > 0) & np.isfinite(self.lagged.longest), np.maximum(true, lowest), self.true
        )

        memory = self.memory
        memory[:, : Row.LAST_MISFIT] = memory[:, : Row.LAST_MISFIT] * scale + shift
        memory[:, Row.BASELINE] += size * each[2, :, 0] * self.lagged.spread
        memory[:, Row.LAST_MISFIT : Row.NETWORK_BASELINE] *= scale
        memory[:, Row.OWN_ACTIVITY : Row.ERROR] *= scale
        varied = self._network_errors(self.series.filled[self.rows] * scale + shift)
        np.copyto(memory[:, Row.NETWORK_BASELINE], varied, where=sizes[:, 0] > 0)


def examples(
    series: Series,
    level: Level,
    lagged: Lagged,
    imbalances: Imbalances | None,
    starts: Array,
    variation: float,
    rng: Generator,
) -> tuple[Array, Array]:
    """Packed as `network.Examples`, but with the stretches first; and each one's channels."""
    events = rng.random(len(starts))
    new = events < 0.08
    breaks = np.where(new, LEAD, rng.integers(LEAD, LENGTH - 20, len(starts)))
    breaks[events > 0.16] = LENGTH
    after = np.arange(LENGTH) - breaks[:, None]
    outages = np.exp(rng.uniform(np.log(OUTAGE), np.log(BASELINE_FRAMES), len(starts))) * ~new
    room = (len(series) - LENGTH - starts).clip(0)
    skipped = np.minimum(outages, room).astype(int)[:, None] * (after >= 0)
    rows = (starts[:, None] + np.arange(LENGTH) + skipped) % len(series)

    stretches = Stretches(series, level, lagged, imbalances, rows)
    stretches.steps[after == 0] = np.where(new, np.inf, 2 * OUTAGE)[breaks < LENGTH]
    stretches.ages[new] = np.minimum(stretches.ages, after.clip(0))[new]
    if variation:
        stretches.vary(variation, rng)
    labels = np.array([_damage(stretches, each, at, rng) for each, at in enumerate(breaks)])

    frames = []
    spread = torch.tensor(lagged.spread, dtype=torch.float32)
    for seen, traits, slope in stretches.replay():
        flags = traits[..., : -lagged.traits.shape[1]].mT
        slopes = torch.tensor(slope[:, None], dtype=torch.float32) * spread
        frames.append(torch.cat([seen.features, seen.errors / spread, flags, slopes], 1).numpy())
    true_errors = stretches.errors[:, :, None] / lagged.spread
    packed = np.concatenate([np.stack(frames, 1), labels, true_errors], 2, dtype=np.float32)
    return _narrowed(packed[:, LEAD:], rng)


def _damage(stretches: Stretches, stretch: int, broken_at: int, rng: Generator) -> Array:
    """Put gaps and faults into one stretch. Gives each reading's kind of fault and its weight."""
    true = stretches.true[stretch]
    count = true.shape[1]
    if rng.random() < 0.25:
        start = int(rng.integers(LENGTH))
        true[start : start + int(log_uniform(rng, 1, 100)), rng.integers(count)] = np.nan
    if rng.random() < 0.25:  # lost messages, or a sensor that comes back would seem suspect
        true[rng.random(LENGTH) < 0.2, rng.integers(count)] = np.nan
    kinds = np.full(true.shape, -1)
    judged = np.isfinite(stretches.lagged.longest)
    weights = 1 * (~np.isnan(true) & judged)
    faults = 1 + (count > 2 and rng.random() < 0.5) + (count > 5 and rng.random() < 0.3)
    for _ in range(faults if rng.random() < 0.85 else 0):
        channel = rng.choice(np.flatnonzero(judged))
        at_break = broken_at < LENGTH and rng.random() < 0.5
        start = broken_at if at_break else int(rng.integers(LEAD + 2, LENGTH - 10))
        end = start + int(log_uniform(rng, 15, 150))
        values = true[start:end, channel]
        taken = (kinds[start - 1 : end + 1, channel] >= 0).any()
        if taken or np.isnan(values[0]) or np.isnan(values).mean() > 0.3:
            continue
        if rng.random() < 0.1:  # a sensor often fails as it comes back
            absent = slice(max(0, start - int(log_uniform(rng, 1, 40))), start)
            true[absent, channel] = np.nan
            weights[absent, channel] = 0
        small = stretches.lagged.spread[channel] * log_uniform(rng, 2, 30)
        size = log_uniform(rng, 0.5, 5) if rng.random() < 0.75 else min(small, 10)
        damage, kind = FAULTS[rng.integers(len(FAULTS))]
        known = np.nan_to_num(values, nan=values[0])
        wrong = damage(known, rng.choice([-size, size]), stretches.series.zero[channel], rng)
        errors = wrong - known[: len(wrong)]
        begun = np.maximum.accumulate(np.abs(errors) > 1e-6)
        stretches.errors[stretch, start : start + len(wrong), channel] = errors
        kinds[start : start + len(wrong), channel] = np.where(begun, KINDS.index(kind), -1)
        # So many faults begin at a break that more weight would put every first frame in doubt.
        weights[start, channel] += abs(errors[0]) > size / 3 and not at_break
    return np.stack([kinds, weights], 1)


def _narrowed(packed: Array, rng: Generator) -> tuple[Array, Array]:
    count = packed.shape[3]
    faulty = (packed[:, :, -3] >= 0).any(1)
    disturbed = np.abs(packed[:, :, [6, 10]]).max((1, 2))
    ranks = 2 * faulty + disturbed + rng.uniform(0, 0.4, faulty.shape)
    chosen = np.argsort(-ranks, 1)[:, np.arange(WIDTH) % count]
    kept = np.take_along_axis(packed, chosen[:, None, None], 3).swapaxes(2, 3)
    kept[:, :, count:, -2] = 0  # copies fill a narrow plant, and leave its maxima as they are
    return kept.clip(-1e3, 1e3).astype(np.float16), chosen
