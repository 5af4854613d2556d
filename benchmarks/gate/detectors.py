"""Two classical detectors, each calibrated as the gate is."""

import numpy as np
from numpy.typing import NDArray

from fieldgate.gate.calibration import physics_threshold

Fields = NDArray[np.floating]


class Detector:
    """A weighted sum of squares along the principal axes of the clean fields."""

    def __init__(self, train: Fields, calibration: Fields, components: int | None) -> None:
        """The PCA residual beyond `components`, or with None, the Mahalanobis distance."""
        flat = train.reshape(len(train), -1).astype(np.float64)
        self._mean = flat.mean(0)
        variances, axes = np.linalg.eigh(np.cov(flat.T))
        self._axes = axes / np.sqrt(variances) if components is None else axes[:, :-components]
        self._threshold, _ = physics_threshold(self._score(calibration), 0.01)

    def rejected(self, fields: Fields) -> float:
        return float((self._score(fields) > self._threshold).mean())

    def _score(self, fields: Fields) -> Fields:
        centred = fields.reshape(len(fields), -1) - self._mean
        return np.log(np.linalg.norm(centred @ self._axes, axis=1))
