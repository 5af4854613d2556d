"""Levenberg–Marquardt over the network's weights and the unknowns together, in float64."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.joint.network import VALUE, Jet, Network, Tape
from fieldgate_training.epinn.joint.rows import Rows

WEIGHT_PRIOR = 0.01  # a precision: weak, so that it leaves the unknowns alone
CORRECTIONS = 3
NEGLIGIBLE = 0.2  # in χ²
LONGEST_STRIDE = 2  # of a raw unknown: one that leaps to where its term vanishes never returns


@dataclass(frozen=True)
class Unknowns:
    """How the solver's numbers, which start at 0 and move by about 1, give the unknowns."""

    positive: Any
    start: Array
    unit: Array  # the change that matters, for an unknown of either sign
    prior: Array  # precision

    def values(self, raw: Any, xp: Any = np) -> Any:
        grown = self.start * xp.exp(raw * self.positive)
        return xp.where(self.positive, grown, self.start + self.unit * raw)

    def slopes(self, raw: Array) -> Array:
        return np.where(self.positive, self.values(raw), self.unit)


@dataclass(frozen=True)
class State:
    network: Network
    unknowns: Unknowns
    vector: Array  # the network's weights, then the unknowns' raw numbers
    decay: float = WEIGHT_PRIOR
    damping: float = 1.0
    steps: int = 0  # taken so far

    @property
    def raw(self) -> Array:
        return self.vector[self.network.size :]

    @property
    def estimates(self) -> Array:
        return np.asarray(self.unknowns.values(self.raw))

    @property
    def prior(self) -> Array:
        return np.concatenate([np.full(self.network.size, self.decay), self.unknowns.prior])

    def channels(self, points: Array, jet: Jet = VALUE) -> Array:
        return np.asarray(self.network.forward(self.vector, jet.seed(points), jet)[0])

    def misfits(self, rows: Rows) -> Array:
        channels = self.network.forward(self.vector, rows.seed, rows.jet)[0]
        return rows.values(channels, self.estimates)

    def linearise(self, rows: Rows) -> "Linearised":
        channels, steps = self.network.forward(self.vector, rows.seed, rows.jet)
        by_channel, by_unknown = rows.slopes(channels, self.estimates)
        tape = self.network.backward(self.vector, steps, rows.jet, by_channel)
        return Linearised(tape, by_unknown.T * self.unknowns.slopes(self.raw))


@dataclass(frozen=True)
class Linearised:
    tape: Tape
    by_unknown: Array

    def jacobian(self) -> Array:
        size = self.tape.network.size
        jacobian = np.empty((len(self.by_unknown), size + self.by_unknown.shape[1]))
        self.tape.write_jacobian(jacobian)
        jacobian[:, size:] = self.by_unknown
        return jacobian

    def pull_back(self, misfits: Array) -> Array:
        return np.concatenate([self.tape.pull_back(misfits), misfits @ self.by_unknown])


def gram(blocks: Sequence[Linearised], diagonal: Array) -> Array:
    """The lower triangle of JᵀJ + diag, a block at a time, so that all of J is never held."""
    total = np.diag(diagonal).T
    for block in blocks:
        total = blas.dsyrk(1.0, block.jacobian().T, beta=1.0, c=total, lower=1, overwrite_c=1)
    return total


def cholesky(matrix: Array, damping: Array | float) -> Array | None:
    damped = matrix.copy(order="F")
    damped.flat[:: len(damped) + 1] += damping
    factor, failed = lapack.dpotrf(damped, lower=1, overwrite_a=1)
    return None if failed else factor


def minimise(state: State, blocks: Sequence[Rows], steps: int, tolerance: float) -> State:
    """Reduce Σ misfit² + prior until a step gains under `tolerance`."""
    prior = state.prior
    misfits, loss = loss_of(state, blocks)
    losses = [loss]
    damping = state.damping
    for _ in range(steps):
        linear = [state.linearise(rows) for rows in blocks]
        curvature = gram(linear, prior)
        hoped, stiffest = damping, curvature.diagonal().max()
        for _ in range(12):
            trial, trial_misfits, loss = _step(state, blocks, linear, misfits, curvature, damping)
            if loss < losses[-1]:
                break
            damping = max(4 * damping, 1e-15 * stiffest)
        else:
            break
        misfits = trial_misfits
        state = replace(trial, damping=damping, steps=state.steps + 1)
        damping = max(damping / (3 if damping == hoped else 1.5), WEIGHT_PRIOR / 100)
        losses.append(loss)
        if len(losses) > 4 and (losses[-5] - loss) / 4 < tolerance:
            break
    return state


def _step(
    state: State,
    blocks: Sequence[Rows],
    linear: Sequence[Linearised],
    misfits: list[Array],
    curvature: Array,
    damping: float,
) -> tuple[State, list[Array], float]:
    """A damped step, corrected with the same Jacobian so that it follows a curved valley."""
    best = state, misfits, np.inf
    factor = cholesky(curvature, damping)
    if factor is None:
        return best
    trial = state
    for _ in range(1 + CORRECTIONS):
        gradient = state.prior * trial.vector + damping * (trial.vector - state.vector)
        for block, values in zip(linear, misfits, strict=True):
            gradient += block.pull_back(values)
        trial = replace(state, vector=trial.vector - lapack.dpotrs(factor, gradient, lower=1)[0])
        misfits, loss = loss_of(trial, blocks)
        if not loss < best[2] or (np.abs(trial.raw - state.raw) > LONGEST_STRIDE).any():
            break
        best, gain = (trial, misfits, loss), best[2] - loss
        if gain < NEGLIGIBLE:
            break
    return best


def loss_of(state: State, blocks: Sequence[Rows]) -> tuple[list[Array], float]:
    """Each block's misfits, and Σ misfit² + prior."""
    misfits = [state.misfits(rows) for rows in blocks]
    loss = sum(values @ values for values in misfits) + state.prior @ state.vector**2
    return misfits, float(loss)
