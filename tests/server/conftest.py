import numpy as np
import pytest

import fieldgate
from fieldgate_training.problems.darcy import sample
from tests.serving import serve


@pytest.fixture(scope="package")
def server():
    with serve() as running:
        yield running
        assert not running.events("request failed")
        assert "Traceback" not in running.log.read_text()


@pytest.fixture(scope="package")
def gate():
    return fieldgate.load("darcy", threads=1)


@pytest.fixture(scope="package")
def epinn():
    return fieldgate.load("poisson-1d", threads=1)


@pytest.fixture(scope="package")
def fields():
    """Clean fields, with a dead sensor in every fourth."""
    pressure = sample(24, np.random.default_rng(11)).pressure.astype(np.float32)
    pressure[3::4, 9, 20] = 0
    return pressure


@pytest.fixture(scope="package")
def clean(gate, fields):
    return next(field for field in fields if gate.classify(field).decision == "accepted")
