"""How noisy the sensors are."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fieldgate.errors import ProblemError
from fieldgate.gate.layouts import Grid
from fieldgate_training.gate.data.dataset import Array, Dataset
from fieldgate_training.gate.repeatable import mean
from fieldgate_training.gate.schema import Sensor

LEAST_NOISE = 1e-3  # of the fields' spread


def white_noise(fields: Tensor) -> Tensor:
    """The noise in each field and component, from differences that a smooth field cancels."""
    down, across = (_second_differences(side).to(fields) for side in fields.shape[2:])
    # The differences' weights have length 6, and a normal variable's mean size is 0.8 deviations.
    return mean((down / (6 * 0.8) @ (fields @ across.T)).abs(), 2).squeeze(2)


def _second_differences(side: int) -> Tensor:
    """Along a side, as a matrix. On a long side they are taken at only 64 places or so."""
    return torch.tensor(np.diff(np.eye(side), 2, axis=0)[:: max(1, side // 64)])


def declared_noise(sensor: Sensor, grid: Grid, spread: Array) -> Array | None:
    """For each component."""
    if sensor.noise is None:
        return None
    if isinstance(sensor.noise, list) and len(sensor.noise) != len(spread):
        raise ProblemError(f"sensor.noise: expected one number, or a list of {len(spread)}")
    noise = np.broadcast_to(sensor.noise, spread.shape)
    if (drowned := noise > spread).any():
        name = grid.components[drowned.argmax()]
        size = spread[drowned.argmax()]
        raise ProblemError(
            f"sensor.noise is above the standard deviation of {name}, {size:.3g}. Give it in the "
            "data's units, as a list where components differ"
        )
    return noise


def largest_noise(fields: Tensor, declared: Array | None) -> Tensor:
    """For each component."""
    noise = white_noise(fields).quantile(0.99, 0) if declared is None else torch.tensor(declared)
    return torch.maximum(noise, LEAST_NOISE * fields.std((0, 2, 3)))


def add_noise(data: Dataset, noise: Array, sensor: Sensor, rng: np.random.Generator) -> Dataset:
    """Simulated fields lack the sensors' noise; a gate trained on them would reject real ones."""
    sizes = rng.random((len(data), 1, 1, 1)) * noise[:, None, None]
    noisy = data.readings + sizes * rng.standard_normal(data.readings.shape, np.float32)
    return replace(data, readings=noisy.clip(*sensor.range) if sensor.range else noisy)
