import numpy as np
import pytest

import fieldgate
from fieldgate_training.gate.data.faults import Faults
from fieldgate_training.problems import darcy


@pytest.fixture(scope="session")
def gate():
    return fieldgate.load("darcy")


@pytest.fixture(scope="session")
def clean():
    return darcy.sample(2000, np.random.default_rng(101))


@pytest.fixture
def rng():
    return np.random.default_rng(102)


@pytest.fixture
def faults(rng):
    return Faults(darcy.MEAN, darcy.SPREAD, rng)
