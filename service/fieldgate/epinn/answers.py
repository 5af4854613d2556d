"""An E-PINN's answers. `orjson.dumps`, with OPT_SERIALIZE_NUMPY, gives their JSON form."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fieldgate.decision import Decision
from fieldgate.gate.verdict import Verdict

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


@dataclass
class Expected:
    """A solution in a stream, predicted before the frame's own readings were seen."""

    mean: float | None  # None where there is no prediction
    sigma_p: float | None  # of a new reading, or for a hidden solution, of its true value


@dataclass
class LiveVerdict(Verdict):
    """A gate's verdict, with no label. Its score is the largest error, in units of σ_p."""

    solutions: dict[str, Expected] = field(default_factory=dict)
