"""The default fit: the readings alone, then the equation, ever tighter until nothing changes.

Too loose, and the network bends the equation to please the readings. Too tight, and it spends
itself on the equation and cannot follow them. Either gives a confident wrong answer, so each
round measures both, and then tightens the equation, tries again or widens the network.
"""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from tqdm import trange

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.posterior import NotFiniteError
from fieldgate_training.epinn.rows import ResidualRows
from fieldgate_training.epinn.solver import State, minimise
from fieldgate_training.epinn.start import estimate_unknowns, fit_readings, untrained, widen
from fieldgate_training.epinn.task import GROSS, Fit, Task

HIDDEN = (12, 12, 12)
ROUNDS = 16
DRAWS, STEPS_A_DRAW = 4, 10  # of collocation points, in one round
WORK = 1.2e11  # Σ steps × weights³ of one attempt, about 15 s: counted, so that a fit repeats
TIGHTEST = 1e7
STRAINED = 40  # the equation's χ² at which it starts to push the unknowns about
SUSPECT = 0.02  # a systematic misfit above this share of the spread may be a local minimum
UNSETTLED = (
    "The fit had not settled when the network reached its limits: the solution may be very sharp, "
    "or the equation may contradict the readings. The intervals allow for what was still moving."
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Round:
    """A fit at one tightness, and the signs of whether it can be trusted."""

    fit: Fit
    tightness: float  # what the equation weighed, against all the readings together
    strain: float  # the equation's χ², on its own points or on fresh ones
    moved: Array  # the raw unknowns, in this round
    reweighed: bool  # whether the noise turned out other than was assumed

    @property
    def tight(self) -> bool:
        return bool(self.fit.posterior.slack < 0.8 + 0.1 * self.fit.posterior.leverage.sum())

    @property
    def short(self) -> bool:
        return bool((np.abs(self.fit.posterior.shortfall) > 0.4 * self.fit.posterior.errors).any())

    @property
    def settled(self) -> bool:
        posterior = self.fit.posterior
        steady = (posterior.firmness > 0.75) & (self.moved < posterior.errors)
        unsure = self.short or self.reweighed or self.strain > STRAINED
        return self.tight and bool(steady.all()) and not unsure

    @property
    def overtaxed(self) -> bool:
        """Whether the network is the limit. Early strain may be the readings' pull instead."""
        if self.reweighed or self.tightness < (1e3 if self.fit.misfit.structured else 100):
            return False
        return self.strain > (STRAINED / 4 if self.tight else STRAINED)

    @property
    def unfelt(self) -> Array:
        """The unknowns that no tightening makes the readings feel."""
        return np.asarray(
            (self.fit.posterior.firmness < 0.05) & self.tight & (self.tightness >= 1e5)
        )

    @property
    def hopeless(self) -> bool:
        gross = self.fit.misfit.systematic > 1.2 * GROSS and self.tightness >= 100
        return not self.reweighed and (gross or bool(self.unfelt.any()))

    def unsettled_fit(self) -> Fit:
        posterior = self.fit.posterior
        pushed = posterior.errors * np.sqrt(self.strain / STRAINED)
        doubt = np.linalg.norm([2 * posterior.shortfall, self.moved, pushed], axis=0)
        return replace(self.fit, doubt=np.where(self.unfelt, np.inf, doubt), warnings=(UNSETTLED,))


def fit_staged(task: Task) -> Fit:
    try:
        fit = _attempt(task, keep_guesses=True)
    except NotFiniteError:
        return _attempt(task, keep_guesses=False)
    if fit.misfit.systematic > SUSPECT or fit.warnings:
        # Before the equation is blamed, a second start rules out a local minimum or a bad guess.
        with suppress(NotFiniteError):
            other = _attempt(task, keep_guesses=False)
            # An unsettled fit may owe its small misfit to a bent equation, so it counts double.
            ours, theirs = (
                (each.misfit.systematic + SUSPECT) * (2 if each.warnings else 1)
                for each in (fit, other)
            )
            return other if theirs < 0.8 * ours else fit
    return fit


def _attempt(task: Task, keep_guesses: bool) -> Fit:
    state, noise = fit_readings(task, untrained(task, HIDDEN))
    state = estimate_unknowns(task, state, keep_guesses)
    sigma, surveys = np.full(len(task.points), noise), task.collocation.survey(state)
    tightness, troubles, work = 1.0, 0, 0.0
    for _ in trange(ROUNDS, desc="Tightening the equation", leave=False, disable=None):
        last = _round(task, state, sigma, surveys, tightness)
        work += (last.fit.state.steps - state.steps) * state.network.size**3
        state, sigma, surveys = last.fit.state, last.fit.misfit.sigma, last.fit.surveys
        if last.settled:
            return last.fit
        if last.hopeless or work > WORK:
            break
        if not last.overtaxed:
            tightness = min(10 * tightness, TIGHTEST)
        elif (troubles := troubles + 1) % 2 == 0:
            wider = widen(task, state)
            if work + 2 * DRAWS * STEPS_A_DRAW * wider.network.size**3 < WORK:
                state, surveys = wider, task.collocation.survey(wider)
    return last.unsettled_fit()


def _round(
    task: Task, start: State, sigma: Array, surveys: list[ResidualRows], tightness: float
) -> Round:
    precision = tightness * len(sigma) / np.median(sigma) ** 2
    readings, state = task.reading_rows(sigma), start
    # Given long enough with the same points, a network hides a jump between two of them.
    for draw in range(DRAWS):
        surveys = task.collocation.survey(state) if draw else surveys
        physics = [
            task.collocation.choose(rows, state.misfits(rows), precision) for rows in surveys
        ]
        limit = state.steps + STEPS_A_DRAW
        state = minimise(state, [*readings, *physics], STEPS_A_DRAW, tolerance=0.3)
        if state.steps < limit:
            break
    fit = task.conclude(state, sigma, physics)
    strain = sum(np.sum(state.misfits(rows) ** 2) for rows in physics)
    fresh = precision * (fit.residuals @ fit.residuals)
    log.debug(
        "tightness %.0e, %d weights, %d steps: slack %.2f, χ² %.1f, fresh %.1f, noise %.2g, "
        "shared %.2g, unknowns %s, firmness %s",
        *(tightness, state.network.size, state.steps, fit.posterior.slack, strain, fresh),
        *(np.median(fit.misfit.sigma), fit.misfit.systematic, state.estimates),
        fit.posterior.firmness.round(2),
    )
    reweighed = abs(np.log(np.median(fit.misfit.sigma) / np.median(sigma))) > 0.2
    return Round(fit, tightness, max(strain, fresh), np.abs(state.raw - start.raw), reweighed)
