"""The vector that a fit moves: the unknown constants, then the coefficients of each field."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.problem.equations import Equations
from fieldgate_training.epinn.problem.splines import Space, Sparse
from fieldgate_training.epinn.schema import Unknown

# These only keep an undetermined unknown finite: the standard deviation of a logarithm, and of any
# other entry as a multiple of its size.
LOG_PRIOR = 30.0
LINEAR_PRIOR = 1e3


def latent(unknown: Unknown, value: Any) -> Any:
    """The inverse of `bounded`."""
    if unknown.range:
        low, high = unknown.bounds
        return np.arctanh(np.clip(2 * (value - low) / (high - low) - 1, -0.95, 0.95))
    return np.log(value) if unknown.positive else value


@dataclass(frozen=True)
class Field:
    declared: Unknown
    space: Space
    entries: slice
    unit: float  # of the spline, for each unit of an entry


class Unknowns:
    """An entry is a positive constant's logarithm, or any other value over its unit.

    `index` gives the entry of each (constant, run), and `owners` the constant of each entry.
    """

    def __init__(self, equations: Equations, values: Array, effects: Array) -> None:
        """`values` is a first one for each (unknown, run). `effects` says how far each unknown
        must move for its term to be as large as the other terms."""
        declared = list(equations.unknowns.values())[: len(equations.constants)]
        runs = values.shape[1]
        counts = np.array([runs if each.per_group else 1 for each in declared], int)
        self.owners = np.repeat(np.arange(len(declared)), counts)
        self.index = (counts.cumsum() - counts)[:, None] + np.arange(runs) % counts[:, None]
        self.count = len(self.owners)
        own = [declared[owner] for owner in self.owners]
        first = np.array(
            [np.median(values[: len(counts)][self.index == k]) for k in range(len(own))]
        )
        low, high = np.reshape([each.bounds for each in own], (-1, 2)).T
        self.log = np.array([each.positive or each.bounds[0] > 0 for each in own], bool)
        guessed = np.array([bool(each.guess) for each in own], bool) & (first != 0)
        effect = effects[self.owners]
        unit = np.where(guessed, np.abs(first), np.maximum(np.abs(first), effect))
        self.unit = np.minimum(unit, high - low)
        self._reach = np.maximum(effect / self.unit, 1)

        entries = [self.entries(np.clip(first, low, high))]
        self.fields: dict[str, Field] = {}
        for number, (name, unknown) in enumerate(equations.fields.items(), len(declared)):
            cells = dict.fromkeys(equations.varies[name], unknown.cells_along)
            space = Space.even(equations.domain, cells, degree=5)
            value = np.median(values[number])
            scale = 1.0 if unknown.positive or unknown.range else max(abs(value), effects[number])
            at = sum(map(len, entries))
            self.fields[name] = Field(unknown, space, slice(at, at + space.size), scale)
            entries.append(np.full(space.size, latent(unknown, value) / scale))
        self.start: Array = np.concatenate(entries)
        unbounded = np.full(len(self.start) - self.count, np.inf)
        self.low = np.r_[self.entries(low), -unbounded]
        self.high = np.r_[self.entries(high), unbounded]

    def entries(self, values: Array) -> Array:
        """The inverse of `values`."""
        return np.where(self.log, np.log(np.maximum(values, 0)), values / self.unit)

    def values(self, vectors: Array) -> Array:
        """The constants' entries in the user's units, from one vector or from columns of them."""
        entries = vectors[: self.count].T
        return np.asarray(np.where(self.log, np.exp(entries * self.log), entries * self.unit).T)

    def constants(self, vectors: Array) -> Array:
        """The same as (constant, run, *columns)."""
        return np.asarray(self.values(vectors)[self.index])

    def slopes(self, vector: Array) -> Array:
        return np.where(self.log, self.values(vector), self.unit)

    def sizes(self, vector: Array) -> Array:
        """For each entry, a change that is large."""
        constants = np.where(self.log, 1.0, np.maximum(np.abs(vector[: self.count]), self._reach))
        return np.append(constants, np.ones(len(vector) - self.count))

    def ridge(self, vector: Array) -> Array:
        widths = LINEAR_PRIOR * self.sizes(vector)
        widths[: self.count][self.log] = LOG_PRIOR
        return np.asarray(widths**-2.0)

    def roughness(self, offset: int = 0) -> dict[str, Sparse]:
        """Each field's quadratic form, for a vector that has `offset` other entries first."""
        size = offset + len(self.start)
        return {
            name: embed(field.space.roughness, offset + np.r_[field.entries], size)
            for name, field in self.fields.items()
        }


def embed(form: Sparse, entries: Any, size: int) -> Sparse:
    """A quadratic form in some entries, as one in the whole vector."""
    form = form.tocoo()
    return sparse.csr_array((form.data, (entries[form.row], entries[form.col])), (size, size))
