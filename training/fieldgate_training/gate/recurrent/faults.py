"""The faults that the recurrent autoencoder learns to find.

Each takes a sensor's true readings, a signed size, and where its zero lies, in standard units.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from fieldgate.decision import Fault
from fieldgate.readers.numbers import Array
from fieldgate_training.gate.recurrent.plants import log_uniform

Damage = Callable[[Array, float, float, Generator], Array]


def _frames(true: Array) -> Array:
    return np.arange(1, len(true) + 1)


def spike(true: Array, size: float, zero: float, rng: Generator) -> Array:
    return true[: rng.choice([1, 1, 1, 2, 3])] + 1.5 * size


def offset(true: Array, size: float, zero: float, rng: Generator) -> Array:
    return true + size


def gain(true: Array, size: float, zero: float, rng: Generator) -> Array:
    scaled: Array = true + size * (true - zero) / (np.abs(true - zero).mean() + 1e-3)
    return scaled


def drift(true: Array, size: float, zero: float, rng: Generator) -> Array:
    ramp = _frames(true) / min(len(true), rng.integers(20, 100))
    drifting: Array = true + 1.5 * size * ramp.clip(0, rng.choice([1, 3]))
    return drifting


def settling(true: Array, size: float, zero: float, rng: Generator) -> Array:
    settled: Array = true - size * np.expm1(-_frames(true) / log_uniform(rng, 1, 15))
    return settled


def wandering(true: Array, size: float, zero: float, rng: Generator) -> Array:
    walk = np.cumsum(rng.standard_normal(len(true))) * log_uniform(rng, 0.02, 0.2)
    astray: Array = true + size * (1 + walk)
    return astray


def frozen(true: Array, size: float, zero: float, rng: Generator) -> Array:
    return np.full(len(true), true[0])


def stuck(true: Array, size: float, zero: float, rng: Generator) -> Array:
    dead = rng.random() < 0.4 and abs(zero) < 20
    return np.full(len(true), zero if dead else true[0] + size)


def noise(true: Array, size: float, zero: float, rng: Generator) -> Array:
    return true + size / 2 * rng.standard_normal(len(true))


def hum(true: Array, size: float, zero: float, rng: Generator) -> Array:
    humming: Array = true + size / 2 * np.sin(_frames(true) * rng.uniform(0.7, 3))
    return humming


FAULTS: list[tuple[Damage, Fault]] = [
    *[(spike, Fault.JUMP), (offset, Fault.BIAS), (drift, Fault.BIAS)] * 3,
    *[(frozen, Fault.FROZEN), (noise, Fault.NOISE)] * 2,
    *[(gain, Fault.BIAS), (settling, Fault.BIAS), (wandering, Fault.BIAS)],
    *[(stuck, Fault.FROZEN), (hum, Fault.NOISE)],
]
