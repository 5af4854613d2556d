"""A problem's equations and conditions, as functions of the derivatives in them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from fieldgate.errors import ProblemError
from fieldgate_training.epinn.problem.domain import Domain
from fieldgate_training.epinn.problem.formula import Formula
from fieldgate_training.epinn.problem.interfaces import flux, jumps_at
from fieldgate_training.epinn.schema import EpinnProblem, Periodic, Unknown
from fieldgate_training.equations import Equation, Expr, Language, System

Place = dict[int, float]  # the scaled value of each axis that is held fixed
SMOOTH_IT = "Write it as a smooth step of a width that you choose, such as tanh((x - x0)/0.01)"


class Quantity(NamedTuple):
    """A solution, an unknown field or an input, or one of its derivatives."""

    name: str
    orders: tuple[int, ...]  # along each axis


def bounded(unknown: Unknown, latent: Any, xp: Any = np) -> Any:
    """An unknown field from its spline, which may take any value."""
    if unknown.range:
        low, high = unknown.bounds
        return low + (high - low) * (1 + xp.tanh(latent)) / 2
    return xp.exp(latent) if unknown.positive else latent


@dataclass(frozen=True, eq=False)
class Residual:
    """Left side minus right side of an equation or a condition, and where it must vanish.

    Its formulas take the coordinates, the `quantities` and the unknown constants.
    """

    key: str
    expr: Expr
    places: list[Place]  # an equation's one place fixes no axis
    quantities: dict[Quantity, Expr]
    coordinates: Sequence[Expr]
    constants: Sequence[Expr]
    terms: dict[str, Expr] = field(default_factory=dict)  # by what a message calls them

    @cached_property
    def value(self) -> Formula:
        return self.formula([self.expr])

    @cached_property
    def slopes(self) -> Formula:
        """By each quantity, and then by each constant."""
        by = [*self.quantities.values(), *self.constants]
        return self.formula([self.expr.diff(symbol) for symbol in by])

    def formula(self, exprs: Sequence[Expr]) -> Formula:
        if any(sympy.S(expr).has(sympy.Derivative, sympy.re) for expr in exprs):
            raise ProblemError(f"{self.key}: it has no derivative; abs or sign may be the cause")
        return Formula(exprs, [*self.coordinates, *self.quantities.values(), *self.constants])


class Equations:
    """The physics of one problem. `inputs` gives the axis along which each input was measured.

    `unknowns` has the declared constants, then the starting values that no condition states, and
    then the fields. `interfaces` has the axes along which a term under a derivative jumps.
    """

    def __init__(self, problem: EpinnProblem, domain: Domain, inputs: Mapping[str, int]) -> None:
        self.physics = physics = problem.physics
        self.domain = domain
        self.solutions = physics.solution
        self.fields = physics.fields
        axes = list(physics.coordinates)
        self.constant_names = [name for name in physics.unknowns if name not in self.fields]
        self.varies = {name: list(range(len(axes))) for name in self.solutions}
        self.varies |= {name: [axis] for name, axis in inputs.items()}
        self.varies |= {k: sorted(map(axes.index, v.varies or ())) for k, v in self.fields.items()}
        functions = [*self.solutions, *inputs, *self.fields]
        self.language = Language(axes, functions, self.constant_names, physics.constants)
        self.coordinates = sympy.symbols(f"x:{len(axes)}", real=True)
        self.constants = list(sympy.symbols(f"c:{len(self.constant_names)}", real=True))
        self.symbols: dict[Quantity, Expr] = {}
        periodic = (each.periodic for each in physics.conditions if isinstance(each, Periodic))
        self.periodic = sorted(set(map(axes.index, periodic)))

        self.system = System.parse(
            self.language, self.solutions, physics.equation, physics.conditions
        )
        self.equations = [self._residual(each) for each in self.system.equations]
        self.conditions = [self._residual(each) for each in self.system.conditions]
        self._refuse_unused(inputs)
        self.interfaces = self._interfaces()
        self.joins = {axis: self._joins(axis) for axis in {*self.interfaces, *self.periodic}}
        self.unknowns = {name: physics.unknowns[name] for name in self.constant_names}
        self.unknowns |= self._open_starts() if problem.data else {}
        self.unknowns |= self.fields
        self.derived = {name: self._derived(name, text) for name, text in physics.derived.items()}

    @property
    def residuals(self) -> list[Residual]:
        return [*self.equations, *self.conditions]

    def order(self, solution: str, axis: int) -> int:
        """The highest derivative of a solution along an axis."""
        found = (q for each in self.equations for q in each.quantities if q.name == solution)
        return max((quantity.orders[axis] for quantity in found), default=0)

    def quantity(self, name: str, axis: int = 0, order: int = 0) -> Quantity:
        return Quantity(name, tuple(order * (a == axis) for a in range(self.domain.dimensions)))

    def states(self, time: int) -> list[Quantity]:
        """The solutions, and their derivatives by time below the equations' highest."""
        orders = {name: self.order(name, time) for name in self.solutions}
        return [self.quantity(k, time, n) for k, order in orders.items() for n in range(order)]

    def symbol(self, quantity: Quantity) -> Expr:
        return self.symbols.setdefault(quantity, sympy.Symbol(f"q{len(self.symbols)}", real=True))

    def residual(self, key: str, expr: Expr, places: list[Place], **terms: Expr) -> Residual:
        quantities = {q: symbol for q, symbol in self.symbols.items() if expr.has(symbol)}
        return Residual(key, expr, places, quantities, self.coordinates, self.constants, terms)

    @cached_property
    def moving_jumps(self) -> list[tuple[str, Expr]]:
        """The key and argument of each jump whose place depends on what is being fitted."""
        fitted = [s for q, s in self.symbols.items() if q.name in [*self.solutions, *self.fields]]
        found = []
        written = (*self.system.equations, *self.system.conditions)
        for equation, residual in zip(written, self.residuals, strict=False):
            for switch in map(self._plain, equation.residual.atoms(sympy.sign)):
                if switch.has(*fitted, *self.constants) and jumps_at(residual.expr, switch):
                    found.append((equation.key, switch.args[0]))
        return found

    def _residual(self, equation: Equation) -> Residual:
        declared = self.language.symbols
        parsed = self._bounded(equation).doit()
        solutions = [declared[name] for name in self.solutions]
        if not parsed.has(*solutions, *(declared[name] for name in self.fields if equation.at)):
            names = " or ".join(map(repr, self.solutions))
            raise ProblemError(f"{equation.key}: the solution {names} is not in it")
        source, rest = parsed.as_independent(*solutions, as_Add=True)
        terms = {"its source term": source} if source != 0 else {}
        if len(parts := sympy.Add.make_args(rest)) > 1:
            terms |= {f"its term {_written(part)}": part for part in parts}
        terms = {name: self._plain(term) for name, term in terms.items()}
        return self.residual(equation.key, self._plain(parsed), self._places(equation), **terms)

    def _bounded(self, equation: Equation) -> Expr:
        declared = self.language.symbols
        limits = {declared[k]: bounded(v, declared[k], sympy) for k, v in self.fields.items()}
        return equation.residual.xreplace(limits)

    def _plain(self, parsed: Expr) -> Expr:
        """The same expression with a symbol of ours for each name and each derivative."""
        axes = self.language.coordinates
        names = dict(zip(axes, self.coordinates, strict=True))
        declared = map(self.language.symbols.get, self.constant_names)
        names |= dict(zip(declared, self.constants, strict=True))
        parsed = parsed.doit()
        for atom in sorted(parsed.atoms(AppliedUndef, sympy.Derivative), key=str):
            function, by = (atom.expr, atom.variables) if atom.is_Derivative else (atom, ())
            if isinstance(function, AppliedUndef):
                varies = all(axes.index(axis) in self.varies[function.name] for axis in by)
                quantity = Quantity(function.name, tuple(map(by.count, axes)))
                names[atom] = self.symbol(quantity) if varies else sympy.S.Zero
        return parsed.xreplace(names)

    def _interfaces(self) -> set[int]:
        axes = set()
        for each in self.residuals:
            for delta in each.expr.atoms(sympy.DiracDelta):
                if jumps_at(each.expr, delta):
                    symbol, *others = delta.free_symbols
                    if others or symbol not in self.coordinates or each.places[0]:
                        raise ProblemError(
                            f"{each.key}: a jump under a derivative is solved only in an equation, "
                            f"and at a known value of one coordinate. {SMOOTH_IT}"
                        )
                    axes.add(self.coordinates.index(symbol))
        return axes

    def _joins(self, axis: int) -> tuple[list[Residual], list[Residual]]:
        """What is the same on both sides of an interface, and what at the two ends of a period."""
        below = [self.symbol(quantity) for quantity in self.states(axis)]
        fluxes = []
        if axis in self.interfaces:
            solutions = [self.language.symbols[name] for name in self.solutions]
            x = self.language.coordinates[axis]
            found = (flux(self._bounded(e), x, solutions, e.key) for e in self.system.equations)
            fluxes = [self._plain(each) for each in found if each is not None]
            curved = [name for name in self.solutions if self.order(name, axis) == 2]
            below = [self.symbol(self.quantity(name)) for name in curved]
        joins = [self.residual("physics.equation", expr, []) for expr in (*fluxes, *below)]
        return joins[: len(fluxes)], joins * (axis in self.periodic)

    def _open_starts(self) -> dict[str, Unknown]:
        """In one coordinate, each starting value that no condition states is one more unknown."""
        stated = [q for each in self.conditions for q in each.quantities if q in self.states(0)]
        at_start = all(each.places == [{0: -1.0}] for each in self.conditions)
        plain = len(set(stated)) == len(stated) == len(self.conditions)
        if self.domain.dimensions > 1 or self.periodic or not (at_start and plain):
            return {}
        found = {}
        for state in (each for each in self.states(0) if each not in stated):
            name = f"the start of {state.name}" + "′" * state.orders[0]
            found[name] = Unknown(per_group=True)
            self.constant_names.append(name)
            self.constants.append(sympy.Symbol(f"c{len(self.constants)}", real=True))
            expr = self.symbol(state) - self.constants[-1]
            self.conditions.append(self.residual(name, expr, [{0: -1.0}]))
        return found

    def _places(self, equation: Equation) -> list[Place]:
        key = equation.key.replace(".equation", ".at")
        names = list(self.physics.coordinates)
        if equation.at is None:
            return [{}]
        if equation.at == "boundary":
            if not self.language.space:
                raise ProblemError(
                    f"{key}: time has no boundary; write a moment, such as {{ t = 0 }}"
                )
            axes = set(map(self.language.coordinates.index, self.language.space))
            if sides := [{a: side} for a in axes - set(self.periodic) for side in (-1.0, 1.0)]:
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
            scaled = self.domain.scaled(names.index(name), value).item()
            place[names.index(name)] = {low: -1.0, high: 1.0}.get(value, scaled)
        return [place]

    def _derived(self, name: str, text: str) -> Formula:
        """A formula of the constants that gives the quantity, and then its slope by each."""
        key = f"physics.derived.{name}"
        if "=" in text:
            raise ProblemError(f'{key}: write an expression without "=", such as "a/b"')
        expr = self._plain(self.language.parse(f"{text} = 0", key))
        if not expr.free_symbols <= set(self.constants):
            raise ProblemError(f"{key}: it may hold only constants and unknown constants")
        return Formula([expr, *map(expr.diff, self.constants)], self.constants)

    def _refuse_unused(self, inputs: Mapping[str, int]) -> None:
        for name in self.physics.unknowns:
            if not self.system.uses(name):
                raise ProblemError(
                    f"physics.unknowns.{name}: it is in neither the equation nor a condition, "
                    "so the readings cannot determine it"
                )
        for each in self.equations:
            others = [other.expr for other in self.residuals if other is not each]
            own = [
                c for c in self.constants if each.expr.has(c) and not any(e.has(c) for e in others)
            ]
            factors = [c for c in own if not each.expr.diff(c).has(c)]
            if (
                factors
                and sympy.expand(sum(c * each.expr.diff(c) for c in factors) - each.expr) == 0
            ):
                names = " and ".join(self.constant_names[self.constants.index(c)] for c in factors)
                raise ProblemError(
                    f"physics.unknowns: the readings cannot determine {names}: every term of "
                    f"{each.key} has one as a factor, so only ratios count. Make one a constant"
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
