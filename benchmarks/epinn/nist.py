"""The default fit on NIST's nonlinear regression sets, against their certified values."""

import csv
import os
from pathlib import Path

import numpy as np

from benchmarks.tables import row, table
from fieldgate_training.epinn.problem.readings import load_readings
from fieldgate_training.epinn.schema import EpinnProblem
from fieldgate_training.epinn.train import fit_model
from fieldgate_training.problem import read_problem


def main() -> None:
    table("Set", "Largest error, in certified errors", "Largest ratio of the standard errors")
    for path in sorted(Path(os.environ["FIELDGATE_TEST_DATA"]).glob("fits/nist*/*.toml")):
        problem = read_problem(path, EpinnProblem)
        found = fit_model(problem, load_readings(problem)).manifest.parameters
        rows = csv.DictReader(path.with_name("certified.csv").read_text().splitlines())
        pairs = [(found[each["name"]], each) for each in rows if each["set"] == path.stem]
        errors = np.array([float(each["se"]) for _, each in pairs])
        off = [abs(ours.mean - float(each["certified"])) for ours, each in pairs] / errors
        row(path.stem, f"{off.max():.2f}", f"{max([ours.std for ours, _ in pairs] / errors):.2f}")


if __name__ == "__main__":
    main()
