"""Gates trained on files with gaps, mild faults and an odd site."""

import numpy as np

from fieldgate_training.gate.data.faults import Faults
from tests.gate.problems import LAPLACE, harmonic, share, trained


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


def test_mild_faults_and_gaps_in_the_file_leave_the_gate_sensitive(tmp_path, rng):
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
