"""The mark of a reading that its source has withdrawn, as with "unavailable" or a bad quality.

A plain NaN says only that nothing was sent, so a sensor that reports on change keeps its value.
The mark is a NaN too, with a payload of its own, as in Prometheus. It survives copying.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_BITS = np.uint64(0x7FF8_0000_0000_0002)
STALE = float(_BITS.view(np.float64))


def is_stale(readings: NDArray[np.float64]) -> NDArray[Any]:
    stale: NDArray[Any] = readings.view(np.uint64) == _BITS
    return stale


def carried_forward(readings: NDArray[Any], unsent: NDArray[Any], earlier: Any) -> NDArray[Any]:
    """In place of each reading that was not sent, the one before. `earlier` is the frame before."""
    sent = np.arange(1, len(readings) + 1)[:, None] * ~unsent
    return np.take_along_axis(np.vstack([earlier, readings]), np.maximum.accumulate(sent), 0)
