"""What training drops from a file, and what it makes of gaps and of sites."""

import numpy as np
import pytest
import torch

from fieldgate.gate.layouts import Grid
from fieldgate_training.gate.autoencoder.subspace import Subspace
from fieldgate_training.gate.data.dataset import Dataset
from fieldgate_training.gate.data.faults import Faults
from fieldgate_training.gate.data.gaps import Filling
from fieldgate_training.gate.data.screening import screen
from tests.gate.problems import harmonic

NOISE = 0.004


@pytest.fixture
def fields(rng):
    return harmonic(1000, rng, noise=NOISE)[0][:, None]


def dropped(fields, classes=None):
    grid = Grid(rows=10, cols=16, components=["p"])
    data = Dataset(grid, fields, np.arange(len(fields)), [], classes, None, {}, {})
    return np.flatnonzero(screen(data, None)).tolist()


@pytest.mark.parametrize("missing", [0, 0.45, 1])
def test_spikes_are_found_beside_a_sensor_that_comes_and_goes(fields, rng, missing):
    fields[::50, 0, 1:] = Faults(0, 1, rng).spike(fields[::50, 0, 1:], 25 * NOISE)
    fields[rng.random(len(fields)) < missing, 0, 0, 5] = np.nan
    assert dropped(fields) == list(range(0, 1000, 50))


@pytest.mark.parametrize(("members", "faulty"), [(8, 1), (20, 3)])
def test_a_placeholder_is_found_in_a_small_class(fields, members, faulty):
    fields[:members] *= 10
    fields[:faulty, 0, 4, 4] = -9999
    assert dropped(fields, np.arange(1000) < members) == list(range(faulty))


def test_gaps_are_filled_to_about_the_noise(fields, rng):
    gappy = Faults(0, 1, rng).gaps(fields, 0.05)
    errors = (Filling.learned(gappy)(gappy) - fields)[np.isnan(gappy)]
    assert np.sqrt(np.mean(errors**2)) < 2 * NOISE


def test_sites_with_offsets_of_their_own_may_take_turns(fields, rng):
    fields += 0.05 * rng.normal(size=(4, 1, 10, 16))[np.arange(1000) % 4]
    assert (
        Subspace(torch.tensor(fields).float()).noise
        < 1.5 * NOISE / np.abs(fields - fields.mean(0)).mean()
    )
