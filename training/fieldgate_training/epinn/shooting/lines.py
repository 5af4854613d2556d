"""An initial value problem as CasADi's differential-algebraic system, by the method of lines.

In space each state is a spline, which meets the equation at the Gauss points of each cell. Its
values there are the differential variables. Its coefficients are the algebraic ones, which those
values, the boundary conditions and the interfaces determine.
"""

from typing import Any

import casadi
import numpy as np
from scipy import sparse

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.problem.domain import BESIDE
from fieldgate_training.epinn.problem.equations import Quantity
from fieldgate_training.epinn.problem.splines import Basis, Space, Sparse, gauss_points
from fieldgate_training.epinn.shooting.explicit import Explicit, Known, NotExplicitError

GAUSS_POINTS = 3  # in each cell


class Lines:
    """Ordinary differential equations have no `breaks`, and no algebraic variables.

    `function` takes the time from 0 to 1 within a stretch, the two kinds of variable over their
    sizes, the numbers, and the controls. The numbers are the stretch's start and length, the size
    of each state, the parameters, and each of `steady` at its points. The controls are a time,
    and the value then and the slope of each of `signals`.
    """

    def __init__(self, form: Explicit, breaks: Array | None, edges: Array) -> None:
        self.form = form
        self._domain = form.equations.domain
        self._axis = 1 - form.time
        self.steady: list[tuple[Quantity, Array, Any]] = []
        self.signals: dict[Quantity, Any] = {}
        self.spaces = [] if breaks is None else [self._space(s, breaks, edges) for s in form.states]
        self.points = np.zeros((1, 1))
        if breaks is not None:
            self.points = self._at(gauss_points(breaks, GAUSS_POINTS)[0])
        self.firsts = np.cumsum([0] + ([s.size for s in self.spaces] or [1] * len(form.states)))

        symbol = casadi.SX.sym
        progress = symbol("t")
        stretch = symbol("stretch", 2)
        anchor = symbol("anchor")
        x = symbol("x", len(self.points), len(form.states))
        z = symbol("z", sum(space.size for space in self.spaces))
        self._variables = z if self.spaces else casadi.vec(x)
        self._sizes = symbol("sizes", len(form.states))
        self._parameters = [symbol(str(each)) for each in form.parameters]
        # A stretch may end at a jump, whose other side must not be seen.
        now = stretch[0] + casadi.fmin(
            casadi.fmax(stretch[1] * progress, BESIDE), stretch[1] - BESIDE
        )
        self._time = self._domain.along(form.time, now, casadi)
        self._since = self._domain.centred(form.time, now, casadi) - anchor
        speed = stretch[1] * self._domain.stretch(form.time, now, casadi)
        rates = self._evaluate(form.rates, self.points)
        rates = [speed * rate / self._sizes[state] for state, rate in enumerate(rates)]
        rows = self._algebraic(x, edges) if self.spaces else []
        numbers = [stretch, self._sizes, *self._parameters, *(each for *_, each in self.steady)]
        controls = [anchor, *self.signals.values()]
        inputs = [progress, casadi.vec(x), z, casadi.vertcat(*numbers), casadi.vertcat(*controls)]
        outputs = [casadi.vertcat(*rates), casadi.vertcat(casadi.SX(0, 1), *rows)]
        if outputs[1].numel() != z.numel():
            raise NotExplicitError
        self.function = casadi.Function("lines", inputs, outputs)

    def read(self, quantity: Quantity, points: Array, variables: Array, moments: Any) -> Array:
        """A quantity over its size, as (point, copy), from (variable, moment, copy)."""
        state = self.form.state_of(quantity) or 0
        if not self.spaces:
            return np.asarray(variables[state, moments])
        space = self.spaces[state]
        near = variables[self.firsts[state] + space.columns(points), moments[:, None]]
        return np.asarray(np.einsum("ps,psc->pc", space.values(points, quantity.orders), near))

    def _space(self, state: Quantity, breaks: Array, edges: Array) -> Space:
        equations = self.form.equations
        order = equations.order(state.name, self._axis)
        interface = np.isin(breaks, edges) * (self._axis in equations.interfaces)
        basis = Basis(breaks, GAUSS_POINTS - 1 + order, GAUSS_POINTS + interface)
        if any(state.orders):  # the rate of a wave has no conditions of its own
            basis = Basis(breaks, GAUSS_POINTS - 1, GAUSS_POINTS)
        return Space(self._domain, {self._axis: basis})

    def _algebraic(self, x: Any, edges: Array) -> list[Any]:
        form = self.form
        rows = [
            self._spline(state, space.matrix(self.points)) - x[:, state]
            for state, space in enumerate(self.spaces)
        ]
        for side in (-1.0, 1.0):
            conditions = Known(form, form.conditions_at({self._axis: side}))
            rows += self._evaluate(conditions, self._at(np.array([side])))
        sides = [(edges - BESIDE, edges + BESIDE), (-np.ones(1), np.ones(1))]
        for joins, pair in zip(form.equations.joins.get(self._axis, ()), sides, strict=False):
            known = Known(form, [each.expr for each in joins] if len(pair[0]) else [])
            left, right = (self._evaluate(known, self._at(side)) for side in pair)
            rows += [one - other for one, other in zip(left, right, strict=True)]
        return rows

    def _evaluate(self, known: Known, points: Array) -> list[Any]:
        coordinates = list(map(casadi.DM, self._domain.outward(points).T))
        coordinates[self.form.time] = self._time
        quantities = [self._quantity(quantity, points) for quantity in known.quantities]
        results = known.formula([*coordinates, *quantities, *self._parameters], casadi)
        return [casadi.SX.zeros(len(points)) + result for result in results]

    def _quantity(self, quantity: Quantity, points: Array) -> Any:
        state = self.form.state_of(quantity)
        if state is None and self.form.equations.varies[quantity.name] == [self.form.time]:
            signal = self.signals.setdefault(quantity, casadi.SX.sym("signal", 2))
            return signal[0] + signal[1] * self._since
        if state is None:
            self.steady.append((quantity, points, casadi.SX.sym("steady", len(points))))
            return self.steady[-1][2]
        if not self.spaces:
            return self._sizes[state] * self._variables[state]
        if any(self.form.states[state].orders) and quantity.orders[self._axis]:
            raise NotExplicitError
        orders = [order * (axis == self._axis) for axis, order in enumerate(quantity.orders)]
        return self._sizes[state] * self._spline(state, self.spaces[state].matrix(points, orders))

    def _spline(self, state: int, rows: Sparse) -> Any:
        own = self._variables[int(self.firsts[state]) : int(self.firsts[state + 1])]
        return casadi.DM(sparse.csc_matrix(rows)) @ own

    def _at(self, places: Array) -> Array:
        """Points at the start."""
        return np.insert(places[:, None], self.form.time, -1.0, axis=1)
