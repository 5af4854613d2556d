"""How noisy the sensors are."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from fieldgate_training.gate.data import Dataset
from fieldgate_training.gate.schema import Sensor

LEAST_NOISE = 1e-3  # of the fields' spread


def white_noise(fields: Tensor) -> Tensor:
    """The noise in each field and component, from differences that a smooth field cancels."""
    for _ in range(2):
        fields = fields[..., 1:, :] - fields[..., :-1, :]
        fields = fields[..., 1:] - fields[..., :-1]
    # The differences' weights have length 6, and a normal variable's mean size is 0.8 deviations.
    return fields.abs().mean((2, 3)) / (6 * 0.8)


def largest_noise(fields: Tensor, declared: float | None) -> Tensor:
    """For each component."""
    least = LEAST_NOISE * fields.std((0, 2, 3))
    return (
        least.clamp(min=white_noise(fields).quantile(0.99, 0))
        if declared is None
        else least.clamp(min=declared)
    )


def add_declared_noise(data: Dataset, sensor: Sensor, rng: np.random.Generator) -> Dataset:
    """Simulated fields lack the sensors' noise; a gate trained on them would reject real ones."""
    sizes = rng.uniform(0, sensor.noise or 0, (len(data), 1, 1, 1))
    noisy = data.readings + sizes * rng.standard_normal(data.readings.shape, np.float32)
    return replace(data, readings=noisy.clip(*sensor.range) if sensor.range else noisy)
