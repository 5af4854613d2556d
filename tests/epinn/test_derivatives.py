"""The hand-written derivatives, against autograd and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fieldgate_training.epinn.joint.network import VALUE, Jet, Network
from fieldgate_training.epinn.joint.start import untrained, widen
from fieldgate_training.epinn.joint.task import NetworkTask
from tests.epinn.fitting import case_of


@pytest.mark.parametrize("sines", [0, 2])
def test_channels_are_the_derivatives_of_the_output(sines):
    rng = np.random.default_rng(0)
    network, jet = Network((3, 5, 4, 1), sines), Jet([(0, 0), (0, 2), (1,)])
    weights, point = rng.normal(size=network.size), rng.normal(size=3)

    def output(point):
        return network.forward(torch.tensor(weights), point[None, None], VALUE, torch)[0][0, 0]

    at = torch.tensor(point)
    orders = output(at), torch.func.grad(output)(at), torch.autograd.functional.hessian(output, at)
    channels = network.forward(weights, jet.seed(point[None]), jet)[0][:, 0]
    assert channels == pytest.approx([orders[len(c)][c].item() for c in jet.channels])


@pytest.fixture(scope="module")
def task():
    mixed = ("diff(s, r)/r)", "diff(s, r)/r) + b*tanh(s)*diff(s, r, t)")
    case = case_of("theis", mixed)
    case.document["physics"]["unknowns"]["b"] = {"guess": -1e-3}
    return NetworkTask(case.problem, case.readings, seed=0)


def test_the_jacobian_matches_finite_differences(task):
    state = untrained(task, (5, 4))
    state = replace(state, network=replace(state.network, sines=2))
    state = replace(state, unknowns=replace(state.unknowns, unit=np.full(3, 1e-3)))
    surveys = [rows.pick(slice(20), 10.0) for rows in task.collocation.survey(state)]
    for rows in [*task.reading_rows(np.ones(len(task.values))), *surveys]:
        linear = state.linearise(rows)
        ahead, behind = (
            [replace(state, vector=state.vector + step).misfits(rows) for step in steps]
            for steps in (h * np.eye(len(state.vector)) for h in (1e-6, -1e-6))
        )
        expected = np.subtract(ahead, behind).T / 2e-6
        np.testing.assert_allclose(linear.jacobian(), expected, atol=1e-6 * np.abs(expected).max())
        misfits = state.misfits(rows)
        np.testing.assert_allclose(
            linear.pull_back(misfits), misfits @ linear.jacobian(), atol=1e-9
        )


def test_a_residual_on_log_axes_is_that_of_the_users_units(task):
    state, scales = untrained(task, (5, 4)), task.scales
    equation = task.collocation.constraints[0]
    r, t, dr, dt = 40.0, 300.0, 0.01, 0.1

    def s(i=0, j=0):
        scaled = scales.inward(np.array([[r + i * dr, t + j * dt]]))
        return scales.offset + scales.spread * state.channels(scaled)[0, 0]

    s_r, s_rr = (s(1) - s(-1)) / (2 * dr), (s(1) - 2 * s() + s(-1)) / dr**2
    s_t = (s(0, 1) - s(0, -1)) / (2 * dt)
    s_rt = (s(1, 1) - s(1, -1) - s(-1, 1) + s(-1, -1)) / (4 * dr * dt)
    channels = state.channels(scales.inward(np.array([[r, t]])), equation.jet)
    value = equation.value(np.array([[r], [t]]), channels, np.array([2.0, 3.0, 500.0]))
    expected = 3 * s_t - 2 * (s_rr + s_r / r) - 500 * np.tanh(s()) * s_rt
    assert value.item() == pytest.approx(expected, rel=1e-4)


def test_widening_keeps_the_function(task):
    state = untrained(task, (6, 4))
    wider = widen(task, state)
    assert wider.network.size > state.network.size
    np.testing.assert_allclose(wider.channels(task.points), state.channels(task.points))
