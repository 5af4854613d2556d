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
from fieldgate_training.epinn.fit.rows import ResidualRows, Rows
from fieldgate_training.epinn.fit.solver import State, minimise
from fieldgate_training.epinn.fit.start import estimate_unknowns, fit_readings, untrained, widen
from fieldgate_training.epinn.problem.task import GROSS, UNSATISFIED, Fit, Task

HIDDEN = (12, 12, 12)
ROUNDS = 16
DRAWS, STEPS_A_DRAW = 4, 10  # of collocation points, in one round
WORK = 9e10  # for one start, 15 to 25 s: counted and not timed, so that a fit repeats
TIGHTEST = 1e7
STRAINED = 40  # the equation's χ² at which it starts to push the unknowns about
# Very precise readings would overtax the network at once. They count as this noisy at first.
FIRST_NOISE = 0.008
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
    sigma: Array  # what each reading should weigh in the next round
    reweighed: bool  # whether the noise turned out other than was assumed

    @property
    def tight(self) -> bool:
        return bool(self.fit.posterior.slack < 0.8 + 0.1 * self.fit.posterior.leverage.sum())

    @property
    def shortfall(self) -> float:
        """In standard errors, of the unknown that is furthest from the readings' optimum."""
        posterior = self.fit.posterior
        return float(np.abs(posterior.shortfall / posterior.errors).max(initial=0))

    @property
    def settled(self) -> bool:
        posterior = self.fit.posterior
        steady = (posterior.firmness > 0.75) & (self.moved < posterior.errors)
        return self.sound and bool(steady.all()) and self.shortfall < 0.6

    @property
    def overtaxed(self) -> bool:
        """Whether the network is the limit. Early strain may be the readings' pull instead."""
        if self.reweighed or self.tightness < (1e3 if self.fit.misfit.structured else 100):
            return False
        return self.strain > (STRAINED / 4 if self.tight else STRAINED)

    @property
    def sound(self) -> bool:
        """Whether the equation holds and the noise is known, however stiff the network is."""
        return self.tight and not self.reweighed and self.strain < STRAINED

    @property
    def firmness(self) -> float:
        return float(self.fit.posterior.firmness.min(initial=1))

    @property
    def hopeless(self) -> bool:
        gross = self.fit.misfit.systematic > 1.2 * GROSS and not self.reweighed
        return self.tightness >= 100 and (gross or self.fit.residuals.max() > 1.2 * UNSATISFIED)

    def stiffer_than(self, other: "Round") -> bool:
        return self.firmness < 0.9 * other.firmness or self.shortfall > other.shortfall + 0.3

    def stiff_fit(self) -> Fit:
        """The best that tightening gave. An unknown far from firm is not felt by the readings."""
        posterior = self.fit.posterior
        return replace(self.fit, doubt=np.where(posterior.firmness < 0.02, np.inf, self.fit.doubt))

    def unsettled_fit(self) -> Fit:
        posterior = self.fit.posterior
        pushed = posterior.errors * np.sqrt(self.strain / STRAINED)
        doubt = np.linalg.norm([2 * posterior.shortfall, self.moved, pushed], axis=0)
        return replace(self.fit, doubt=doubt, warnings=(UNSETTLED,))


def fit_staged(task: Task) -> Fit:
    """Before the equation is blamed, other starts rule out a local minimum or a bad guess."""
    fits: list[Fit] = []
    for keep_guesses in (True, False, True):
        with suppress(np.linalg.LinAlgError):
            fits = sorted([*fits, _attempt(task, keep_guesses)], key=_badness)
            best, *others = map(_badness, fits)
            confirmed = bool(others) and others[0] < 1.1 * best < GROSS
            if best < 2 * SUSPECT or confirmed or sum(fit.state.work for fit in fits) > 1.5 * WORK:
                break
    if not fits:
        raise np.linalg.LinAlgError("every start ran away")
    return fits[0]


def _badness(fit: Fit) -> float:
    """An unsettled fit may owe its small misfit to a bent equation, so it counts double."""
    return (fit.misfit.systematic + SUSPECT) * (2 if fit.warnings or fit.undetermined.any() else 1)


def _attempt(task: Task, keep_guesses: bool) -> Fit:
    state, noise = fit_readings(task, untrained(task, HIDDEN))
    state = estimate_unknowns(task, state, keep_guesses)
    if keep_guesses and any(unknown.guess is not None for unknown in task.declared):
        state = _meet_guesses(task, state, noise)
    sigma, surveys = np.full(len(task.points), noise), task.collocation.survey(state)
    tightness, troubles, least_noise = 1.0, 0, FIRST_NOISE
    blunter: Fit | None = None  # one that settled while the readings counted as noisier
    best: Round | None = None
    for _ in trange(ROUNDS, desc="Tightening the equation", leave=False, disable=None):
        last = _round(task, state, sigma, surveys, tightness, least_noise)
        state, sigma, surveys = last.fit.state, last.sigma, last.fit.surveys
        if last.settled:
            if np.median(last.fit.misfit.sigma) > 0.8 * least_noise or last.strain > STRAINED / 4:
                return last.fit
            blunter, best, least_noise = last.fit, None, least_noise / 3
            sigma = _at_least(last.fit.misfit.sigma, least_noise)
            continue
        if blunter and last.overtaxed:
            return blunter
        # Firmness rises as the equation tightens, until the network is too stiff to follow it.
        if last.reweighed:
            best = None
        elif best and last.stiffer_than(best):
            if tightness >= max(1e4, 10 * best.tightness):
                break
        elif last.sound and tightness >= 100:
            best = last
        if last.hopeless or state.work > WORK:
            break
        if not last.overtaxed:
            tightness = min(10 * tightness, TIGHTEST)
        elif (troubles := troubles + 1) % 2 == 0:
            wider = widen(task, state)
            if state.work + 2 * DRAWS * STEPS_A_DRAW * wider.network.size**3 < WORK:
                state, surveys = wider, task.collocation.survey(wider)
    return best.stiff_fit() if best else blunter or last.unsettled_fit()


def _meet_guesses(task: Task, state: State, noise: float) -> State:
    """Teach the network the equation first, or the unknowns leap to excuse its ignorance."""
    held = np.array([unknown.guess is not None for unknown in task.declared])
    unknowns = replace(state.unknowns, prior=np.where(held, 1e9, state.unknowns.prior))
    sigma = np.full(len(task.points), max(noise, 0.1))
    physics = _choose(task, state, task.collocation.survey(state), len(sigma) / sigma[0] ** 2)
    blocks: list[Rows] = [*task.reading_rows(sigma), *physics]
    met = minimise(replace(state, unknowns=unknowns), blocks, STEPS_A_DRAW, tolerance=1)
    return replace(met, unknowns=state.unknowns)


def _at_least(sigma: Array, median: float) -> Array:
    return sigma * max(1.0, median / float(np.median(sigma)))


def _choose(
    task: Task, state: State, surveys: list[ResidualRows], precision: float
) -> list[ResidualRows]:
    return [task.collocation.choose(rows, state.misfits(rows), precision) for rows in surveys]


def _round(
    task: Task,
    start: State,
    sigma: Array,
    surveys: list[ResidualRows],
    tightness: float,
    least_noise: float,
) -> Round:
    precision = tightness * len(sigma) / np.median(sigma) ** 2
    readings, state = task.reading_rows(sigma), start
    # Given long enough with the same points, a network hides a jump between two of them.
    for draw in range(DRAWS if tightness > 1 else DRAWS // 2):
        surveys = task.collocation.survey(state) if draw else surveys
        physics = _choose(task, state, surveys, precision)
        limit = state.steps + STEPS_A_DRAW
        state = minimise(
            state, [*readings, *physics], STEPS_A_DRAW, tolerance=0.3 if tightness > 10 else 1
        )
        if state.steps < limit:
            break
    fit = task.conclude(state, sigma, physics)
    strain = sum(float(np.sum(state.misfits(rows) ** 2)) for rows in physics)
    fresh = float(precision * (fit.residuals @ fit.residuals))
    log.debug(
        "tightness %.0e, %d weights, %d steps: slack %.2f, χ² %.1f, fresh %.1f, noise %.2g, "
        "shared %.2g, unknowns %s, firmness %s",
        *(tightness, state.network.size, state.steps, fit.posterior.slack, strain, fresh),
        *(np.median(fit.misfit.sigma), fit.misfit.systematic, state.estimates),
        fit.posterior.firmness.round(2),
    )
    following = _at_least(fit.misfit.sigma, least_noise)
    reweighed = abs(np.log(np.median(following) / np.median(sigma))) > 0.2
    return Round(
        fit, tightness, max(strain, fresh), np.abs(state.raw - start.raw), following, reweighed
    )
