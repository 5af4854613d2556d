"""A problem's equations and conditions, as NumPy functions of the derivatives in them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.special
import sympy
from sympy.core.function import AppliedUndef

from fieldgate.epinn.answers import Array
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.problem.domain import Domain
from fieldgate_training.epinn.schema import EpinnProblem, Periodic, Unknown
from fieldgate_training.equations import Equation, Expr, Language, System

Place = dict[int, float]  # the scaled value of each axis that is held fixed
SPECIAL = {"erf": scipy.special.erf, "erfc": scipy.special.erfc}


class Quantity(NamedTuple):
    """A solution, an unknown field or an input, or one of its derivatives."""

    name: str
    orders: tuple[int, ...]  # along each axis


def compile_exprs(exprs: Sequence[Expr], arguments: Sequence[Expr], key: str) -> Callable[..., Any]:
    # The kinks of abs, min and max have no width, so no point ever lies on one.
    exprs = [sympy.S(expr).replace(sympy.DiracDelta, lambda *_: sympy.S.Zero) for expr in exprs]
    if any(expr.has(sympy.Derivative) for expr in exprs):
        raise ProblemError(f"{key}: it has no derivative; abs or sign may be the cause")
    # The symbols are all ours, so no name of the user's goes into the source that SymPy writes.
    function: Callable[..., Any] = sympy.lambdify(
        arguments, exprs, [SPECIAL, "numpy"], cse=True, docstring_limit=0
    )
    return function


def stacked(results: Sequence[Any], shape: tuple[int, ...]) -> Array:
    """Results of a compiled function, some of which may be constants, as one array."""
    array = np.empty((len(results), *shape))
    for row, result in enumerate(results):
        array[row] = result
    return array


def bounded(unknown: Unknown, latent: Any, xp: Any = np) -> Any:
    """An unknown field from its spline, which may take any value."""
    if unknown.range:
        low, high = unknown.bounds
        return low + (high - low) * (1 + xp.tanh(latent)) / 2
    return xp.exp(latent) if unknown.positive else latent


@dataclass(frozen=True)
class Residual:
    """Left side minus right side of an equation or a condition, and where it must vanish.

    Its functions take the coordinates and the `quantities`, a row each, and the unknown constants.
    """

    key: str
    expr: Expr
    places: list[Place]  # an equation's one place fixes no axis
    quantities: dict[Quantity, Expr]
    coordinates: Sequence[Expr]
    constants: Sequence[Expr]
    terms: dict[str, Expr]  # by what a message calls them

    @cached_property
    def value(self) -> Callable[[Array, Array, Array], Array]:
        return self._compile([self.expr])

    @cached_property
    def slopes(self) -> Callable[[Array, Array, Array], Array]:
        """By each quantity, and then by each constant."""
        return self._compile(
            [self.expr.diff(by) for by in (*self.quantities.values(), *self.constants)]
        )

    @cached_property
    def term_values(self) -> Callable[[Array, Array, Array], Array]:
        return self._compile(list(self.terms.values()))

    def _compile(self, exprs: list[Expr]) -> Callable[[Array, Array, Array], Array]:
        arguments = [*self.coordinates, *self.quantities.values(), *self.constants]
        function = compile_exprs(exprs, arguments, self.key)
        return lambda x, quantities, constants: stacked(
            function(*x, *quantities, *constants), x.shape[1:]
        )


class Equations:
    """The physics of one problem. `inputs` gives the axis along which each input was measured."""

    def __init__(self, problem: EpinnProblem, domain: Domain, inputs: Mapping[str, int]) -> None:
        self.physics = physics = problem.physics
        self.domain, self.solutions = domain, physics.solution
        self.fields, axes = physics.fields, list(physics.coordinates)
        self.constant_names = [name for name in physics.unknowns if name not in self.fields]
        self.varies = {name: list(range(len(axes))) for name in self.solutions}
        self.varies |= {name: [axis] for name, axis in inputs.items()}
        self.varies |= {k: sorted(map(axes.index, v.varies or ())) for k, v in self.fields.items()}
        functions = [*self.solutions, *inputs, *self.fields]
        self.language = Language(axes, functions, self.constant_names, physics.constants)
        self.coordinates = sympy.symbols(f"x:{len(axes)}", real=True)
        self.constants = sympy.symbols(f"c:{len(self.constant_names)}", real=True)
        self.symbols: dict[Quantity, Expr] = {}

        self.system = system = System.parse(
            self.language, self.solutions, physics.equation, physics.conditions
        )
        self.equations = [self._residual(each) for each in system.equations]
        self.conditions = [self._residual(each) for each in system.conditions]
        self.periodic = sorted(
            {axes.index(each.periodic) for each in physics.conditions if isinstance(each, Periodic)}
        )
        self.derived = {name: self._derived(name, text) for name, text in physics.derived.items()}
        self._refuse_unused(inputs)

    @property
    def residuals(self) -> list[Residual]:
        return [*self.equations, *self.conditions]

    def order(self, solution: str, axis: int) -> int:
        """The highest derivative of a solution along an axis."""
        found = (q for each in self.equations for q in each.quantities if q.name == solution)
        return max((quantity.orders[axis] for quantity in found), default=0)

    def symbol(self, quantity: Quantity) -> Expr:
        return self.symbols.setdefault(quantity, sympy.Symbol(f"q{len(self.symbols)}", real=True))

    def _residual(self, equation: Equation) -> Residual:
        declared = self.language.symbols
        limits = {declared[k]: bounded(v, declared[k], sympy) for k, v in self.fields.items()}
        parsed = equation.residual.xreplace(limits).doit()
        solutions = [declared[name] for name in self.solutions]
        if not parsed.has(*solutions, *(limits if equation.at else ())):
            names = " or ".join(map(repr, self.solutions))
            raise ProblemError(f"{equation.key}: the solution {names} is not in it")
        source, rest = parsed.as_independent(*solutions, as_Add=True)
        terms = {"its source term": source} if source != 0 else {}
        if len(parts := sympy.Add.make_args(rest)) > 1:
            terms |= {f"its term {_written(part)}": part for part in parts}
        expr = self._plain(parsed)
        return Residual(
            equation.key,
            expr,
            self._places(equation),
            {quantity: symbol for quantity, symbol in self.symbols.items() if expr.has(symbol)},
            self.coordinates,
            self.constants,
            {name: self._plain(term) for name, term in terms.items()},
        )

    def _plain(self, parsed: Expr) -> Expr:
        """The same expression with a symbol of ours for each name and each derivative."""
        axes, declared = self.language.coordinates, self.language.symbols
        names = dict(zip(axes, self.coordinates, strict=True))
        names |= dict(zip(map(declared.get, self.constant_names), self.constants, strict=True))
        for atom in sorted(parsed.atoms(AppliedUndef, sympy.Derivative), key=str):
            function, by = (atom.expr, atom.variables) if atom.is_Derivative else (atom, ())
            if isinstance(function, AppliedUndef):
                varies = all(axes.index(axis) in self.varies[function.name] for axis in by)
                quantity = Quantity(function.name, tuple(map(by.count, axes)))
                names[atom] = self.symbol(quantity) if varies else sympy.S.Zero
        return parsed.xreplace(names)

    def _places(self, equation: Equation) -> list[Place]:
        key, names = equation.key.replace(".equation", ".at"), list(self.physics.coordinates)
        if equation.at is None:
            return [{}]
        if equation.at == "boundary":
            if not self.language.space:
                raise ProblemError(
                    f"{key}: time has no boundary; write a moment, such as {{ t = 0 }}"
                )
            axes = map(self.language.coordinates.index, self.language.space)
            if sides := [{a: side} for a in axes for side in (-1.0, 1.0) if not self._periodic(a)]:
                return sides
            raise ProblemError(f"{key}: every axis is periodic, so there is no boundary")
        if not equation.at:
            raise ProblemError(f"{key}: it names no coordinate")
        place = {}
        for name, value in equation.at.items():
            if name not in names:
                raise ProblemError(
                    f"{key}: {name!r} is not a coordinate; there are {', '.join(names)}"
                )
            low, high = self.physics.coordinates[name].range
            if not low <= value <= high:
                raise ProblemError(f"{key}: {name} = {value:g} is outside [{low:g}, {high:g}]")
            scaled = self.domain.inward(np.full(len(names), value))[names.index(name)]
            place[names.index(name)] = {low: -1.0, high: 1.0}.get(value, float(scaled))
        return [place]

    def _periodic(self, axis: int) -> bool:
        return Periodic(periodic=list(self.physics.coordinates)[axis]) in self.physics.conditions

    def _derived(self, name: str, text: str) -> Callable[..., Any]:
        """A function of the constants that gives the quantity, and then its slope by each."""
        key = f"physics.derived.{name}"
        if "=" in text:
            raise ProblemError(f'{key}: write an expression without "=", such as "a/b"')
        expr = self._plain(self.language.parse(f"{text} = 0", key).doit())
        if not expr.free_symbols <= set(self.constants):
            raise ProblemError(f"{key}: it may hold only constants and unknown constants")
        return compile_exprs([expr, *map(expr.diff, self.constants)], self.constants, key)

    def _refuse_unused(self, inputs: Mapping[str, int]) -> None:
        for name in self.physics.unknowns:
            if not self.system.uses(name):
                raise ProblemError(
                    f"physics.unknowns.{name}: it is in neither the equation nor a condition, "
                    "so the readings cannot determine it"
                )
        for name in inputs:
            if not self.system.uses(name):
                raise ProblemError(f"data.inputs.{name}: it is in no equation or condition")
        for name in self.solutions:
            if not any(q.name == name for each in self.equations for q in each.quantities):
                raise ProblemError(f"physics.solution: {name!r} is in no equation")


def _written(term: Expr) -> str:
    """A term without its sign, much as a problem file would have it."""
    term = -term if term.could_extract_minus_sign() else term
    text = sympy.sstr(term, full_prec=False)
    for function in term.atoms(AppliedUndef):
        text = text.replace(str(function), function.name)
    return re.sub(r"\((\w+, 2)\)\)", r"\1)", text).replace("Derivative", "diff").replace("**", "^")
