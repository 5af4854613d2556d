import numpy as np
import pytest

import fieldgate
from tests.streams.plants import historian, trained


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("historian")


@pytest.fixture(scope="session")
def gate(folder):
    return trained(folder, historian(3000, np.random.default_rng(1)))


@pytest.fixture(scope="session")
def loop():
    return fieldgate.load("loop")


@pytest.fixture
def rng():
    return np.random.default_rng(2)


@pytest.fixture
def later(rng):
    return historian(120, rng)
