"""How often the unknowns' 95% intervals hold the truth, under several kinds of noise.

Only the estimation runs, as the served model plays no part in the intervals.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import typer
from numpy.random import Generator
from scipy import signal, special

from benchmarks.epinn.cases import Case, own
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


def one_draw_with_offsets(sensors: int, size: float, seed: int, times: int = 40) -> Array:
    """Heat that enters a rod. Each sensor's offset is `size` times its noise, on average."""
    rng = np.random.default_rng(seed)
    x, t = np.meshgrid(np.linspace(0.02, 0.1, sensors), np.linspace(10, 600, times), indexing="ij")
    noise = 0.1 * (size * rng.normal(size=(sensors, 1)) + rng.normal(size=x.shape))
    values = 20 + 30 * special.erfc(x / np.sqrt(4 * 3.4e-5 * t)) + noise
    readings = Readings(np.c_[x.ravel(), t.ravel()], values.ravel())
    equation = "u = 20 + a*erfc(x/sqrt(4*k*t))"
    truth = {"k": 3.4e-5, "a": 30}
    case = own(equation, {"x": (0.02, 0.1), "t": (10, 600)}, readings, truth, positive=["k"])
    return covered(case, 1e-4, seed)


def intervals(equation: str, t: Array, values: Array, truth: dict[str, float], seed: int) -> Array:
    readings = Readings(t[:, None], values)
    case = own(equation, {"t": (0, t[-1])}, readings, truth, positive=["k"])
    return covered(case, 0.2, seed)


def covered(case: Case, guess: float, seed: int) -> Array:
    """For each unknown: whether it is covered, and its interval over the classical one."""
    readings = case.readings
    truth = case.truth
    case.document["physics"]["unknowns"]["k"]["guess"] = guess
    try:
        with np.errstate(all="ignore"):
            found = fit_staged(Task(case.problem, readings, seed)).assessment.keys["parameters"]
    except ProblemError:
        return np.array([[False, np.nan]] * len(truth))
    classical = 2 * special.stdtrit(len(readings.values) - len(truth), 0.975)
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
    for sensors, size in ((2, 5), (4, 1), (4, 5), (8, 5)):
        title = f"{sensors} sensors, offsets of {size} times the noise"
        kinds[title] = partial(one_draw_with_offsets, sensors, size)
    kinds["30 such sensors, of 4 readings each"] = partial(one_draw_with_offsets, 30, 5, times=4)
    columns = ("covered", "mean width / classical")
    table(f"Noise, {draws} draws", *(f"{name} {c}" for name in ("Rate", "Level") for c in columns))
    for title, draw in kinds.items():
        means = np.nanmean([draw(first_seed + number) for number in range(draws)], axis=0)
        row(title, *(cell for share, width in means for cell in (f"{share:.1%}", f"{width:.2f}")))


if __name__ == "__main__":
    typer.run(main)
