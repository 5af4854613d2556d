import os

import numpy as np
import pytest

from benchmarks.epinn.cases import CASES, OUTSIDE
from benchmarks.epinn.systems import MEASURED, SYSTEMS, SystemCase, document
from fieldgate_training.epinn.problem.readings import Readings
from fieldgate_training.epinn.train import fit_model


def case_of(name, *edits, seed=0, **physics):
    """A known problem, with pairs of (old, new) text replaced in its equation."""
    if name in OUTSIDE | MEASURED and "FIELDGATE_TEST_DATA" not in os.environ:
        pytest.skip("FIELDGATE_TEST_DATA is not set")
    case = (CASES | SYSTEMS | MEASURED)[name](np.random.default_rng(seed))
    stated = case.document["physics"]
    for old, new in edits:
        assert old in stated["equation"]
        stated["equation"] = stated["equation"].replace(old, new, 1)
    stated.update(physics)
    return case


def one_equation(equation, ranges, unknowns, *conditions, points=None, values=None, **keys):
    """A problem in u. Without values, it is a forward one."""
    readings = Readings(np.empty((0, len(ranges))), np.empty((0, 0)))
    if values is not None:
        readings = Readings(np.reshape(points, (len(values), -1)), values)
    stated = document({"u": equation}, "u" * (values is not None), ranges, unknowns, *conditions)
    return SystemCase(stated | keys, readings, {})


def fit(case):
    return fit_model(case.problem, case.readings)


def assert_found(manifest, truth, within):
    """Each unknown is near the truth, and its standard error says as much and no less."""
    for name, value in truth.items():
        found = manifest.parameters[name]
        assert abs(found.mean - value) < 3.5 * found.std < 3.5 * within * abs(value), name
