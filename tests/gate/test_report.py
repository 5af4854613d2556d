"""A gate's report and summary, from figures whose right reading is known."""

import re

import numpy as np
import pandas
import pytest

import fieldgate
from fieldgate.bundle import SHIPPED
from fieldgate.decision import Fault
from fieldgate.gate.verdict import Suspect
from fieldgate.gate.wording import fault_of
from fieldgate.reports.faults import trial
from fieldgate.reports.gate import share
from fieldgate_training.gate.data.faults import Faults
from fieldgate_training.gate.evaluation import Evaluation, Outcome, try_miscalibrations
from fieldgate_training.gate.report import report, summary
from tests.gate.test_verdicts import EXAMPLES
from tests.page.bundles import MARKUP


@pytest.fixture(scope="module")
def manifest():
    changes = {"unit": "°C", "spread": [5.0], "label_name": MARKUP, "equation": "a = b\nc = d"}
    shipped = fieldgate.load("darcy").manifest
    changes["calibration"] = shipped.calibration.model_copy(update={"false_alarm": 0.01})
    return shipped.model_copy(update=changes)


def evaluation(**faults):
    def outcome(accepted, wrong):
        return Outcome(200, accepted, 1 - accepted, 1 - accepted, wrong, np.ones(200))

    judged = fieldgate.load("darcy").judge(np.zeros((1, 32, 32)))
    named = {re.sub("_(.*)", r" \1", name): outcome(*shares) for name, shares in faults.items()}
    return Evaluation(judged, None, outcome(0.98, 0), named)


def test_the_worst_miss_is_the_one_with_wrong_labels_and_comes_first(manifest):
    figures = evaluation(
        offset_1=(0.9, 0), offset_3=(0.5, 0), tilt_1=(0.4, 0.17), tilt_2=(0, 0), frozen=(0.04, 0)
    )
    worst, alarms, caught, never, *_ = summary(manifest, figures)
    assert "stopped 2% (the aim is 1%)" in alarms
    assert "frames: tilt from 4 SD (20 °C); frozen sensor after 20 frames." in caught
    assert never == "Caught less often than that: offset."
    assert worst == (
        "Worst miss: tilt of 2 SD (10 °C) passes in 40% of frames, and 17% of frames get a wrong "
        "label."
    )
    page = report(manifest, figures, [MARKUP])
    assert re.findall("<tr><td>(.*?) of", page)[:3] == ["Tilt", "Offset", "Offset"]
    assert "<td>Equation</td><td>c = d</td>" in page
    assert "<b>" not in page and "&lt;b&gt;" in page


def test_without_wrong_labels_the_worst_miss_is_the_largest(manifest):
    figures = evaluation(spike_1=(0.99, 0), spike_2=(0.3, 0), spike_3=(0, 0))
    assert "spike of 2 SD (10 °C) passes in 30%" in summary(manifest, figures)[0]


@pytest.mark.parametrize("severity", [0.3, 0.9])
def test_a_fault_has_the_size_that_the_report_states(manifest, severity):
    faults, clean = Faults(0, 1, np.random.default_rng(0)), np.zeros((200, 32, 32))

    def stated(kind):
        return trial(f"{kind} {severity}", manifest)

    assert stated("tilt").amplitude == pytest.approx(np.ptp(faults.tilt(clean, severity)))
    rough = faults.physics_violating(clean, severity).std()
    assert stated("physics-violating").amplitude == pytest.approx(rough, 0.1)
    assert stated("structured").size.startswith(f"{faults.blocks(severity)} block")
    hit = np.mean(faults.salt_and_pepper(clean, severity) != 0)
    assert stated("salt and pepper").size == f"{hit:.0%} of the sensors"


def test_a_share_is_never_rounded_to_none_or_all():
    assert list(map(share, [0, 0.0002, 0.17, 0.9999, 1])) == [
        "0%",
        "0.02%",
        "17%",
        "over 99.9%",
        "100%",
    ]


def test_a_fault_that_is_often_caught_is_not_said_to_be_never_caught(manifest):
    page = report(manifest, evaluation(spike_1=(0.9, 0), spike_3=(0.3, 0)), [])
    assert "<td>at best in 70% of frames</td>" in page and "<td>never" not in page


def test_the_frames_left_out_are_counted_once_and_as_they_are_listed():
    page = (SHIPPED / "darcy" / "report.html").read_text()
    ((count, listed),) = re.findall(r"left out: (\d+)\..*?from 0: (.*?)\.", page)
    assert int(count) == len(listed.split(", ")) > 0
    assert "Dropped" not in page


def test_a_table_of_which_frames_were_left_out_is_not_said_to_have_lost_none():
    finding = "9 frames were left out, because the whole feed was frozen."
    page = report(fieldgate.load("loop").manifest, evaluation(spike_1=(0.9, 0)), [finding])
    assert finding in page and page.count("left out") == 1


def test_each_component_has_the_unit_of_its_file(manifest):
    grid = manifest.grid.model_copy(update={"components": ["u", "T"]})
    changes = {"grid": grid, "unit": None, "units": {"u": "m/s", "T": "K"}, "spread": [1, 1]}
    mixed = manifest.model_copy(update=changes)
    assert "sensors of u in m/s, T in K" in report(mixed, evaluation(spike_1=(0.9, 0)), [])
    assert "reads 300 K" in fault_of(Suspect(0, 0, "T", 300, 290, "T", Fault.BIAS), mixed)


def test_miscalibration_is_tried_on_each_named_sensor():
    gate = fieldgate.load("loop")
    names = gate.manifest.sensors.names
    frames = gate.batch(pandas.read_csv(EXAMPLES / "loop.csv")[names])
    judged = gate.judge(frames)
    frames, classes = frames[judged.accepted], judged.probabilities[judged.accepted].argmax(1)
    faults = Faults(frames.mean(0), np.array(gate.manifest.spread), np.random.default_rng(0))
    tried = try_miscalibrations(gate, frames, classes, faults)
    assert tried["one offset 0.01"].accepted > 0.9 and tried["one low gain 0.75"].accepted < 0.5
    assert tried["one offset 3"].error == pytest.approx(3)
    assert trial("one saturation 2", gate.manifest).title == (
        "One sensor's saturation (a limit 0.5 SD above the mean)"
    )
