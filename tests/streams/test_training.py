"""Training on tables as plants really record them."""

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import helper, numpy_helper

from fieldgate.errors import InputNote, ProblemError
from tests.streams.plants import (
    HEAD,
    NOISE,
    TIMED,
    accused,
    followed,
    historian,
    slow,
    stopped,
    trained,
)


def table_of(**columns):
    return pd.DataFrame(columns).assign(time=lambda table: 10.0 * table.index)


def test_one_sensor_is_enough(tmp_path, rng):
    table = table_of(level=slow(900, rng, memory=0.9))
    gate, later = trained(tmp_path, table[:700]), table[700:].copy()
    assert stopped(followed(gate, later)).mean() < 0.05
    later.loc[750, "level"] += 6
    later.loc[800:, "level"] = later["level"][800]
    verdicts = followed(gate, later)
    assert [verdicts[k].suspects[0].fault for k in (50, 110)] == ["jump", "frozen"]


def test_more_sensors_than_rows(tmp_path, rng):
    values = slow(340, rng, 4, 0.5) @ rng.standard_normal((4, 400)) + rng.normal(
        0, NOISE, (340, 400)
    )
    table = pd.DataFrame(values).add_prefix("s")
    gate, later = trained(tmp_path, table[:240], HEAD), table[240:].copy()
    assert stopped(gate.classify(later)).mean() <= 0.05
    later["s77"] += 20 * NOISE
    assert all(verdict.suspects[0].sensor == "s77" for verdict in gate.classify(later))


def test_the_network_sees_what_a_linear_estimate_cannot(tmp_path, rng):
    speed, valve = rng.uniform(-1, 1, (2, 2200))
    true = pd.DataFrame({"speed": speed, "valve": valve, "head": speed**2, "flow": speed * valve})
    table = true + rng.normal(0, 0.005, true.shape)
    gate, later = trained(tmp_path, table[:2000], HEAD), table[2000:].copy()
    assert stopped(gate.classify(later)).mean() <= 0.03
    later["head"] += 0.4 * true["head"].std()  # which no line through the others predicts at all
    verdicts = gate.classify(later)
    assert stopped(verdicts).mean() > 0.95
    assert np.mean([accused([verdict]) == {"head"} for verdict in verdicts]) > 0.8


def test_faults_and_gaps_in_the_file_do_not_blunt_the_gate(tmp_path, rng, later, capsys):
    table = historian(700, rng).drop(columns=["spare", "spare flow"])
    table.iloc[:, 1:] = table.iloc[:, 1:].mask(rng.random((700, 12)) < 0.05)
    table.loc[rng.choice(700, 15), "FT-203"] += 60 * NOISE
    table.loc[rng.choice(700, 5), "FT-205"] = 0
    table.loc[300:420, "FT-201"] = table["FT-201"].median()
    gate = trained(tmp_path, table)
    assert "readings looked faulty" in capsys.readouterr().out
    later.loc[[20, 40], "FT-203"] += 12 * NOISE
    later.loc[60, "FT-205"] += 12 * NOISE
    later.loc[80:, "FT-201"] = later["FT-201"][80]
    verdicts = followed(gate, later)
    assert [verdicts[k].suspects[0].sensor for k in (20, 40, 60)] == ["FT-203", "FT-203", "FT-205"]
    assert verdicts[95].suspects[0].fault == "frozen"


def test_a_sensor_that_wanders_is_judged_by_its_changes(tmp_path, rng, capsys):
    warming = np.linspace(20, 26, 1000) + rng.normal(0, 0.01, 1000)
    table = table_of(oil=warming, **{f"s{k}": slow(1000, rng, memory=0.3) for k in range(3)})
    gate, later = trained(tmp_path, table[:500]), table[500:].copy()
    assert (
        "These wander, so they are judged by their changes, not their level: 'oil'"
        in capsys.readouterr().out
    )
    assert stopped(followed(gate, later)).mean() < 0.02
    later.loc[800:804, "oil"] += 2
    assert all(accused([verdict]) == {"oil"} for verdict in followed(gate, later)[300:305])


def test_a_drifting_recording_is_reported_as_such(tmp_path, rng, capsys):
    table = historian(600, rng).drop(columns=["spare", "spare flow"])
    table.loc[500:, "FT-202"] += np.linspace(0, 8 * NOISE, 100)
    gate = trained(tmp_path, table)
    assert "the recording is drifting" in capsys.readouterr().out
    assert gate.manifest.held_out.stopped_at_stage_1 > 0.3


def test_a_part_of_the_file_in_another_regime_is_pointed_out(tmp_path, rng, capsys):
    table = historian(500, rng).drop(columns=["spare", "spare flow"])
    table.loc[100:199, "FT-202"] += 1
    trained(tmp_path, table.drop(columns="time"), HEAD)
    assert "from line 102 to line 201 are unlike the rest" in capsys.readouterr().out


def test_a_declared_resolution_suits_live_readings_that_are_coarser(tmp_path, rng):
    tide = np.sin(np.arange(1100) / 20)
    table = table_of(a=tide + rng.normal(0, 1e-4, 1100), b=2 * tide + rng.normal(0, 1e-4, 1100))
    gate = trained(tmp_path, table[:800], TIMED + "[sensor]\nresolution = 0.01\n")
    assert stopped(followed(gate, table[800:].round(2))).mean() < 0.03


def test_ranges_and_the_users_own_classifier(tmp_path, rng):
    table = table_of(a=slow(400, rng, memory=0.3), b=5 + slow(400, rng, memory=0.3))
    weights = numpy_helper.from_array(np.float32([[-20, 20], [0, 0]]), "w")
    ends = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", 2]) for name in "xy"]
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"])], "own", ends[:1], ends[1:], [weights]
    )
    onnx.save(
        helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)]),
        tmp_path / "own.onnx",
    )
    own = '[classifier]\npath = "own.onnx"\nlabels = ["low", "high"]\noutput = "logits"\n'
    gate = trained(
        tmp_path, table, TIMED + own + '[sensor.named]\nb = { unit = "bar", range = [0, 10] }\n'
    )
    assert [v.label for v in gate.classify([{"a": 1, "b": 5}, {"a": -1, "b": 5}, {"b": 5}])] == [
        "high",
        "low",
        None,
    ]
    assert (
        "b reads -1 bar, which is impossible: its range is 0 to 10"
        in gate.classify({"a": 0, "b": -1}).detail
    )


def test_rows_in_any_order_or_twice_over_train_the_same_gate(tmp_path, rng):
    table = table_of(a=slow(300, rng), b=slow(300, rng))
    files = trained(tmp_path, table).bundle.files
    with pytest.warns(InputNote, match="were merged with it: 50"):
        shuffled = trained(tmp_path, pd.concat([table, table[:50]]).sample(frac=1, random_state=0))
    assert shuffled.bundle.files == files


@pytest.mark.parametrize(
    ("change", "text", "message"),
    [
        (lambda t: t[:60], TIMED, "needs at least 124 different rows; there are 60"),
        (lambda t: t.assign(a=1.5, b=2.5), TIMED, "is the feed frozen"),
        (
            lambda t: t.assign(a=t.a.mask(t.index == 9, -9999)),
            TIMED,
            r"line 11 has a = -9999.*sensor.missing = \[-9999\]",
        ),
        (
            lambda t: t,
            TIMED + "[sensor.named]\naa = { noise = 1 }",
            "'aa' is not among the sensors; the nearest is 'a'",
        ),
        (lambda t: t, TIMED + "[sensor]\nrange = [50, 60]", "most readings of a lie outside"),
    ],
)
def test_a_file_that_cannot_make_a_gate_is_refused(tmp_path, rng, change, text, message):
    with pytest.raises(ProblemError, match=message):
        trained(tmp_path, change(table_of(a=slow(300, rng), b=slow(300, rng))), text)


def test_counters_setpoints_and_coarse_sensors(tmp_path, rng):
    rows = np.arange(4800)
    flow = 30 + slow(4800, rng, memory=0.5)
    table = table_of(
        flow=flow,
        total=8e7 + np.cumsum(flow),
        setpoint=np.where(rows < 600, np.array([62.5, 65, 67.5])[rows // 100 % 3], 65),
        room=np.round(21 + 0.6 * slow(4800, rng, memory=0.7)),
    )
    gate, later = trained(tmp_path, table[:600]), table[600:].reset_index(drop=True)
    assert stopped(followed(gate, later)).mean() < 0.03
    later.loc[100:120, "setpoint"] = 90
    sound = stopped(followed(gate, later))
    assert sound[121:].mean() < 0.03
    later.loc[3700:, "room"] = 21
    later.loc[1000:, "total"] -= 8e7
    verdicts = followed(gate, later)
    assert {v.decision for v in verdicts[100:115]} == {"model uncertainty"}
    assert accused(verdicts[1000:1002]) == {"total"}
    assert (stopped(verdicts) == sound)[1400:3700].all()
    assert (verdicts[-1].suspects[0].sensor, verdicts[-1].suspects[0].fault) == ("room", "frozen")


def test_one_spell_of_each_class_shows_no_small_error_bound(tmp_path, rng):
    table = table_of(a=np.repeat([0, 4], 300) + slow(600, rng, memory=0.3), b=slow(600, rng))
    gate = trained(
        tmp_path, table.assign(mode=np.repeat(["x", "y"], 300)), TIMED + 'label = "mode"'
    )
    assert gate.manifest.calibration.error_bound > 0.5


def test_two_redundant_sensors_are_both_named_unless_one_is_seen_to_move(tmp_path, rng):
    level = np.sin(np.arange(900) / 12)
    twins = {name: level + rng.normal(0, 0.03, 900) for name in ("a", "b")}
    table = table_of(**twins, c=slow(900, rng, memory=0.3), d=slow(900, rng, memory=0.3))
    gate, later = trained(tmp_path, table[:800]), table[800:]
    for name in twins:
        drifting, stepping = later.copy(), later.copy()
        drifting[name] += np.linspace(0, 0.3, 100)
        for verdict in followed(gate, drifting, repair=True)[60:]:
            assert (accused([verdict]), verdict.repaired) == ({"a", "b"}, None)
            assert "would look the same" in verdict.detail
        stepping.loc[860:, name] += 0.6
        assert accused(followed(gate, stepping)[60:70]) == {name}
