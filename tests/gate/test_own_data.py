"""Gates trained on other grids, units and equations."""

import numpy as np
import pytest

import fieldgate
from fieldgate_training.gate.data.faults import Faults
from fieldgate_training.generate import generate
from fieldgate_training.problems import flow
from fieldgate_training.train import train
from tests.gate.problems import LAPLACE, harmonic, share, trained


def test_a_velocity_field(tmp_path, rng):
    train(generate("flow", tmp_path, count=700), tmp_path / "bundle")
    gate = fieldgate.load(tmp_path / "bundle")
    fields = np.array([flow.velocity(-1, rng) for _ in range(200)])
    labels = [verdict.label for verdict in gate.classify(fields)]
    assert labels.count("clockwise") >= 185
    assert "anticlockwise" not in labels

    y, x = np.meshgrid(np.linspace(-0.5, 0.5, 24), np.linspace(-1, 1, 48), indexing="ij")
    spring = np.array([x, y]) * np.exp(-(x**2 + y**2) / 0.08)
    assert share(gate.classify(fields + spring), "physics violation") >= 0.99
    fields[:, 1, 10, 30] += 0.5
    verdict = gate.classify(fields[0], explain=True)
    assert (verdict.suspects[0].component, verdict.suspects[0].col) == ("v", 30)
    assert np.shape(verdict.reconstruction) == (2, 24, 48)
    fields[:, 1, 10, 30] = 21
    assert "range of -20 to 20" in gate.classify(fields[0]).detail


@pytest.mark.parametrize(("level", "size"), [(101325, 0.05), (0, 1e-12)])
def test_any_units_and_no_labels(tmp_path, rng, level, size):
    gate = trained(tmp_path, LAPLACE, p=level + size * harmonic(1500, rng)[0])
    fresh, faults = harmonic(1000, rng)[0], Faults(0, 1, rng)
    verdicts = gate.classify(level + size * fresh)
    assert share(verdicts, "accepted") >= 0.97
    assert [gate.classify(level + size * field) for field in fresh[:20]] == verdicts[:20]
    assert {(verdict.label, verdict.uncertainty) for verdict in verdicts} == {(None, None)}
    assert share(gate.classify(level + size * faults.gaps(fresh, 0.03)), "accepted") >= 0.96
    assert (
        share(gate.classify(level + size * faults.gaussian(fresh, 0.1)), "physics violation")
        >= 0.99
    )
    assert share(gate.classify(level + size * faults.spike(fresh, 0.1)), "accepted") <= 0.01
    stronger = gate.classify(level + size * 30 * harmonic(200, rng, noise=1e-4)[0])
    assert share(stronger, "model uncertainty") >= 0.9
