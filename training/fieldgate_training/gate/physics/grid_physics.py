"""A problem's equation and conditions, evaluated on its grid."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import sympy
import torch
from torch import Tensor, nn

from fieldgate.errors import ProblemError
from fieldgate_training.equations import Expr, Language
from fieldgate_training.gate import schema
from fieldgate_training.gate.data.dataset import Array, Dataset
from fieldgate_training.gate.layouts.stencils import Axis, DualNorm, Stencils
from fieldgate_training.gate.physics.coefficients import Coefficient, list_coefficients

Values = Mapping[str, Tensor]
LEAST_TERMS = 1e-3
DECADES = np.logspace(-12, 12, 49)


@dataclass(frozen=True)
class Wall:
    """A condition on one line of the grid."""

    key: str
    axis: str
    position: float
    residual: Expr


class Physics(nn.Module):
    """Takes centred fields, (n, components, rows, cols), and each coefficient's code."""

    fixed: Tensor

    def __init__(self, spec: schema.Physics, data: Dataset, offset: Array, sample: Tensor) -> None:
        super().__init__()
        self.spec = spec
        self.coefficients = list_coefficients(spec, data)
        self.fixed_names = list(data.fixed)
        self.register_buffer(
            "fixed", torch.tensor(np.array([*data.fixed.values()]), dtype=torch.float32)
        )
        varying = [c.name for c in self.coefficients if c.varies]
        scalars = [c.name for c in self.coefficients if not c.varies]
        language = Language(
            list(spec.coordinates), [*spec.solution, *data.fixed, *varying], scalars, spec.constants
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

        equation = language.parse(spec.equation, "physics.equation")
        if not equation.has(*self._solution):
            raise ProblemError(f"physics.equation does not hold {spec.solution[0]}, the solution")
        self.equation = self._rewritten(equation)
        products = (
            sympy.expand_mul(part, deep=False) for part in sympy.Add.make_args(self.equation)
        )
        self._parts = [part for product in products for part in sympy.Add.make_args(product)]
        self.walls = self._walls(language)
        for coefficient, symbol in zip(self.coefficients, self._hidden, strict=True):
            if not any(expr.has(symbol) for expr in (equation, *(w.residual for w in self.walls))):
                raise ProblemError(f"{coefficient.name} is declared, but stands in no equation")

        sides = zip(
            spec.coordinates.items(), (-2, -1), (data.grid.rows, data.grid.cols), strict=True
        )
        axes = {name: Axis(dim, count, c.range, spec.layout) for (name, c), dim, count in sides}
        self.stencils = Stencils(axes, self._is_positive)
        held = {w.axis for w in self.walls if not w.residual.has(sympy.Derivative)}
        rows, cols = axes
        self.dual_norm = DualNorm(axes[rows], axes[cols], (rows in held, cols in held))
        self.unobserved = [
            c.name for c in self.coefficients if not c.observed and equation.has(symbols[c.name])
        ]
        for name in self.unobserved:
            if spec.unknowns[name].guess is None:
                self._find_guess(name, sample[:8])
        self._set_unit(sample)
        if not 0 < self.unit < float("inf"):
            raise ProblemError("physics.equation is not finite on this grid and data, or is zero")

    def is_known(self, expr: Expr) -> bool:
        """Whether a field alone decides the expression."""
        return not expr.has(*self._hidden)

    def residual(self, fields: Tensor, codes: Values) -> Tensor:
        """The equation's residual at the interior points, in units of its typical term."""
        return self._evaluate(self.equation, fields, codes)[:, 1:-1, 1:-1] / self.unit

    def terms(self, fields: Tensor, codes: Values) -> Tensor:
        """The terms whose sum is the residual, along a new first axis."""
        values = [self._evaluate(part, fields, codes) for part in self._parts]
        terms = torch.stack(torch.broadcast_tensors(*values))
        return terms[:, :, 1:-1, 1:-1] / self.unit

    def term_sizes(self, fields: Tensor, codes: Values) -> Tensor:
        """The sum of the terms' sizes at the interior points."""
        first, *rest = (self._evaluate(part, fields, codes).abs() for part in self._parts)
        return sum(rest, first)[:, 1:-1, 1:-1] / self.unit

    def imbalance(self, fields: Tensor, codes: Values) -> Tensor:
        """The residual's H⁻¹ norm over its terms', so that no coefficient gains by vanishing."""
        terms = self.terms(fields, codes)
        sizes = self.dual_norm(terms.flatten(0, 1)).unflatten(0, terms.shape[:2]).sum(0)
        imbalance: Tensor = self.dual_norm(terms.sum(0)) / (sizes + LEAST_TERMS)
        return imbalance

    def _set_unit(self, fields: Tensor) -> None:
        """The terms' size on clean fields, with a bump added in case they all vanish there."""
        y, x = (torch.linspace(0, torch.pi, n).sin() for n in fields.shape[2:])
        bumped = fields + 0.1 * fields.std((2, 3), keepdim=True) * y[:, None] * x
        self.unit = 1.0
        self.unit = float(self.terms(bumped, self._guesses()).abs().sum(0).mean((1, 2)).median())

    def _guesses(self) -> Values:
        return {c.name: torch.zeros(1, 1, 1) for c in self.coefficients}

    def _find_guess(self, name: str, fields: Tensor) -> None:
        """Give an unknown the sign and order of magnitude that balance the equation best."""
        index = [c.name for c in self.coefficients].index(name)
        first = self.coefficients[index]

        def imbalance(coefficient: Coefficient) -> float:
            self.coefficients[index] = coefficient
            self._set_unit(fields)
            return float(self.imbalance(fields, self._guesses()).median().nan_to_num(np.inf))

        values = DECADES if first.positive else np.concatenate([DECADES, -DECADES])
        best = min(map(first.guessed, values.tolist()), key=imbalance)
        self.coefficients[index] = best if imbalance(best) < 0.95 * imbalance(first) else first

    def at_wall(self, wall: Wall, fields: Tensor, codes: Values) -> tuple[Tensor, Tensor]:
        """A condition's residual along its line, and its change over the nearest step."""
        residual = self._evaluate(wall.residual, fields, codes)
        return self.stencils.axis(wall.axis).at(wall.position, residual)

    def lowest_boundary_value(self, fields: Tensor) -> float | None:
        """The least g of conditions of the form u = g, if they cover all four walls."""
        walls = [
            w
            for w in self.walls
            if self.is_known(w.residual)
            and not (w.residual - self._solution[0]).has(*self._solution)
        ]
        if len({(wall.axis, wall.position) for wall in walls}) < 4:
            return None
        zero = torch.zeros_like(fields[:1])
        return min(float(-self.at_wall(wall, zero, {})[0].max()) for wall in walls)

    def _evaluate(self, expr: Expr, fields: Tensor, codes: Values) -> Tensor:
        values = {
            **{name: fields[:, index] for index, name in enumerate(self.spec.solution)},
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
                walls.append(Wall(key, name, position, residual))
        return walls
