"""From sensors' readings to the channels that the predictors see, and back.

A sensor's quantity is its reading, or for a counter its rise in one usual step. Its channel is that
quantity in standard units. An angle has its cosine there, and its sine after all the sensors.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fieldgate.readers.numbers import Array


@dataclass(frozen=True)
class Channels:
    """`mean` and `scale` are by channel, and the rest by sensor."""

    mean: Array
    scale: Array
    low: Array  # a reading below it is impossible
    high: Array
    unlearned: Array  # constant or all but absent in training, so only its range is judged
    settings: Array  # set and not measured, so that a new value is no fault
    seen: Array  # (2, sensors): the least and the greatest quantity in training
    periods: Array  # of an angle, or else 0
    counters: Array
    restarts: Array  # the most that a counter may read just after a reset, or −inf
    carried: Array  # sent on change or seldom, so that its last reading holds
    floors: Array  # at or below this quantity a sensor may rest for longer
    most_repeats: Array  # (2, sensors): elsewhere, and at the floor

    @cached_property
    def angles(self) -> Array:
        return np.flatnonzero(self.periods)

    @cached_property
    def sensors(self) -> Array:
        """Of each channel."""
        return np.append(np.arange(len(self.low)), self.angles)

    @cached_property
    def unit(self) -> Array:
        """One standard unit of each sensor, in its own."""
        unit: Array = (
            np.where(self.periods, self.periods / (2 * np.pi), 1) * self.scale[: len(self.low)]
        )
        return unit

    @cached_property
    def _ignored(self) -> Array:
        return np.flatnonzero(self.unlearned[self.sensors])

    @cached_property
    def _lowest_rests(self) -> Array:
        """A reading far below all of training's is not at rest."""
        lowest: Array = self.seen[0] - self.unit
        return lowest

    def possible(self, readings: Array) -> Array:
        possible: Array = (readings >= self.low) & (readings <= self.high)
        return possible

    def rates(self, readings: Array, last: Array, steps: Array) -> Array:
        """The quantities. A counter that was reset as in training has none."""
        rises = readings - last
        rises[(rises < 0) & (readings <= self.restarts)] = np.nan
        return np.where(self.counters, rises / steps, readings)

    def encode(self, quantities: Array) -> Array:
        if len(self.angles):
            turns = quantities[..., self.angles] * (2 * np.pi / self.periods[self.angles])
            quantities = np.concatenate([quantities, np.sin(turns)], -1)
            quantities[..., self.angles] = np.cos(turns)
        values: Array = (quantities - self.mean) / self.scale
        if len(self._ignored):
            values[..., self._ignored] = 0
        return values

    def decode(self, values: Array) -> Array:
        plain = values * self.scale + self.mean
        quantities: Array = plain[..., : len(self.low)]
        if len(self.angles):
            turns = np.arctan2(plain[..., len(self.low) :], plain[..., self.angles])
            quantities[..., self.angles] = turns / (2 * np.pi) % 1 * self.periods[self.angles]
        return quantities

    def difference(self, quantities: Array, others: Array) -> Array:
        """For an angle, the shorter way round."""
        difference: Array = quantities - others
        if len(self.angles):
            periods = self.periods[self.angles]
            difference[..., self.angles] -= periods * np.round(
                difference[..., self.angles] / periods
            )
        return difference

    def by_sensor(self, values: Array) -> Array:
        """The greater of an angle's two."""
        if not len(self.angles):
            return values
        greatest: Array = values[..., : len(self.low)].copy()
        greatest[..., self.angles] = np.maximum(
            greatest[..., self.angles], values[..., len(self.low) :]
        )
        return greatest

    def by_channel(self, values: Array) -> Array:
        return values[..., self.sensors] if len(self.angles) else values

    def new_settings(self, quantities: Array) -> Array:
        new: Array = self.settings & ((quantities < self.seen[0]) | (quantities > self.seen[1]))
        return new

    def frozen(self, quantities: Array, repeats: Array) -> Array:
        resting = (quantities <= self.floors) & (quantities >= self._lowest_rests)
        limits = np.where(resting, self.most_repeats[1], self.most_repeats[0])
        frozen: Array = repeats > limits
        return frozen
