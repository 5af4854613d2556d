import json
import re
from pathlib import Path

import pytest

from benchmarks.epinn.cases import EXAMPLES


def test_from_a_problem_file_to_checked_readings(command):
    command("generate", "poisson-1d", "--out", ".")
    problem, data = Path("problem.toml"), Path("readings.csv")
    data.write_text(data.read_text().replace("x,u", "place,height") + "0.1,\n")
    text = problem.read_text().replace('field = "u"', 'field = "height"\nvariables.x = "place"')
    problem.write_text(text + '[sensor]\nunit = "<b>$\\\\nonsense$"\n')

    trained = command("train", problem, "--out", "model")
    assert trained.status == 0
    assert re.match(r"kappa = 0\.(69|70)\d* ± 0\.00", trained.out)
    assert "empty cell were left out: 1" in trained.err
    report = Path("model/report.html").read_text()
    assert report.count("data:image/png") == 2
    assert "kappa" in report and "&lt;b&gt;" in report and "<b>" not in report
    assert not re.search(r'(src|href)="(?!data:)', report)

    for readings, count in ((data, 201), (EXAMPLES / "readings.csv", 4)):  # under either's names
        checked = command("check", "model", readings, "--json")
        assert len(checked.out.splitlines()) == count
        assert "Warning from training" in checked.err


def test_the_example_trains_without_a_warning(command):
    result = command("train", EXAMPLES / "cooling.toml", "--out", "model")
    assert (result.status, result.err) == (0, "")
    found = json.loads(command("info", "model", "--json").out)["parameters"]
    assert found["k"]["lower"] < 0.08 < found["k"]["upper"]


def test_predict_prints_a_table_or_json(command, poisson):
    table = command("predict", "poisson-1d", EXAMPLES / "points.csv").out.splitlines()
    stored = json.loads(command("predict", "poisson-1d", EXAMPLES / "points.csv", "--json").out)
    assert table[0].split() == ["x", *stored]
    x, mean = zip(*(map(float, line.split()[:2]) for line in table[1:]), strict=True)
    assert stored["mean"] == poisson.predict(x).mean.tolist() == pytest.approx(mean)
    assert stored["extrapolated"][-1] and table[-1].endswith("yes")


def test_columns_go_by_name(command, reaction):
    Path("points.csv").write_text("note,y,x\nfirst,0.5,-0.25\n")
    stored = json.loads(command("predict", "diffusion-reaction-2d", "points.csv", "--json").out)
    assert stored["mean"] == reaction.predict([-0.25, 0.5]).mean.tolist()


def test_the_sample_readings_show_all_three_decisions(command):
    result = command("check", "poisson-1d", EXAMPLES / "readings.csv")
    assert result.status == 0
    assert result.out.endswith("2 accepted, 1 physics violation, 1 model uncertainty\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("predict", "darcy", EXAMPLES / "points.csv"), "is a gate"),
        (("predict", "diffusion-reaction-2d", EXAMPLES / "points.csv"), "'y'"),
        (("predict", "poisson-1d", "absent.csv"), "cannot read absent.csv"),
        (("check", "poisson-1d", EXAMPLES / "points.csv"), "'u'"),
        (("check", "poisson-1d", EXAMPLES / "readings.csv", "--false-alarm", 2), "false_alarm"),
    ],
)
def test_bad_input_exits_2_with_its_cause(command, arguments, cause):
    result = command(*arguments)
    assert (result.status, result.out) == (2, "")
    assert cause in result.err
