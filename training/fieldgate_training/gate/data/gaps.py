"""Gaps in training fields. A poor guess would teach stage 1 that readings may be that far off."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.ndimage import uniform_filter

from fieldgate.gate.gaussian import Gaussian
from fieldgate_training.gate.autoencoder.linear import LinearModel
from fieldgate_training.gate.data.dataset import Array
from fieldgate_training.gate.data.sampling import FEW_READINGS, FITTED_FIELDS, chunks_of, sample_of

REFILLS = 4  # rounds of filling the gaps and fitting again


@dataclass(frozen=True)
class Filling:
    """Gives each gap what the other sensors imply, and an absent sensor its neighbours' mean."""

    typical: Array
    absent: Array
    model: LinearModel | None = None  # of departures from the typical field
    gaussian: Gaussian | None = None  # the same

    @classmethod
    def rough(cls, readings: Array) -> Self:
        """By the neighbours alone, which no faulty field can mislead."""
        sample = readings[sample_of(readings, FEW_READINGS)]
        with warnings.catch_warnings(action="ignore"):  # a sensor may be absent throughout
            typical = np.nanmedian(sample, 0).astype(np.float64)
        typical = _spread_into_gaps(np.where(np.isinf(typical), np.nan, typical)[None])[0]
        return cls(typical, absent_sensors(readings))

    @classmethod
    def learned(cls, readings: Array) -> Self:
        """A linear model fills the gaps, and is then fitted again to the better fields."""
        sample = readings[sample_of(readings, FEW_READINGS, FITTED_FIELDS)]
        filling = cls.rough(readings)
        for _ in range(REFILLS if filling.gaps(sample).any() else 1):
            model = LinearModel(filling.departures(sample))
            filling = cls(filling.typical, filling.absent, model, model.gaussian())
        return filling

    def gaps(self, readings: Array) -> Array:
        gaps: Array = np.isnan(readings) & ~self.absent
        return gaps

    def departures(self, readings: Array) -> torch.Tensor:
        return torch.from_numpy(
            np.subtract(self(readings), self.typical, np.empty(readings.shape, "f4"))
        )

    def __call__(self, readings: Array) -> Array:
        gappy = np.asarray(np.isnan(readings).any((1, 2, 3)))
        if not gappy.any():
            return readings
        filled = readings.copy()
        for part in chunks_of(readings, gappy):
            filled[part] = self.typical + self._guess(readings[part])
        return filled

    def _guess(self, readings: Array) -> Array:
        guess: Array = np.nan_to_num(_spread_into_gaps(readings - self.typical))
        if self.gaussian:
            flat = guess.reshape(len(guess), -1)
            gaps = self.gaps(readings).reshape(len(guess), -1)
            flat[gaps] = self.gaussian.filled(flat.astype(np.float32), gaps)[gaps]
        return guess


def absent_sensors(readings: Array) -> Array:
    """Places on the grid that hold no sensor: they are missing from most fields."""
    absent: Array = np.isnan(readings).mean(0) > 0.5
    return absent


def _spread_into_gaps(fields: Array) -> Array:
    for _ in range(max(fields.shape[-2:])):
        if not (gaps := np.isnan(fields)).any():
            break
        weight = _smooth((~gaps).astype(np.float64))
        guess = _smooth(np.nan_to_num(fields)) / np.where(weight > 0.01, weight, np.nan)
        fields = np.where(gaps, guess, fields)
    return fields


def _smooth(fields: Array) -> Array:
    smooth: Array = uniform_filter(fields, 3, mode="nearest", axes=(-2, -1))
    return smooth
