"""Whether the served solution meets the equations as they were written.

This shares neither the fits' reading of an equation nor their points. No derivative is expanded:
each is a difference across a cell of a dense grid, so what a jump contributes is never lost. The
terms are then integrated against smooth bumps, which is the equation's weak form.
"""

from collections.abc import Sequence
from copy import copy
from functools import cache
from typing import Any

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.export.table import Table
from fieldgate_training.epinn.problem.domain import apply_along, middles, points_of, subdivide
from fieldgate_training.epinn.problem.equations import Place
from fieldgate_training.epinn.problem.formula import Formula
from fieldgate_training.epinn.problem.task import Task
from fieldgate_training.equations import Expr

EVEN_POINTS = (20_000, 100, 12)  # along each axis, by the number of coordinates
BUMPS = 8  # along each axis
WAVE = 1e-3  # of each solution's size, by which it is changed to see how the terms respond
QUADRATURE_ERROR = 0.01  # of the terms
STENCIL = 1e-6  # the step of the differences at a single point
LADDER = np.sinh(np.arange(-8, 9)) * STENCIL  # of distances around a root
MISSED = 0.01  # of the terms' usual size: the residual's integral over such a ladder
UNMET = 0.2  # of the terms at a single point

Staggered = tuple[bool, ...]  # along each axis: at the middles of the cells, or at their ends


def imbalances(task: Task, table: Table, constants: Array, sizes: Array) -> dict[str, float]:
    """By key: the error of the solutions, in their sizes, that would explain what is left over."""
    system = task.equations.system
    pairs = zip((*system.equations, *system.conditions), task.equations.residuals, strict=False)
    grids = cache(lambda place: _Grid(task, table, dict(place), constants, sizes))
    return {
        written.key: max(grids(tuple(p.items())).imbalance(written.residual) for p in each.places)
        for written, each in pairs
    }


def stepped_over(task: Task, table: Table, constants: Array, sizes: Array) -> list[str]:
    """The keys of the ordinary equations that fail where a function of a solution is narrow.

    Such a term, as the latent heat in exp(−((T − 50)/w)²), lies where a part of it changes sign.
    """
    if task.domain.dimensions > 1:
        return []
    grid = _Grid(task, table, {}, constants, sizes)
    return [each.key for each in task.equations.system.equations if grid.steps_over(each.residual)]


class _Grid:
    def __init__(
        self, task: Task, table: Table, place: Place, constants: Array, sizes: Array
    ) -> None:
        self._task = task
        self._table = table
        self._place = place
        self._sizes = sizes
        language = task.equations.language
        self._axes = list(language.coordinates)
        shape = (-1, *[1] * len(self._axes))
        pairs = zip(task.equations.constant_names, constants, strict=True)
        self._constants = {language.symbols.get(name): own.reshape(shape) for name, own in pairs}
        self._ends = []
        for axis, breaks in enumerate(table.breaks):
            step = np.diff(breaks).min() / 1000
            even = np.linspace(-1, 1, EVEN_POINTS[len(self._axes) - 1])
            own = subdivide(breaks, 32 >> len(self._axes) * 3 // 2)
            apart = (
                np.abs(even - own[np.minimum(own.searchsorted(even - step), len(own) - 1)]) > step
            )
            ends = np.union1d(np.r_[own, step - 1, 1 - step], even[apart])
            self._ends.append(place[axis] + step * np.arange(-1, 2) if axis in place else ends)
        self._solutions = cache(self._solutions_at)

    def imbalance(self, residual: Expr) -> float:
        terms = sympy.Add.make_args(_distributed(residual))
        plain, changed = (
            np.array([self._weak(term, wave) for term in terms]) for wave in (0, WAVE)
        )
        left = np.abs(plain.sum(axis=0)) - QUADRATURE_ERROR * np.abs(plain).sum(axis=0)
        # A bump averages about a third of the wave's height, along each axis.
        response = (
            np.abs(changed - plain).sum(axis=0) / WAVE * 3 ** (len(self._axes) - len(self._place))
        )
        return float(np.max(left / (response + 1e-300), where=response > 0, initial=0))

    def steps_over(self, residual: Expr) -> bool:
        (at,) = self._ends
        terms = sympy.Add.make_args(_distributed(residual))
        rates = residual.atoms(sympy.Derivative)
        for part in _inner_parts(residual, self._task.outputs):
            values = self._value(part, (False,), 0)
            runs, cells = np.nonzero(np.diff(values > 0) & np.isfinite(np.diff(values)))
            if not len(cells):
                continue
            roots = at[cells] - np.diff(at)[cells] * (values[:, :-1] / np.diff(values))[runs, cells]
            near = self._around(terms, runs, roots)
            left = np.nan_to_num(near.sum(axis=0))
            usual = sum(np.nanmean(np.abs(self._pointwise(term, at))) for term in terms)
            if (np.abs(left @ np.gradient(LADDER)) > MISSED * usual).any():
                return True
            # A rate that dips to zero leaves a small integral, yet should have stalled the
            # solution. The table also rounds a kink off, but there the rate does change.
            unmet = np.nan_to_num(np.abs(left) / (np.abs(near).sum(axis=0) + UNMET * usual)).max(1)
            if rates:
                slopes = self._around(list(rates), runs, roots)
                high, low = np.fmax.reduce(slopes, 2), np.fmin.reduce(slopes, 2)
                change = ((high - low) / (abs(high) + abs(low) + 1e-300)).max(axis=0)
                if ((unmet > UNMET) & (change < unmet / 20)).any():
                    return True
        return False

    def _around(self, terms: Sequence[Expr], runs: Any, roots: Array) -> Array:
        """(term, root, place on the ladder), with NaN outside the domain and across two cells."""
        stencils = (roots[:, None] + LADDER)[..., None] + STENCIL * np.arange(-1, 2)
        found = [self._pointwise(term, stencils.ravel()) for term in terms]
        own = [each.reshape(-1, *stencils.shape)[runs, range(len(runs)), :, 1] for each in found]
        smooth = np.ptp(self._table.breaks[0].searchsorted(stencils), axis=2) == 0
        return np.where(smooth & (np.abs(stencils) <= 1).all(axis=2), own, np.nan)

    def _pointwise(self, term: Expr, at: Array) -> Array:
        """(run, point), in one coordinate."""
        other = copy(self)
        other._ends = [at]
        other._solutions = cache(other._solutions_at)
        return np.broadcast_to(other._value(term, (False,), 0), (self._task.run_count, len(at)))

    def _weak(self, term: Expr, wave: float) -> Array:
        """A term's integral against each bump, as (run, *bumps)."""
        staggered = tuple(_depth(term, x) != 2 for x in self._axes)
        grid = self._grid(staggered)
        shape = self._task.run_count, *map(len, grid)
        values = np.broadcast_to(self._value(term, staggered, wave), shape)
        values = np.nan_to_num(values, posinf=0, neginf=0)
        # Where conditions clash at the edge of a plane, nothing balances, so that is left out.
        centres = np.linspace(-1, 1, BUMPS + 1)[slice(None) if len(grid) == 1 else slice(1, -1)]
        for axis, at in enumerate(grid):
            bumps = (
                np.cos(np.pi / 2 * np.minimum(np.abs(at - centres[:, None]) * BUMPS / 2, 1)) ** 2
            )
            widths = self._widths(axis, staggered[axis])
            weights = widths[None] / widths.sum() if axis in self._place else bumps * widths
            values = apply_along(weights, values, axis + 1)
        places = [np.zeros(1) + self._place.get(a, centres) for a in range(len(grid))]
        return np.asarray(
            values * ~self._task.hole(points_of(places), 4.0).reshape(values.shape[1:])
        )

    def _value(self, expr: Expr, staggered: Staggered, wave: float) -> Any:
        """(run, *grid), or something that broadcasts to it."""
        if expr.is_Derivative:
            *rest, x = expr.variables
            axis = self._axes.index(x)
            other = tuple(each != (a == axis) for a, each in enumerate(staggered))
            inner = self._value(
                sympy.Derivative(expr.expr, *rest) if rest else expr.expr, other, wave
            )
            steps = np.diff(self._coordinate(axis, other), axis=axis + 1)
            slopes = np.diff(inner + 0 * self._coordinate(axis, other), axis=axis + 1) / steps
            return np.pad(
                slopes, [(other[axis] * (a == axis + 1),) * 2 for a in range(slopes.ndim)]
            )
        if isinstance(expr, AppliedUndef) and expr.name in self._task.inputs:
            signals = self._task.inputs[expr.name]
            return np.concatenate(
                [each(self._coordinate(each.axis, staggered)) for each in signals]
            )
        if isinstance(expr, AppliedUndef):
            return self._solutions(staggered, wave)[self._task.outputs.index(expr.name)]
        if expr in self._axes:
            return self._coordinate(self._axes.index(expr), staggered)
        if expr.is_Symbol:
            return self._constants[expr]
        parts = [] if expr.is_number else list(dict.fromkeys(expr.args))
        return Formula([expr], parts)([self._value(part, staggered, wave) for part in parts])[0]

    def _solutions_at(self, staggered: Staggered, wave: float) -> Array:
        grid = self._grid(staggered)
        if not wave:
            return self._table.on_grid(grid)
        shape = np.prod(
            np.meshgrid(*(np.cos(np.pi * (BUMPS / 2 * at + 0.25)) for at in grid), indexing="ij"),
            axis=0,
        )
        return np.asarray(
            self._solutions(staggered, 0) + np.multiply.outer(wave * self._sizes, shape[None])
        )

    def _grid(self, staggered: Staggered) -> list[Array]:
        return [
            middles(own) if each else own for own, each in zip(self._ends, staggered, strict=True)
        ]

    def _coordinate(self, axis: int, staggered: Staggered) -> Array:
        along = self._task.domain.along(axis, self._grid(staggered)[axis])
        return np.reshape(along, [1, *(-1 if a == axis else 1 for a in range(len(staggered)))])

    def _widths(self, axis: int, at_middles: bool) -> Array:
        ends = self._ends[axis]
        return np.diff(ends) if at_middles else np.pad(np.diff(middles(ends)), 1)


def _distributed(expr: Expr) -> Expr:
    """The same as a sum of products, with the derivatives left whole."""
    whole = {each: sympy.Dummy() for each in expr.atoms(sympy.Derivative)}
    return sympy.expand_mul(expr.xreplace(whole), deep=False).xreplace(
        {v: k for k, v in whole.items()}
    )


def _inner_parts(residual: Expr, solutions: list[str]) -> set[Expr]:
    """The solutions, and the sums that hold one, inside a function or a denominator."""

    def varies(expr: Expr) -> bool:
        return any(each.name in solutions for each in expr.atoms(AppliedUndef))

    outer = residual.atoms(sympy.Function) - residual.atoms(AppliedUndef)
    outer |= {each for each in residual.atoms(sympy.Pow) if not each.exp.is_positive}
    parts = set().union(*(each.atoms(sympy.Add, AppliedUndef) for each in outer))
    return set(filter(varies, parts))


def _depth(expr: Expr, x: Expr) -> int:
    """Of the derivatives by x, one inside another."""
    if expr.is_Derivative:
        return int(expr.variables.count(x)) + _depth(expr.expr, x)
    return max((_depth(part, x) for part in expr.args), default=0)
