"""A problem's equations and conditions, evaluated on its grid."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy
import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d, pad

from fieldgate.errors import ProblemError
from fieldgate_training.equations import Expr, Language, System
from fieldgate_training.equations.language import TIME
from fieldgate_training.gate import schema
from fieldgate_training.gate.data.dataset import Array, Dataset
from fieldgate_training.gate.physics.coefficients import Coefficient, list_coefficients
from fieldgate_training.gate.physics.stencils import Axis, DualNorm, Stencils
from fieldgate_training.gate.repeatable import length
from fieldgate_training.problem import Condition

Values = Mapping[str, Tensor]
BETTER_GUESS = 0.95  # of the imbalance, before a search replaces an unknown's first guess
DECADES = np.logspace(-12, 12, 49)


@dataclass(frozen=True)
class Wall:
    """A condition on one line of the grid."""

    key: str
    text: str  # in words, for a verdict's detail
    axis: str
    position: float
    residual: Expr


@dataclass(eq=False)
class GridEquation:
    key: str
    text: str
    residual: Expr
    unit: float = 1.0  # the size of its terms on clean fields

    @cached_property
    def terms(self) -> list[Expr]:
        return terms_of(self.residual)


class GridPhysics(nn.Module):
    """Takes centred fields, (n, components, rows, cols), and each coefficient's code."""

    fixed: Tensor
    whole: Tensor  # 1 at each interior point that has a sensor all around it

    def __init__(
        self, spec: schema.Physics, data: Dataset, offset: Array, sample: Tensor, exists: Tensor
    ) -> None:
        super().__init__()
        self.spec = spec
        self.register_buffer("whole", surrounded(exists))
        self._has_holes = not exists.all()
        self.coefficients = list_coefficients(spec, data)
        self.fixed_names = list(data.fixed)
        self.register_buffer(
            "fixed", torch.tensor(np.array([*data.fixed.values()]), dtype=torch.float32)
        )
        varying = [c.name for c in self.coefficients if c.varies]
        scalars = [c.name for c in self.coefficients if not c.varies]
        timed = data.times is not None and not set(TIME) & spec.coordinates.keys()
        language = Language(
            [*spec.coordinates, *["t"] * timed],
            [*spec.solution, *data.fixed, *varying],
            scalars,
            spec.constants,
        )
        symbols = language.symbols
        # In terms of centred fields and logarithms, so that float32 keeps its digits.
        self._rewrite = {
            **{symbols[n]: symbols[n] + o for n, o in zip(spec.solution, offset, strict=True) if o},
            **{
                symbols[c.name]: sympy.exp(symbols[c.name]) for c in self.coefficients if c.positive
            },
        }
        self._positive = {
            symbols[n]: sympy.Dummy(positive=True) for n, v in data.fixed.items() if v.min() > 0
        }
        self._solution = [symbols[name] for name in spec.solution]
        self._hidden = [symbols[c.name] for c in self.coefficients]

        texts = spec.equation
        system = System.parse(language, spec.solution, texts if texts[1:] else texts[0])
        equations = []
        for each in system.equations:
            if not system.solutions_in(each):
                raise ProblemError(f"{each.key} does not hold {spec.solution[0]}, the solution")
            equations.append(GridEquation(each.key, each.text, self._rewritten(each.residual)))
        # One field alone cannot be tested against an equation in time.
        self.transient = [e for e in equations if timed and self._with_rates(e, language)]
        self.equations = [each for each in equations if each not in self.transient]
        self.testable = [each for each in self.equations if self.is_known(each.residual)]
        self.walls = self._walls(language)
        residuals = [each.residual for each in equations] + [each.residual for each in self.walls]
        for coefficient, symbol in zip(self.coefficients, self._hidden, strict=True):
            if not any(residual.has(symbol) for residual in residuals):
                raise ProblemError(f"{coefficient.name} is declared, but stands in no equation")

        sides = zip(
            spec.coordinates.items(), (-2, -1), (data.grid.rows, data.grid.cols), strict=True
        )
        axes = {name: Axis(dim, count, c.range, spec.layout) for (name, c), dim, count in sides}
        self.stencils = Stencils(axes, self._is_positive)
        held = {w.axis for w in self.walls if not w.residual.has(sympy.Derivative)}
        rows, cols = axes
        self.dual_norm = DualNorm(axes[rows], axes[cols], (rows in held, cols in held))
        steady = [each.residual for each in self.equations] + [w.residual for w in self.walls]
        used = [c.name for c in self.coefficients if sympy.Tuple(*steady).has(symbols[c.name])]
        self.unobserved = [c.name for c in self.coefficients if c.name in used and not c.observed]
        for name in self.unobserved:
            if spec.unknowns[name].guess is None:
                self._find_guess(name, sample[:8])
        self.inferred = [c for c in self.coefficients if c.name in used]
        self._set_units(sample)
        wild = 10 * sample.abs().max() * torch.randn_like(sample[:8])
        # It is not, if it has a root or a logarithm of the solution.
        self.is_always_finite = bool(self.imbalance(wild, self._guesses()).isfinite().all())
        for equation in self.equations:
            if not 0 < equation.unit < float("inf"):
                raise ProblemError(
                    f"{equation.key} is not finite on this grid and data, or is zero"
                )

    def is_known(self, expr: Expr) -> bool:
        """Whether a field alone decides the expression."""
        return not expr.has(*self._hidden)

    def residual(self, equation: GridEquation, fields: Tensor, codes: Values) -> Tensor:
        """An equation's residual at the interior points, in units of its typical term.

        For a transient equation, `codes` holds each component's rate of change, by `rate_name`.
        """
        interior = self.evaluate(equation.residual, fields, codes)[:, 1:-1, 1:-1]
        return interior * (self.whole / equation.unit)

    def dual_residual(self, equation: GridEquation, fields: Tensor, codes: Values) -> Tensor:
        """The H⁻¹ norm of that residual, (n, 1)."""
        residual = self._where_whole(self.evaluate(equation.residual, fields, codes))
        norm: Tensor = self.dual_norm(residual, equation.unit)
        return norm

    def terms(self, equation: GridEquation, fields: Tensor, codes: Values) -> Tensor:
        """The terms whose sum is the residual, along a new first axis."""
        return self._terms(equation, fields, codes)[:, :, 1:-1, 1:-1] / equation.unit

    def term_sizes(self, equation: GridEquation, fields: Tensor) -> Tensor:
        """The sum of the terms' sizes at the interior points."""
        first, *rest = (self.evaluate(part, fields, {}).abs() for part in equation.terms)
        return sum(rest, first)[:, 1:-1, 1:-1] / equation.unit

    def imbalance(self, fields: Tensor, codes: Values) -> Tensor:
        """A row for each field, whose length is its residuals' H⁻¹ norm over their terms'.

        As a share of the terms, it lets no coefficient gain by vanishing. A condition that holds
        a coefficient counts too, in the plain norm along its line.
        """
        shares = []
        for equation in self.equations:
            spectra = self.dual_norm.spectrum(self._terms(equation, fields, codes), equation.unit)
            shares.append(_share(spectra))
        for wall in self.walls:
            if not self.is_known(wall.residual):
                parts = [replace(wall, residual=term) for term in terms_of(wall.residual)]
                lines = [self.at_wall(part, fields, codes)[0] for part in parts]
                shares.append(_share(torch.stack(torch.broadcast_tensors(*lines))))
        return torch.cat([fields.new_zeros(len(fields), 0), *shares], 1)

    def _terms(self, equation: GridEquation, fields: Tensor, codes: Values) -> Tensor:
        values = [self.evaluate(part, fields, codes) for part in equation.terms]
        return self._where_whole(torch.stack(torch.broadcast_tensors(*values)))

    def _where_whole(self, values: Tensor) -> Tensor:
        return values * pad(self.whole, (1, 1, 1, 1)) if self._has_holes else values

    def _set_units(self, fields: Tensor) -> None:
        """The terms' size on clean fields, with a bump added in case they all vanish there."""
        y, x = (torch.linspace(0, torch.pi, n).sin() for n in fields.shape[2:])
        bumped = fields + 0.1 * fields.std((2, 3), keepdim=True) * y[:, None] * x
        for equation in self.equations:
            equation.unit = 1.0
            sizes = self.terms(equation, bumped, self._guesses()).abs().sum(0)
            equation.unit = float(sizes.mean((1, 2)).median())

    def _with_rates(self, equation: GridEquation, language: Language) -> bool:
        """Put a symbol in place of each diff(u, t), and say whether there was one."""
        time, names = language.symbols["t"], self.spec.solution
        rates = {
            sympy.Derivative(symbol, time): sympy.Function(rate_name(name))(*symbol.args)
            for name, symbol in zip(names, self._solution, strict=True)
        }
        before, equation.residual = equation.residual, equation.residual.xreplace(rates)
        if any(time in each.variables for each in equation.residual.atoms(sympy.Derivative)):
            raise ProblemError(
                f"{equation.key}: on a grid, time may enter only as diff({names[0]}, t)"
            )
        return bool(equation.residual != before)

    def _guesses(self) -> Values:
        return {c.name: torch.zeros(1, 1, 1) for c in self.coefficients}

    def _find_guess(self, name: str, fields: Tensor) -> None:
        """Give an unknown the sign and order of magnitude that balance the equation best."""
        index = [c.name for c in self.coefficients].index(name)
        first = self.coefficients[index]

        def imbalance(coefficient: Coefficient) -> float:
            self.coefficients[index] = coefficient
            self._set_units(fields)
            return float(
                length(self.imbalance(fields, self._guesses())).median().nan_to_num(np.inf)
            )

        values = DECADES if first.positive else np.concatenate([DECADES, -DECADES])
        best = min(map(first.guessed, values.tolist()), key=imbalance)
        self.coefficients[index] = (
            best if imbalance(best) < BETTER_GUESS * imbalance(first) else first
        )

    def at_wall(self, wall: Wall, fields: Tensor, codes: Values) -> tuple[Tensor, Tensor]:
        """A condition's residual along its line, and its change over the nearest step."""
        residual, axis = self.evaluate(wall.residual, fields, codes), self.stencils.axis(wall.axis)
        lines = torch.stack(axis.at(wall.position)) @ (residual if axis.dim == -2 else residual.mT)
        return lines[:, 0], lines[:, 1]

    def lowest_boundary_value(self, fields: Tensor) -> tuple[float, str] | None:
        """The least g, and its condition, of those of the form u = g if they cover all walls."""
        walls = [
            w
            for w in self.walls
            if self.is_known(w.residual)
            and not (w.residual - self._solution[0]).has(*self._solution)
        ]
        if len({(wall.axis, wall.position) for wall in walls}) < 4:
            return None
        zero = torch.zeros_like(fields[:1])
        return min((float(-self.at_wall(wall, zero, {})[0].max()), wall.text) for wall in walls)

    def evaluate(self, expr: Expr, fields: Tensor, codes: Values) -> Tensor:
        components = fields.unbind(1) if fields.shape[1] > 1 else [fields.squeeze(1)]  # no copy
        values = {
            **codes,
            **dict(zip(self.spec.solution, components, strict=True)),
            **{name: self.fixed[index : index + 1] for index, name in enumerate(self.fixed_names)},
            **{c.name: c.decode(codes[c.name]) for c in self.coefficients if c.name in codes},
        }
        result: Tensor = self.stencils(expr, values, values[self.spec.solution[0]])
        return result

    def _rewritten(self, expr: Expr) -> Expr:
        # A constant under a derivative would only cost digits.
        return expr.xreplace(self._rewrite).replace(
            lambda part: isinstance(part, sympy.Derivative) and part.expr.is_Add,
            lambda part: sympy.Derivative(part.expr.as_coeff_Add()[1], *part.variable_count),
        )

    def _is_positive(self, expr: Expr) -> bool:
        return bool(expr.xreplace(self._positive).is_positive)

    def _walls(self, language: Language) -> list[Wall]:
        walls = []
        coordinates = self.spec.coordinates
        for index, condition in enumerate(self.spec.conditions):
            key = f"physics.conditions.{index}"
            residual = self._rewritten(language.parse(condition.equation, f"{key}.equation"))
            if condition.at == "boundary":
                lines = [(name, end) for name, axis in coordinates.items() for end in axis.range]
            elif len(lines := list(condition.at.items())) != 1 or lines[0][0] not in coordinates:
                raise ProblemError(f"{key}.at names one coordinate of {', '.join(coordinates)}")
            for name, position in lines:
                low, high = coordinates[name].range
                reach = (high - low) / 7  # a step of the coarsest grid: a wall may not be stored
                if not low - reach <= position <= high + reach:
                    raise ProblemError(f"{key}.at: {name} = {position:g} is outside its range")
                walls.append(Wall(key, in_words(condition), name, position, residual))
        return walls


def surrounded(present: Tensor) -> Tensor:
    """1 at each interior point whose stencil has all its readings."""
    return 1 - max_pool2d(1 - present, 3, 1).amax(1)


def terms_of(expr: Expr) -> list[Expr]:
    products = (sympy.expand_mul(part, deep=False) for part in sympy.Add.make_args(expr))
    return [part for product in products for part in sympy.Add.make_args(product)]


def _share(terms: Tensor) -> Tensor:
    """The sum of the terms, which lie along the first axis, over the sum of their lengths."""
    flat = terms.flatten(2)
    lengths: Tensor = torch.linalg.vector_norm(flat, dim=2, keepdim=True)
    return flat.sum(0) / (lengths.sum(0) + 1e-18)


def rate_name(component: str) -> str:
    return f"d{component}/dt"


def in_words(condition: Condition) -> str:
    if isinstance(condition.at, str):
        return f"{condition.equation} on the {condition.at}"
    place = ", ".join(f"{name} = {value:g}" for name, value in condition.at.items())
    return f"{condition.equation} at {place}"
