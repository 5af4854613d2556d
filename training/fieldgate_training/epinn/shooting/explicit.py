"""Equations rearranged to give the solutions, or their highest time derivatives, explicitly."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import sympy

from fieldgate_training.epinn.problem.equations import Equations, Quantity, Residual
from fieldgate_training.epinn.problem.formula import Formula
from fieldgate_training.equations import Expr


class NotExplicitError(Exception):
    """The problem is no formula, and no initial value problem in at most one space coordinate."""


class Known:
    """Expressions of the coordinates, their `quantities` and the parameters."""

    def __init__(self, form: "Explicit", exprs: Sequence[Expr]) -> None:
        equations = form.equations
        present = set().union(*(expr.free_symbols for expr in exprs))
        used = {q: symbol for q, symbol in equations.symbols.items() if symbol in present}
        if any(q.name in equations.solutions and form.state_of(q) is None for q in used):
            raise NotExplicitError
        self.exprs = exprs
        self.quantities = list(used)
        self.arguments = [*equations.coordinates, *used.values(), *form.parameters]
        self.formula = Formula(exprs, self.arguments)


class Explicit:
    """The `rates` of the `states` along the axis `time`, and the `solutions` from the states.

    A formula has no states. The parameters are the constants, and then an ε for each term, which
    is multiplied by 1 + ε, so that a solver can show the effect of its size.
    """

    def __init__(self, equations: Equations, time: int, perturbed: bool = True) -> None:
        self.equations = equations
        self.time = time
        self.states = equations.states(time)
        self.parameters = list(equations.constants)
        self._perturbed = [
            self._perturb(each) if perturbed else each for each in equations.residuals
        ]
        orders = {name: equations.order(name, time) for name in equations.solutions}
        highest = [self._symbol(name, order) for name, order in orders.items()]
        solved = _solve([each.expr for each in self._perturbed[: len(orders)]], highest)
        known = dict(zip(highest, solved, strict=True))
        rates = (self._symbol(state.name, state.orders[time] + 1) for state in self.states)
        self.rates = Known(self, [rate.xreplace(known) for rate in rates])
        self.solutions = Known(self, [self._symbol(name, 0).xreplace(known) for name in orders])

    @cached_property
    def start(self) -> Known:
        """The states at the start."""
        symbols = [self.equations.symbol(state) for state in self.states]
        start = Known(self, _solve(self.conditions_at({self.time: -1}), symbols))
        if any(quantity.name in self.equations.solutions for quantity in start.quantities):
            raise NotExplicitError
        return start

    def conditions_at(self, place: dict[int, float]) -> list[Expr]:
        return [each.expr for each in self._perturbed if place in each.places]

    def state_of(self, quantity: Quantity) -> int | None:
        """The state of which a quantity is a derivative in space."""
        state = self.equations.quantity(quantity.name, self.time, quantity.orders[self.time])
        return self.states.index(state) if state in self.states else None

    def _symbol(self, name: str, order: int) -> Expr:
        return self.equations.symbol(self.equations.quantity(name, self.time, order))

    def _perturb(self, residual: Residual) -> Residual:
        first = len(self.parameters)
        epsilons = sympy.symbols(f"e{first}:{first + len(residual.terms)}", real=True)
        self.parameters += epsilons
        changes = (e * term for e, term in zip(epsilons, residual.terms.values(), strict=True))
        return replace(residual, expr=residual.expr + sympy.Add(*changes))


def _solve(exprs: Sequence[Expr], symbols: Sequence[Expr]) -> list[Expr]:
    """The values of `symbols` at which all `exprs` vanish, if those are linear in them."""
    if len(exprs) != len(symbols):
        raise NotExplicitError
    matrix = sympy.Matrix([[expr.diff(symbol) for symbol in symbols] for expr in exprs])
    if matrix.has(*symbols):
        raise NotExplicitError
    rest = sympy.Matrix(exprs).xreplace(dict.fromkeys(symbols, sympy.S.Zero))
    try:
        return list(matrix.LUsolve(-rest, iszerofunc=lambda entry: entry == 0))
    except ValueError as error:  # the matrix is singular
        raise NotExplicitError from error
