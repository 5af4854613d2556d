"""The equation and its conditions, compiled into residuals of the network's own outputs."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import scipy.special
import sympy

from fieldgate.epinn.answers import Array
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.fit.network import Jet
from fieldgate_training.epinn.problem.scales import Scales
from fieldgate_training.epinn.schema import Physics
from fieldgate_training.equations import Expr, Language
from fieldgate_training.problem import Condition

Place = dict[int, float]  # the scaled value of each axis that is held fixed
Compiled = Callable[[Array, Array, Array], Array]  # of coordinates, channels and unknowns

SPECIAL = {"erf": scipy.special.erf, "erfc": scipy.special.erfc}


class Residual:
    """Left side minus right side, in the user's coordinates and the scaled output's channels."""

    def __init__(
        self, text: str, key: str, language: Language, physics: Physics, scales: Scales
    ) -> None:
        self.key = key
        coordinates = language.coordinates
        solution = language.symbols[physics.solution]
        parsed = language.parse(text, key).doit()
        if not parsed.has(solution):
            raise ProblemError(f"{key}: the solution {physics.solution!r} is not in it")
        axes = {
            term: tuple(sorted(map(coordinates.index, term.variables)))
            for term in parsed.atoms(sympy.Derivative)
            if term.expr == solution
        }
        self.jet = Jet(axes.values())
        channels = {channel: sympy.Dummy(real=True) for channel in self.jet.channels}
        unknowns = [language.symbols[name] for name in physics.unknowns]
        self.arguments = (coordinates, tuple(channels.values()), unknowns)

        def in_user_units(channel: tuple[int, ...]) -> Expr:
            value = scales.spread * channels[channel]
            if channel[1:] == channel[:1] and scales.log[channel[0]]:
                value -= scales.spread * scales.half[channel[0]] * channels[channel[:1]]
            for axis in channel:
                value /= scales.half[axis] * (coordinates[axis] if scales.log[axis] else 1)
            return value

        terms = {term: in_user_units(channel) for term, channel in axes.items()}
        terms[solution] = scales.offset + scales.spread * channels[()]
        self.expr = parsed.xreplace(terms)
        by_channel = [self.expr.diff(channel) for channel in channels.values()]
        self.by_unknown = [self.expr.diff(unknown) for unknown in unknowns]
        mixed = [slope.diff(unknown) for unknown in unknowns for slope in by_channel]
        self.value = self._compile([self.expr])
        self.coefficients = self._compile(by_channel)
        self.slopes = self._compile([*by_channel, *self.by_unknown])
        self.coefficient_slopes = self._compile(mixed)

        source, rest = parsed.as_independent(solution, as_Add=True)
        named = {"its source term": source} if source != 0 else {}
        if len(parts := sympy.Add.make_args(rest)) > 1:
            named |= {f"its term {_written(part, solution)}": part for part in parts}
        self.term_names = list(named)
        self.terms = self._compile([part.xreplace(terms) for part in named.values()])

    def _compile(self, exprs: list[Expr]) -> Compiled:
        # The kinks of abs, min and max have no width, so no point ever lies on one.
        exprs = [expr.replace(sympy.DiracDelta, lambda *_: sympy.S.Zero) for expr in exprs]
        if any(expr.has(sympy.Derivative) for expr in exprs):
            raise ProblemError(f"{self.key}: it has no derivative; abs or sign may be the cause")
        # SymPy writes Python source for these, so no name of the user's goes into it.
        plain = [
            sympy.symbols(f"{k}:{len(group)}")
            for k, group in zip("abc", self.arguments, strict=True)
        ]
        names = dict(zip(chain(*self.arguments), chain(*plain), strict=True))
        exprs = [expr.xreplace(names) for expr in exprs]
        function = sympy.lambdify(plain, exprs, [SPECIAL, "numpy"], cse=True, docstring_limit=0)

        def run(coordinates: Array, channels: Array, unknowns: Array) -> Array:
            results = np.empty((len(exprs), channels.shape[1]))
            for row, result in enumerate(function(coordinates, channels, unknowns)):
                results[row] = result
            return results

        return run


def _written(term: Expr, solution: Expr) -> str:
    """A term without its sign, much as a problem file would have it."""
    term = -term if term.could_extract_minus_sign() else term
    text = sympy.sstr(term, full_prec=False).replace(str(solution), solution.name)
    return re.sub(r"\((\w+, 2)\)\)", r"\1)", text).replace("Derivative", "diff").replace("**", "^")


@dataclass(frozen=True)
class Constraint:
    """A residual, and where it must vanish."""

    residual: Residual
    places: list[Place]  # the equation's one place fixes no axis


def compile_constraints(physics: Physics, scales: Scales) -> list[Constraint]:
    """The equation, and then each condition."""
    language = Language(
        list(physics.coordinates), [physics.solution], physics.unknowns, physics.constants
    )
    equation = Residual(physics.equation, "physics.equation", language, physics, scales)
    constraints = [Constraint(equation, [{}])]
    for number, condition in enumerate(physics.conditions):
        key = f"physics.conditions.{number}"
        residual = Residual(condition.equation, f"{key}.equation", language, physics, scales)
        places = _places(condition, f"{key}.at", language, physics, scales)
        constraints.append(Constraint(residual, places))
    for name in physics.unknowns:
        if not any(each.residual.expr.has(language.symbols[name]) for each in constraints):
            raise ProblemError(
                f"physics.unknowns.{name}: it is in neither the equation nor a condition, "
                "so the readings cannot determine it"
            )
    return constraints


def _places(
    condition: Condition, key: str, language: Language, physics: Physics, scales: Scales
) -> list[Place]:
    if condition.at == "boundary":
        if not language.space:
            raise ProblemError(f"{key}: time has no boundary; write a moment, such as {{ t = 0 }}")
        axes = map(language.coordinates.index, language.space)
        return [{axis: side} for axis in axes for side in (-1.0, 1.0)]
    names = list(physics.coordinates)
    if not condition.at:
        raise ProblemError(f"{key}: it names no coordinate")
    place = {}
    for name, value in condition.at.items():
        if name not in names:
            raise ProblemError(f"{key}: {name!r} is not a coordinate; there are {', '.join(names)}")
        low, high = physics.coordinates[name].range
        if not low <= value <= high:
            raise ProblemError(f"{key}: {name} = {value:g} is outside [{low:g}, {high:g}]")
        scaled: Any = scales.inward(np.full(len(names), value))
        place[names.index(name)] = float(scaled[names.index(name)])
    return [place]
