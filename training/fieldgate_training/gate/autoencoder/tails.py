"""How large a measure gets on clean fields."""

from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor

from fieldgate.gate.calibration import gross_outliers
from fieldgate_training.gate.data.splits import autocorrelation_time

TAIL = 0.002  # the share of clean fields in which one term passes 1
WIDEST_TAIL = 0.25  # where there are too few independent fields to show that
LEAST_WIDTH = 0.1  # between a term's median and its tail, in natural logarithms
MOST_WIDENING = 2.5  # of that distance, for a term that changes slowly


def tail(values: Tensor, classes: Tensor | None = None) -> Tensor:
    """Each column's high quantile, or for few rows, the highest that they can show.

    Faults that passed the first screening are left out, or they would set the scale. Each
    class is screened on its own, so that a rare one is not taken for a fault.
    """
    rows = values.cpu().numpy()
    kinds = np.zeros(len(values)) if classes is None else classes.cpu().numpy()
    gross = np.zeros(rows.shape, bool)
    for kind in np.unique(kinds):
        gross[kinds == kind] = gross_outliers(rows[kinds == kind], LEAST_WIDTH)
    level = 1 - min(max(TAIL, 2 / len(values)), WIDEST_TAIL)
    return values.new_tensor(np.nanquantile(np.where(gross, np.nan, rows), level, axis=0))


def unseen_tail(values: Tensor, classes: Tensor | None) -> Tensor:
    """For each column of a recording, how much further its tail lies than the recording shows.

    A term that changes slowly takes few independent values, whose largest is a low quantile. The
    factor is that between the two quantiles of a normal distribution.
    """
    kinds, quantile = None if classes is None else classes.cpu().numpy(), NormalDist().inv_cdf
    factors = []
    for series in values.cpu().numpy().T:
        shown = min(autocorrelation_time(series[:, None], kinds) / len(series), WIDEST_TAIL)
        factors.append(quantile(1 - 1 / len(series)) / quantile(1 - shown))
    return torch.tensor(factors).clamp(1, MOST_WIDENING)
