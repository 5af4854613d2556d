"""What may be claimed from a fit: intervals for the unknowns, and warnings."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate.epinn.manifest import Parameter
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.errors.intervals import Intervals, disagreement, next_run
from fieldgate_training.epinn.errors.mixture import Errors, model_errors
from fieldgate_training.epinn.errors.noise import Noise
from fieldgate_training.epinn.errors.refusals import (
    WITHIN_STATED,
    Misfit,
    measure_misfit,
    refuse_misfit,
)
from fieldgate_training.epinn.errors.terms import likeliest_term_error
from fieldgate_training.epinn.fit.estimate import Estimate, Fit
from fieldgate_training.epinn.problem.task import Task

CERTAIN = 0.998  # the probability of correlated noise from which the user is told
NOISY = 0.35  # a misfit, in spreads


@dataclass(frozen=True)
class Assessment:
    keys: dict[str, Any]  # of the manifest
    root: Array  # of the covariance of the modes
    alternatives: list[Fit]  # that the readings allow too, and that this covariance misses
    misfits: dict[int, Misfit]  # by solution
    widening: float
    warnings: list[str]


def assess(fit: Fit, noise: Noise, bias: Any) -> Assessment:
    """Raises ProblemError, naming the cause, where the fit must not be served.

    `bias` is how far each constant's entry may be off for other reasons than the noise.
    """
    task = fit.task
    estimate = fit.estimate
    if noise.offset_share:  # the fit met the readings less their offsets
        estimate = replace(estimate, weights=estimate.weights._replace(values=task.values))
    kept = np.where(noise.outliers, -1, task.which)
    pools = sorted({tuple(np.unique(task.which[pool])) for pool in noise.pools})
    pooled = [measure_misfit(task, estimate, np.isin(kept, pool)) for pool in pools]
    # What the runs' differences explain is no fault of the equation.
    scatter, shift, left = disagreement(task, estimate, noise)
    within = replace(estimate, fitted=estimate.weights.values - left) if scatter.any() else estimate
    for pool in pools:
        refuse_misfit(measure_misfit(task, within, np.isin(kept, pool)), len(task.outputs) > 1)
    # A smaller misfit is the fit's own numerical error, and no noise.
    resolved = any(each.total > 3 * fit.precision * each.spread for each in pooled)
    automatic = task.problem.sensor.noise_model != "constant"
    possible = model_errors(task, estimate, noise, correlated=resolved)
    errors = possible if automatic else model_errors(task, estimate, noise, correlated=False)

    warnings = _noise_warnings(task, estimate, noise, pooled)
    widening = (possible.std(estimate.moves) / possible.white_std(estimate.moves)).max(initial=1)
    if possible.correlated + possible.offsets > CERTAIN:
        warnings.insert(0, _correlation_warning(pooled, possible, widening, automatic))
    fault = likeliest_term_error(fit, noise) if resolved else None
    if fault and possible.offsets < 0.5:
        bias = np.hypot(bias, fault.shift * automatic)
        warnings.append(
            f"{fault.key} may be wrong: the readings fit better with {fault.cure}."
            + " The intervals are widened to allow for that." * automatic
        )
    disagreed = [task.equations.constant_names[k] for k in estimate.unknowns.owners[scatter > 0]]
    warnings += [
        f"The runs disagree on {name}, so its interval is widened "
        "to hold a next run's. Give it per_group = true to find each run's own."
        for name in disagreed
    ]
    classical, gains = _classical(estimate, noise)
    intervals = Intervals(fit, errors, np.hypot(bias, np.hypot(scatter, shift)), classical)
    if disagreed:
        warnings += _withhold_limits(intervals.constants)
    keys = _parameters(task, intervals)
    warnings += _unknown_warnings(task, intervals)
    warnings += _weight_warnings(task, estimate, noise, intervals.std, gains) * noise.reweighed
    keys["correlations"] = _correlations(task, estimate, errors)
    keys["noise_model"] = _noise_in_words(task, noise, errors)
    if automatic and widening > 1.5:
        keys["noise_model"] += (
            f" The intervals allow for other kinds too, and are up to {widening:.2g} times wider."
        )
    sizes, directions = np.linalg.eigh(intervals.covariance)
    return Assessment(
        keys,
        directions * np.sqrt(np.abs(sizes)),
        intervals.alternatives,
        {j: measure_misfit(task, estimate, kept == j) for j in task.by_solution},
        float(np.max(intervals.std / errors.white_std(estimate.moves), initial=1)),
        warnings,
    )


def _parameters(task: Task, intervals: Intervals) -> dict[str, Any]:
    every = intervals.constants | intervals.derived
    if every and all(each.unbounded for runs in every.values() for each in runs):
        raise ProblemError(
            f"physics.unknowns: the readings cannot determine {' and '.join(intervals.constants)}: "
            "very different values fit as well. Make one a constant, or add conditions or readings"
        )
    unknowns = task.equations.unknowns
    return {
        "parameters": {
            k: next_run(v, unknowns[k].positive) for k, v in intervals.constants.items()
        },
        "derived": {name: next_run(runs) for name, runs in intervals.derived.items()},
        "groups": {
            group: {name: runs[run] for name, runs in every.items() if len(runs) > 1}
            for run, group in enumerate(task.readings.groups)
        },
    }


def _withhold_limits(constants: dict[str, list[Parameter]]) -> list[str]:
    """Where runs disagree, a shared constant may have run off only to make up for that."""
    names = [name for name, runs in constants.items() if len(runs) == 1 and runs[0].unbounded]
    for name in names:
        constants[name] = [constants[name][0].model_copy(update={"unbounded": ["below", "above"]})]
    return [
        f"The runs' differences may be why {' and '.join(names)} cannot be determined. Give "
        "per_group = true to the unknowns that may differ, or state the runs' starting values."
    ] * bool(names)


def _classical(estimate: Estimate, noise: Noise) -> tuple[Array, Array]:
    """Least squares with even weights: the modes' covariance, and their change for each misfit."""
    weights = ~noise.outliers / noise.even
    rows = estimate.slopes * weights[:, None]
    own = estimate.whitened
    covariance = np.linalg.inv(rows.T @ rows + np.eye(rows.shape[1]) - own.T @ own)
    return covariance, covariance @ (rows.T * weights - own.T / estimate.sigma)


def _shared(task: Task, estimate: Estimate) -> dict[str, int]:
    """The entry of each declared constant that is the same in every run."""
    declared = task.problem.physics.unknowns
    pairs = zip(task.equations.constant_names, estimate.unknowns.index, strict=True)
    return {name: own[0] for name, own in pairs if name in declared and own[0] == own[-1]}


def _correlations(task: Task, estimate: Estimate, errors: Errors) -> dict[str, dict[str, float]]:
    entries = _shared(task, estimate)
    moves = estimate.moves[list(entries.values())]
    covariance = moves @ errors.covariance @ moves.T
    sizes = np.sqrt(covariance.diagonal()) + 1e-150
    rows = np.clip(covariance / np.outer(sizes, sizes), -1, 1).round(6).tolist()
    return {k: dict(zip(entries, row, strict=True)) for k, row in zip(entries, rows, strict=True)}


def _correlation_warning(misfits: list[Misfit], errors: Errors, widening: float, used: bool) -> str:
    worst = max(misfits, key=lambda each: each.shared / each.spread)
    size = f" of {worst.words(worst.shared)}" if worst.shared else ""
    cause = "A term, a source or a condition may be off, or a sensor may drift."
    if errors.offsets > 0.5:
        cause = "Each sensor seems to have an offset of its own."
    wider = f", and are up to {widening:.2g} times wider" * bool(widening >= 1.05)
    outcome = f"The intervals allow for that{wider}."
    if not used:
        outcome = (
            'With noise_model = "constant" the intervals ignore that; allowing for it would make '
            f"them up to {widening:.2g} times wider."
        )
    return (
        "The equation does not fully explain the readings: "
        f"neighbouring ones share a misfit{size}. {cause} {outcome}"
    )


def _noise_warnings(
    task: Task, estimate: Estimate, noise: Noise, misfits: list[Misfit]
) -> list[str]:
    warnings = []
    for each in misfits:
        if each.in_stated and each.in_stated > WITHIN_STATED:
            warnings.append(
                f"The readings of {each.name} miss the fit by {each.in_stated:.2g} times their "
                "stated noise. The intervals use the larger figure."
            )
        elif each.in_stated is None and each.total > NOISY * each.spread:
            warnings.append(
                f"The readings of {each.name} miss the fit by {each.words(each.total)}. That is "
                "taken to be noise. State sensor.noise to have this checked."
            )
    far = noise.outliers & (np.abs(estimate.misfits) > 10 * noise.scale)
    if count := np.count_nonzero(far if noise.reweighed else noise.outliers):
        warnings.append(f"Readings that lie far from the fit counted for little: {count}.")
    if task.readings.missing:
        warnings.append(f"Rows with an empty cell were left out: {task.readings.missing}.")
    return warnings


def _unknown_warnings(task: Task, intervals: Intervals) -> list[str]:
    warnings = []
    for name, runs in intervals.constants.items():
        limits = task.problem.physics.unknowns[name].range or ()
        labels = [f"{name} of {group}" for group in task.readings.groups] if runs[1:] else [name]
        found = [_doubt(label, each, limits) for label, each in zip(labels, runs, strict=True)]
        warnings += list(filter(None, found))[:3]
    return warnings


def _doubt(name: str, each: Parameter, limits: Any) -> str | None:
    if each.unbounded:
        return f"The readings cannot determine {name}: {each.limits}. The rest allows for that."
    if any(abs(each.mean - limit) < 1e-3 * each.std for limit in limits):
        return (
            f"{name} stopped at an end of its range, {each.mean:.3g}. The readings may want it "
            "beyond, and then the other unknowns make up for it."
        )
    if not (each.upper and 0.1 < each.lower / each.upper < 10):
        return f"The readings hardly determine {name}: {each.limits}."
    return None


def _weight_warnings(
    task: Task, estimate: Estimate, noise: Noise, std: Array, gains: Array
) -> list[str]:
    """Hausman's test: do even weights move an unknown by more than this noise would by chance?"""
    gains = estimate.moves @ gains
    moved = gains @ estimate.misfits
    evenly = estimate.unknowns.values(estimate.vector[: len(std)] + moved)
    absorbed = gains @ estimate.slopes @ (estimate.whitened.T / estimate.sigma)
    chance = np.linalg.norm((gains - absorbed) * noise.scale, axis=1)
    classical = np.linalg.norm(gains * noise.even, axis=1)
    return [
        f"The noise varies, so the quieter readings weigh more. With even weights "
        f'(sensor.noise_model = "constant"), {name} would be about {evenly[k]:.4g}.'
        for name, k in _shared(task, estimate).items()
        if abs(moved[k]) > 2.5 * max(chance[k], std[k], classical[k])
    ]


def _noise_in_words(task: Task, noise: Noise, errors: Errors) -> str:
    size = "the same for every reading"
    if task.logged.any():
        size = "log-normal: it multiplies the solution"
    elif task.readings.sigmas:
        size = "as stated for each reading"
    elif noise.heads:
        size = "larger in some places than in others"
        size += ", and the quieter readings weigh more" * noise.reweighed
    elif len(noise.pools) > 1:
        size += " of one solution" + " and run" * bool(task.readings.groups)
    if errors.offsets > 0.5:
        return f"The noise is {size}. Each sensor has an offset of its own."
    if errors.correlated > 0.5:
        return f"The noise is {size}. Neighbours have a correlation of {errors.correlation:.2f}."
    return f"The noise is {size}. Its values are independent."
