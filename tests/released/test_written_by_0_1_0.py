"""Bundles and an audit folder from release 0.1.0 load, replay and give the same verdicts.

`record.py` made them. Today's answers may have more keys and other wording, but no other result.
"""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import fieldgate
from tests.server.wire import as_sent, close_to, npy
from tests.serving import FIELDGATE, serve

WRITTEN = Path(__file__).with_name("written")
AUDIT = WRITTEN / "audit"
FIELDS = dict(np.load(WRITTEN / "fields.npz"))
ANSWERS = json.loads((WRITTEN / "answers.json").read_text())


def bundle(name):
    return next(AUDIT.glob(f"{name}-*/bundle"))


def records(name):
    (segment,) = AUDIT.glob(f"{name}-*/*/verdicts.jsonl")
    return [json.loads(line) for line in segment.read_text().splitlines()]


def result(verdict):
    kept = {key: verdict[key] for key in ("decision", "label", "uncertainty", "model")}
    physics = {key: verdict["physics"][key] for key in ("score", "threshold", "possible")}
    return kept | physics | {"has detail": verdict["detail"] is not None}


def assert_same(verdicts, released):
    assert list(map(result, verdicts)) == close_to(list(map(result, released)))


def test_the_recording_covers_every_decision():
    assert {verdict["decision"] for verdict in ANSWERS["plate"]} == set(fieldgate.Decision)
    assert {record["decision"] for record in records("cooling")} == set(fieldgate.Decision)


@pytest.mark.parametrize("name", FIELDS)
def test_a_gate_gives_the_same_verdicts(name):
    gate = fieldgate.load(bundle(name), threads=1)
    assert_same(as_sent(gate.classify(FIELDS[name])), ANSWERS[name])
    explained = as_sent(gate.classify(FIELDS[name], explain=True))
    assert_same(explained, ANSWERS[name])
    ours, theirs = explained[0]["suspects"][0], ANSWERS[name][0]["suspects"][0]
    assert (ours["row"], ours["col"]) == (theirs["row"], theirs["col"]) == (3, 4)
    assert np.shape(explained[0]["reconstruction"]) == FIELDS[name][0].shape


def test_an_epinn_gives_the_same_answers():
    epinn, released = fieldgate.load(bundle("cooling"), threads=1), ANSWERS["cooling"]
    assert as_sent(epinn.predict(released["points"])) == close_to(released["prediction"])
    for record in records("cooling"):
        (reading,) = as_sent(epinn.check([record["point"]], [record["value"]]))
        for key in ("decision", "expected", "z_score", "sigma_p"):
            assert reading[key] == close_to(record[key])


@pytest.mark.parametrize("name", FIELDS)
def test_the_audit_replays(name):
    rejected = [record for record in records(name) if "kept" in record]
    files = sorted({AUDIT / record["kept"]["file"] for record in rejected})
    command = [*FIELDGATE, "classify", AUDIT / rejected[0]["bundle"], *files, "--json"]
    assert_same(list(map(json.loads, subprocess.check_output(command).splitlines())), rejected)


def test_the_replay_command_reads_the_whole_audit():
    replayed = map(json.loads, subprocess.check_output([*FIELDGATE, "replay", AUDIT]).splitlines())
    rejected = [
        each for name in ANSWERS for each in records(name) if each["decision"] != "accepted"
    ]
    assert sorted(
        (each["request_id"], each["index"], each["decision"]) for each in replayed
    ) == sorted((each["request_id"], each["index"], each["decision"]) for each in rejected)


def test_the_server_serves_them_and_adds_to_their_audit(tmp_path):
    def checksums():
        files = (path for path in audit.rglob("*") if path.is_file())
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}

    audit, models = shutil.copytree(AUDIT, tmp_path / "audit"), tmp_path / "models"
    for name in ANSWERS:
        shutil.copytree(bundle(name), models / name)
    before = checksums()
    with serve("--models", models, "--audit", audit) as server:
        for name, fields in FIELDS.items():
            answer = server.http.post(f"/v1/models/{name}/classify", content=npy(fields))
            assert_same(answer.json()["results"], ANSWERS[name])
            assert server.http.get(f"/v2/models/{name}").status_code == 200
        points = {"points": ANSWERS["cooling"]["points"]}
        answer = server.http.post("/v1/models/cooling/predict", json=points)
        assert answer.json() == close_to(ANSWERS["cooling"]["prediction"])
        assert server.metric("fieldgate_audit_failures_total") == 0
    assert checksums().items() > before.items()
