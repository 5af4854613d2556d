"""Equations on a grid. Every difference is a product with a small matrix, which any device runs."""

from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np
import sympy
import torch
from scipy.fft import dct, dst
from torch import Tensor, nn

from fieldgate_training.equations import Expr
from fieldgate_training.equations.in_torch import evaluate
from fieldgate_training.gate.repeatable import length

Layout = Literal["cells", "nodes"]
DUAL_MODES = 16  # along each axis


class Axis(nn.Module):
    """Differences along rows (dim −2) or columns (dim −1), of second order."""

    points: Tensor
    first: Tensor
    second: Tensor
    face_slope: Tensor
    face_mean: Tensor
    face_divergence: Tensor

    def __init__(self, dim: int, count: int, ends: tuple[float, float], layout: Layout) -> None:
        super().__init__()
        self.dim = dim
        self.count = count
        self.ends = ends
        self.inset = 0.5 if layout == "cells" else 0.0  # from the wall to the first point, in steps
        self.step = (ends[1] - ends[0]) / (count - 1 + 2 * self.inset)
        eye = np.eye(count)
        second = np.diff(eye, 2, axis=0) / self.step**2
        slope = np.diff(eye, axis=0) / self.step
        points = ends[0] + (np.arange(count) + self.inset) * self.step
        points[points == 0] = 1e-6 * self.step  # so that 1/r stays finite on an axis of symmetry
        for name, matrix in {
            "points": points.reshape(-1, *[1] * (-1 - dim)),
            "first": np.gradient(eye, self.step, axis=0, edge_order=2),
            "second": np.pad(second, ((1, 1), (0, 0)), "edge"),
            "face_slope": slope,
            "face_mean": (eye[1:] + eye[:-1]) / 2,
            "face_divergence": np.pad(slope[:-1, :-1], ((1, 1), (0, 0)), "edge"),
        }.items():
            self.register_buffer(name, torch.tensor(matrix, dtype=torch.float32))

    def times(self, matrix: Tensor, values: Tensor) -> Tensor:
        return matrix @ values if self.dim == -2 else values @ matrix.T

    def at(self, position: float) -> tuple[Tensor, Tensor]:
        """Weights for the value at a position, and for its change over the nearest step."""
        index = (position - self.ends[0]) / self.step - self.inset
        below = min(max(int(index), 0), self.count - 2)
        near, far = (torch.arange(self.count).to(self.first) == below + k for k in (0, 1))
        step = far.float() - near.float()
        return near + (index - below) * step, step

    def modes(self, dirichlet: bool) -> tuple[np.ndarray, np.ndarray]:
        """The first eigenvectors (rows) and eigenvalues of −d²/dx² on the interior points."""
        eye = np.eye(self.count - 2)
        k = np.arange(self.count - 2)[:DUAL_MODES]
        if dirichlet:
            vectors = dst(eye, 1, norm="ortho", axis=0)
            angles = np.pi * (k + 1) / (self.count - 1)
        else:
            vectors = dct(eye, 2, norm="ortho", axis=0)
            angles = np.pi * k / (self.count - 2)
        return np.pad(vectors[k], ((0, 0), (1, 1))), (2 * np.sin(angles / 2) / self.step) ** 2


class Stencils(nn.Module):
    def __init__(self, axes: Mapping[str, Axis], is_positive: Callable[[Expr], bool]) -> None:
        super().__init__()
        self.names = list(axes)
        self.axes = nn.ModuleList(axes.values())
        self._is_positive = is_positive

    def axis(self, name: str) -> Axis:
        axis = self.axes[self.names.index(name)]
        assert isinstance(axis, Axis)
        return axis

    def forward(self, expr: Expr, fields: Mapping[str, Tensor], like: Tensor) -> Tensor:
        """The expression at every point of `like`, an (n, rows, cols) grid."""
        known: dict[Expr, Tensor] = {}

        def leaf(part: Expr) -> Tensor:
            if part not in known:
                if isinstance(part, sympy.Derivative):
                    known[part] = self._derivative(part, whole)
                else:
                    named = part.name in fields
                    known[part] = fields[part.name] if named else self.axis(part.name).points
            return known[part]

        def whole(part: Expr) -> Tensor:
            value: Tensor | float = evaluate(part, leaf)
            if isinstance(value, Tensor) and value.shape[1:] == like.shape[1:]:
                return value
            return torch.zeros_like(like) + value

        return whole(expr)

    def _derivative(self, derivative: Expr, value: Callable[[Expr], Tensor]) -> Tensor:
        *inner_steps, (symbol, order) = derivative.variable_count
        inner = sympy.Derivative(derivative.expr, *inner_steps) if inner_steps else derivative.expr
        axis = self.axis(symbol.name)
        if order == 2:
            return axis.times(axis.second, value(inner))
        fluxes = [self._flux(term, symbol, value) for term in sympy.Add.make_args(inner)]
        return sum(fluxes[1:], fluxes[0])

    def _flux(self, term: Expr, symbol: Expr, value: Callable[[Expr], Tensor]) -> Tensor:
        """d(term)/dx. Where the term is a·du/dx, it is taken at the faces, as finite volumes do."""
        axis = self.axis(symbol.name)
        for factor in sympy.Mul.make_args(term):
            if isinstance(factor, sympy.Derivative) and factor.variables == (symbol,):
                number, conductance = (term / factor).as_coeff_Mul()
                slope = axis.times(axis.face_slope, value(factor.expr))
                if self._is_positive(conductance):
                    flux = slope / axis.times(axis.face_mean, value(1 / conductance))
                else:
                    flux = slope * axis.times(axis.face_mean, value(conductance))
                return axis.times(float(number) * axis.face_divergence, flux)
        return axis.times(axis.first, value(term))


class DualNorm(nn.Module):
    """The H⁻¹ norm of values on the interior points: ‖r‖² = ⟨r, (−Δ)⁻¹r⟩, scaled so that ‖1‖ = 1.

    Sines span an axis with a Dirichlet condition, and cosines any other. Only the smoothest
    count, since the norm all but ignores the rest. It takes whole grids, and ignores their edge.
    """

    down: Tensor
    across: Tensor
    weights: Tensor

    def __init__(self, rows: Axis, cols: Axis, dirichlet: tuple[bool, bool]) -> None:
        super().__init__()
        down, row_values = rows.modes(dirichlet[0])
        across, col_values = cols.modes(dirichlet[1])
        values = row_values[:, None] + col_values
        values[0, 0] = values[0, 0] or min(values[0, 1], values[1, 0])  # the constant mode
        weights = (values / values.min()) ** -0.5
        for name, matrix in {"down": down, "across": across.T, "weights": weights}.items():
            self.register_buffer(name, torch.tensor(matrix.copy(), dtype=torch.float32))
        self.weights /= self(torch.ones(1, rows.count, cols.count))

    def forward(self, values: Tensor, unit: float = 1.0) -> Tensor:
        return length(self.spectrum(values, unit))

    def spectrum(self, values: Tensor, unit: float) -> Tensor:
        """The numbers whose Euclidean norm it is."""
        return self.down @ (values @ self.across) * (self.weights / unit)
