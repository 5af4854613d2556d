"""Gates with no equation, trained on labels."""

import numpy as np

from fieldgate_training.gate.data.faults import Faults
from tests.gate.problems import harmonic, share, trained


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
    frames[faulty[::2], 5, 5], frames[faulty[1::2]] = 900, -faulty[1::2, None, None] / 1000
    gate = trained(tmp_path, 'field = "frames"\nlabel = "spot"', frames=frames, spot=labels)
    assert set(faulty) <= set(gate.manifest.calibration.dropped)
    assert len(gate.manifest.calibration.dropped) <= len(faulty) + 2
    verdicts = gate.classify(frames[faulty])
    assert share(verdicts, "physics violation") == 1
    assert all("row 5, col 5 disagrees with the rest" in each.detail for each in verdicts[::2])
    assert all("all the same" in each.detail for each in verdicts[1::2])

    fresh, truth = hot_spots(500, rng)
    given = np.array([verdict.label or "" for verdict in gate.classify(fresh)])
    assert (given == truth).mean() >= 0.95
    assert ((given != truth) & (given != "")).mean() <= 0.005
    report = (tmp_path / "bundle" / "report.html").read_text()
    assert all(part in report for part in ("Labels of spot", "&lt;wide&gt;", "Missed"))
    assert "Stage 2: wrong labels and refusals" in report and "data:image/png" in report
    assert "http" not in report


def test_min_risk_labels_damaged_fields_where_it_can(tmp_path, rng):
    fields, labels = harmonic(1500, rng)
    text = 'field = "p"\nlabel = "side"\n[decision]\npolicy = "min-risk"'
    gate = trained(tmp_path, text, p=fields, side=labels)
    fresh, truth = harmonic(1000, rng)
    given = np.array([v.label or "" for v in gate.classify(Faults(0, 1, rng).gaussian(fresh, 0.3))])
    risk = np.where(given == "", 0.3, given != truth).mean()
    assert risk < 0.1  # rejecting them all would cost 0.3
