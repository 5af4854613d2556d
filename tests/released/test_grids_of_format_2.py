"""Gates of format 2, one of each kind of Gaussian, name and repair what they did when released."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import fieldgate
from tests.server.wire import as_sent
from tests.serving import serve

WRITTEN = Path(__file__).with_name("grids_of_format_2")


def assert_holds(ours, released):
    """Today's verdict may have more keys, and differ by rounding."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert_holds(ours[key], value)
    elif isinstance(released, list):
        for pair in zip(ours, released, strict=True):
            assert_holds(*pair)
    elif isinstance(released, float):
        assert ours == pytest.approx(released, rel=1e-4, abs=1e-3)
    else:
        assert ours == released


@pytest.mark.parametrize("name", ["smooth", "detailed"])
def test_a_gate_gives_the_same_verdicts(name):
    gate = fieldgate.load(WRITTEN / name)
    released = json.loads((WRITTEN / f"{name}.json").read_text())
    assert gate.manifest.format_version == 2
    assert {verdict["decision"] for verdict in released} == set(fieldgate.Decision)
    fields = np.load(WRITTEN / f"{name}.npy")
    assert_holds(as_sent(gate.classify(fields, explain=True, repair=True)), released)


def test_the_server_says_that_a_gate_without_time_has_no_streams(tmp_path):
    shutil.copytree(WRITTEN / "smooth", tmp_path / "mine")
    with serve("--models", tmp_path) as server:
        answer = server.http.post("/v1/models/mine/streams/a", json={"time": 0, "field": [[0]]})
        assert answer.status_code == 400 and "data.time" in answer.json()["error"]
        assert server.metric("fieldgate_trained_with_time", model="mine") == 0
