"""Gates trained on other grids, units and equations."""

import numpy as np
import pytest

import fieldgate
from fieldgate_training.gate.faults import Faults
from fieldgate_training.generate import generate
from fieldgate_training.problems import darcy, flow
from fieldgate_training.problems.gaussian_fields import gaussian_field
from fieldgate_training.train import train
from tests.gate.problems import LAPLACE, harmonic, share, trained


def test_a_velocity_field(tmp_path, rng):
    train(generate("flow", tmp_path, count=700), tmp_path / "bundle")
    gate = fieldgate.load(tmp_path / "bundle")
    fields = np.array([flow.velocity(-1, rng) for _ in range(200)])
    labels = [verdict.label for verdict in gate.classify(fields)]
    assert labels.count("clockwise") >= 185
    assert labels.count("anticlockwise") / len(labels) <= gate.manifest.calibration.error_bound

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


def test_a_coefficient_that_is_never_observed(tmp_path, rng):
    def sample(count):
        grounds = (np.exp(0.5 * gaussian_field(12, 0.3, rng)) for _ in range(count))
        return np.array([darcy.solve(a) for a in grounds]) + rng.normal(0, 2e-4, (count, 12, 12))

    physics = darcy.PROBLEM[darcy.PROBLEM.index("[physics]") : darcy.PROBLEM.index("[sensor]")]
    gate = trained(tmp_path, physics, u=sample(1000))
    fresh, faults = sample(500), Faults(darcy.MEAN, darcy.SPREAD, rng)
    assert share(gate.classify(fresh), "accepted") >= 0.96
    assert share(gate.classify(faults.dead(fresh)), "physics violation") >= 0.99


def hot_spots(count, rng):
    """8×8 frames of a round, wide or tall spot. The corner has no sensor."""
    kinds = rng.integers(3, size=count)
    widths = np.array([[1.5, 1.5], [0.9, 3], [3, 0.9]])[kinds, :, None, None]
    offsets = np.mgrid[:8, :8] - rng.uniform(2.5, 4.5, (count, 2, 1, 1))
    frames = 20 + 5 * np.exp(-((offsets / widths) ** 2).sum(1) / 2)
    frames[:, 0, 0] = np.nan
    return frames + rng.normal(0, 0.05, frames.shape), np.array(["round", "<wide>", "tall"])[kinds]


def test_no_equation_three_classes_and_faults_in_the_file(tmp_path, rng):
    frames, labels = hot_spots(800, rng)
    faulty = np.arange(3, 800, 40)
    frames[faulty[::2], 5, 5], frames[faulty[1::2]] = 900, 0
    gate = trained(tmp_path, 'field = "frames"\nlabel = "spot"', frames=frames, spot=labels)
    assert set(faulty) <= set(gate.manifest.calibration.dropped)
    assert len(gate.manifest.calibration.dropped) <= len(faulty) + 2
    verdicts = gate.classify(frames[faulty])
    assert share(verdicts, "physics violation") == 1
    assert all("faulty or only unfamiliar" in verdict.detail for verdict in verdicts)

    fresh, truth = hot_spots(500, rng)
    given = np.array([verdict.label or "" for verdict in gate.classify(fresh)])
    assert (given == truth).mean() >= 0.95
    assert ((given != truth) & (given != "")).mean() <= 0.005
    report = (tmp_path / "bundle" / "report.html").read_text()
    assert all(part in report for part in ("Risk and coverage", "Missed", "data:image/png"))
    assert "http" not in report


def test_min_risk_labels_damaged_fields_where_it_can(tmp_path, rng):
    fields, labels = harmonic(1500, rng)
    text = 'field = "p"\nlabel = "side"\n[decision]\npolicy = "min-risk"'
    gate = trained(tmp_path, text, p=fields, side=labels)
    fresh, truth = harmonic(1000, rng)
    given = np.array([v.label or "" for v in gate.classify(Faults(0, 1, rng).gaussian(fresh, 0.3))])
    risk = np.where(given == "", 0.3, given != truth).mean()
    assert risk < 0.1  # rejecting them all would cost 0.3


def test_a_rare_class_passes_and_an_odd_group_does_not_hide_noise(tmp_path, rng):
    def sample(count):
        steep = rng.random(count) < 0.05
        return harmonic(count, rng)[0] + np.outer(steep, np.linspace(-15, 15, 16))[:, None], steep

    (fields, steep), faults = sample(1600), Faults(0, 1, rng)
    site = np.arange(1600) // 200
    fields[site == 0] += 0.3 * rng.normal(size=(10, 16))
    fields[::33] = faults.spike(fields[::33], 0.1)
    text = 'field = "p"\nlabel = "steep"\ngroup = "site"'
    gate = trained(tmp_path, text, p=fields, steep=steep, site=site)

    fresh, steep = sample(1000)
    assert share(gate.classify(fresh[steep]), "physics violation") <= 0.2
    assert share(gate.classify(faults.gaussian(fresh, 0.1)), "physics violation") >= 0.99
    assert share(gate.classify(faults.spike(fresh, 0.3)), "physics violation") >= 0.99


def test_mild_faults_and_gaps_in_the_file_do_not_blunt_the_gate(tmp_path, rng):
    fields, faults = harmonic(3300, rng)[0], Faults(0, 1, rng)
    fields[::33] = faults.spike(fields[::33], 0.1)
    fields[700:800, 4, 7] += 0.1
    faulty = {*range(0, 3300, 33), *range(700, 800)}
    gate = trained(tmp_path, LAPLACE, p=faults.gaps(fields, 0.02))
    dropped = set(gate.manifest.calibration.dropped)
    assert len(faulty - dropped) <= 10  # a gap may fall on the fault
    assert len(dropped - faulty) <= 3

    fresh = harmonic(1000, rng)[0]
    assert share(gate.classify(fresh), "accepted") >= 0.97
    assert share(gate.classify(faults.spike(fresh, 0.05)), "accepted") <= 0.01
