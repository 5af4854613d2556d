"""A network with its readings and collocation points, as functions of one vector in torch."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.stats import qmc
from torch import Tensor

from fieldgate.epinn.answers import Array
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.fit.starts import Start
from fieldgate_training.epinn.joint.network import Axes, inputs, random_network
from fieldgate_training.epinn.problem.equations import Quantity, Residual
from fieldgate_training.epinn.problem.task import Task


class Misfits(NamedTuple):
    """A misfit at each of `size` points, from one vector or from a row of them for each point."""

    function: Callable[[Tensor], Tensor]
    size: int

    def jacobian(self, vector: Tensor) -> Tensor:
        copies = vector.detach().expand(self.size, -1).requires_grad_()
        return torch.autograd.grad(self.function(copies).sum(), copies)[0]


class Model:
    """`start` holds random weights, and then the unknowns' entries.

    The network gives each solution less its offset, over its scale.
    """

    def __init__(self, task: Task, start: Start, device: str = "cpu") -> None:
        self.task = task
        self.device = device
        self.unknowns = start.unknowns
        self.offsets = start.offsets
        self.scales = start.scales
        widths = [task.domain.dimensions, *task.problem.joint.widths, len(self.scales)]
        self.network, weights = random_network(task.rng, widths, _waves(start))
        self.start = self.tensor(np.r_[weights, self.unknowns.start])
        self._log = self.tensor(self.unknowns.log)
        self._unit = self.tensor(self.unknowns.unit)
        self._points = self.tensor(task.points[:, None])
        self._values = self.tensor(
            (task.values - self.offsets[task.which]) / self.scales[task.which]
        )
        self.which = self.tensor(task.which[:, None])

    def tensor(self, array: Any) -> Tensor:
        return torch.tensor(array, device=self.device)

    def constants(self, vector: Tensor) -> Tensor:
        entries = vector[..., self.network.size :]
        return torch.where(self._log, (entries * self._log).exp(), entries * self._unit)

    def errors(self, vector: Tensor) -> tuple[Tensor, Tensor]:
        """The readings less the mean γ, in their scale, and the last hidden layer there."""
        output, hidden = self.network(vector, {(): self._points}, torch)
        return self._values - output[()][:, 0].gather(1, self.which)[:, 0], hidden[:, 0]


class Imposed:
    """An equation or a condition at its collocation points, as a share of its terms' size.

    That size is taken from one vector. Points with no value, as for sqrt(u) below 0, drop out.
    """

    def __init__(self, model: Model, residual: Residual, vector: Tensor) -> None:
        self._model = model
        self.residual = residual
        task = model.task
        self._with_slopes = residual.formula(
            [residual.expr, *map(residual.expr.diff, residual.constants)]
        )
        places = residual.places
        dimensions = task.domain.dimensions
        count = task.problem.joint.points // (2 * len(places) if places[0] else 1) + 1
        count = 1 if len(places[0]) == dimensions else count
        points = 2 * qmc.Halton(dimensions, seed=task.rng).random(len(places) * count) - 1
        for own, place in zip(np.split(points, len(places)), places, strict=True):
            own[:, list(place)] = list(place.values())
        self._place(points)
        arguments = [each.cpu().numpy() for each in self._arguments(vector)]
        slopes = residual.slopes.stacked(arguments, (len(points),))
        sizes = task.term_sizes(residual, points, arguments[dimensions:], slopes, model.scales)
        kept = np.isfinite(residual.value(arguments)[0] + sizes) & (sizes > 0)
        if not kept.any():
            raise ProblemError(f"{residual.key}: it has no finite value near the readings")
        self._place(points[kept])
        self.weights = model.tensor(1 / sizes[kept])

    def __call__(self, vector: Tensor, formula: Any = None) -> list[Tensor]:
        """The residual and its slope by each unknown, or the results of another formula."""
        results = (formula or self._with_slopes)(self._arguments(vector), torch)
        return [self.weights * each for each in results]

    def _place(self, points: Array) -> None:
        model = self._model
        task = model.task
        quantities = self.residual.quantities
        signals = inputs(task.domain, points, map(_axes, quantities))
        self._signals = {axes: model.tensor(signal) for axes, signal in signals.items()}
        self.coordinates = model.tensor(task.domain.outward(points).T)
        given = (q for q in quantities if q.name in task.inputs)
        self._given = {q: model.tensor(task.input_at(q, points, 0)) for q in given}

    def _arguments(self, vector: Tensor) -> list[Tensor]:
        model = self._model
        output = model.network(vector, self._signals, torch)[0]
        values = dict(self._given)
        for quantity in self.residual.quantities.keys() - values.keys():
            j = model.task.outputs.index(quantity.name)
            axes = _axes(quantity)
            values[quantity] = model.scales[j] * output[axes][:, 0, j] + (
                0 if axes else model.offsets[j]
            )
        quantities = [values[quantity] for quantity in self.residual.quantities]
        return [*self.coordinates, *quantities, *model.constants(vector).unbind(-1)]


def least_squares(blocks: Sequence[Misfits], vector: Tensor, prior: Tensor, steps: int) -> Tensor:
    """Levenberg–Marquardt on Σ misfit² + Σ prior · vector²."""

    def evaluate(vector: Tensor) -> tuple[Tensor, float]:
        misfits = torch.cat([block.function(vector) for block in blocks])
        return misfits, float(misfits @ misfits + (prior * vector) @ vector)

    misfits, loss = evaluate(vector)
    damping = max(loss, len(vector))
    for _ in range(steps):
        jacobian = torch.cat([block.jacobian(vector) for block in blocks])
        curvature = jacobian.T @ jacobian
        gradient = misfits @ jacobian + prior * vector
        for _ in range(10):
            factor = torch.linalg.cholesky_ex(curvature + torch.diag(prior + damping)).L
            trial = vector - torch.cholesky_solve(gradient[:, None], factor)[:, 0]
            found = evaluate(trial)
            if found[1] < loss:
                break
            damping *= 5
        else:
            break
        vector = trial
        misfits, loss = found
        damping /= 3
    return vector


def _waves(start: Start) -> list[tuple[int, float]]:
    """The axis and frequency of each fast wave that holds much of a smooth curve's variance."""
    waves = []
    for curve in start.curves.values():
        count = round(1000 ** (2 / (1 + len(start.detail))))
        values = curve([np.linspace(-1, 1, count)] * len(start.detail))
        for axis in range(values.ndim):
            spectra = np.fft.rfft(values - values.mean(axis, keepdims=True), 8 * count, axis)
            power = (
                np.moveaxis(np.abs(spectra) ** 2, axis, 0).reshape(4 * count + 1, -1).mean(axis=1)
            )
            cycles = power.argmax() / 8
            if cycles >= 3 and power.max() > 0.025 * count**2 * values.var():
                waves.append((axis, np.pi * cycles))
    return waves


def _axes(quantity: Quantity) -> Axes:
    return tuple(axis for axis, order in enumerate(quantity.orders) for _ in range(order))
