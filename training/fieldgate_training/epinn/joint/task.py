"""One problem in the network's own units, and what a fit of it consists of."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.errors.evidential import Evidence
from fieldgate_training.epinn.errors.noise import NoiseHead, fit_noise
from fieldgate_training.epinn.joint.collocation import Collocation
from fieldgate_training.epinn.joint.constraints import Constraint
from fieldgate_training.epinn.joint.misfit import Neighbourhoods, shared
from fieldgate_training.epinn.joint.posterior import Posterior
from fieldgate_training.epinn.joint.rows import ReadingRows, ResidualRows
from fieldgate_training.epinn.joint.scales import Scales
from fieldgate_training.epinn.joint.solver import State
from fieldgate_training.epinn.problem.domain import Domain
from fieldgate_training.epinn.problem.equations import Equations
from fieldgate_training.epinn.problem.readings import Readings
from fieldgate_training.epinn.schema import EpinnProblem

LEAST_NOISE = 3e-4  # of the readings' spread: about what the network itself can resolve
BLOCK = 2048


class Head(Protocol):
    def __call__(self, points: Any, mean: Any, hidden: Any, xp: Any) -> Evidence:
        """ν, α and β as columns, from scaled points, the mean γ and the last hidden layer."""


@dataclass(frozen=True)
class Misfit:
    """What a fit leaves of the readings."""

    head: NoiseHead
    typical: float  # the shared part, at a typical reading
    systematic: float  # and as a root mean square
    sigma: Array  # what each reading should weigh in the next fit


@dataclass(frozen=True)
class Fit:
    state: State
    posterior: Posterior
    misfit: Misfit
    residuals: Array  # of each constraint on fresh points, relative to its terms
    head: Head
    warning: str = ""


class NetworkTask:
    def __init__(self, problem: EpinnProblem, readings: Readings, seed: int) -> None:
        self.problem, self.readings = problem, readings
        self.rng = np.random.default_rng(seed)
        self.declared = list(problem.physics.unknowns.values())
        domain = Domain.of(problem.physics.coordinates.values())
        offset, spread = readings.values.mean(), readings.values.std()
        self.scales = scales = Scales(domain.log, domain.centre, domain.half, offset, spread)
        constraints = [
            Constraint.of(each, scales) for each in Equations(problem, domain, {}).residuals
        ]
        self.collocation = Collocation(constraints, scales, self.rng)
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
        return Fit(state, posterior, misfit, np.array(residuals), head)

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
        return Misfit(head, typical, systematic, sigma)
