"""Several experiments in one fit."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fieldgate
from fieldgate.errors import FieldgateError, InputError
from fieldgate_training.epinn.problem.readings import Readings
from fieldgate_training.train import train
from tests.epinn.fitting import assert_found, fit, one_equation

GAINS = {"a": 2.0, "b": 2.3, "<c>": 1.8, "d": 2.1}
PROBLEM = """\
kind = "epinn"
name = "runs"
[data]
path = "runs.csv"
field = "y"
inputs = { w = "drive" }
group = "run"
[physics]
solution = "y"
equation = "tau*diff(y, t) = K*w - y"
coordinates = { t = { range = [0, 30], unit = "s" } }
unknowns = { K = { per_group = true }, tau = { positive = true } }
derived = { rate = "K/tau" }
"""


def experiments(gains, lags=(6, 6, 6, 6)):
    """Each has its own start, its own constant input, and its own times."""
    rng = np.random.default_rng(0)
    runs = []
    for number, (name, gain) in enumerate(gains.items()):
        t = np.linspace(0, 30, 30 + number)
        drive = 3 + number / 4
        y = (
            gain * drive
            + (number - 2 - gain * drive) * np.exp(-t / lags[number])
            + rng.normal(0, 0.03, len(t))
        )
        runs.append(pd.DataFrame({"run": name, "t": t, "drive": drive, "y": y}))
    return pd.concat(runs, ignore_index=True)


def trained(folder, table, text=PROBLEM):
    table.to_csv(folder / "runs.csv", index=False)
    (folder / "problem.toml").write_text(text)
    train(folder / "problem.toml", folder / "model")
    return fieldgate.load(folder / "model")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="module")
def model(folder):
    return trained(folder, experiments(GAINS))


def test_each_run_has_its_own_constant_and_a_next_one_their_scatter(model, folder):
    manifest = model.manifest
    assert_found(manifest, {"tau": 6}, within=0.01)
    for name, gain in GAINS.items():
        own = manifest.groups[name]
        assert abs(own["K"].mean - gain) < 3.5 * own["K"].std < 0.03
        assert own["rate"].mean == pytest.approx(gain / 6, rel=0.02)
    # Student's interval for one more of four values.
    reach = 3.182 * np.std(list(GAINS.values()), ddof=1) * np.sqrt(1.25)
    found = manifest.parameters["K"]
    assert (found.lower, found.upper) == pytest.approx((2.05 - reach, 2.05 + reach), abs=0.04)
    assert not manifest.warnings
    report = (folder / "model" / "report.html").read_text()
    assert "K of &lt;c&gt;" in report and "K of a next run" in report and "<c>" not in report


def test_each_run_is_judged_by_its_own_solution(model, folder, command):
    table = experiments(GAINS)
    assert sum(each.decision == "accepted" for each in model.check(table)) > 0.97 * len(table)
    swapped = table[table.run == "b"].assign(run="a").drop(columns="drive")
    assert all(each.decision == "physics violation" for each in model.check(swapped))
    assert model.predict([[30, 1]]).mean == model.predict({"t": [30], "run": ["b"]}).mean
    printed = command("check", folder / "model", folder / "runs.csv").out
    assert printed.split()[:3] == ["t", "group", "y"] and " <c> " in printed
    stored = json.loads(command("predict", folder / "model", folder / "runs.csv", "--json").out)
    assert stored["mean"] == pytest.approx(model.predict(table).mean.tolist())
    with pytest.raises(InputError, match="that of its group, from 0 to 4"):
        model.predict([[30, 5]])


def test_a_new_run_gets_the_band_of_the_runs_scatter(model):
    new = experiments({"new": 2.2})
    assert all(each.decision == "accepted" for each in model.check(new))
    assert model.predict([30]).sigma_p > 20 * model.predict([[30, 0]]).sigma_p
    with pytest.raises(InputError, match="differs from the input in training"):
        model.check(new.assign(drive=9))


@pytest.mark.parametrize("gains", [GAINS, dict.fromkeys(GAINS, 2.0)], ids=["differ", "agree"])
def test_a_shared_constant_is_widened_only_if_the_runs_disagree(tmp_path, gains):
    manifest = trained(
        tmp_path, experiments(gains), PROBLEM.replace("per_group = true", "")
    ).manifest
    found = manifest.parameters["K"]
    assert found.lower < min(gains.values()) <= max(gains.values()) < found.upper
    assert any("runs disagree on K" in each for each in manifest.warnings) == (gains is GAINS)
    assert gains is GAINS or found.std < 0.01


def test_a_runs_own_constant_allows_for_a_shared_one_that_differs(tmp_path):
    manifest = trained(tmp_path, experiments(GAINS, lags=(5, 6, 7, 8))).manifest
    for name, gain in GAINS.items():
        assert manifest.groups[name]["K"].lower < gain < manifest.groups[name]["K"].upper


def test_dated_runs_count_from_their_own_first_rows(tmp_path, model):
    table = experiments(GAINS)
    days = table.run.map({name: day for day, name in enumerate(GAINS)})
    table["t"] = pd.Timestamp("2024-05-01") + pd.to_timedelta(table.t + 86_400 * days, "s")
    dated = trained(tmp_path, table)
    assert dated.manifest.parameters["tau"].mean == pytest.approx(
        model.manifest.parameters["tau"].mean, 1e-4
    )
    assert all(abs(each.z_score) < 4 for each in dated.check(table[-5:]))


@pytest.mark.parametrize("ranges", [{"x": (0, 1)}, dict.fromkeys("xy", (0, 1))], ids=["1d", "2d"])
def test_runs_of_a_boundary_value_problem(ranges):
    rng = np.random.default_rng(0)
    points, runs = rng.uniform(0, 1, (180, len(ranges))), np.arange(180) % 3
    shape = "*".join(f"sin(pi*{axis})" for axis in ranges)
    values = (1 + runs) * np.sin(np.pi * points).prod(axis=1) + rng.normal(0, 0.01, 180)
    equation = f"-laplacian(u) = q*{len(ranges)}*pi^2*{shape}"
    case = one_equation(
        equation,
        ranges,
        {"q": {"per_group": True}},
        ("boundary", "u = 0"),
        points=points,
        values=values,
    )
    case.document["data"]["group"] = "run"
    case.readings = Readings(points, values, groups=list("abc"), runs=runs)
    found = [each["q"].mean for each in fit(case).manifest.groups.values()]
    assert found == pytest.approx([1, 2, 3], abs=0.01)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda table: table.assign(run="a"), "names 1 groups"),
        (lambda table: table.assign(run=table.run.where(table.index != 3)), "names no group"),
        (lambda table: table.assign(y=table.y.where(table.run != "b")), "'b' has no complete"),
    ],
)
def test_unusable_groups_are_named(tmp_path, edit, cause):
    with pytest.raises(FieldgateError, match=cause):
        trained(Path(tmp_path), edit(experiments(GAINS)))
