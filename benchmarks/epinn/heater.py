"""The filter of a live plant on four measured runs of a heater, trained on each pair of them."""

import os
import tempfile
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from filterpy.kalman import KalmanFilter

from benchmarks.epinn.systems import POSITIVE, document
from benchmarks.tables import row, table
from fieldgate.epinn.answers import Array
from fieldgate.epinn.model import Epinn
from fieldgate_training.epinn.problem.readings import load_readings
from fieldgate_training.epinn.schema import EpinnProblem
from fieldgate_training.epinn.train import fit_model

RUNS = ("step1", "step2", "step3", "sine1")
STEP, FIRST_FAULTY = 2.0, 150  # in kelvin, and its first frame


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


def stopped(model: Epinn, run: pd.DataFrame, step: float = 0) -> Array:
    """Whether each frame is, with a step in the readings from the first faulty one."""
    frames = run.assign(T1=run["T1"] + step * (run.index >= FIRST_FAULTY))
    verdicts = model.stream().extend(frames, run["Time"])
    return np.array([each.decision != "accepted" for each in verdicts])


def microseconds(model: Epinn, run: pd.DataFrame) -> float:
    frames = [(at, {"S": reading, "Q": power}) for at, reading, power in run.to_numpy().tolist()]
    stream = model.stream()
    start = time.process_time()
    for at, frame in frames:
        stream.push(frame, at)
    return (time.process_time() - start) / len(frames) * 1e6


def filterpy_microseconds(variables: int) -> float:
    """Its linear filter with fixed matrices, which is less work than ours has."""
    reference = KalmanFilter(variables, 1)
    reference.H = np.eye(1, variables)
    start = time.process_time()
    for _ in range(300):
        reference.predict()
        reference.update(40.0)
    return (time.process_time() - start) / 300 * 1e6


def main() -> None:
    folder = Path(os.environ["FIELDGATE_TEST_DATA"]) / "fits"
    runs = {name: pd.read_csv(folder / f"tclab_{name}.csv") for name in RUNS}
    table("Trained on", "Other run", "Stopped", "A step's first frame", "All its frames")
    for pair in combinations(RUNS, 2):
        model = trained({name: runs[name] for name in pair})
        for name in (each for each in RUNS if each not in pair):
            faulty = stopped(model, runs[name], STEP)[FIRST_FAULTY:]
            sound = stopped(model, runs[name])
            row(" and ".join(pair), name, f"{sound.mean():.1%}", faulty[0], f"{faulty.mean():.0%}")
    table("CPU µs a frame", "")
    row("push", f"{microseconds(model, runs['step1']):.0f}")
    row("FilterPy", f"{filterpy_microseconds(8):.0f}")
    found = trained({name: runs[name] for name in RUNS[:3]}).manifest
    table("K", "Estimate", "95% interval")
    own = {name: each["K"] for name, each in found.groups.items()}
    for name, each in (own | {"a next run": found.parameters["K"]}).items():
        row(name, f"{each.mean:.3f}", f"{each.lower:.3f} to {each.upper:.3f}")


if __name__ == "__main__":
    main()
