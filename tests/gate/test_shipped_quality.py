"""The shipped Darcy gate on fresh fields. benchmarks/gate/quality.py measures these closely."""

import numpy as np
import pytest

from benchmarks.gate import darcy_cases
from fieldgate_training.gate.data.faults import SEVERITIES
from fieldgate_training.gate.evaluation import outcome
from fieldgate_training.problems import darcy


def tried(gate, fields, labels):
    return outcome(gate.judge(fields), np.searchsorted(gate.manifest.labels, labels))


def test_clean_fields_get_their_labels(gate, clean):
    got = tried(gate, clean.pressure, clean.label)
    assert got.accepted >= 0.95
    assert got.wrong / got.accepted <= 0.0006  # one field of these
    assert got.stopped_at_stage_1 == pytest.approx(0.01, abs=0.006)


def test_fields_from_a_finer_grid_are_clean_too(gate, rng):
    fine = darcy.sample(200, rng, fine_share=1)
    got = tried(gate, fine.pressure, fine.label)
    assert got.stopped_at_stage_1 <= 0.03
    assert got.wrong * got.fields <= 1  # so few fields cannot tell one error from none


@pytest.mark.parametrize("name", ["gaussian", "salt and pepper", "structured", "physics-violating"])
def test_corruptions_are_physics_violations(gate, clean, faults, name):
    for severity in SEVERITIES:
        got = tried(
            gate, faults.corruptions[name](clean.pressure[:1000], severity), clean.label[:1000]
        )
        assert got.wrong <= 0.001
        assert got.violations >= 0.99 or (name, severity) == ("physics-violating", 0.1)


@pytest.mark.parametrize("name", ["dead", "spike", "swap", "offset", "tilt", "shift"])
def test_sensor_faults_are_rejected(gate, clean, faults, name):
    got = tried(gate, getattr(faults, name)(clean.pressure), clean.label)
    assert got.stopped_at_stage_1 >= 0.99
    assert got.violations >= 0.99 or name not in ("dead", "offset", "tilt")


def test_leaks_are_rejected(gate, clean, rng):
    few = darcy.Sample(*(part[:500] for part in clean))
    large, small = (tried(gate, darcy_cases.leaking(few, q, rng), few.label) for q in (0.05, 0.02))
    assert large.stopped_at_stage_1 >= 0.99
    assert large.violations >= 0.98
    assert small.stopped_at_stage_1 >= 0.9


@pytest.mark.parametrize("name", ["dead", "spike"])
def test_the_faulty_sensor_is_the_first_suspect(gate, clean, faults, name):
    u = clean.pressure[:300]
    damaged = getattr(faults, name)(u)
    verdicts = gate.classify(damaged, explain=True)
    for (index, row, col), verdict in zip(np.argwhere(damaged != u), verdicts, strict=True):
        first = verdict.suspects[0]
        assert (first.row, first.col, first.observed) == (row, col, damaged[index, row, col])
        assert first.expected == pytest.approx(u[index, row, col], abs=0.1 * darcy.SPREAD)
    assert np.mean([len(verdict.suspects) == 1 for verdict in verdicts]) > 0.95


@pytest.mark.parametrize("name", darcy_cases.UNFAMILIAR)
def test_unfamiliar_ground_gets_the_right_reason(gate, rng, name):
    fields, _, labels = darcy_cases.solved(map(darcy_cases.UNFAMILIAR[name], 200 * [rng]), rng)
    got = tried(gate, fields, labels)
    assert got.wrong <= 0.01
    assert got.violations <= 0.1


def test_a_few_gaps_change_little_and_implicate_nobody(gate, clean, faults):
    gappy = faults.gaps(clean.pressure)
    got = tried(gate, gappy, clean.label)
    assert (got.accepted >= 0.92, got.violations <= 0.02, got.wrong <= 0.002) == 3 * (True,)
    named = [bool(verdict.suspects) for verdict in gate.classify(gappy[:500], explain=True)]
    assert np.mean(named) <= 0.03


@pytest.mark.parametrize(
    "gap", [np.s_[0], np.s_[15:17], np.s_[:4, :4], np.s_[:, 29:], np.s_[::3, ::3]]
)
def test_gaps_in_a_pattern_give_no_wrong_label(gate, clean, gap):
    fields = clean.pressure.copy()
    fields.transpose(1, 2, 0)[gap] = np.nan
    got = tried(gate, fields, clean.label)
    assert got.wrong <= 0.002
    assert got.violations <= 0.02


@pytest.mark.parametrize("gap", [np.s_[:], np.s_[::2], np.s_[10:18, 10:18]])
def test_too_many_gaps_are_named(gate, clean, gap):
    field = clean.pressure[0].copy()
    field[gap] = np.nan
    verdict = gate.classify(field, explain=True)
    assert (verdict.decision, verdict.label, verdict.suspects) == ("model uncertainty", None, [])
    assert "missing" in verdict.detail


def test_a_step_in_the_gain_passes_alone_and_is_stopped_in_a_stream(gate, rng):
    runs = [darcy.slow_run(8, rng).pressure for _ in range(30)]
    sound = [v for run in runs for v in gate.run(None, np.arange(8), run)[1]]
    assert np.mean([verdict.uncertainty is None for verdict in sound]) <= 0.1
    for run in runs:
        run[4:] *= 0.5
    assert gate.judge(np.concatenate([run[4:] for run in runs])).accepted.mean() > 0.8
    assert not any(v.label for run in runs for v in gate.run(None, np.arange(8), run)[1][4:])


def test_the_worst_miss_that_training_stated_is_what_fresh_fields_get(gate, clean):
    stated = gate.manifest.held_out.faults_mislabelled
    assert max(stated, key=stated.get) == "low gain 0.75"
    wrong = tried(gate, 0.25 * clean.pressure, clean.label).wrong
    assert wrong == pytest.approx(stated["low gain 0.75"], abs=0.05)
