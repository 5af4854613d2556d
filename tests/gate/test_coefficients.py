"""The coefficients that `explain` infers, against those that a solver was given."""

import numpy as np
import onnx
import pytest

from benchmarks.gate import darcy_cases
from fieldgate_training.problems import darcy
from fieldgate_training.problems.gaussian_fields import gaussian_field
from tests.deploy.test_cuda_kernels import without_kernel
from tests.gate.problems import share, trained


def inferred(gate, fields, name="a"):
    """The values, and their errors as shares of them."""
    verdicts = gate.classify(fields, explain=True, repair=True)
    values = np.array([verdict.coefficients[name] for verdict in verdicts])
    return values, np.array([verdict.coefficient_errors[name] for verdict in verdicts]) / values


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize("fault", [None, "gaps", "dead", "spike", "infinite"])
def test_the_shipped_gate_finds_the_rock_and_knows_how_well(gate, clean, faults, fault):
    sound = np.flatnonzero(gate.judge(clean.pressure).score < 0.95)[:200]
    fields = clean.pressure[sound]
    if fault == "infinite":
        fields[:, 9, 20] = np.inf
    elif fault:
        fields = getattr(faults, fault)(fields)
    a, stated = inferred(gate, fields)
    errors = np.log(a / clean.permeability[sound])
    assert rms(errors) <= 0.09
    assert 0.92 <= np.mean(np.abs(errors) <= 2 * stated) <= 0.98
    low, high = np.quantile(stated, [0.2, 0.8])
    assert rms(errors[stated > high]) > 1.5 * rms(errors[stated < low])


def test_a_stream_gives_the_rock_beside_a_frozen_sensor_but_not_after_a_step_in_the_gain(gate, rng):
    fields, rock, _ = darcy.slow_run(24, rng)
    fields[4:, 9, 20] = 0
    fields[20:] /= 2
    verdicts = gate.stream().extend(fields, np.arange(24), explain=True)
    assert verdicts[19].suspects[0].fault == "frozen"
    assert rms(np.log([v.coefficients["a"] for v in verdicts[:20]] / rock[:20])) <= 0.15
    assert all(verdict.coefficients is None for verdict in verdicts[20:])


def test_unfamiliar_rock_gets_wider_errors(gate, rng):
    rough = darcy_cases.solved(map(darcy_cases.log_normal(0.05, 0.5), 100 * [rng]), rng)
    a, stated = inferred(gate, rough.pressure)
    assert np.mean(np.abs(np.log(a / rough.permeability)) <= 2 * stated) >= 0.9


def test_no_rock_is_given_unasked_or_for_a_field_that_none_could_produce(gate, clean, faults):
    u = clean.pressure[:20]
    verdicts = gate.classify(u, repair=True)
    for damaged in (faults.offset(u, 0.3), faults.gaussian(u, 0.5), faults.gaps(u, 0.5)):
        verdicts += gate.classify(damaged, explain=True)
    assert all(each.coefficients is each.coefficient_errors is None for each in verdicts)


def test_rock_that_is_never_observed_is_found_from_the_equation_alone(tmp_path, rng, faults):
    def sample(count):
        a = np.exp([0.5 * gaussian_field(12, 0.3, rng) for _ in range(count)])
        u = np.array([darcy.solve(each) for each in a])
        return u + rng.normal(0, 2e-4, u.shape), a

    physics = darcy.PROBLEM[darcy.PROBLEM.index("[physics]") : darcy.PROBLEM.index("[sensor]")]
    gate = trained(tmp_path, physics, u=sample(1000)[0])
    fresh, truth = sample(500)
    assert share(gate.classify(fresh), "accepted") >= 0.96
    assert share(gate.classify(faults.dead(fresh)), "physics violation") >= 0.99
    accepted = gate.judge(fresh).accepted
    a, stated = inferred(gate, fresh[accepted])
    errors = np.log(a / truth[accepted])
    assert rms(errors) <= 0.2
    assert np.mean(np.abs(errors) <= 2 * stated) >= 0.9
    assert stated[:, 0, 0].mean() > 2 * stated[:, 1, 6].mean()  # no water flows in a corner


def test_numbers_in_the_equation_and_in_a_condition_and_one_that_nothing_fixes(tmp_path, rng):
    """A slab that is heated by q, and cooled through its far face with a coefficient h."""
    x = np.linspace(0, 1, 16) + np.zeros((8, 1))

    def sample(count):
        q, h = rng.uniform(1, 3, (2, count, 1, 1))
        T = q * x * ((1 + h / 2) / (1 + h) - x / 2)
        return T + rng.normal(0, 1e-4, T.shape), q.ravel(), h.ravel()

    text = """
[physics]
solution = "T"
equation = "-k*laplacian(T) = k*q"
coordinates = { y = { range = [0, 1] }, x = { range = [0, 1] } }
layout = "nodes"
conditions = [{ at = { x = 1 }, equation = "diff(T, x) = -h*T" }]
unknowns = { q = { positive = true }, h = { positive = true }, k = { positive = true, guess = 1 } }
"""
    gate = trained(tmp_path, text, T=sample(600)[0])
    fresh, q, h = sample(100)
    assert inferred(gate, fresh, "q")[0] == pytest.approx(q, rel=0.05)
    assert inferred(gate, fresh, "h")[0] == pytest.approx(h, rel=0.1)
    assert np.median(inferred(gate, fresh, "q")[1]) < 0.1
    assert np.median(inferred(gate, fresh, "k")[1]) > 0.5
    graphs = [content for name, content in gate.bundle.files.items() if name.endswith(".onnx")]
    assert not any(without_kernel(onnx.load_from_string(each)) for each in graphs)


def test_an_equation_with_a_root_is_finite_where_the_ground_is_dry(tmp_path, rng):
    depth = np.clip(np.linspace(-0.5, 1, 12), 0, None) * rng.uniform(1, 3, (700, 8, 1))
    flow = np.sqrt(depth) + rng.normal(0, 0.002, depth.shape)
    text = """field = ["h", "q"]
[physics]
solution = ["h", "q"]
equation = "q = sqrt(h)"
coordinates = { y = { range = [0, 1] }, x = { range = [0, 1] } }
"""
    gate = trained(tmp_path, text, h=depth[:500], q=flow[:500])
    assert share(gate.classify(np.stack([depth, flow], 1)[500:]), "accepted") >= 0.95
