"""How noisy the sensors are."""

from dataclasses import replace

import numpy as np

from fieldgate_training.gate.data import Array, Dataset
from fieldgate_training.gate.schema import Sensor

LEAST_NOISE = 1e-3  # of the fields' spread


def measured_noise(fields: Array) -> Array:
    """White noise in each field and component, from differences that a smooth field cancels."""
    differences = np.diff(np.diff(fields.astype(np.float64), 2, axis=-1), 2, axis=-2)
    noise: Array = np.median(np.abs(differences), (-2, -1)) / (6 * 0.6745)
    return noise


def largest_noise(fields: Array, declared: float | None) -> Array:
    """For each component."""
    noise = np.quantile(measured_noise(fields), 0.99, axis=0) if declared is None else declared
    largest: Array = np.maximum(noise, LEAST_NOISE * fields.std((0, 2, 3), dtype=np.float64))
    return largest


def add_declared_noise(data: Dataset, sensor: Sensor, rng: np.random.Generator) -> Dataset:
    """Simulated fields lack the sensors' noise; a gate trained on them would reject real ones."""
    sizes = rng.uniform(0, sensor.noise or 0, (len(data), 1, 1, 1))
    noisy = data.readings + sizes * rng.standard_normal(data.readings.shape, np.float32)
    return replace(data, readings=noisy.clip(*sensor.range) if sensor.range else noisy)
