"""SymPy expressions as functions of arrays: NumPy's, CasADi's, torch's or those of a graph."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import scipy.special
import sympy

from fieldgate.epinn.answers import Array
from fieldgate_training.equations import Expr

# Those that an array module lacks or spells differently. Each takes the module first.
SPELLED: dict[str, Any] = {
    "Add": lambda xp, *terms: reduce(operator.add, terms),
    "Mul": lambda xp, *factors: reduce(operator.mul, factors),
    "Pow": lambda xp, base, power: base**power,
    "Abs": lambda xp, value: abs(value),
    "Max": lambda xp, *each: reduce(lambda a, b: xp.fmax(a + 0 * b, b + 0 * a), each),
    "Min": lambda xp, *each: reduce(lambda a, b: xp.fmin(a + 0 * b, b + 0 * a), each),
    "atan2": lambda xp, a, b: xp.atan2(a + 0 * b, b + 0 * a),
    "erf": lambda xp, value: (scipy.special if xp is np else xp).erf(value),
    "erfc": lambda xp, value: scipy.special.erfc(value) if xp is np else 1 - xp.erf(value),
    "Heaviside": lambda xp, value, *_: (1 + xp.sign(value)) / 2,
    # No point lies on a jump. What happens across one is left to `interfaces`.
    "DiracDelta": lambda xp, value, *_: 0 * value,
}


class Formula:
    """Several expressions of the same arguments. A part that they share is computed once."""

    def __init__(self, exprs: Sequence[Expr], arguments: Sequence[Expr]) -> None:
        self._slots = {symbol: slot for slot, symbol in enumerate(arguments)}
        self._steps: list[tuple[Callable[..., Any], list[int]]] = []
        self._results = [self._slot(sympy.S(expr)) for expr in exprs]

    def __call__(self, arguments: Sequence[Any], xp: Any = np) -> list[Any]:
        values = list(arguments)
        for function, slots in self._steps:
            values.append(function(xp, *[values[slot] for slot in slots]))
        return [values[slot] for slot in self._results]

    def stacked(self, arguments: Sequence[Any], shape: tuple[int, ...]) -> Array:
        """The results, some of which may be constants, as one array of (result, *shape)."""
        array = np.empty((len(self._results), *shape))
        for row, result in enumerate(self(arguments)):
            array[row] = result
        return array

    def _slot(self, expr: Expr) -> int:
        if expr not in self._slots:
            slots = [] if expr.is_number else [self._slot(part) for part in expr.args]
            self._steps.append((_function(expr), slots))
            self._slots[expr] = len(self._slots)
        return self._slots[expr]


def _function(expr: Expr) -> Callable[..., Any]:
    if expr.is_number:
        number = float(expr) if expr.is_real else np.nan
        return lambda xp: number
    if expr.is_Pow and expr.exp.is_number and 0 < expr.exp < 1:
        # A root has no finite slope at 0, where sqrt(max(h, 0)) stays once a tank is empty.
        return lambda xp, base, power: (base + 1e-30) ** power
    name = type(expr).__name__
    return SPELLED.get(name) or (lambda xp, *values: getattr(xp, name)(*values))
