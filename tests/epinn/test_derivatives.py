"""The joint method's derivatives, against autograd and finite differences."""

import numpy as np
import pytest
import torch

from fieldgate_training.epinn.fit.starts import Starts
from fieldgate_training.epinn.joint.model import Imposed, Misfits, Model
from fieldgate_training.epinn.joint.network import Network, inputs
from fieldgate_training.epinn.problem.domain import Domain
from fieldgate_training.epinn.problem.task import Task
from fieldgate_training.problem import Coordinate
from tests.epinn.fitting import case_of


@pytest.mark.parametrize("sines", [0, 2])
def test_signals_are_the_derivatives_of_the_output(sines):
    rng = np.random.default_rng(0)
    network, domain = Network((3, 5, 4, 1), sines), Domain.of([Coordinate(range=(-1, 1))] * 3)
    weights, point = rng.normal(size=network.size), rng.normal(size=3)

    def output(point):
        return network(torch.tensor(weights), {(): point[None]}, torch)[0][()][0, 0]

    at = torch.tensor(point)
    orders = output(at), torch.func.grad(output)(at), torch.autograd.functional.hessian(output, at)
    found = network(weights, inputs(domain, point[None], [(0, 0), (0, 2), (1,)]))[0]
    assert found.keys() == {(), (0,), (1,), (2,), (0, 0), (0, 2)}
    for axes, value in found.items():
        assert value.item() == pytest.approx(orders[len(axes)][axes].item())


@pytest.fixture(scope="module")
def model():
    mixed = ("diff(s, r)/r)", "diff(s, r)/r) + b*tanh(s)*diff(s, r, t)")
    case = case_of("theis", mixed)
    case.document["physics"]["unknowns"]["b"] = {"guess": -1e-3}
    case.document |= {"method": "joint", "joint": {"widths": [5, 4], "points": 20}}
    task = Task(case.problem, case.readings, seed=0)
    with np.errstate(all="ignore"):
        return Model(task, Starts(task).at(np.array([[2.0], [3.0], [500.0]])))


def test_the_jacobian_matches_finite_differences(model):
    blocks = [Misfits(lambda vector: model.errors(vector)[0], len(model.task.values))]
    for residual in model.task.equations.residuals:
        each = Imposed(model, residual, model.start)
        blocks.append(Misfits(lambda vector, each=each: each(vector)[0], len(each.weights)))
    steps = 1e-6 * torch.eye(len(model.start), dtype=torch.float64)
    for block in blocks:
        changes = [block.function(model.start + h) - block.function(model.start - h) for h in steps]
        expected = torch.stack(changes).T.numpy() / 2e-6
        found = block.jacobian(model.start)
        np.testing.assert_allclose(found, expected, atol=1e-6 * np.abs(expected).max())


def test_a_residual_on_log_axes_is_that_of_the_users_units(model):
    task = model.task
    equation = Imposed(model, task.equations.equations[0], model.start)
    r, t = equation.coordinates.numpy()
    dr, dt = 2.5e-4 * r, 3e-4 * t

    def s(i=0, j=0):
        scaled = task.domain.inward(np.c_[r + i * dr, t + j * dt])
        output = model.network(model.start.numpy(), {(): scaled})[0][()][:, 0]
        return task.means[0] + task.spreads[0] * output

    s_r, s_rr = (s(1) - s(-1)) / (2 * dr), (s(1) - 2 * s() + s(-1)) / dr**2
    s_t = (s(0, 1) - s(0, -1)) / (2 * dt)
    s_rt = (s(1, 1) - s(1, -1) - s(-1, 1) + s(-1, -1)) / (4 * dr * dt)
    expected = 3 * s_t - 2 * (s_rr + s_r / r) - 500 * np.tanh(s()) * s_rt
    value = equation(model.start)[0] / equation.weights
    np.testing.assert_allclose(value, expected, rtol=1e-4)
