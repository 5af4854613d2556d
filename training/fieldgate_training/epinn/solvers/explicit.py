"""Equations rearranged to give the solutions, or their highest time derivatives, explicitly."""

from collections.abc import Sequence

import sympy

from fieldgate_training.epinn.problem.equations import Equations, Residual
from fieldgate_training.equations import Expr


class NotExplicitError(Exception):
    """This solver does not apply to the problem."""


class Perturbed:
    """The residuals with each term times 1 + ε, so that a solver can give the effect of each ε."""

    def __init__(self, equations: Equations) -> None:
        self.epsilons: list[Expr] = []
        self._exprs: dict[str, Expr] = {}
        for residual in equations.residuals:
            first = len(self.epsilons)
            own = sympy.symbols(f"e{first}:{first + len(residual.terms)}", real=True)
            changes = (e * term for e, term in zip(own, residual.terms.values(), strict=True))
            self._exprs[residual.key] = residual.expr + sympy.Add(*changes)
            self.epsilons += own

    def __getitem__(self, residual: Residual) -> Expr:
        return self._exprs[residual.key]


def solve_linear(exprs: Sequence[Expr], symbols: Sequence[Expr]) -> list[Expr]:
    """The values of `symbols` at which all `exprs` vanish, if those are linear in them."""
    if not symbols or len(exprs) != len(symbols):
        raise NotExplicitError
    matrix = sympy.Matrix(exprs).jacobian(list(symbols))
    if matrix.has(*symbols):
        raise NotExplicitError
    rest = sympy.Matrix(exprs).xreplace(dict.fromkeys(symbols, sympy.S.Zero))
    try:
        return list(matrix.LUsolve(-rest, iszerofunc=lambda entry: entry == 0))
    except ValueError as error:  # the matrix is singular
        raise NotExplicitError from error
