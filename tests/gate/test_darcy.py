"""The benchmark's solver, data and faults."""

import numpy as np
import pytest

from fieldgate_training.problems import darcy
from fieldgate_training.problems.gaussian_fields import cell_centres, gaussian_field


def manufactured_error(cells):
    """u = sin πx sin πy, with a = exp(x + 2y)."""
    y, x = np.meshgrid(*2 * [np.pi * cell_centres(cells)], indexing="ij")
    a, u = np.exp((x + 2 * y) / np.pi), np.sin(x) * np.sin(y)
    slopes = np.cos(x) * np.sin(y) + 2 * np.sin(x) * np.cos(y)
    return np.abs(darcy.solve(a, a * (2 * np.pi**2 * u - np.pi * slopes)) - u).max()


def test_the_solver_converges_at_second_order():
    errors = [manufactured_error(cells) for cells in (16, 32, 64)]
    assert -np.diff(np.log2(errors)) == pytest.approx(2, abs=0.1)


def test_the_solver_agrees_with_the_series_for_uniform_ground():
    k = np.arange(1, 200, 2)
    modes = np.sin(np.pi * np.outer(cell_centres(32), k))
    series = modes @ (16 / np.pi**4 / np.outer(k, k) / (k[:, None] ** 2 + k**2)) @ modes.T
    assert darcy.solve(np.ones((32, 32))) == pytest.approx(series, abs=2e-4)


def test_the_ground_has_its_stated_covariance(rng):
    fields = np.array([gaussian_field(32, 0.15, rng) for _ in range(2000)])
    for lag in (0, 3, 8):
        covariance = (fields[:, : 32 - lag, : 32 - lag] * fields[:, lag:, lag:]).mean()
        assert covariance == pytest.approx(np.exp(-((lag / 32 / 0.15) ** 2)), abs=0.03)


def test_the_fields_have_their_stated_moments_and_labels(clean):
    assert clean.pressure.mean() == pytest.approx(darcy.MEAN, rel=0.04)
    assert clean.pressure.std() == pytest.approx(darcy.SPREAD, rel=0.06)
    assert ((clean.permeability.mean((1, 2)) > 1.12) == (clean.label == "high")).all()


def test_each_corruption_has_its_stated_size(faults):
    blank, s = np.zeros((200, 32, 32)), darcy.SPREAD
    assert faults.gaussian(blank, 0.3).std() == pytest.approx(0.3 * s, rel=0.01)
    salted = faults.salt_and_pepper(blank, 0.3)
    assert np.unique(salted) == pytest.approx([darcy.MEAN - 2 * s, 0, darcy.MEAN + 2 * s])
    assert (salted != 0).mean() == pytest.approx(0.3, abs=0.01)
    assert set((faults.structured(blank, 0.1) != 0).sum((1, 2))) == {64}
    assert (faults.structured(blank, 0.9) != 0).sum((1, 2)).max() == 4 * 64
    rough = faults.physics_violating(blank, 0.5)[:, 1:-1, 1:-1]
    assert rough.std() == pytest.approx(0.25 * s * (1 + 1 / 8) ** 0.5, rel=0.01)


def test_each_sensor_fault_touches_what_it_should(faults, clean):
    u = clean.pressure[:300]
    dead = np.argwhere(faults.dead(u) != u)
    assert (len(dead), dead[:, 1:].min(), dead[:, 1:].max()) == (300, 2, 29)
    assert np.abs(faults.spike(u) - u).sum((1, 2)) == pytest.approx(0.3 * darcy.SPREAD)
    swapped = np.argwhere((faults.swap(u) != u).any(2))[:, 1].reshape(300, 2)
    assert (np.diff(swapped) == 4).all()
