import numpy as np
import pytest

from fieldgate_training.problems import darcy


@pytest.fixture(scope="session")
def clean():
    return darcy.sample(1200, np.random.default_rng(41)).pressure
