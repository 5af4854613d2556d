"""The real tritonclient, KServe's client and schemathesis, from an environment of their own."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.server.wire import as_sent, close_to
from tests.serving import serve

HERE = Path(__file__).parent
BIN = HERE.parents[1] / ".venv/clients/bin"
CLIENTS = ["tritonclient", "tritonclient.aio", "kserve"]
POINTS = np.array([[0.1], [0.2], [50]], np.float32)

pytestmark = pytest.mark.skipif(not BIN.exists(), reason="`make test` installs these clients")


@pytest.fixture(scope="module")
def locked():
    with serve(env={"FIELDGATE_API_KEYS": "key"}) as server:
        yield server


@pytest.fixture(scope="module")
def sent(fields):
    with_gap = fields[:8].copy()
    with_gap[0, 5, 5] = np.nan
    return with_gap


@pytest.fixture(scope="module")
def understood(locked, sent, tmp_path_factory):
    path = tmp_path_factory.mktemp("clients") / "fields.npy"
    np.save(path, sent)
    command = [BIN / "python", HERE / "clients/drive.py", str(locked.port), path, "key"]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


@pytest.fixture(scope="module")
def classified(gate, sent):
    verdicts = gate.classify(sent)
    assert {"accepted", "physics violation"} <= {each.decision for each in verdicts}
    return close_to(
        {
            "decision": [each.decision for each in verdicts],
            "label": [each.label or "" for each in verdicts],
            "physics_score": [each.physics.score for each in verdicts],
            "entropy": [each.uncertainty and each.uncertainty.entropy for each in verdicts],
            "detail": [each.detail or "" for each in verdicts],
        }
    )


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_gets_what_the_python_api_gives(understood, classified, epinn, client):
    assert all(understood[client]["probes"])
    for form, outputs in understood[client]["classify"].items():
        # JSON has no NaN, and may not have null. The async client asks for binary outputs.
        if form == "json" and client != "tritonclient.aio":
            assert None not in outputs["entropy"]
            outputs["entropy"] = [
                None if e == sys.float_info.max else e for e in outputs["entropy"]
            ]
        assert outputs == classified, form
    assert understood[client]["predict"] == close_to(as_sent(epinn.predict(POINTS)))


def test_metadata_describes_the_tensors(understood):
    triton = understood["tritonclient"]
    assert "binary_tensor_data" in triton["server"]["extensions"]
    assert triton["metadata"]["inputs"] == [
        {"name": "field", "datatype": "FP32", "shape": [-1, 32, 32]}
    ]
    assert [each["name"] for each in triton["metadata"]["outputs"]] == list(
        triton["classify"]["binary"]
    )
    assert triton["epinn metadata"]["inputs"][0]["shape"] == [-1, 1]
    assert [each["name"] for each in triton["epinn metadata"]["outputs"]] == list(triton["predict"])


def test_chosen_outputs_sources_readings_and_errors(understood, classified, locked):
    triton = understood["tritonclient"]
    assert triton["mixed"] == {name: classified[name] for name in ("entropy", "label")}
    assert locked.metric("fieldgate_decisions_total", source="triton") == 8
    assert triton["check"]["decision"] == ["physics violation"] * 2 + ["model uncertainty"]
    assert triton["refusal"][0] == "400" and "(32, 32)" in triton["refusal"][1]


def test_schemathesis_finds_no_fault(locked, tmp_path):
    config = HERE / "clients/schemathesis.toml"
    command = [BIN / "schemathesis", "--config-file", config, "run", f"{locked.url}/openapi.json"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:]
    assert not locked.events("request failed")
