"""The filter of a live plant on four measured runs of a heater, trained on each pair of them."""

import os
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from filterpy.kalman import KalmanFilter
from scipy import linalg, optimize

from benchmarks.epinn.systems import POSITIVE, document
from benchmarks.tables import row, table
from fieldgate.epinn.answers import Array
from fieldgate.epinn.model import Epinn
from fieldgate_training.epinn.problem.readings import load_readings
from fieldgate_training.epinn.schema import EpinnProblem
from fieldgate_training.epinn.train import fit_model

RUNS = ("step1", "step2", "step3", "sine1")
STEP, FIRST_FAULTY = 2.0, 150  # in kelvin, and its first frame
SETTLED = 5  # frames that only show where a run started
Z_99 = 2.576


def trained(runs: dict[str, pd.DataFrame]) -> Epinn:
    equations = {"H": "tau1*diff(H, t) = T0 - H + K*Q", "S": "tau2*diff(S, t) = H - S"}
    unknowns = {"K": {"per_group": True} | POSITIVE, "T0": {"per_group": True}}
    unknowns |= {"tau1": {"guess": 100} | POSITIVE, "tau2": {"guess": 10} | POSITIVE}
    start = ({"t": 0}, "H = T0"), ({"t": 0}, "S = T0")
    stated = document(equations, "S", {"t": (0, 1800)}, unknowns, *start)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "runs.csv"
        pd.concat(each.assign(run=name) for name, each in runs.items()).to_csv(path, index=False)
        stated["data"] = {"path": path, "field": {"S": "T1"}, "inputs": {"Q": "Q1"}}
        stated["data"] |= {"variables": {"t": "Time"}, "group": "run"}
        problem = EpinnProblem.model_validate(stated)
        return fit_model(problem, load_readings(problem))


class Reference:
    """FilterPy's Kalman filter of H, S and a drifting T0, with the model's constants.

    Its noises are the likeliest for the training runs. It skips a reading outside its 99% band.
    """

    def __init__(self, model: Epinn, runs: list[pd.DataFrame]) -> None:
        found = model.manifest.parameters
        gain, slow, quick = (found[name].mean for name in ("K", "tau1", "tau2"))
        rates = np.zeros((4, 4))
        rates[0] = np.array([-1, 0, 1, gain]) / slow
        rates[1, :2] = np.array([1, -1]) / quick
        self._step = linalg.expm(rates * runs[0]["Time"].diff().median())[:3]

        def loss(logs: Array) -> float:
            each = [self._follow(run, np.exp(logs), np.inf) for run in runs]
            errors, sigmas = np.concatenate(each).T
            return float(np.sum((errors / sigmas) ** 2 / 2 + np.log(sigmas)))

        best = optimize.minimize(loss, np.full(3, -5.0), method="L-BFGS-B", bounds=[(-20, 2)] * 3)
        self._noises = np.exp(best.x)

    def __call__(self, run: pd.DataFrame) -> tuple[Array, Array]:
        errors, sigmas = self._follow(run, self._noises, Z_99).T
        return np.abs(errors) > Z_99 * sigmas, errors

    def _follow(self, run: pd.DataFrame, noises: Array, limit: float) -> Array:
        kalman = KalmanFilter(3, 1, 1)
        kalman.F, kalman.B = np.hsplit(self._step, [3])
        kalman.H = np.eye(1, 3, 1)
        kalman.Q = np.diag(noises[[0, 0, 1]])
        kalman.R = noises[2]
        kalman.x += run["T1"].iloc[0]
        found = []
        for reading, power in run[["T1", "Q1"]].to_numpy().tolist():
            error = reading - kalman.x[1, 0]
            sigma = np.sqrt(kalman.P[1, 1] + kalman.R)
            kalman.update(reading if abs(error) <= limit * sigma else None)
            kalman.predict(power)
            found.append((error, sigma))
        return np.array(found)


def streamed(model: Epinn, run: pd.DataFrame) -> tuple[Array, Array]:
    """Whether each frame is stopped, and the error of its prediction."""
    verdicts = model.stream().extend(run, run["Time"])
    errors = run["T1"].to_numpy() - [each.solutions["S"].mean for each in verdicts]
    return np.array([each.decision != "accepted" for each in verdicts]), errors


def scores(judge: Callable[[pd.DataFrame], tuple[Array, Array]], run: pd.DataFrame) -> list[str]:
    sound, errors = judge(run)
    faulty = judge(run.assign(T1=run["T1"] + STEP * (run.index >= FIRST_FAULTY)))[0][FIRST_FAULTY:]
    error = np.sqrt(np.mean(errors[SETTLED:] ** 2))
    return [f"{sound.mean():.1%}", f"{error:.3f}", faulty[0], f"{faulty.mean():.0%}"]


def microseconds(work: Callable[[], object], frames: int) -> float:
    return min(timeit.repeat(work, timer=time.process_time, number=1)) / frames * 1e6


def push_each(model: Epinn, run: pd.DataFrame) -> None:
    stream = model.stream()
    for at, reading, power in run[["Time", "T1", "Q1"]].to_numpy().tolist():
        stream.push({"S": reading, "Q": power}, at)


def main() -> None:
    folder = Path(os.environ["FIELDGATE_TEST_DATA"]) / "fits"
    runs = {name: pd.read_csv(folder / f"tclab_{name}.csv") for name in RUNS}
    columns = "Stopped", "Error, K", "A step's first frame", "All its frames"
    table("Trained on", "Other run", *columns, *(f"FilterPy: {each}" for each in columns))
    for pair in combinations(RUNS, 2):
        model = trained({name: runs[name] for name in pair})
        reference = Reference(model, [runs[name] for name in pair])
        for name in (each for each in RUNS if each not in pair):
            ours = scores(partial(streamed, model), runs[name])
            row(" and ".join(pair), name, *ours, *scores(reference, runs[name]))
    table("CPU µs a frame", "")
    run = runs["step1"]
    row("push", f"{microseconds(partial(push_each, model, run), len(run)):.0f}")
    row("FilterPy", f"{microseconds(partial(reference, run), len(run)):.0f}")
    found = trained({name: runs[name] for name in RUNS[:3]}).manifest
    table("K", "Estimate", "95% interval")
    own = {name: each["K"] for name, each in found.groups.items()}
    for name, each in (own | {"a next run": found.parameters["K"]}).items():
        row(name, f"{each.mean:.3f}", f"{each.lower:.3f} to {each.upper:.3f}")


if __name__ == "__main__":
    main()
