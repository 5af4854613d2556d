"""What may be claimed from a fit: intervals for the unknowns, warnings, or nothing at all."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from fieldgate.epinn.answers import Array
from fieldgate.epinn.manifest import Parameter
from fieldgate.epinn.model import Z_95
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.errors.misfit import shared
from fieldgate_training.epinn.errors.terms import likeliest_term_error
from fieldgate_training.epinn.problem.task import GROSS, UNSATISFIED, Fit, Task

OUTLIER = 10  # σ


@dataclass(frozen=True)
class Assessment:
    parameters: dict[str, Parameter]
    widening: float
    warnings: list[str]


def assess(task: Task, fit: Fit) -> Assessment:
    """Raises ProblemError, naming the cause, where the fit must not be served."""
    _refuse_unsound(task, fit)
    misfit, warnings = fit.misfit, list(fit.warnings)

    # The unknowns have absorbed some of the equation's error, and that part cannot be seen.
    # It is taken to have half the variance of the part that can: more readings do not shrink it.
    standardised = np.clip(fit.posterior.misfits, -3, 3)
    excess = max((shared(standardised, level).excess for level in misfit.structured), default=0)
    widening = float(np.sqrt(1 + excess / 2))
    if misfit.systematic > task.floor or widening > 2:
        warnings.append(
            f"The equation does not fully explain the readings: {_misfit_in_words(task, fit)}. "
            "A term, a source or a condition may be off, or a sensor may drift. "
            f"The band allows for this misfit, and the intervals are {widening:.2g} times wider."
        )
    doubt = fit.doubt
    if fault := likeliest_term_error(fit):
        doubt = np.hypot(doubt, fault.shift)
        warnings.append(
            f"{fault.key} may be wrong: the readings fit better with {fault.term} "
            f"{100 * abs(fault.change):.2g}% {'larger' if fault.change > 0 else 'smaller'}. "
            "The intervals are widened to allow for that."
        )
    if outliers := np.count_nonzero(np.abs(misfit.errors) > OUTLIER * _noise(task, fit)):
        warnings.append(f"Readings that lie far from the fit counted for little: {outliers}.")
    if task.readings.missing:
        warnings.append(f"Rows with an empty cell were left out: {task.readings.missing}.")

    freedom = max(len(task.values) - fit.posterior.leverage.sum(), 1)
    errors = np.hypot(fit.posterior.errors * widening * stdtrit(freedom, 0.975) / Z_95, doubt)
    parameters = _parameters(task, fit, errors)
    for name, each in parameters.items():
        if not 0.1 < each.lower / each.upper < 10:
            warnings.append(
                f"The readings hardly determine {name}: "
                f"it may be anywhere from {each.lower:.3g} to {each.upper:.3g}."
            )
    return Assessment(parameters, widening, warnings)


def assess_joint(task: Task, fit: Fit, staged: Assessment) -> Assessment:
    """Eq. 9 holds the equation too loosely to test it, so it borrows the staged fit's tests."""
    if fit.misfit.systematic > GROSS:
        raise ProblemError(
            f"method: the joint fit collapsed, and calls the signal noise: "
            f"{_misfit_in_words(task, fit)}. Leave the key out for the staged fit"
        )
    means, stds = np.reshape([(p.mean, p.std) for p in staged.parameters.values()], (-1, 2)).T
    errors = np.hypot(stds, fit.state.estimates - means) / fit.state.unknowns.slopes(fit.state.raw)
    warnings = [*staged.warnings, *fit.warnings]
    return Assessment(_parameters(task, fit, errors), staged.widening, warnings)


def _refuse_unsound(task: Task, fit: Fit) -> None:
    if fit.misfit.systematic > GROSS:
        raise ProblemError(
            f"the equation does not explain the readings: {_misfit_in_words(task, fit)}. "
            "Look for a missing term, a wrong source, condition or unit, a poor guess, "
            'or a coordinate that spans decades without scale = "log"'
        )
    worst = int(np.nan_to_num(fit.residuals, nan=np.inf).argmax())
    if not fit.residuals[worst] < UNSATISFIED:
        raise ProblemError(
            f"{fit.surveys[worst].residual.key}: the fit does not satisfy it, by "
            f"{fit.residuals[worst]:.0%} of its terms; a condition or the readings contradict it"
        )
    names = np.array(list(task.problem.physics.unknowns), str)
    if len(loose := names[fit.undetermined]):
        raise ProblemError(
            f"physics.unknowns: the readings cannot determine {' and '.join(loose)}: "
            "very different values fit as well. Make one a constant, or add conditions or readings"
        )


def _parameters(task: Task, fit: Fit, errors: Array) -> dict[str, Parameter]:
    unknowns, raw = fit.state.unknowns, fit.state.raw
    reach = np.where(unknowns.positive, np.minimum(Z_95 * errors, 100), Z_95 * errors)
    columns = {
        "mean": unknowns.values(raw),
        "std": unknowns.slopes(raw) * errors,
        "lower": unknowns.values(raw - reach),
        "upper": unknowns.values(raw + reach),
    }
    if not np.isfinite(list(columns.values())).all():
        raise ProblemError("physics.unknowns: an estimate is not finite; give it a guess")
    return {
        name: Parameter(**{key: float(column[index]) for key, column in columns.items()})
        for index, name in enumerate(task.problem.physics.unknowns)
    }


def _noise(task: Task, fit: Fit) -> Array:
    sigma = fit.misfit.head.sigma(task.points, fit.state.channels(task.points)[0])
    return np.maximum(sigma, fit.misfit.systematic)


def _misfit_in_words(task: Task, fit: Fit) -> str:
    size = f"{fit.misfit.systematic * task.scales.spread:.2g} {task.problem.sensor.unit or ''}"
    return (
        f"neighbouring ones share a systematic misfit of {size.strip()}, "
        f"which is {100 * fit.misfit.systematic:.3g}% of their spread"
    )
