"""Gradient matching: the unknowns under which curves through the readings meet the equations."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.problem.equations import Residual

DECADES = 10.0 ** np.arange(-20, 20.1, 0.25)
FINER = np.geomspace(0.6, 1 / 0.6, 41)
FLAT = 1.02  # losses within this factor of the least count as the same


@dataclass(frozen=True)
class Sample:
    """A residual at some points. Its constants are all the unknowns, as each field is level."""

    residual: Residual
    points: Array
    shares: Array  # of the domain, for which each point stands
    known: list[Array]  # the coordinates and the quantities
    measured: bool  # whether every solution in it has readings

    @cached_property
    def present(self) -> Any:
        return np.array([self.residual.expr.has(each) for each in self.residual.constants], bool)

    def homogeneous(self, free: Any) -> bool:
        symbols = np.array(self.residual.constants)[free]
        return all(term.has(*symbols) for term in self.residual.expr.as_ordered_terms())

    def linear(self, indices: list[int]) -> bool:
        symbols = [self.residual.constants[index] for index in indices]
        return not self.residual.expr.diff(symbols[-1]).has(*symbols)

    def evaluate(self, formula: Any, trials: Array) -> Array:
        """(result, trial, point)."""
        arguments = [*self.known, *trials.T[:, :, None]]
        return np.asarray(formula.stacked(arguments, (len(trials), len(self.points))))


def match(samples: list[Sample], values: Array, free: list[int], positive: Any) -> Array:
    """New values for the `free` unknowns. The order decides which of them count as linear."""
    tried: dict[frozenset[int], tuple[Array, float]] = {}
    for first in range(min(len(free), 3)):
        linear: list[int] = []
        for index in free[first:] + free[:first]:
            if all(sample.linear([*linear, index]) for sample in samples):
                linear.append(index)
        if frozenset(linear) not in tried:
            scanned = [index for index in free if index not in linear]
            tried[frozenset(linear)] = _scan(samples, values, linear, scanned, positive)
    return min(tried.values(), key=lambda found: found[1])[0]


def _scan(
    samples: list[Sample], values: Array, linear: list[int], scanned: list[int], positive: Any
) -> tuple[Array, float]:
    """Least squares for the unknowns in which the residuals are linear, and a scan for the rest."""
    kept = ~np.isin(range(len(values)), linear)
    norms = [np.linalg.norm(s.evaluate(s.residual.value, values[None] * kept)) for s in samples]

    def projected(trials: Array) -> tuple[Array, Array]:
        tables = []
        for sample, norm in zip(samples, norms, strict=True):
            rest = sample.evaluate(sample.residual.value, trials * kept)
            slopes = sample.evaluate(sample.residual.slopes, trials * kept)[-len(values) :]
            tables.append(np.r_[rest, slopes[linear]] / (norm if 0 < norm < np.inf else 1))
        table = np.concatenate(tables, axis=2).transpose(1, 2, 0)  # (trial, point, column)
        defined = np.isfinite((table**2).sum(axis=2, keepdims=True) * table.shape[1])
        rest, terms = np.split(np.where(defined, table, 0), [1], axis=2)
        sizes = np.linalg.norm(terms, axis=1, keepdims=True) + 1e-300
        best = -(np.linalg.pinv(terms / sizes) @ rest) / sizes.mT
        losses = np.linalg.norm(rest + terms @ best, axis=(1, 2))
        trials[:, linear] = np.where(best[..., 0], best[..., 0], trials[:, linear])
        usable = (defined.mean(axis=(1, 2)) > 0.8) & np.isfinite(losses)
        return np.where(positive, np.abs(trials), trials), np.where(usable, losses, np.inf)

    for index in scanned * min(len(scanned), 3):
        signs = (1,) if positive[index] else (1, -1)
        trials = np.tile(values, (len(DECADES) * len(signs), 1))
        trials[:, index] = np.outer(DECADES, signs).ravel()
        losses = projected(trials.copy())[1]
        # The loss is flat where a term vanishes or swamps the rest. Start at the edge of the flat.
        good = np.flatnonzero(losses <= FLAT * losses.min())
        low_flat = good[0] < len(signs)
        high_flat = good[-1] >= len(trials) - len(signs)
        if not (low_flat and high_flat):
            values = trials[good[-1] if low_flat else good[0] if high_flat else losses.argmin()]
            trials = np.tile(values, (len(FINER), 1))
            trials[:, index] *= FINER
            values = trials[projected(trials.copy())[1].argmin()]
    found, losses = projected(values[None].copy())
    return found[0], float(losses[0])
