"""Measured inputs, such as a pump's voltage, and what they do between two rows."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fieldgate.epinn.answers import Array

# True: a row's value lasts until the next row. "before": it has lasted since the row before, as
# with an average that is logged at the end of its interval. False: a line joins the two.
Hold = bool | Literal["before"]


@dataclass(frozen=True)
class Signal:
    """One input of one experiment. It stays constant before its first row and after its last."""

    axis: int
    at: Array  # in the user's units, rising
    values: Array
    hold: Hold = False

    def __call__(self, at: Any, order: int = 0) -> Any:
        if order:
            return self._slopes[np.searchsorted(self.at, at)] * (order == 1)
        if self.hold:
            return self.values[np.searchsorted(self._steps, at)]
        return np.interp(at, self.at, self.values)

    @property
    def changes(self) -> Array:
        """Where it jumps or bends."""
        if self.hold:
            return np.asarray(self._steps[np.diff(self.values) != 0])
        bends = np.abs(np.diff(self._slopes))
        return np.asarray(self.at[bends > 1e-9 * np.abs(self._slopes).max()])

    @property
    def _slopes(self) -> Array:
        return np.asarray(np.r_[0, np.diff(self.values) / np.diff(self.at), 0])

    @property
    def _steps(self) -> Array:
        """Just beside the rows, so that rounding never gives a row its neighbour's value."""
        aside = 1e-10 * np.ptp(self.at) + 8 * np.spacing(np.abs(self.at).max())
        return np.asarray(self.at[:-1] + aside if self.hold == "before" else self.at[1:] - aside)
