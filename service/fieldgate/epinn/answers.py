"""An E-PINN's answers. `orjson.dumps`, with OPT_SERIALIZE_NUMPY, gives their JSON form."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fieldgate.decision import Decision

Array = NDArray[np.float64]


@dataclass
class Prediction:
    """One entry a point. The three uncertainties are standard deviations."""

    mean: Array
    sigma_p: Array  # of a fresh reading: the next two together
    aleatoric: Array  # of the sensor's noise
    epistemic: Array  # of the mean
    lower: Array  # the 95% band of a fresh reading
    upper: Array
    extrapolated: NDArray[np.bool_]


@dataclass
class Reading:
    decision: Decision
    expected: float
    z_score: float | None  # None where the reading is missing or infinite
    sigma_p: float
    detail: str | None


@dataclass
class Predictions:
    """The answer of a model of several solutions. Its unknown fields are among them."""

    solutions: dict[str, Prediction]


@dataclass
class Readings:
    """The readings of several solutions at one point."""

    decision: Decision  # the worst among the solutions that have a reading
    detail: str | None
    solutions: dict[str, Reading]
