"""How much each reading weighs: all alike, unless the misfits give clear evidence otherwise."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from fieldgate.epinn.answers import Array
from fieldgate.epinn.model import Z_95
from fieldgate_training.epinn.errors.head import ALPHAS, NoiseHead, fit_noise, head_inputs, tails
from fieldgate_training.epinn.errors.outliers import find_outliers
from fieldgate_training.epinn.errors.proportional import fit_proportional, law
from fieldgate_training.epinn.fit.estimate import Estimate, Weights
from fieldgate_training.epinn.problem.task import Task

DIFFERENT_LEVELS = 1e-3  # the p-value at which solutions or runs get their own levels of noise
CLEAR_EVIDENCE = 5.0  # a gain in log likelihood; a law of the solution's size needs twice that
FEWEST_TO_VARY = 20  # readings of one solution
CORRELATED = 2.6  # standard errors of the correlation between neighbours
HEAVIEST_READING = 4  # times the weight of a typical one, as a standard deviation
STATED_READINGS = 10  # a stated noise counts as much as one measured on this many readings


@dataclass(frozen=True)
class Noise:
    weights: Weights  # for the next fit
    scale: Array  # each reading's standard deviation, which may vary where the weights do not
    modelled: Array  # the same, with no limit on how quiet a reading may be
    even: Array  # the standard deviations of classical least squares
    outliers: Any
    pools: list[Any]  # the readings that share one level of noise
    heads: dict[int, NoiseHead]  # by solution, where the noise varies
    offset_share: float = 0.0  # of the variance, that the fit takes for each sensor's own offset

    @property
    def sigma(self) -> Array:
        return self.weights.sigma

    @property
    def reweighed(self) -> bool:
        return bool(np.ptp(np.log(self.sigma / self.even)[~self.outliers]) > 1e-9)


def model_noise(task: Task, estimate: Estimate, precision: float) -> Noise:
    """`precision` is the least noise that the fit can tell, as a share of the spread."""
    weights = estimate.weights.at(task, estimate.fitted)
    misfits = estimate.misfits
    floor = np.maximum(task.stated, precision * task.spreads[task.which] * ~task.logged)
    automatic = task.problem.sensor.noise_model != "constant"
    # Stated standard deviations set the weights, and the misfits may only raise their level.
    stated = np.isin(task.which, [task.outputs.index(name) for name in task.readings.sigmas])
    shape = np.where(stated, task.stated, weights.around)
    shaped = [j for j, own in task.by_solution.items() if (stated | task.logged)[own[0]]]
    outliers = np.zeros(len(misfits), bool)
    if automatic:
        levels = _levels(estimate, list(task.by_solution.values()), shape, outliers)
        outliers = find_outliers(task, estimate, np.maximum(levels, floor), floor)
    pools = [task.by_solution[j] for j in shaped]
    rest = [own for j, own in task.by_solution.items() if j not in shaped]
    pools += _pooled(estimate, rest, shape, outliers | (not automatic))
    correlation, error = task.path.correlation(misfits / shape, ~outliers)
    if automatic and correlation < CORRELATED * error:  # or a run that fits badly would not count
        by_run = ([p[task.runs[p] == run] for run in np.unique(task.runs[p])] for p in pools)
        pools = [pool for parts in by_run for pool in _pooled(estimate, parts, shape, outliers)]
    sigma = scale = modelled = even = np.maximum(_levels(estimate, pools, shape, outliers), floor)
    heads = _varying(task, estimate, even, outliers, floor, shaped) if automatic else {}
    if heads:
        scale = even.copy()
        modelled = even.copy()
        for solution, head in heads.items():
            own = task.by_solution[solution]
            modelled[own] = task.spreads[solution] * head.sigma(
                *head_inputs(task, estimate, solution)
            )
            least = 0 if head.plain else np.median(modelled[own]) / HEAVIEST_READING
            scale[own] = np.maximum(modelled[own], least)
        # A misfit that neighbours share is not noise. Were it weighed as noise, the fit would
        # follow the readings that suit it and ignore the rest.
        left = refitted(estimate, misfits, scale, outliers)
        correlation, error = task.path.correlation(left, ~outliers)
        if correlation < max(CORRELATED * error, 0.3):
            sigma = scale
            outliers = find_outliers(task, estimate, scale, floor)
        elif correlation > 0.5:  # its swings passed for changes in its size
            scale = modelled = even
            heads = {}
    sigma = np.where(outliers, 30 * np.abs(misfits), sigma)
    return Noise(weights._replace(sigma=sigma), scale, modelled, even, outliers, pools, heads)


def served_head(task: Task, estimate: Estimate, noise: Noise, solution: int) -> NoiseHead:
    """The evidential head of one solution, in units of its spread."""
    own = task.by_solution[solution]
    if head := noise.heads.get(solution):
        freedom = 2 * head.alpha if head.readings < FEWEST_TO_VARY else np.inf
        return _scaled(head, t_factor(freedom))
    level = noise.even[own] / task.spreads[solution]
    inputs = head_inputs(task, estimate, solution)
    if task.outputs[solution] in task.readings.sigmas and len(own) >= FEWEST_TO_VARY:
        head = fit_noise(*inputs, level, -task.means[solution] / task.spreads[solution], 0.0)
        return _scaled(replace(head, alpha=ALPHAS[-1]), rms(level / head.sigma(*inputs)))
    kept = np.concatenate([pool for pool in noise.pools if solution in task.which[pool]])
    kept = kept[~noise.outliers[kept]]
    freedom = max(len(kept) - estimate.leverage[kept].sum(), 1)
    freedom += STATED_READINGS * bool(task.stated[own].all())
    alpha = ALPHAS[-1]
    if len(kept) >= FEWEST_TO_VARY:
        alpha = tails(np.abs(estimate.misfits / noise.even)[kept])[0]
    head = law(task, solution, float(task.logged[own[0]]), 1e-30)
    head = replace(head, alpha=np.clip(freedom / 2, ALPHAS[0], alpha))
    # With few readings the noise itself is uncertain, and the band is that of Student's t.
    return _scaled(head, rms(level / head.sigma(*inputs)) * t_factor(freedom))


def refitted(estimate: Estimate, misfits: Array, sigma: Array, outliers: Any) -> Array:
    """What a fit with these weights would leave of misfits, or of columns of them, over `sigma`."""
    columns = estimate.columns * (~outliers / sigma)[:, None]
    misfits = (misfits.T * ~outliers / sigma).T
    return np.asarray(misfits - columns @ np.linalg.lstsq(columns, misfits)[0])


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


def t_factor(freedom: float) -> float:
    """By which Student's 95% interval is wider than the normal one."""
    return float(special.stdtrit(freedom, 0.975) / Z_95)


def _scaled(head: NoiseHead, factor: float) -> NoiseHead:
    return replace(
        head, weights=np.append(head.weights[:-1], head.weights[-1] + 2 * np.log(factor))
    )


def _sums(estimate: Estimate, pool: Any, shape: Array, outliers: Any) -> tuple[float, float]:
    """The sum of squares, and its degrees of freedom."""
    kept = pool[~outliers[pool]]
    squares = np.sum((estimate.misfits[kept] / shape[kept]) ** 2) + 1e-300
    return float(squares), max(len(kept) - estimate.leverage[kept].sum(), 0.5)


def _levels(estimate: Estimate, pools: list[Any], shape: Array, outliers: Any) -> Array:
    levels = np.empty(len(shape))
    for pool in pools:
        levels[pool] = shape[pool] * np.sqrt(np.divide(*_sums(estimate, pool, shape, outliers)))
    return levels


def _pooled(estimate: Estimate, parts: list[Any], shape: Array, ignored: Any) -> list[Any]:
    """The parts as one, unless Bartlett's test shows that their noise differs."""
    if len(parts) < 2:
        return parts
    squares, freedom = np.transpose([_sums(estimate, own, shape, ignored) for own in parts])
    statistic = freedom @ np.log(squares.sum() / freedom.sum() * freedom / squares)
    correction = 1 + (np.sum(1 / freedom) - 1 / freedom.sum()) / (3 * (len(parts) - 1))
    different = special.chdtrc(len(parts) - 1, statistic / correction) < DIFFERENT_LEVELS
    return parts if different else [np.concatenate(parts)]


def _varying(
    task: Task, estimate: Estimate, even: Array, outliers: Any, floor: Array, shaped: list[int]
) -> dict[int, NoiseHead]:
    """The heads of the solutions whose noise clearly varies, by place or by size."""
    errors = estimate.misfits / np.sqrt(np.maximum(1 - estimate.leverage, 0.05))
    if task.several_sensors:  # a sensor's offset is no sign that it is noisier
        series = task.sensors.series
        errors -= (np.bincount(series, errors * ~outliers) / np.bincount(series))[series]
    excess = outliers * np.abs(estimate.misfits) / even
    heads = {}
    for solution in task.by_solution.keys() - shaped:
        own = task.by_solution[solution]
        spread = task.spreads[solution]
        least = floor[own].min() / spread
        inputs = head_inputs(task, estimate, solution)
        zero = -task.means[solution] / spread
        needed = 2 * CLEAR_EVIDENCE
        if len(own) >= FEWEST_TO_VARY:
            head = rest = fit_noise(*inputs, errors[own] / spread, zero, least)
            if (
                head.evidence > CLEAR_EVIDENCE and 0 < outliers.sum() <= 3
            ):  # they are no noisy region
                rest = fit_noise(
                    *inputs, np.where(outliers, even, errors)[own] / spread, zero, least
                )
            if min(head.evidence, rest.evidence) > CLEAR_EVIDENCE:
                heads[solution] = head
                needed = max(needed, head.evidence)
        by_size = fit_proportional(task, estimate, solution, excess, least)
        if by_size and by_size.evidence > needed:
            heads[solution] = by_size
    return heads
