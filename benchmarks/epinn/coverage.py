"""How often the unknowns' 95% intervals hold the truth, under several kinds of noise.

Only the estimation runs, as the served network plays no part in the intervals.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import typer
from numpy.random import Generator
from scipy import signal, special

from benchmarks.epinn.cases import own
from benchmarks.epinn.scores import FIRST_SEED
from benchmarks.tables import row, table
from fieldgate.epinn.answers import Array
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.fit.staged import fit_staged
from fieldgate_training.epinn.problem.readings import Readings
from fieldgate_training.epinn.problem.task import Task

TRUTH, NOISE = {"k": 0.08, "room": 21}, 0.5
GROSS = 20  # standard deviations


def autocorrelated(rho: float) -> Callable[[Generator, int], Array]:
    def draw(rng: Generator, count: int) -> Array:
        shocks = rng.normal(size=count) * np.r_[1, np.full(count - 1, np.sqrt(1 - rho**2))]
        return signal.lfilter([1], [1, -rho], shocks)

    return draw


def with_outliers(rng: Generator, count: int) -> Array:
    noise = rng.normal(size=count)
    noise[rng.choice(count, 2, replace=False)] += GROSS * rng.choice([-1, 1], 2)
    return noise


NOISES = {
    "White": autocorrelated(0),
    "Autocorrelation 0.5": autocorrelated(0.5),
    "Autocorrelation 0.9": autocorrelated(0.9),
    "Two gross outliers": with_outliers,
}


def one_draw(noise: str, count: int, seed: int) -> Array:
    t = np.linspace(0, 120, count)
    values = 21 + 69 * np.exp(-0.08 * t) + NOISE * NOISES[noise](np.random.default_rng(seed), count)
    return intervals("u = room + (90 - room)*exp(-k*t)", t, values, TRUTH, seed)


def one_proportional_draw(count: int, seed: int) -> Array:
    """A decay to a fiftieth, read by a sensor that is good to 5%."""
    t = np.linspace(0, 50, count)
    values = 5 * np.exp(-0.08 * t) * np.random.default_rng(seed).normal(1, 0.05, count)
    return intervals("u = a*exp(-k*t)", t, values, {"k": 0.08, "a": 5}, seed)


def intervals(equation: str, t: Array, values: Array, truth: dict[str, float], seed: int) -> Array:
    """For each unknown: whether it is covered, and its interval over the classical one."""
    readings = Readings(t[:, None], values)
    case = own(equation, {"t": (0, t[-1])}, readings, truth, positive=["k"])
    case.document["physics"]["unknowns"]["k"]["guess"] = 0.2
    try:
        with np.errstate(all="ignore"):
            found = fit_staged(Task(case.problem, readings, seed)).assessment.keys["parameters"]
    except ProblemError:
        return np.array([[False, np.nan]] * len(truth))
    classical = 2 * special.stdtrit(len(t) - len(truth), 0.975)
    return np.array(
        [
            (
                each.lower < truth[name] < each.upper,
                (each.upper - each.lower) / (classical * each.classical_std),
            )
            for name, each in found.items()
        ]
    )


def main(draws: int = 200, first_seed: int = FIRST_SEED) -> None:
    kinds = {f"{noise}, 40 readings": partial(one_draw, noise, 40) for noise in NOISES}
    kinds |= {f"Proportional, {n} readings": partial(one_proportional_draw, n) for n in (12, 40)}
    columns = ("covered", "mean width / classical")
    table(f"Noise, {draws} draws", *(f"{name} {c}" for name in ("Rate", "Level") for c in columns))
    for title, draw in kinds.items():
        means = np.nanmean([draw(first_seed + number) for number in range(draws)], axis=0)
        row(title, *(cell for share, width in means for cell in (f"{share:.1%}", f"{width:.2f}")))


if __name__ == "__main__":
    typer.run(main)
