"""A grid's equations with diff(u, t), as three statistics of each step's residual."""

from typing import Any

import numpy as np
import torch
from scipy.optimize import least_squares
from sympy import Symbol
from sympy.core.function import AppliedUndef
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from fieldgate.errors import ProblemError
from fieldgate.gate.checks.equations import FieldBalances, Imbalances, Transient
from fieldgate.gate.predictors.channels import Channels
from fieldgate.gate.predictors.lagged import REGULAR
from fieldgate.readers.numbers import Array
from fieldgate.streams.order import OUTAGE
from fieldgate_training.gate.data.recording import Recording
from fieldgate_training.gate.physics.balances import MOST_IMBALANCE, MOST_MISFIT, NORMAL_TAIL
from fieldgate_training.gate.physics.grid_physics import GridEquation, GridPhysics, rate_name
from fieldgate_training.gate.repeatable import root_mean_square

STATISTICS = 3
BLOCK = 3  # points a side; a mean over them sheds the noise that derivatives magnify


class TransientModel(nn.Module):
    """Takes [field, last field, time elapsed], flat and centred, with NaN for gaps.

    Gives the root mean square of each residual and of its block means, and its mean.
    """

    def __init__(self, physics: GridPhysics, shape: tuple[int, ...], offset: Array) -> None:
        super().__init__()
        self.physics, self._shape = physics.cpu(), shape
        self._offset = np.repeat(offset, shape[1] * shape[2])
        held = {
            s.name for each in physics.transient for s in each.residual.atoms(Symbol, AppliedUndef)
        }
        self._unknowns = [each for each in physics.coefficients if each.name in held]
        for each in self._unknowns:
            if each.varies or each.observed:
                raise ProblemError(
                    f"{physics.transient[0].key}: in an equation with diff(u, t), {each.name} must "
                    "be a constant, a map that all fields share, or one unknown number"
                )
        self._codes = np.zeros(len(self._unknowns))
        self._fastest = np.inf
        self.findings: list[str] = []

    def forward(self, inputs: Tensor) -> tuple[Tensor]:
        fields, codes, rates = self._step(inputs)
        # A faster change than any in training has a larger discretisation error.
        pace = root_mean_square(rates.where(~rates.isnan(), 0)) / self._fastest
        statistics = []
        for equation in self.physics.transient:
            residual = self.physics.residual(equation, fields, codes)[:, None]
            residual = residual.where(~residual.isnan(), 0)
            blocks = avg_pool2d(residual, BLOCK)
            statistics += [root_mean_square(residual), root_mean_square(blocks)]
            statistics.append(residual.flatten(1).mean(1, keepdim=True))
        return (torch.cat(statistics, 1) / pace.clamp(min=1),)

    def run(self, inputs: Array) -> list[Array]:
        """As its exported graph is called."""
        return [self(torch.from_numpy(inputs))[0].numpy()]

    def inputs(self, recording: Recording) -> Tensor:
        """Some regular steps."""
        elapsed = recording.elapsed[:, None]
        centred = recording.readings - self._offset
        steps = elapsed / recording.usual_step
        rows = np.flatnonzero((steps >= REGULAR[0]) & (steps <= REGULAR[1]))
        rows = rows[:: 1 + len(rows) * centred.shape[1] // 2**21]
        return torch.tensor(np.hstack([centred[rows], centred[rows - 1], elapsed[rows]])).float()

    def fit(
        self, recording: Recording, channels: Channels, noise: Array
    ) -> tuple[Transient, Imbalances, Array]:
        inputs = self.inputs(recording)
        if self._unknowns:
            self._fit_unknowns(inputs)
        for equation in self.physics.transient:
            self._check(equation, inputs)
        self._fastest = float(root_mean_square(self._step(inputs)[2].nan_to_num()).max()) or np.inf
        tail = np.quantile(np.abs(self(inputs)[0].numpy()), 0.995, 0) + 1e-30
        texts = [" ".join(text.split()) for text in self.physics.spec.equation]
        lines = np.repeat([texts.index(each.text) for each in self.physics.transient], STATISTICS)
        transient = Transient(self._offset, tail / NORMAL_TAIL, lines)
        elapsed = recording.elapsed[:, None]
        last = np.roll(recording.readings, 1, 0)
        last[elapsed[:, 0] > OUTAGE * recording.usual_step] = np.nan
        balances = FieldBalances(transient, self.run, recording.usual_step)
        return transient, balances(recording.readings, last, elapsed), np.zeros(len(lines), bool)

    def _step(self, inputs: Tensor) -> tuple[Tensor, dict[str, Tensor], Tensor]:
        """The field halfway through the step, the values of the symbols, and the rates."""
        size = len(self._offset)
        now, last, elapsed = inputs.split([size, size, 1], 1)
        rates = ((now - last) / elapsed).unflatten(1, self._shape)
        codes = {rate_name(name): rates[:, k] for k, name in enumerate(self.physics.spec.solution)}
        for unknown, code in zip(self._unknowns, self._codes.tolist(), strict=True):
            codes[unknown.name] = torch.full((1, 1, 1), code)
        return ((now + last) / 2).unflatten(1, self._shape), codes, rates

    def _blocks(self, equation: GridEquation, inputs: Tensor) -> Tensor:
        """Each term's block means, (terms, n, rows, cols)."""
        fields, codes, _ = self._step(inputs)
        terms = self.physics.terms(equation, fields, codes)
        return avg_pool2d(terms.where(~terms.isnan().any(0), 0), BLOCK)

    def _fit_unknowns(self, inputs: Tensor) -> None:
        def residuals(codes: Array) -> Array:
            self._codes = codes
            sums = [self._blocks(each, inputs).sum(0).flatten() for each in self.physics.transient]
            return np.asarray(torch.cat(sums), np.float64)

        def slopes(codes: Array) -> Any:  # float32 needs a far longer step than SciPy's own
            steps = 0.01 * np.eye(len(codes))
            return (
                np.column_stack([residuals(codes + s) - residuals(codes - s) for s in steps]) / 0.02
            )

        self._codes = least_squares(residuals, self._codes, slopes, x_scale="jac", gtol=None).x
        for unknown, code in zip(self._unknowns, self._codes, strict=True):
            value = float(unknown.decode(torch.tensor(code)))
            self.findings.append(
                f"{unknown.name} = {np.exp(value) if unknown.positive else value:.4g}"
            )

    def _check(self, equation: GridEquation, inputs: Tensor) -> None:
        """In a wrong equation, the residual follows one of the terms."""
        terms = self._blocks(equation, inputs).flatten(2).double()
        residual = terms.sum(0)
        # Each term is taken from the next step but one, whose noise is not this step's.
        along = (terms[:, 2:] * residual[:-2]).sum(2)
        share = along.sum(1).abs() / (
            (terms[:, 2:] * terms[:, :-2]).sum((1, 2)).abs().max() + 1e-300
        )
        sure = along.mean(1).abs() > MOST_MISFIT * along.std(1) / along.shape[1] ** 0.5
        if (worst := float((share * sure).max())) > MOST_IMBALANCE:
            raise ProblemError(
                f"{equation.key}: the fields do not satisfy {equation.text}: its sides differ by "
                f"{worst:.0%} of its largest term. Check its signs and units; with dates, t is in "
                "seconds"
            )
        self.findings.append(
            f"{equation.text} holds to {float(share.max()):.1%} of its largest term."
        )
