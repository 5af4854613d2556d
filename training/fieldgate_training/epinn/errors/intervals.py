"""The intervals of the unknown constants, of derived quantities, and of both in a next run."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from fieldgate.epinn.answers import Array
from fieldgate.epinn.manifest import Parameter
from fieldgate.epinn.model import Z_95
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.errors.mixture import Errors
from fieldgate_training.epinn.errors.noise import Noise, refitted, t_factor
from fieldgate_training.epinn.errors.profile import End, interval_end
from fieldgate_training.epinn.errors.terms import CHANCE
from fieldgate_training.epinn.fit.estimate import Estimate, Fit
from fieldgate_training.epinn.problem.formula import Formula
from fieldgate_training.epinn.problem.task import Task


class Intervals:
    """`bias` is how far each constant's entry may be off for other reasons than the noise.

    `classical` is the covariance of the modes under ordinary least squares.
    """

    def __init__(self, fit: Fit, errors: Errors, bias: Array, classical: Array) -> None:
        self._estimate = estimate = fit.estimate
        self._errors = errors
        self._bias = bias
        self._classical = classical
        equations = fit.task.equations
        unknowns = estimate.unknowns
        noise = errors.std(estimate.moves)
        self.std = np.hypot(noise, bias)
        declared = [name for name in equations.constant_names if name in equations.physics.unknowns]
        self._ends = [
            [interval_end(fit, entry, side * Z_95 * noise[entry]) for side in (-1, 1)]
            for entry in range(np.count_nonzero(unknowns.owners < len(declared)))
        ]
        self.alternatives = [end.fit for pair in self._ends for end in pair if end.fit]
        self.covariance = errors.covariance
        for entry, (below, above) in enumerate(self._ends):
            # Where the profile is the narrower, the curvature must not set the bands either.
            kept = min((above.entry - below.entry) / (2 * Z_95 * noise[entry]), 1)
            column = self.covariance @ estimate.moves[entry]
            self.covariance -= (
                (1 - kept**2) * np.outer(column, column) / (column @ estimate.moves[entry])
            )
        # A list has one interval for each run, or only one if the runs share the quantity.
        self.constants = {
            name: [self._constant(entry) for entry in np.unique(entries)]
            for name, entries in zip(declared, unknowns.index, strict=False)
        }
        self.derived = {k: list(self._derived(formula)) for k, formula in equations.derived.items()}

    def _constant(self, entry: int) -> Parameter:
        estimate = self._estimate
        unknowns = estimate.unknowns
        below, above = self._ends[entry]
        centre = estimate.vector[entry]
        reaches = np.hypot(np.array([below.entry, above.entry]) - centre, Z_95 * self._bias[entry])
        ends = np.clip(centre + reaches * [-1, 1], unknowns.low[entry], unknowns.high[entry])
        value, lower, upper = (
            unknowns.values(np.full(unknowns.count, e))[entry] for e in (centre, *ends)
        )
        slope = unknowns.slopes(estimate.vector)[entry]
        std = slope * self.std[entry]
        if below.fit or above.fit:  # the curvature may have vanished
            std = min(std, (upper - lower) / 2 / Z_95)
        opened = [word for word, end in (("below", below), ("above", above)) if not end.closed]
        return self._parameter(value, std, lower, upper, slope * estimate.moves[entry], opened)

    def _derived(self, formula: Formula) -> Iterator[Parameter]:
        """By linearisation, and wide enough for the fits at the ends of the constants' profiles."""
        estimate = self._estimate
        unknowns = estimate.unknowns
        runs = unknowns.index.shape[1]
        values, *slopes = formula.stacked(list(unknowns.constants(estimate.vector)), (runs,))
        ends: list[End] = [end for pair in self._ends for end in pair if end.fit]
        others = [unknowns.constants(each.estimate.vector) for each in self.alternatives]
        there = np.reshape([formula.stacked(list(c), (runs,))[0] for c in others], (-1, runs))
        for run in range(runs if np.ptp(values) else 1):
            gradient = np.zeros(unknowns.count)
            gradient[unknowns.index[:, run]] = [slope[run] for slope in slopes]
            gradient *= unknowns.slopes(estimate.vector)
            row = gradient @ estimate.moves
            reach = Z_95 * np.hypot(
                self._errors.std(row[None])[0], np.linalg.norm(gradient * self._bias)
            )
            changes = there[:, run] - values[run]
            limits = [np.nanmax([reach, *side * changes]) for side in (-1, 1)]
            strays = [c for c, end in zip(changes, ends, strict=True) if not end.closed]
            far = [c for c in strays if abs(c) > min(2 * reach, abs(values[run]) / 2)]
            opened = sorted({"above" if change > 0 else "below" for change in far}, reverse=True)
            interval = values[run] - limits[0], values[run] + limits[1]
            yield self._parameter(values[run], sum(limits) / 2 / Z_95, *interval, row, opened)

    def _parameter(
        self, mean: float, std: float, lower: float, upper: float, row: Array, opened: list[Any]
    ) -> Parameter:
        classical = float(np.sqrt(abs(row @ self._classical @ row)))
        if not np.isfinite([mean, std, lower, upper, classical]).all():
            raise ProblemError(
                "physics: an unknown or derived quantity is not finite; give guesses"
            )
        return Parameter(
            mean=mean, std=std, lower=lower, upper=upper, classical_std=classical, unbounded=opened
        )


def next_run(runs: list[Parameter], positive: bool = False) -> Parameter:
    """The interval that holds one more run's value 95 times in 100, as the runs so far scatter."""
    known = [each for each in runs if not each.unbounded]
    if len(known) < 2:
        return max(runs, key=lambda each: each.std)
    values, errors = np.transpose([(each.mean, each.std) for each in known])
    if positive:
        errors = errors / values
        values = np.log(values)
    scatter = values.std(ddof=1) * np.sqrt(1 + 1 / len(known)) * t_factor(len(known) - 1)
    ends = values.mean() + np.array([0, -Z_95, Z_95]) * max(scatter, np.median(errors))
    mean, lower, upper = np.exp(ends.clip(-300, 300)) if positive else ends
    return Parameter(mean=mean, std=(upper - lower) / 2 / Z_95, lower=lower, upper=upper)


class Disagreement(NamedTuple):
    scatter: Array  # of a next run's value, for each shared entry on which the runs disagree
    shift: Array  # of every entry, if each run had those to itself
    left: Array  # the misfits, if each run had all the constants to itself


def disagreement(task: Task, estimate: Estimate, noise: Noise) -> Disagreement:
    """The clearest entry is freed first, and its scatter is that of DerSimonian and Laird."""
    scatter = np.zeros(estimate.unknowns.count)
    spare = task.run_count - 1
    shared = [own[0] for own in estimate.unknowns.index if spare and own[0] == own[-1]]
    if not shared:
        return Disagreement(scatter, scatter, estimate.misfits)
    slopes = estimate.slopes @ np.linalg.pinv(estimate.moves)
    in_run = task.runs[:, None] == np.arange(task.run_count)
    remainder = partial(refitted, estimate, sigma=noise.sigma, outliers=noise.outliers)
    left = remainder(estimate.misfits)
    columns = {entry: remainder(slopes[:, [entry]] * in_run) for entry in shared}
    every = linalg.orth(np.hstack(list(columns.values())), 1e-6)
    within = left - every @ (left @ every)
    rho = np.clip(task.path.correlation(within, ~noise.outliers)[0], 0, 0.99)
    freedom = max(len(left) - estimate.leverage.sum() - every.shape[1], 1)
    level = within @ within / freedom * (1 + rho) / (1 - rho)
    while columns:
        bases = {k: np.linalg.svd(own, False)[0][:, :spare] for k, own in columns.items()}
        entry = max(bases, key=lambda k: np.linalg.norm(left @ bases[k]))
        basis = bases[entry]
        gain = np.sum((left @ basis) ** 2)
        if special.fdtrc(spare, freedom, gain / spare / level) > CHANCE / len(shared):
            break
        variance = (gain - spare * level) / np.sum(columns.pop(entry) ** 2)
        scatter[entry] = np.sqrt(variance * (1 + 1 / task.run_count)) * t_factor(spare)
        left = left - basis @ (left @ basis)
        columns = {k: own - basis @ (basis.T @ own) for k, own in columns.items()}
    # The other unknowns have made up for what sharing those entries could not explain.
    freed = (slopes[:, scatter > 0, None] * in_run[:, None]).reshape(len(left), -1)
    own = freed @ np.linalg.lstsq(remainder(freed), remainder(estimate.misfits), 1e-6)[0]
    shift = estimate.moves @ (estimate.whitened.T @ (own / estimate.sigma))
    return Disagreement(scatter, shift, within * noise.sigma)
