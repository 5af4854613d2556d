"""Several solutions, hidden states, measured inputs, unknown fields and periodic conditions."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import fieldgate
from fieldgate.errors import InputError, ProblemError
from fieldgate_training.epinn.problem.inputs import measured_input
from fieldgate_training.problems import tanks
from tests.deploy.test_cuda_kernels import without_kernel
from tests.epinn.fitting import assert_found, case_of, fit


@pytest.fixture(scope="module")
def shipped():
    return fieldgate.load("tanks", threads=1)


@pytest.mark.parametrize(
    "name",
    ["lorenz", "species", "reaction_rate", "source", "kovasznay", "ring", "open_ring"],
)
def test_a_simulated_system_gives_its_unknowns_and_fields(name):
    case = case_of(name)
    model = fit(case)
    assert_found(model.manifest, case.truth, within=0.02)
    for error, covered in case.field_errors(model).values():
        assert error < 0.05 and covered > 0.85
    assert not model.manifest.warnings
    assert not without_kernel(onnx.load_from_string(model.bundle.files["epinn.onnx"]))


@pytest.mark.parametrize("name", ["flu", "lynx_hare", "pinene"])
def test_a_measured_system_gives_the_least_squares_values(name):
    case = case_of(name)
    found = fit(case).manifest.parameters
    assert {name: each.mean for name, each in found.items()} == pytest.approx(case.truth, rel=0.005)


def test_an_input_is_a_function_of_the_coordinate_that_explains_it():
    problem = case_of("ring").problem
    points = np.array([(x, t) for x in (1.0, 2.0) for t in np.linspace(0, 4, 9)])

    def measured(values):
        read = np.ones(len(points), bool)
        return measured_input(problem, "wall", points, values, 0 * read, read)[0]

    found = measured(points[:, 1] ** 2)
    assert (found.axis, found(0.75), found(0.75, 1)) == (1, 0.625, 1.5)
    with pytest.raises(ProblemError, match="name the runs' column"):
        measured(points.prod(axis=1))
    with pytest.raises(ProblemError, match="known from t = 0 to 2, but is needed from 0 to 4"):
        measured(np.where(np.arange(len(points)) < 5, points[:, 1], np.nan))


def test_the_example_from_its_file_to_checked_readings(command):
    command("generate", "tanks", "--out", ".", "--seed", 1)
    trained = command("train", "problem.toml", "--out", "model")
    assert (trained.status, trained.err) == (0, "")
    assert "ratio = 1.2" in trained.out and "Correlations: g and a" in trained.out
    assert_found(fieldgate.load("model").manifest, tanks.TRUTH, within=0.01)
    report = Path("model/report.html").read_text()
    for words in ("Nothing measures h1", "Misfits of q", "column volts", "an independent solution"):
        assert words in report

    predicted = json.loads(command("predict", "model", "readings.csv", "--json").out)
    assert list(predicted["solutions"]) == ["h1", "h2", "q"]
    assert command("predict", "model", "readings.csv").out.split()[:3] == ["t", "solution", "mean"]
    Path("new.csv").write_text("t,level\n0,1\n0,1.5\n")
    checked = command("check", "model", "new.csv").out
    assert checked.endswith("1 accepted, 1 physics violation, 0 model uncertainty\n")


def test_the_shipped_system_follows_its_hidden_state(shipped):
    t = np.linspace(0, 300, 200)
    found = shipped.predict(t).solutions
    for name, true in tanks.solution(t).items():
        assert np.abs(found[name].mean - true).max() < 0.01 * true.max()
        assert not found[name].extrapolated.any()
    assert not found["h1"].aleatoric.any()
    assert found["q"].aleatoric == pytest.approx(tanks.NOISE["q"], rel=0.3)
    assert shipped.predict([400]).solutions["h1"].extrapolated.all()


def test_a_point_gets_the_worst_decision_of_its_readings(shipped):
    results = shipped.check([0, 0, 0, 0], {"h2": [1, 1, 2, None], "q": [0.08, None, 0.08, None]})
    decisions = [each.decision for each in results]
    assert decisions == ["accepted", "accepted", "physics violation", "model uncertainty"]
    assert results[2].detail.startswith("h2: ") and results[2].solutions["q"].decision == "accepted"
    assert shipped.check([0], [[2, 0.08]]) == results[2:3]
    with pytest.raises(InputError, match="'h1' is not a measured solution; there are h2, q"):
        shipped.check([0], {"h1": [2]})
    with pytest.raises(InputError, match="a row of h2, q"):
        shipped.check([0, 1], [1, 1])


def test_the_false_alarm_rate_is_for_a_whole_point(shipped):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 300, 20_000)
    found = shipped.predict(t).solutions
    values = {k: rng.normal(found[k].mean, found[k].sigma_p) for k in ("h2", "q")}
    decisions = [each.decision for each in shipped.check(t, values, false_alarm=0.1)]
    assert decisions.count("physics violation") / len(t) == pytest.approx(0.1, abs=0.02)
