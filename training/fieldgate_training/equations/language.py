"""The equation language of problem files: text is parsed into SymPy, never executed.

Derivatives stay unevaluated, so that a grid can keep div(a*grad(u)) in flux form, while a
pointwise model expands it with `doit`.
"""

import ast
import keyword
import math
import operator
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import sympy

from fieldgate.errors import ProblemError

Expr = Any  # SymPy has no type stubs
Vector = tuple[Expr, ...]

MAX_LENGTH = 2000
TIME = ("t", "time")  # grad, div and laplacian leave these coordinates out

FUNCTIONS: dict[str, Callable[..., Expr]] = {
    **{
        name: getattr(sympy, name)
        for name in (
            *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh"),
            *("asinh", "acosh", "atanh", "exp", "log", "sqrt", "erf", "erfc", "sign"),
        )
    },
    "abs": sympy.Abs,
    "ln": sympy.log,
    "log10": lambda value: sympy.log(value) / math.log(10),
    "max": sympy.Max,
    "min": sympy.Min,
}
OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}


class Language:
    """The symbols of one problem, and a parser for equations over them.

    `symbols` maps each name to its SymPy form: a coordinate or scalar is a real Symbol, a field
    is a real Function of all coordinates, and a constant is its number.
    """

    def __init__(
        self,
        coordinates: Sequence[str],
        fields: Iterable[str],
        scalars: Iterable[str] = (),
        constants: Mapping[str, float] | None = None,
    ) -> None:
        self.coordinates = tuple(sympy.Symbol(name, real=True) for name in coordinates)
        self.space = tuple(axis for axis in self.coordinates if axis.name not in TIME)
        declared = [
            *zip(coordinates, self.coordinates, strict=True),
            *((name, sympy.Function(name, real=True)(*self.coordinates)) for name in fields),
            *((name, sympy.Symbol(name, real=True)) for name in scalars),
            *((name, _number(value)) for name, value in (constants or {}).items()),
        ]
        self.symbols: dict[str, Expr] = {}
        for name, symbol in declared:
            if name in self.symbols:
                raise ProblemError(f"the symbol {name!r} is declared twice")
            self.symbols[name] = symbol
        self._spelled = {"pi": sympy.pi} | {_spell(k): v for k, v in self.symbols.items()}

    def parse(self, text: str, key: str) -> Expr:
        """The residual, left side minus right side, of the equation at `key` of a problem file."""
        try:
            if len(text) > MAX_LENGTH:
                raise ValueError(f"an equation has at most {MAX_LENGTH} characters")
            if text.count("=") != 1:
                raise ValueError("an equation has exactly one '='")
            left, right = (self._side(side) for side in text.split("="))
            residual = left - right
            if residual.has(sympy.zoo, sympy.oo, -sympy.oo, sympy.nan, sympy.I):
                raise ValueError("part of it is not a finite real number")
            if any(term.derivative_count > 2 for term in residual.doit().atoms(sympy.Derivative)):
                raise ValueError("derivatives go up to second order")
        except (ValueError, ArithmeticError, RecursionError) as error:
            raise ProblemError(f"{key}: {error}") from error
        return residual

    def _side(self, text: str) -> Expr:
        source = _spell(" ".join(text.split())).replace("^", "**").replace("−", "-")
        try:
            tree = ast.parse(source, mode="eval")
        except SyntaxError as error:
            raise ValueError(
                f"cannot read {text.strip()!r}: check its brackets, and write products with '*'"
            ) from error
        return self._scalar(tree.body)

    def _scalar(self, node: ast.expr) -> Expr:
        value = self._value(node)
        if isinstance(value, tuple):
            raise ValueError(f"{ast.unparse(node)} is a vector; use div() or diff()")
        return value

    def _value(self, node: ast.expr) -> Expr | Vector:
        match node:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                return _number(value)
            case ast.Name(id=name) if name in self._spelled:
                return self._spelled[name]
            case ast.Name(id=name):
                known = ", ".join(self.symbols)
                raise ValueError(f"the symbol {name!r} is not declared; there are {known}")
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self._value(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return _combine(operator.mul, sympy.Integer(-1), self._value(operand))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
                return _combine(OPERATORS[type(op)], self._value(left), self._value(right))
            case ast.Call(func=ast.Name(id=name), args=[_, *_] as args, keywords=[]):
                return self._call(name, args)
        raise ValueError(f"{ast.unparse(node)!r} is not part of the equation language")

    def _call(self, name: str, args: list[ast.expr]) -> Expr | Vector:
        match name, args:
            case "diff", [target, *by]:
                return self._diff(self._scalar(target), [self._scalar(arg) for arg in by])
            case "grad", [target]:
                return tuple(sympy.Derivative(self._scalar(target), x) for x in self.space)
            case "laplacian", [target]:
                return sympy.Add(
                    *(sympy.Derivative(self._scalar(target), x, 2) for x in self.space)
                )
            case "div", [target]:
                flux = self._value(target)
                if not isinstance(flux, tuple):
                    raise ValueError("div() takes a vector, such as a*grad(u)")
                return sympy.Add(*map(sympy.Derivative, flux, self.space))
            case (("grad" | "laplacian" | "div"), _):
                raise ValueError(f"{name}() takes one argument")
        if name not in FUNCTIONS:
            known = ", ".join(["diff", "grad", "div", "laplacian", *FUNCTIONS])
            raise ValueError(f"{name}() is not a function; there are {known}")
        try:
            return FUNCTIONS[name](*map(self._scalar, args))
        except TypeError as error:
            raise ValueError(f"{name}() does not take {len(args)} arguments") from error

    def _diff(self, target: Expr, by: list[Expr]) -> Expr:
        match by:
            case [x, order] if x in self.coordinates and order in (1, 2):
                return sympy.Derivative(target, (x, order))
            case [_] | [_, _] if all(x in self.coordinates for x in by):
                return sympy.Derivative(target, *by)
        names = ", ".join(x.name for x in self.coordinates)
        raise ValueError(
            f"diff() takes coordinates ({names}) up to second order: "
            "diff(u, x), diff(u, x, 2) or diff(u, x, y)"
        )


def _combine(op: Callable[[Expr, Expr], Expr], left: Expr, right: Expr) -> Expr | Vector:
    match isinstance(left, tuple), isinstance(right, tuple):
        case False, False if op is operator.pow and left.is_number and right.is_number:
            return _number(math.pow(float(left), float(right)))  # exact powers can take forever
        case False, False:
            return op(left, right)
        case True, True if op in (operator.add, operator.sub):
            return tuple(map(op, left, right))
        case True, False if op in (operator.mul, operator.truediv):
            return tuple(op(part, right) for part in left)
        case False, True if op is operator.mul:
            return tuple(left * part for part in right)
    raise ValueError("a vector can only be scaled, added to a vector or given to div()")


def _number(value: float) -> Expr:
    whole = abs(value) <= 1000 and value == int(value)
    return sympy.Integer(int(value)) if whole else sympy.Float(value)


def _spell(text: str) -> str:
    """Text as Python's parser spells it, so that `lambda` or `µ` can be a user's symbol."""
    return re.sub(
        r"\w+",
        lambda word: f"{word[0]}__" if keyword.iskeyword(word[0]) else word[0],
        unicodedata.normalize("NFKC", text.replace("²", "^2").replace("³", "^3")),
    )
