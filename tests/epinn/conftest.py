import pytest

import fieldgate


@pytest.fixture(scope="session")
def poisson():
    return fieldgate.load("poisson-1d", threads=1)


@pytest.fixture(scope="session")
def reaction():
    return fieldgate.load("diffusion-reaction-2d", threads=1)
