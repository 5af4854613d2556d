"""One problem in the fit's own units, and what a fit of it consists of."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.errors.misfit import Neighbourhoods, shared
from fieldgate_training.epinn.errors.noise import NoiseHead, fit_noise
from fieldgate_training.epinn.errors.posterior import Posterior
from fieldgate_training.epinn.fit.evidential import Evidence
from fieldgate_training.epinn.fit.rows import ReadingRows, ResidualRows
from fieldgate_training.epinn.fit.solver import State
from fieldgate_training.epinn.problem.collocation import Collocation
from fieldgate_training.epinn.problem.constraints import compile_constraints
from fieldgate_training.epinn.problem.readings import Readings
from fieldgate_training.epinn.problem.scales import Scales
from fieldgate_training.epinn.schema import EpinnProblem

LEAST_NOISE = 3e-4  # of the readings' spread: about what the network itself can resolve
BLOCK = 2048
GROSS = 0.25  # a systematic misfit of this share of the readings' spread is refused
UNSATISFIED = 0.1  # and so is a residual of this share of the terms
UNDETERMINED = 1.5  # and this raw standard error: a factor of 20, or more than all other terms


class Head(Protocol):
    def __call__(self, points: Any, mean: Any, hidden: Any, xp: Any) -> Evidence:
        """ν, α and β as columns, from scaled points, the mean γ and the last hidden layer."""


@dataclass(frozen=True)
class Misfit:
    """What a fit leaves of the readings."""

    errors: Array  # each enlarged by as much as the fit has bent towards it
    head: NoiseHead
    structured: list[Any]  # the levels of neighbourhood at which errors are shared
    typical: float  # the shared part, at a typical reading
    systematic: float  # and as a root mean square
    sigma: Array  # what each reading should weigh in the next fit


@dataclass(frozen=True)
class Fit:
    state: State
    posterior: Posterior
    misfit: Misfit
    surveys: list[ResidualRows]  # fresh points for each constraint
    residuals: Array  # the mean there, relative to the constraint's terms
    head: Head
    doubt: Array  # how far each raw unknown may still be from where a better fit would put it
    warnings: tuple[str, ...] = ()

    @property
    def undetermined(self) -> Any:
        return ~(self.posterior.errors < UNDETERMINED) | np.isinf(self.doubt)


class Task:
    def __init__(self, problem: EpinnProblem, readings: Readings, seed: int) -> None:
        self.problem, self.readings = problem, readings
        self.rng = np.random.default_rng(seed)
        self.declared = list(problem.physics.unknowns.values())
        self.scales = scales = Scales.of(
            list(problem.physics.coordinates.values()), readings.values
        )
        self.collocation = Collocation(
            compile_constraints(problem.physics, scales), scales, self.rng
        )
        self.points: Array = scales.inward(readings.points)
        self.values: Array = (readings.values - scales.offset) / scales.spread
        self.neighbourhoods = Neighbourhoods(self.points)
        self.floor = max(LEAST_NOISE, (problem.sensor.noise or 0) / scales.spread)

    def reading_rows(self, sigma: Array) -> list[ReadingRows]:
        blocks = (slice(start, start + BLOCK) for start in range(0, len(sigma), BLOCK))
        return [
            ReadingRows(self.points[rows], self.values[rows], 1 / sigma[rows]) for rows in blocks
        ]

    def conclude(self, state: State, sigma: Array, physics: list[ResidualRows]) -> Fit:
        """Measure a state that was fitted to readings of this noise, and to these rows."""
        posterior = Posterior(state, self.reading_rows(sigma), physics)
        misfit = self._misfit(state, posterior.leverage)
        surveys = self.collocation.survey(state)
        residuals = [np.abs(state.misfits(rows)).sum() / rows.weight.sum() for rows in surveys]
        head = replace(misfit.head, floor=max(self.floor, misfit.typical))
        return Fit(
            state, posterior, misfit, surveys, np.array(residuals), head, posterior.shortfall
        )

    def _misfit(self, state: State, leverage: Array) -> Misfit:
        mean = state.channels(self.points)[0]
        errors = (self.values - mean) / np.sqrt(np.maximum(1 - leverage, 0.05))
        zero = -self.scales.offset / self.scales.spread
        head = noise = fit_noise(self.points, mean, errors, zero, self.floor)
        sigma = head.sigma(self.points, mean)
        standardised = np.clip(errors / sigma, -3, 3)
        structured = self.neighbourhoods.structured(standardised)
        typical = systematic = 0.0
        if structured:
            # A shared misfit is not noise. Were it weighed as noise, the fit would follow the
            # readings that suit it and ignore the rest, so it counts the same everywhere.
            excess = max(shared(standardised, level).excess for level in structured)
            typical = float(np.median(sigma) * np.sqrt(excess / (standardised @ standardised)))
            excess = max(shared(errors, level).excess for level in structured)
            systematic = max(typical, float(np.sqrt(excess / len(errors))))
            scatter = self.neighbourhoods.scatter(errors)
            noise = fit_noise(self.points, mean, scatter, zero, self.floor)
            sigma = np.hypot(noise.sigma(self.points, mean), typical)
        sigma = np.maximum(sigma, np.median(sigma) / 4)
        # The weights of a Student's t, under which an outlier counts for little.
        sigma *= np.sqrt((2 * noise.alpha - 2 + (errors / sigma) ** 2) / (2 * noise.alpha + 1))
        return Misfit(errors, head, structured, typical, systematic, sigma)
