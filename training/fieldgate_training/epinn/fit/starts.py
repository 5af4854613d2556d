"""Where fits start: smooth curves through the readings, and first values of the unknowns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, product
from typing import Any

import numpy as np
import sympy

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.fit.matching import Sample, match
from fieldgate_training.epinn.fit.smoothing import Curve, smooth
from fieldgate_training.epinn.problem.domain import middles
from fieldgate_training.epinn.problem.equations import Quantity, Residual
from fieldgate_training.epinn.problem.task import Task
from fieldgate_training.epinn.problem.unknowns import Unknowns

MATCHED_POINTS = 300
SCATTERS = (0.5, 1, 2, 0.05, 0.2)  # standard deviations of the random starts in turn, in decades


@dataclass(frozen=True)
class Start:
    unknowns: Unknowns
    curves: dict[tuple[int, int], Curve]  # by solution and run
    offsets: Array  # a typical value of each solution
    scales: Array  # and how much it varies
    detail: list[int]  # the cells that the curves need along each axis


class Starts:
    """Values are (unknown, run)."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.curves = {}
        for j, run in product(task.by_solution, range(task.run_count)):
            if (own := (task.which == j) & (task.runs == run) & ~task.spikes).any():
                self.curves[j, run] = smooth(
                    task.domain, task.points[own], task.values[own], task.rng
                )
        unknowns = task.equations.unknowns
        self.declared = np.array([name in task.problem.physics.unknowns for name in unknowns], bool)
        self.guessed = np.array([each.guess is not None for each in unknowns.values()], bool)
        self.low, self.high = np.reshape([each.bounds for each in unknowns.values()], (-1, 2)).T
        middle = np.where(self.low > 0, np.sqrt(self.low * self.high), (self.low + self.high) / 2)
        self.defaults = np.where(np.isfinite(middle), middle, 1.0)
        self.defaults[self.guessed] = [u.guess for u in unknowns.values() if u.guess is not None]
        self.constants = np.tile(
            self.defaults[: len(task.equations.constants), None], task.run_count
        )
        self.offsets = task.means.copy()
        self.scales = task.spreads.copy()
        self._residuals = [self._with_level_fields(each) for each in task.equations.residuals]
        self.samples = self._samples()
        if not task.measured.all():
            self._place_hidden(self._matched_in(self.samples[0], ~self.guessed))
            self.samples = self._samples()

    def __iter__(self) -> Iterator[Start]:
        """The guesses, what the curves suggest, values that balance the terms, and random ones."""
        first = self._matched(~self.guessed)
        yield self.at(first)
        if not len(first):
            return
        balanced = np.where(self.guessed, self.defaults, self._effects(self.defaults))
        balanced = np.where((self.low < balanced) & (balanced < self.high), balanced, self.defaults)
        balanced = np.where(self.declared, balanced, first.T).T
        second = self._matched(np.ones_like(self.guessed)) if self.guessed.any() else balanced
        yield self.at(second)
        yield self.at(balanced)
        for centre, decades in zip(cycle((first, balanced, first, second)), cycle(SCATTERS)):
            yield self.at(self._scattered(centre, decades))

    def at(self, values: Array) -> Start:
        unknowns = Unknowns(self.task.equations, values, self._effects(np.median(values, axis=1)))
        return Start(unknowns, self.curves, self.offsets, self.scales, self._detail)

    def _effects(self, values: Array) -> Array:
        """How far each unknown must move for its term to be as large as the others."""
        effects = np.zeros(len(values))
        for sample in (each for by_run in self.samples for each in by_run):
            slopes = sample.evaluate(sample.residual.slopes, values[None])[:, 0]
            quantities = sample.known[self.task.domain.dimensions :]
            sizes = self.task.term_sizes(
                sample.residual, sample.points, quantities, slopes, self.scales
            )
            relative = np.nan_to_num(slopes[len(quantities) :] / sizes, posinf=0, neginf=0)
            effects = np.fmax(effects, np.abs(relative) @ sample.shares)
        return np.where(effects > 0, 1 / effects, np.maximum(np.abs(values), 1))

    @cached_property
    def _detail(self) -> list[int]:
        """Share the curves' degrees of freedom among the axes, by how much they bend along each."""
        detail = np.zeros(self.task.domain.dimensions)
        for curve in self.curves.values():
            table = curve.coefficients.reshape(curve.space.shape)
            slopes = np.array([np.diff(table, axis=a).std() * n for a, n in enumerate(table.shape)])
            shares = slopes * (curve.freedom / slopes.prod()) ** (1 / len(detail))
            detail = np.fmax(detail, np.minimum(shares, table.shape))
        return [int(each) for each in detail]

    def _scattered(self, centre: Array, decades: float) -> Array:
        rng = self.task.rng
        flipped = (self.low < 0) & ~self.guessed & (rng.random(len(centre)) < 0.25)
        factors = np.where(flipped, -1, 1) * 10 ** (decades * rng.normal(size=len(centre)))
        values = np.where(self.declared, np.where(centre, centre, 1).T * factors, centre.T)
        anywhere = self.low + (self.high - self.low) * rng.random(len(centre))
        return np.where((self.low < values) & (values < self.high), values, anywhere).T

    def _matched(self, free: Any) -> Array:
        return np.transpose([self._matched_in(each, free) for each in self.samples])

    def _matched_in(self, samples: list[Sample], free: Any) -> Array:
        """Each unknown comes from the first group of residuals that holds it."""
        values = self.defaults
        count = len(self.task.equations.equations)
        seen = [each for each in samples[:count] if each.measured]
        conditions = sorted(samples[count:], key=lambda each: not each.measured)
        groups = [seen, *([each] for each in conditions), samples[:count]]
        # Equations with an unknown in every term give only ratios, so the conditions go first.
        if any(each.homogeneous(free) for each in seen):
            groups = [*groups[1:-1], seen, groups[-1]]
        for group in groups:
            present = free & np.any([each.present for each in group], axis=0)
            if present.any():
                values = match(group, values, np.flatnonzero(present).tolist(), self.low >= 0)
                free = free & ~present
        # A positive unknown that starts where its term vanishes would never leave.
        effects = self._effects(values)
        values = np.where((self.low == 0) & (np.abs(values) < 1e-9 * effects), effects, values)
        return np.where((self.low < values) & (values < self.high), values, self.defaults)

    def _with_level_fields(self, residual: Residual) -> Residual:
        """The residual with one more constant in place of each field."""
        fields = self.task.equations.fields
        levels = {name: sympy.Symbol(f"level{n}", real=True) for n, name in enumerate(fields)}
        changes = {}
        for quantity, symbol in residual.quantities.items():
            if field := fields.get(quantity.name):
                level = (
                    sympy.log(levels[quantity.name]) if field.positive else levels[quantity.name]
                )
                changes[symbol] = sympy.S.Zero if any(quantity.orders) or field.range else level
        constants = [*residual.constants, *levels.values()]
        return replace(residual, expr=residual.expr.xreplace(changes), constants=constants)

    def _place_hidden(self, values: Array) -> None:
        """A hidden solution starts level, at the value that a condition gives it."""
        names = self.task.equations.solutions
        for sample in self.samples[0][len(names) :][: len(self.task.equations.system.conditions)]:
            residual = sample.residual
            own = [q for q in residual.quantities if q.name in names]
            if len(own) == 1 and not any(own[0].orders):
                solution = names.index(own[0].name)
                value = sample.evaluate(residual.value, values[None])[0]
                slopes = sample.evaluate(residual.slopes, values[None])
                level = (
                    self.offsets[solution] - value / slopes[list(residual.quantities).index(own[0])]
                )
                size = np.abs(level).max()
                if (
                    not self.task.measured[solution]
                    and 1e-12 * self.scales[solution] < size < np.inf
                ):
                    self.offsets[solution] = level.mean()
                    self.scales[solution] = size

    def _samples(self) -> list[list[Sample]]:
        runs = range(self.task.run_count)
        return [[self._sample(residual, run) for residual in self._residuals] for run in runs]

    def _sample(self, residual: Residual, run: int) -> Sample:
        """At readings, as the curves are best known there, and wherever a term is narrow."""
        task = self.task
        names = task.equations.solutions
        points = task.rng.permutation(task.points[task.runs == run])[:MATCHED_POINTS]
        if not len(points):
            points = task.rng.uniform(-1, 1, (MATCHED_POINTS, task.domain.dimensions))
        shares = np.full(len(points), 1 / len(points))
        for axis, features in enumerate(task.features(self.constants)):
            breaks = features.breaks[:MATCHED_POINTS]
            more = np.resize(points, (len(breaks[1:]), points.shape[1]))
            more[:, axis] = middles(breaks)
            points = np.r_[points, more]
            shares = np.r_[shares, np.diff(breaks) / 2]
        for number, place in enumerate(residual.places):
            points[number :: len(residual.places), list(place)] = list(place.values())
        values = [self._value(quantity, points, run) for quantity in residual.quantities]
        own = [names.index(q.name) for q in residual.quantities if q.name in names]
        known = [*task.domain.outward(points).T, *values]
        return Sample(residual, points, shares, known, bool(task.measured[own].all()))

    def _value(self, quantity: Quantity, points: Array, run: int) -> Array:
        names = self.task.equations.solutions
        if quantity.name in self.task.inputs:
            return self.task.input_at(quantity, points, run)
        solution = names.index(quantity.name) if quantity.name in names else -1
        if curve := self.curves.get((solution, run)):
            return curve.at(points, quantity.orders)
        level = solution >= 0 and not any(quantity.orders)
        return np.full(len(points), self.offsets[solution] if level else 0.0)
