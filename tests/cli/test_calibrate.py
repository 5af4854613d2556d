import shutil
from pathlib import Path

import numpy as np
import pytest

import fieldgate
from fieldgate.bundle import SHIPPED


def test_the_new_bundle_stops_the_share_asked_for(command, clean):
    fields = clean[:600].copy()
    fields[17] *= -1
    np.save("clean.npy", fields)
    status, out, _ = command(
        "calibrate", "darcy", "clean.npy", "--out", "new", "--false-alarm", 0.1
    )
    gate = fieldgate.load("new")
    assert status == 0
    assert f"Physics threshold: {gate.manifest.thresholds.physics:.4g} " in out
    assert "dropped as gross outliers: 17\n" in out
    stopped = [v.physics.score > v.physics.threshold for v in gate.classify(clean[600:])]
    assert 0.05 < np.mean(stopped) < 0.15
    report = Path("new/report.html").read_text()
    assert f"<td>{gate.manifest.thresholds.physics:.4g}</td>" in report
    assert "catches at least as much" in report and "from 0: 17." in report
    assert command("calibrate", "darcy", "clean.npy", "--out", "new").status == 0


@pytest.mark.parametrize(
    ("count", "options", "cause"),
    [
        (600, ["--out", "mine"], "must lie outside"),
        (600, ["--out", "mine/new/deeper"], "must lie outside"),
        (600, ["--out", "link/new"], "must lie outside"),
        (600, ["--out", "."], "not part of a bundle"),
        (600, ["--out", "new", "--false-alarm", "1"], "between 0 and 1"),
        (600, ["--out", "new", "--false-alarm", "nan"], "between 0 and 1"),
        (20, ["--out", "new"], "at least"),
    ],
)
def test_a_refusal_leaves_every_file_as_it_was(command, clean, count, options, cause):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    shutil.copytree(SHIPPED / "darcy", "mine")
    Path("link").symlink_to("mine")
    np.save("clean.npy", clean[:count])
    before = files()
    status, _, err = command("calibrate", "mine", "clean.npy", *options)
    assert status == 2
    assert cause in err
    assert files() == before
