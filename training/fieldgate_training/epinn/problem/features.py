"""Where the known terms of the equations jump, or change too fast for an even mesh to see.

However narrow a dose or a layer is, it lies at a root or an extreme of one of the parts of its
formula, as exp(−((t − 30)/w)²) does at the root of t − 30. So every part is searched for those.
"""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import sympy

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.problem.domain import BESIDE, halved, middles, points_of
from fieldgate_training.epinn.problem.equations import Equations
from fieldgate_training.epinn.problem.formula import Formula
from fieldgate_training.equations import Expr

SWITCHES = (sympy.sign, sympy.Heaviside, sympy.DiracDelta, sympy.Abs, sympy.Max, sympy.Min)
EVEN = np.linspace(-1, 1, 2001)
LADDER = np.outer([-1, 1], 0.5 ** np.arange(10, 36)).ravel()  # of distances around each place
MOST_LINES = 6  # through such places, along which the other axes are searched
# A cell and its two neighbours may hold this share of a part's range: a step fits, a pulse not.
MOST_CHANGE = 0.9
EVEN_CELLS = 32  # cells that are no finer than these are left to each method's own refinement


class Features(NamedTuple):
    """Scaled places along one axis."""

    edges: Array  # where a term jumps or has a kink
    details: Array  # the breaks of a mesh that resolves the narrow terms
    too_fine: bool = False  # whether a term is narrower than any method can follow

    @property
    def breaks(self) -> Array:
        return np.union1d(self.edges, self.details)


class FeatureFinder:
    def __init__(self, equations: Equations) -> None:
        self._domain = equations.domain
        self._coordinates = equations.coordinates
        arguments = [*equations.coordinates, *equations.constants]
        parts = {p for each in equations.residuals for p in sympy.preorder_traversal(each.expr)}
        switches = {a for part in parts if isinstance(part, SWITCHES) for a in _switches(part)}
        known = {part for part in parts | switches if part.free_symbols <= set(arguments)}
        self._formulas = {part: Formula([part], arguments) for part in known if self._axes(part)}
        self._switches = {part for part in switches & known if len(self._axes(part)) == 1}
        self.moves = any(part.has(*equations.constants) for part in self._formulas)
        self._found: list[Features] = []

    def __call__(self, constants: Array) -> list[Features]:
        """Along each axis, for all the columns of constants together."""
        if self.moves or not self._found:
            constants = np.unique(constants, axis=1)[:, : None if self.moves else 1]
            axes = range(self._domain.dimensions)
            places = [self._places(axis, [], constants) for axis in axes]
            few = [np.r_[each[:: len(each) // MOST_LINES + 1], -0.62, 0.23] for each in places]
            self._found = [self._features(axis, few, constants) for axis in axes]
        return self._found

    def _features(self, axis: int, across: list[Array], constants: Array) -> Features:
        places = self._places(axis, across, constants)
        at = np.union1d(EVEN, np.clip(places[:, None] + np.append(LADDER, 0), -1, 1))
        edges = [np.empty(0)]
        changes = [np.zeros((1, len(at)))]
        for part, lines in self._searched(axis, across, constants):
            values = self._values(part, axis, at, lines)
            if part in self._switches:
                edges.append(self._roots(part, axis, at, values, lines))
            steps = [each.args[0] for each in part.atoms(sympy.sign, sympy.Heaviside)]
            if np.isfinite(values).all() and not self._switches & set(steps):
                size = np.ptp(values) + 1e-9 * np.abs(values).max() + 1e-300
                change = np.abs(np.diff(values, prepend=values[:, :1])).cumsum(axis=1) / size
                changes.append(change * (0.6 if steps else 1))
        found = np.unique(np.concatenate(edges))
        distinct = (np.diff(found, append=1) > 4 * BESIDE) & (found > -1 + 4 * BESIDE)
        details = _resolving(at, np.concatenate(changes))
        rounding = 1e-13 + 4 * np.spacing(self._domain.centre[axis]) / self._domain.half[axis]
        gaps = np.r_[np.diff(found), np.diff(details[np.abs(details) < 0.999])]
        return Features(found[distinct], details, ((gaps > rounding) & (gaps < 2e-9)).any())

    def _searched(
        self, axis: int, across: list[Array], constants: Array
    ) -> list[tuple[Expr, Array]]:
        """The parts that vary along an axis, each with rows of its other arguments."""
        found = []
        for part in self._formulas:
            axes = self._axes(part)
            if axis in axes and (across or len(axes) == 1):
                others = set(axes) - {axis}
                grid = [
                    across[a] if a in others else EVEN[:1] for a in range(len(self._coordinates))
                ]
                points = self._domain.outward(points_of(grid))
                repeated = np.repeat(points, constants.shape[1], axis=0)
                found.append((part, np.c_[repeated, np.tile(constants.T, (len(points), 1))]))
        return found

    def _places(self, axis: int, across: list[Array], constants: Array) -> Array:
        """The ends, and where the size of any part is least or greatest."""
        places = [np.array([-1.0, 1.0])]
        for part, lines in self._searched(axis, across, constants):
            sizes = np.abs(self._values(part, axis, EVEN, lines))
            slopes = np.sign(np.diff(sizes, axis=1))
            line, cell = np.nonzero(
                (slopes[:, 1:] != slopes[:, :-1]) & (np.abs(slopes[:, :-1]) > 0)
            )
            at = EVEN[cell + 1]
            reach = EVEN[1] - EVEN[0]
            while len(at) and reach > 1e-15:
                offsets = np.linspace(-reach, reach, 65)
                near = np.abs(self._values(part, axis, at[:, None] + offsets, lines[line]))
                at = at + offsets[np.argmax(near * slopes[line, cell, None], axis=1)]
                reach /= 32
            places.append(at.round(15))
        return np.asarray(np.unique(np.concatenate(places).clip(-1, 1)))

    def _roots(self, part: Expr, axis: int, at: Array, values: Array, lines: Array) -> Array:
        signs = np.sign(values)
        line, cell = np.nonzero(np.abs(np.diff(signs, axis=1)) > 0)
        low = at[cell]
        high = at[cell + 1]
        while len(cell) and (high - low).max() > 1e-14:
            middle = (low + high) / 2
            found = self._values(part, axis, middle[:, None], lines[line])[:, 0]
            before = np.sign(found) == signs[line, cell]
            low = np.where(before, middle, low)
            high = np.where(before, high, middle)
        return np.asarray(high)

    def _values(self, part: Expr, axis: int, at: Array, lines: Array) -> Any:
        """(line, place)."""
        arguments = list(lines.T[:, :, None])
        arguments[axis] = self._domain.along(axis, at)
        return self._formulas[part].stacked(arguments, (len(lines), at.shape[-1]))[0]

    def _axes(self, part: Expr) -> list[int]:
        return [axis for axis, x in enumerate(self._coordinates) if x in part.free_symbols]


def _switches(part: Expr) -> list[Expr]:
    """What changes its sign where this part has a jump or a kink."""
    if isinstance(part, sympy.Max | sympy.Min):
        return [one - other for one, other in combinations(part.args, 2)]
    return [part.args[0]]


def _resolving(at: Array, changes: Array) -> Array:
    """Halve the cells in which too much changes. `changes` adds it up along each of its rows."""
    changes = changes[changes[:, -1] > MOST_CHANGE]
    breaks = np.linspace(-1, 1, EVEN_CELLS + 1)
    while True:
        widths = np.diff(breaks)
        around = middles(breaks) + np.outer([-1.5, 1.5], widths)
        change = [np.diff(np.interp(around, at, row), axis=0)[0] for row in changes]
        wide = (np.max([0 * widths, *change], axis=0) > MOST_CHANGE) & (widths > LADDER[-1])
        if not wide.any() or len(breaks) > len(at):
            fine = np.flatnonzero(widths < 2 / EVEN_CELLS)
            return np.union1d(breaks[fine], breaks[fine + 1])
        breaks = halved(breaks, wide)
