"""Equations on a grid, and the check of a user's data against them."""

import numpy as np
import pytest
import torch

from fieldgate.errors import ProblemError
from fieldgate_training.gate.data.dataset import read_dataset
from fieldgate_training.gate.data.preparation import prepare
from fieldgate_training.gate.physics.equation_check import check_physics
from fieldgate_training.gate.physics.grid_physics import rate_name
from fieldgate_training.gate.physics.stencils import Axis, DualNorm
from fieldgate_training.gate.schema import GateProblem
from fieldgate_training.problem import read_problem
from fieldgate_training.problems import darcy
from tests.gate.problems import LAPLACE, harmonic, write_problem

DARCY = darcy.PROBLEM.split('path = "fields.npz"\n')[1].replace('time = "t"\ngroup = "run"\n', "")
UNOBSERVED = DARCY.replace('variables = { a = "permeability" }', "")


def prepared(folder, text, **arrays):
    torch.manual_seed(0)
    problem = read_problem(write_problem(folder, text, **arrays), GateProblem)
    return prepare(problem, read_dataset(problem), "cpu", np.random.default_rng(0))


def checked(folder, text, **arrays):
    ready = prepared(folder, text, **arrays)
    return check_physics(ready.physics, ready.train, ready.noise, ready.exists)


@pytest.fixture
def ground(clean):
    u, a, label = (part[:300] for part in clean)
    return {"pressure": u, "permeability": a, "rock": label}


@pytest.mark.parametrize("dirichlet", [True, False])
def test_the_dual_norm_is_that_of_the_inverse_laplacian(rng, dirichlet):
    rows, cols = Axis(-2, 10, (0, 1), "nodes"), Axis(-1, 14, (0, 3), "nodes")

    def minus_second_difference(axis, held):
        matrix = -np.diff(np.eye(axis.count), 2, axis=0)[:, 1:-1]
        matrix[[0, -1], [0, -1]] -= not held
        return matrix / axis.step**2

    laplacian = np.kron(minus_second_difference(rows, True), np.eye(12))
    laplacian += np.kron(np.eye(8), minus_second_difference(cols, dirichlet))
    values = np.stack([rng.normal(size=96), np.ones(96)])
    exact = np.sqrt((values * np.linalg.solve(laplacian, values.T).T).sum(1))
    ours = DualNorm(rows, cols, (True, dirichlet))(
        torch.nn.functional.pad(torch.tensor(values).float().view(2, 8, 12), 4 * [1], value=9)
    )
    assert ours.flatten().numpy() == pytest.approx(exact / exact[1], rel=1e-4)


def test_the_flux_form_is_the_solvers_own(tmp_path, ground):
    ground["pressure"] = np.array([darcy.solve(a.astype(float)) for a in ground["permeability"]])
    ready = prepared(tmp_path, DARCY.replace("noise = 3.7e-4", ""), **ground)
    residual = ready.physics.residual(
        *ready.physics.equations, ready.train.fields, ready.train.codes
    )
    assert residual.abs().max() < 1e-3


@pytest.mark.parametrize("layout", ["cells", "nodes"])
def test_stencils_converge_at_second_order(tmp_path, rng, layout):
    """u = sin 2x · exp y satisfies an equation with every kind of derivative in it."""
    text = f"""
[physics]
solution = "u"
equation = "diff(u,x,2) + 4*diff(u,y) + diff(u,x,y) + diff(u^2,y) = 2*cos(2*x)*exp(y) + 2*u^2"
coordinates = {{ y = {{ range = [0, 1] }}, x = {{ range = [1, 3] }} }}
layout = "{layout}"
"""
    errors, steps = [], []
    for count in (12, 24):
        unit = np.linspace(0, 1, count) if layout == "nodes" else (np.arange(count) + 0.5) / count
        u = np.sin(2 * (1 + 2 * unit)) * np.exp(unit[:, None])
        physics = prepared(tmp_path, text, u=u + rng.normal(0, 1e-3, (200, *u.shape))).physics
        (equation,) = physics.equations
        residual = (
            physics.residual(equation, torch.tensor(u).float()[None, None], {}) * equation.unit
        )
        errors.append(float(residual.square().mean().sqrt()))
        steps.append(unit[1] - unit[0])
    assert np.log(errors[0] / errors[1]) / np.log(steps[0] / steps[1]) == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("text", [DARCY, UNOBSERVED])
def test_clean_data_satisfies_its_equation(tmp_path, ground, text):
    assert "satisfies the equation" in checked(tmp_path, text, **ground)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (DARCY.replace("= 1", "= 2"), "physics.equation"),
        (DARCY.replace("-div", "div"), "physics.equation"),
        (UNOBSERVED.replace("-div", "div"), "physics.equation"),
        (DARCY.replace("[0, 1]", "[0, 32]"), "physics.equation"),
        (DARCY.replace('"u = 0"', '"u = 0.05"'), "physics.conditions.0"),
    ],
)
def test_data_that_breaks_its_physics_stops_training(tmp_path, ground, text, named):
    with pytest.raises(ProblemError, match=f"{named}: the clean data does not satisfy"):
        checked(tmp_path, text, **ground)


def test_a_false_maximum_principle_stops_training(tmp_path, ground):
    ground["pressure"] = -ground["pressure"]
    with pytest.raises(ProblemError, match="maximum_principle"):
        checked(tmp_path, DARCY.replace("-div", "div"), **ground)


def test_noise_does_not_hide_a_wrong_equation_nor_fail_a_right_one(tmp_path, rng):
    fields, _ = harmonic(300, rng, noise=0.02)
    assert "The clean data" in checked(tmp_path, LAPLACE, p=101325 + fields)
    with pytest.raises(ProblemError, match="does not satisfy"):
        checked(tmp_path, LAPLACE.replace("= 0", "= 5"), p=101325 + fields)


def test_pure_noise_satisfies_no_equation(tmp_path, rng):
    with pytest.raises(ProblemError, match="does not satisfy"):
        checked(tmp_path, LAPLACE, p=rng.normal(size=(300, 10, 16)))


def test_a_source_that_all_fields_share_and_absent_sensors(tmp_path, rng):
    x = np.linspace(0, 1.5, 16) + np.zeros((10, 1))
    fields = harmonic(300, rng, noise=1e-4)[0] + 5 * x**3
    fields[:, :4, :5] = np.nan
    text = 'field = "p"\nvariables = { f = "f" }' + LAPLACE.replace("= 0", "= f")
    assert "satisfies" in checked(tmp_path, text, p=fields, f=30 * x)


def test_an_axis_of_symmetry_and_an_unknown_in_a_condition_alone(tmp_path, rng):
    y, x = np.meshgrid(np.linspace(0, 1, 10), np.linspace(0, 1.5, 16), indexing="ij")
    fields = np.tensordot(rng.normal(size=(300, 2)), [x**2 - 2 * y**2, y], 1)
    text = LAPLACE.replace("laplacian(p)", "laplacian(p) + diff(p, x)/x")
    text += (
        'unknowns = { h = {} }\nconditions = [{ at = { y = 1 }, equation = "diff(p, y) = h*p" }]'
    )
    ready = prepared(tmp_path, text, p=fields)
    assert "satisfies" in check_physics(ready.physics, ready.train, ready.noise, ready.exists)
    sample = ready.train.fields.requires_grad_()
    ready.physics.imbalance(sample, {"h": torch.zeros(1, 1, 1)}).sum().backward()
    assert sample.grad.isfinite().all()


@pytest.mark.parametrize("size", [1, 1e-7])
def test_a_constant_that_is_never_observed_is_fitted(tmp_path, rng, size):
    k = size * rng.uniform(20, 60, (300, 1, 1))
    fields = np.array([darcy.solve(np.ones((16, 16)))]) / k
    text = LAPLACE.replace("laplacian(p) = 0", "-k*laplacian(p) = 1").replace("1.5", "1")
    text = text.replace("nodes", "cells") + "unknowns = { k = { positive = true } }"
    assert "with k fitted" in checked(tmp_path, text, p=fields)


def test_each_of_several_equations_is_checked_by_name(tmp_path, rng):
    text = LAPLACE.replace('"laplacian(p) = 0"', '["laplacian(p) = 0", "diff(p, x) = 0"]')
    with pytest.raises(ProblemError, match=r"physics\.equation\.1: the clean data does not"):
        checked(tmp_path, text, p=harmonic(300, rng)[0])


def test_an_equation_in_time_takes_the_rate_of_change(tmp_path, rng):
    """p = exp(−5t) sin(2x + φ) sin y solves the heat equation."""
    y, x = np.meshgrid(np.linspace(0, 1, 10), np.linspace(0, 1.5, 16), indexing="ij")
    fields = np.sin(2 * x + rng.uniform(0, 6, (300, 1, 1))) * np.sin(y)
    text = 'field = "p"\ntime = "t"' + LAPLACE.replace("= 0", "= diff(p, t)")
    ready = prepared(tmp_path, text, p=fields, t=np.arange(300.0))
    physics, fields = ready.physics, ready.train.fields
    assert physics.equations == []
    right, wrong = ({rate_name("p"): -rate * fields[:, 0]} for rate in (5, 4))
    assert physics.residual(*physics.transient, fields, right).abs().max() < 0.02
    assert physics.residual(*physics.transient, fields, wrong).abs().max() > 0.5
