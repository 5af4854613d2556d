"""The fits whose misfit is too gross to be served."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fieldgate.errors import ProblemError
from fieldgate_training.epinn.errors.noise import rms
from fieldgate_training.epinn.fit.estimate import Estimate
from fieldgate_training.epinn.problem.task import Task

# Limits on a misfit, in spreads
GROSS = 0.25  # for the part that neighbours share
GROSS_IF_FEW = 0.45  # for all of it, where there are too few readings to tell it from noise
EXPLAINS_NOTHING = 0.8  # for all of it, however many there are
FEW_SPARE = 20  # readings beyond those that the unknowns need
WITHIN_STATED = 1.5  # times the stated noise is never gross, and twice that always is
CAUSES = "a missing term, or a wrong source, condition or unit"


@dataclass(frozen=True)
class Misfit:
    """What a fit leaves of some readings: in their unit, or of their logarithms."""

    name: str
    unit: str
    total: float  # the root mean square, for each spare reading
    held_out: float  # the same for each reading under a fit to all the others
    shared: float  # the part that neighbours share; 0 unless significant
    common: float  # as much of that as is certain, and as the next sensor shares too
    spread: float  # the readings' standard deviation
    spare: float  # readings beyond those that the unknowns need
    in_stated: float | None  # the total, in the stated noise

    def words(self, size: float) -> str:
        amount = f"{size:.2g} {self.unit}".strip()
        return f"{amount}, which is {100 * size / self.spread:.3g}% of their standard deviation"


def measure_misfit(task: Task, estimate: Estimate, among: Any) -> Misfit:
    solutions = np.unique(task.which[among])
    names = [task.outputs[solution] for solution in solutions]
    misfits = estimate.misfits / estimate.weights.around
    spare = np.count_nonzero(among) - estimate.leverage[among].sum()
    total = float(np.sqrt(np.sum(misfits[among] ** 2) / max(spare, 1)))
    held_out = rms((misfits / np.maximum(1 - estimate.leverage, 1e-3))[among])
    correlation, error = task.path.correlation(misfits, among)
    many = spare >= FEW_SPARE
    correlation *= correlation > (1 + many) * error
    across = abs(task.path.correlation_across(misfits, among))
    common = np.clip(correlation - many * error, 0, across)
    values = np.where(task.logged, np.log(task.values), task.values)
    each = (values[among & (task.which == solution)] for solution in solutions)
    spread = np.sqrt(np.mean([own.var(ddof=len(own) > 1) for own in each])) or np.inf
    stated = None
    if task.stated[among].all():
        stated = float(np.sqrt(np.sum((misfits / task.stated)[among] ** 2) / max(spare, 1)))
    unit = (
        "in their logarithm" if task.logged[among].any() else task.problem.sensor_of(names[0]).unit
    )
    shared, certain = total * np.sqrt([abs(correlation), common])
    return Misfit(
        " and ".join(names), unit or "", total, held_out, shared, certain, spread, spare, stated
    )


def refuse_misfit(misfit: Misfit, several: bool) -> None:
    lead = "the equation does not explain the readings" + f" of {misfit.name}" * several
    noisy = ". If the readings really scatter so much, state that as sensor.noise"
    noisy *= misfit.in_stated is None
    if misfit.in_stated is not None:
        if misfit.in_stated > 2 * WITHIN_STATED:
            raise ProblemError(
                f"{lead}: they miss the best fit by {misfit.in_stated:.2g} times their stated "
                f"noise. Look for {CAUSES}, or correct sensor.noise or data.sigma"
            )
        if misfit.in_stated < WITHIN_STATED:
            return
    elif misfit.spare < 0.5:
        raise ProblemError(
            f"data.path: the readings of {misfit.name} are too few. The unknowns, and what the "
            "conditions leave open, use them all and leave none to measure the noise by. "
            "Add readings or conditions, or state sensor.noise"
        )
    if misfit.common > GROSS * misfit.spread:
        raise ProblemError(
            f"{lead}: neighbouring ones share a misfit of {misfit.words(misfit.shared)}. "
            f'Look for {CAUSES}, or a coordinate that spans decades without scale = "log"' + noisy
        )
    limit = GROSS_IF_FEW if misfit.spare < FEW_SPARE else EXPLAINS_NOTHING
    if misfit.total > limit * misfit.spread:
        raise ProblemError(
            f"{lead}: they miss the best fit by {misfit.words(misfit.total)}. "
            f"Look for {CAUSES}{noisy}"
        )
    if misfit.held_out > EXPLAINS_NOTHING * misfit.spread and misfit.spare >= 4:
        raise ProblemError(
            f"{lead}: it follows them, but a fit to all the others misses each one by "
            f"{misfit.words(misfit.held_out)}. Look for {CAUSES}, or fit fewer unknowns"
        )
