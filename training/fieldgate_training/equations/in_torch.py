"""A parsed equation's value, in torch."""

import operator
from collections.abc import Callable
from typing import Any

import sympy
import torch

from fieldgate_training.equations.language import Expr


def evaluate(expr: Expr, leaf: Callable[[Expr], Any]) -> Any:
    """An expression's value in torch; `leaf` gives those of symbols, fields and derivatives.

    The result is a plain float where the expression is a constant.
    """
    if expr.is_number:
        return float(expr)
    if expr.is_Symbol or isinstance(expr, sympy.Derivative | sympy.core.function.AppliedUndef):
        return leaf(expr)
    first, *rest = (evaluate(arg, leaf) for arg in expr.args)
    name = type(expr).__name__
    if name not in _FOLDS:
        return _UNARY[name](first) if name in _UNARY else getattr(torch, name.lower())(first)
    for value in rest:
        first = _FOLDS[name](first, value)
    return first


def _atan2(y: Any, x: Any) -> torch.Tensor:
    """The exporter's own gives −π on the negative x axis, and 0 for a missing reading."""
    y = y + 0 * x
    x = x + 0 * y
    steep = y.abs() > x.abs()
    larger = y.where(steep, x)
    angle = (x.where(steep, y) / (larger + (larger == 0))).atan()
    half_turn = torch.pi * (1 - 2 * (y < 0).to(y.dtype))
    return torch.where(steep, half_turn / 2 - angle, angle + half_turn * (x < 0))


_FOLDS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Pow": operator.pow,
    "Max": lambda a, b: (a + b + abs(a - b)) / 2,
    "Min": lambda a, b: (a + b - abs(a - b)) / 2,
    "atan2": _atan2,
}
# The first two arise from differentiating abs, min and max.
_UNARY: dict[str, Callable[[Any], Any]] = {
    "Heaviside": lambda value: (torch.sign(value) + 1) / 2,
    "DiracDelta": torch.zeros_like,
    "erfc": lambda value: 1 - torch.erf(value),
}
