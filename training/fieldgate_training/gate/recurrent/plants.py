"""Simulated plants, on which the recurrent autoencoder learns what sound readings look like.

A situation that the gate gets wrong belongs here, and not in a rule.
"""

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from fieldgate.readers.numbers import Array

MOST_SENSORS = 20  # of a plant


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _lagged(values: Array, frames: float) -> Array:
    keep = np.exp(-1 / frames)
    lagged: Array = lfilter([1 - keep], [1, -keep], values - values[0]) + values[0]
    return lagged


def _standard(values: Array) -> Array:
    standard: Array = (values - values.mean()) / (values.std() + 1e-12)
    return standard


class Simulator:
    """Each source of variation is a method. A sensor mixes a few, and then measures them."""

    def __init__(self, rng: Generator, count: int) -> None:
        self._rng = rng
        self._count = count
        self._frames = np.arange(count)
        self._day = rng.choice([24, 24, 48, 96, 144, 288, 1440])
        self._year = log_uniform(rng, 4000, 40_000)
        self._seasonal = rng.choice([0, 1, 2])

    def plant(self, sensors: int) -> tuple[Array, Array]:
        """Its readings, and a row of coefficients for each balance that they keep."""
        rng = self._rng
        causes = np.array([self._cause() for _ in range(rng.integers(1, 2 + sensors // 2))])
        own_share = log_uniform(rng, 0.01, 1.5)
        noise = log_uniform(rng, 0.003, 0.2)
        truths: list[Array] = []
        balances = []
        for sensor in range(sensors):
            values = self._mixed(causes, own_share)
            form = rng.random()
            if form < 0.12 and sensor > 1:  # a sum
                pair = rng.choice(sensor, 2, replace=False)
                values = truths[pair[0]] + truths[pair[1]]
                balances.append(np.bincount([sensor, *pair], [-1, 1, 1], sensors))
            elif form < 0.18 and truths:  # a product
                values = _standard((values + 3) * (truths[rng.integers(sensor)] + 2))
            elif form < 0.24 and truths:  # a tank
                values = _standard(_lagged(truths[rng.integers(sensor)], self._draw(20, 200)))
            elif form < 0.3:
                values = _standard(np.tanh(values * rng.uniform(0.5, 2)))
            truths.append(values)
        kept = np.reshape(balances, (-1, sensors)) * (rng.random() < 0.5)
        columns = []
        switches: list[Array] = []
        for values, balanced in zip(truths, np.any(kept, axis=0), strict=True):
            errors = self._shocks() if rng.random() < 0.5 else rng.standard_normal(self._count)
            readings = values + noise * self._draw(0.3, 3) * errors
            columns.append(readings if balanced else self._logged(self._bent(readings, switches)))
        kept = np.pad(kept[kept.any(1)], ((0, 0), (0, len(switches))))
        return np.array([*columns, *switches]).T, kept

    def _draw(self, low: float, high: float) -> float:
        return log_uniform(self._rng, low, high)

    def _source(self) -> Array:
        sources = [*[self._slow] * 3, *[self._daily] * 2, self._settling, self._stepped]
        sources += [self._bursty, self._sawtooth, self._switched]
        return _standard(sources[self._rng.integers(len(sources))]())

    def _cause(self) -> Array:
        rng = self._rng
        size, level = np.sin(2 * np.pi * self._frames / self._year + rng.uniform(0, 7, (2, 1)))
        values = self._source() * np.exp(self._seasonal * rng.uniform(0, 0.3) * size)
        cause: Array = values + self._seasonal * rng.uniform(0, 1.2) * level
        return cause

    def _mixed(self, causes: Array, own_share: float) -> Array:
        rng = self._rng
        weights = rng.standard_normal(len(causes)) * (rng.random(len(causes)) < 2.5 / len(causes))
        own = own_share * self._draw(0.3, 3) * (rng.random() < 0.8) if weights.any() else 1
        values = _standard(weights @ causes) + own * self._source()
        values += self._seasonal * own_share * rng.random() * self._wandering(self._year / 8)
        return _standard(_lagged(values, self._draw(0.5, 20)) if rng.random() < 0.3 else values)

    def _bent(self, readings: Array, switches: list[Array]) -> Array:
        """Skewed, bounded or switched. A switch's own state joins the `switches`."""
        rng = self._rng
        form = rng.random()
        bent: Array = readings + rng.choice([0, 3, 5, 10, 100])
        if form < 0.2:
            bent = np.exp(rng.uniform(0.3, 1.1) * readings.clip(-6, 6))
        elif form < 0.35:
            floor = np.quantile(readings, rng.choice([0.03, 0.1, 0.3, 0.7, 0.95]))
            bent = np.maximum(readings - floor, 0) + rng.choice([0, 0, 0.05])
        elif form < 0.38:
            bent = np.minimum(bent, np.quantile(bent, rng.uniform(0.8, 0.98)))
        elif form < 0.44:
            controlled = readings > np.quantile(readings, rng.uniform(0.2, 0.98))
            switches.append(controlled * 1.0 if rng.random() < 0.5 else self._switched())
            bent = switches[-1] * (readings + 8)
        return bent

    def _logged(self, readings: Array) -> Array:
        """Rounded, sampled slowly, or sent on change."""
        rng = self._rng
        size = readings.std() + 1e-9
        if rng.random() < 0.6:
            step = size * self._draw(0.002, 0.25)
            readings = np.round(readings / step) * step
        form = rng.random()
        sent = np.ones(self._count, bool)
        if form < 0.06:
            sent = self._frames % rng.integers(2, 7) == 0
        elif form < 0.14:
            sent = np.diff(np.round(readings / size / self._draw(0.03, 0.3)), prepend=np.inf) != 0
        held: Array = readings[np.maximum.accumulate(self._frames * sent)]
        return held

    def _wandering(self, frames: float) -> Array:
        keep = np.exp(-1 / frames)
        noise = self._rng.standard_normal(self._count + 1)
        values: Array = lfilter([(1 - keep**2) ** 0.5], [1, -keep], noise[1:], zi=noise[:1])[0]
        return values

    def _shocks(self) -> Array:
        """Heavy-tailed, in calm and stormy spells."""
        rng = self._rng
        storms = np.exp(rng.choice([0, 0.3, 0.7]) * self._wandering(self._draw(5, 500)))
        shocks: Array = rng.standard_t(rng.choice([3, 5, 50]), self._count) * storms
        return shocks

    def _spells(self, shortest: float, longest: float) -> Array:
        return np.cumsum(self._rng.random(self._count) < 1 / self._draw(shortest, longest))

    def _slow(self) -> Array:
        values = _lagged(np.append(0, self._shocks()), self._draw(1, 500))[1:]
        for _ in range(self._rng.integers(3)):
            values = _lagged(values, self._draw(0.5, 30))
        return values

    def _settling(self) -> Array:
        return _lagged(self._wandering(2000), self._draw(100, 1000))

    def _daily(self) -> Array:
        rng = self._rng
        phase = 2 * np.pi * self._frames / self._day + rng.uniform(0, 7)
        phase += 0.2 * self._wandering(self._day)
        shape = np.sin(phase) + rng.uniform(0, 0.6) * np.sin(2 * phase + rng.uniform(0, 7))
        if rng.random() < 0.4:  # as sunshine is
            shape = np.maximum(shape, rng.uniform(-0.5, 0.4))
        weather = rng.uniform(0, 0.5) * self._wandering(self._day * self._draw(1, 30))
        values: Array = (shape - shape.min() * rng.integers(2)) * np.exp(weather)
        return values

    def _stepped(self) -> Array:
        levels = self._rng.standard_normal(self._count + 1)[self._spells(8, 300)]
        return _lagged(levels, self._draw(0.1, 10))

    def _bursty(self) -> Array:
        events = np.diff(self._spells(20, 400), prepend=0) * self._rng.lognormal(0, 1, self._count)
        return _lagged(_lagged(np.append(0, events), self._draw(0.5, 30))[1:], self._draw(0.1, 3))

    def _sawtooth(self) -> Array:
        """It builds up, and is then flushed."""
        total = np.cumsum(np.exp(self._wandering(5)))
        spells = self._spells(20, 200)
        return _lagged(total - total[np.searchsorted(spells, spells)], self._draw(0.3, 4))

    def _switched(self) -> Array:
        on = self._rng.random(self._count + 1) < self._draw(0.03, 0.8)
        return on[self._spells(5, 100)].astype(float)
