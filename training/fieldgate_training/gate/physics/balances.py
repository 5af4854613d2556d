"""Equations among named sensors: their graph, and the constants that training fits."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import sympy
import torch
from scipy.optimize import least_squares
from torch import Tensor, nn

from fieldgate.errors import ProblemError
from fieldgate.gate.checks.equations import UNDEFINED, Balances, Equations, Imbalances
from fieldgate.gate.predictors.channels import Channels
from fieldgate.readers.numbers import Array
from fieldgate.streams.order import OUTAGE
from fieldgate_training.equations import Equation, Expr, Language, System
from fieldgate_training.equations.in_torch import evaluate
from fieldgate_training.gate.data.recording import Recording
from fieldgate_training.problem import Unknown

# A step's mean is taken halfway, but the readings may have changed at any moment in it.
HALFWAY = 0.5
ANY_MOMENT = 12**-0.5
MAD_TO_SPREAD = 1.4826
NORMAL_TAIL = 2.807  # the 99.5th percentile of |N(0, 1)|
MOST_FITTED = 4000  # frames
# An equation is refused past both of these.
MOST_IMBALANCE = 0.15  # of its largest term
MOST_MISFIT = 3.0  # times the noise


class BalanceModel(nn.Module):
    """Takes [readings, last readings less those, weight of the present, unknowns, time elapsed]."""

    def __init__(
        self,
        equations: str | list[str],
        symbols: Mapping[str, int],
        constants: Mapping[str, float],
        unknowns: Mapping[str, Unknown],
        noise: Array,
    ) -> None:
        """`symbols` gives each sensor's column. `noise` is NaN where it is not declared."""
        super().__init__()
        language = Language(["t"], symbols, unknowns, constants)
        self._system = System.parse(language, symbols, equations)
        self.texts = [equation.text for equation in self._system.equations]
        if idle := [name for name in unknowns if not self._system.uses(name)]:
            raise ProblemError(f"physics.unknowns.{idle[0]}: no equation holds it")
        used = [name for name in symbols if self._system.uses(name)]
        self._columns = {language.symbols[name]: at for at, name in enumerate(used)}
        self._unknown = {language.symbols[name]: at for at, name in enumerate(unknowns)}
        self._residuals = [_expanded(equation, language) for equation in self._system.equations]
        self.unknowns = unknowns
        self._declared = noise
        self._fitted: Equations
        self.sensors = np.array([symbols[name] for name in used])
        self.involved = np.array([[r.has(s) for s in self._columns] for r in self._residuals])
        self.transient = np.array([residual.has(sympy.Derivative) for residual in self._residuals])
        self.estimates: dict[str, tuple[float, float]] = {}  # and their standard errors
        self.imbalances = np.zeros(len(self.texts))

    def forward(self, inputs: Tensor) -> tuple[Tensor]:
        return (torch.cat(self._evaluate(inputs, self._residuals, self.transient), 1),)

    def run(self, inputs: Array) -> list[Array]:
        """As its exported graph is called."""
        return [self(torch.from_numpy(inputs))[0].numpy()]

    def example(self, recording: Recording) -> Tensor:
        """Inputs on which the residuals are far from zero, so that rounding is no mismatch."""
        equations = self._fitted
        usual = np.outer([1, 0.01], np.nanmedian(recording.readings[:, self.sensors], 0)).ravel()
        row = np.concatenate([usual, equations.constants, [1.0]])
        inputs = torch.tensor(row, dtype=torch.float32) * (1 + 0.02 * torch.randn(256, len(row)))
        inputs[:, : len(usual)] += torch.tensor(np.tile(equations.noise, 2)) * torch.rand(
            256, len(usual)
        )
        return inputs[self(inputs)[0].isfinite().all(1)]

    def _evaluate(self, inputs: Tensor, exprs: list[Expr], transient: Array) -> list[Tensor]:
        used = len(self.sensors)
        now, back, rest = inputs.split([used, used, inputs.shape[1] - 2 * used], 1)
        weight, *unknowns, elapsed = rest.split(1, 1)
        values = {False: now.split(1, 1)}
        if transient.any():
            values[True] = (now + (1 - weight) * back).split(1, 1)
            rates = (-back / elapsed).split(1, 1)

        def leaf(expr: Expr, over_step: bool) -> Any:
            if isinstance(expr, sympy.Derivative):
                return rates[self._columns[expr.expr]]
            if expr in self._unknown:
                return unknowns[self._unknown[expr]]
            return values[over_step][self._columns[expr]]

        pairs = zip(exprs, transient.tolist(), strict=True)
        return [evaluate(expr, partial(leaf, over_step=step)) for expr, step in pairs]

    def fit(
        self, recording: Recording, channels: Channels, noise: Array
    ) -> tuple[Equations, Imbalances, Array]:
        if self.transient.any() and recording.times is None:
            key = self._system.equations[self.transient.argmax()].key
            raise ProblemError(f"{key}: an equation with diff() needs data.time")
        self._channels = channels
        elapsed = recording.elapsed[:, None]
        last = np.roll(recording.readings, 1, 0)
        last[elapsed[:, 0] > OUTAGE * recording.usual_step] = np.nan
        guesses = [1.0 if each.guess is None else each.guess for each in self.unknowns.values()]
        equations = Equations(
            self.sensors,
            self.involved,
            self.transient,
            np.where(np.isnan(self._declared), noise, self._declared)[self.sensors],
            np.array([HALFWAY, *guesses]),
            np.eye(1, 1 + len(guesses)) * ANY_MOMENT,
            np.ones(len(self.texts)),
        )
        data = recording.readings, last, elapsed
        equations = self._fit_unknowns(equations, data, weighted=False)
        equations = self._fit_unknowns(equations, data, weighted=True)
        misfit, spread, _ = Balances(equations, self.run, channels).residuals(*data)
        tested = np.isfinite(spread) & (np.abs(misfit) < UNDEFINED)
        self._check(equations, data, misfit, tested)
        errors = np.linalg.norm(equations.constant_errors, axis=0)
        self.estimates = dict(
            zip(self.unknowns, zip(equations.constants[1:], errors[1:], strict=True), strict=True)
        )
        # The noise is only bounded from above, so a tolerance may also shrink.
        tails = np.nanquantile(np.where(tested, np.abs(misfit), np.nan), 0.995, 0)
        equations = replace(equations, inflation=(tails / NORMAL_TAIL).clip(0.1))
        self._fitted = equations
        return equations, Balances(equations, self.run, channels)(*data), ~self.transient

    def _inputs(self, equations: Equations, data: tuple[Array, ...], rows: Array) -> Array:
        readings, last, elapsed = (array[rows] for array in data)
        constants = np.tile(equations.constants, (len(readings), 1))
        now = readings[:, self.sensors]
        return np.hstack([now, last[:, self.sensors] - now, constants, elapsed])

    def _fit_unknowns(self, start: Equations, data: tuple[Array, ...], weighted: bool) -> Equations:
        """Robust least squares, with each residual over its noise once the unknowns are near."""
        if not self.unknowns:
            return start
        rows = np.arange(0, len(data[0]), 1 + len(data[0]) // MOST_FITTED)
        inputs = self._inputs(start, data, rows)
        balances = Balances(start, self.run, self._channels)
        misfit, noise, _ = balances.residuals(*(array[rows] for array in data))
        tested = np.isfinite(noise) & np.isfinite(self.run(inputs)[0])
        at = slice(2 * len(self.sensors) + 1, -1)

        def residuals(unknowns: Array) -> Array:
            inputs[:, at] = unknowns
            return np.where(
                tested, np.nan_to_num(self.run(inputs)[0], nan=1e30).clip(-1e30, 1e30), 0
            )

        size = np.abs(residuals(start.constants[1:])).mean(0) + 1e-300
        if not (tested.any(0) | np.isinf(noise).all(0)).all() or size.max() > 1e20:
            raise ProblemError(
                "physics.unknowns: the equations have no finite value at the first guesses. Give "
                "each unknown a guess of about the right size"
            )
        spread = noise * (np.median(np.abs(misfit), 0) + 1e-3) if weighted else size
        lowest = [0 if each.positive else -np.inf for each in self.unknowns.values()]
        found = least_squares(
            lambda unknowns: (residuals(unknowns) / spread)[tested],
            start.constants[1:],
            bounds=(lowest, np.inf),
            x_scale="jac",
            loss="soft_l1" if weighted else "linear",
            f_scale=MOST_MISFIT,
        )
        lengths = np.linalg.norm(found.jac, axis=0) + 1e-300
        values, vectors = np.linalg.eigh((found.jac / lengths).T @ (found.jac / lengths))
        scatter = MAD_TO_SPREAD * np.median(np.abs(found.fun))
        roots = scatter * (vectors / np.sqrt(values.clip(1e-8))).T / lengths * weighted
        errors = np.vstack([start.constant_errors[:1], np.pad(roots, ((0, 0), (1, 0)))])
        return replace(start, constants=np.append(HALFWAY, found.x), constant_errors=errors)

    def _check(
        self, whole: Equations, data: tuple[Array, ...], misfit: Array, tested: Array
    ) -> None:
        inputs = torch.from_numpy(self._inputs(whole, data, np.arange(len(misfit))))
        for index, equation in enumerate(self._system.equations):
            if not tested[:, index].any():
                raise ProblemError(
                    f"{equation.key}: no frame has all its readings and a finite value"
                )
            terms = sympy.Add.make_args(self._residuals[index])
            parts = self._evaluate(
                inputs, list(terms), np.repeat(self.transient[index], len(terms))
            )
            values = np.hstack(np.broadcast_arrays(*parts))
            with np.errstate(all="ignore"):
                shares = np.abs(values.sum(1)) / np.abs(values).max(1)
            self.imbalances[index] = np.nanmedian(
                np.append(shares, 1) if np.isnan(shares).all() else shares
            )
            noisy = np.median(np.abs(misfit[tested[:, index], index]))
            if self.imbalances[index] > MOST_IMBALANCE and noisy > MOST_MISFIT:
                raise ProblemError(
                    f"{equation.key}: the frames do not satisfy {equation.text}: its sides differ "
                    f"by {self.imbalances[index]:.0%} of its largest term, and by {noisy:.0f} "
                    "times the noise. Check its signs and units; with dates, t is in seconds"
                )


def _expanded(equation: Equation, language: Language) -> Expr:
    residual = equation.residual.doit()
    if any(term.derivative_count > 1 for term in residual.atoms(sympy.Derivative)):
        raise ProblemError(f"{equation.key}: among named sensors, derivatives are of first order")
    leaves = residual.atoms(sympy.Derivative, sympy.core.function.AppliedUndef)
    if not leaves:
        raise ProblemError(f"{equation.key}: it holds no sensor")
    if residual.xreplace({leaf: sympy.Dummy() for leaf in leaves}).has(*language.coordinates):
        raise ProblemError(f"{equation.key}: t may stand only in diff(), since it has no origin")
    # Noise takes a reading at rest below zero, where a flow's square root goes on backwards.
    return residual.replace(
        lambda part: part.is_Pow and part.exp.is_number and 0 < part.exp < 1,
        lambda root: (
            sympy.sign(root.base) * sympy.Pow(sympy.Abs(root.base), root.exp, evaluate=False)
        ),
    )
