"""A gate of named sensors in format 2, its histories and its audit go on under today's step."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import redis

import fieldgate
from fieldgate.bundle import SHIPPED, read_bundle, write_bundle
from fieldgate_training.problems.loop import STEP
from tests.deploy.programs import free_ports, redis_server
from tests.released.record_sensors_of_format_2 import BEGINS, SAVED, START, WRITTEN, damaged, timed
from tests.server.streaming import act, audited, described, send
from tests.serving import FIELDGATE, serve, wait_for

(BUNDLE,) = WRITTEN.glob("audit/*/bundle")
SOUND = np.load(WRITTEN / "sound.npy")
FRAMES = damaged(SOUND)
TIMES = START + STEP * np.arange(len(SOUND))
STORED = {key: value.tobytes() for key, value in np.load(WRITTEN / "redis.npz").items()}


@pytest.fixture(scope="module")
def gate():
    gate = fieldgate.load(BUNDLE, threads=1)
    assert gate.manifest.format_version == 2
    return gate


def test_it_keeps_its_labels_and_its_equations(gate):
    released = json.loads((WRITTEN / "labels.json").read_text())
    verdicts = {"alone": gate.classify(SOUND), "streamed": gate.run(None, TIMES, SOUND)[1]}
    for way, labels in released.items():
        pairs = [(each.label, label) for each, label in zip(verdicts[way], labels, strict=True)]
        assert all(ours == theirs for ours, theirs in pairs if ours and theirs)
        assert sum(bool(ours) for ours, _ in pairs) > 0.95 * len(SOUND)
    biased = gate.classify(FRAMES["bias"][BEGINS])
    assert biased.suspects[0].sensor == "dp" and "dp = a*n^2 - b*q^2" in biased.detail


@pytest.mark.parametrize("model", [BUNDLE, "loop"], ids=["same gate", "retrained gate"])
@pytest.mark.parametrize("fault", ["bias", "frozen", "gain"])
def test_a_saved_fault_stands_until_it_is_mended(model, fault):
    stream = fieldgate.load(model, threads=1).stream(STORED[f"histories loop/{fault}"])
    (status,) = (each for each in stream.status() if each.fault)
    assert (status.fault, status.since) == (fault, "2027-01-15T08:30:00")
    verdicts = stream.extend(FRAMES[fault][SAVED:150], TIMES[SAVED:150])
    assert verdicts[0].history == SAVED
    for verdict in verdicts:
        assert verdict.decision == "physics violation"
        assert (verdict.suspects[0].fault, verdict.suspects[0].since) == (fault, status.since)
    mended = stream.extend(SOUND[150:250], TIMES[150:250])
    assert sum(verdict.decision == "accepted" for verdict in mended) > len(mended) / 2
    assert not any(each.held for each in stream.status())


def test_its_audit_replays():
    replayed = subprocess.check_output([*FIELDGATE, "replay", WRITTEN / "audit"]).splitlines()
    rejected = [each for each in audited(WRITTEN / "audit") if each["decision"] != "accepted"]
    assert len(rejected) > 100
    assert [json.loads(line)["decision"] for line in replayed] == [r["decision"] for r in rejected]


def test_a_server_takes_over_the_streams_and_keeps_actions_through_a_new_gate(tmp_path):
    audit = shutil.copytree(WRITTEN / "audit", tmp_path / "audit")
    models = shutil.copytree(BUNDLE, tmp_path / "models" / "loop").parent
    (port,) = free_ports(1)
    options = ["--models", models, "--audit", audit, "--state", f"redis://127.0.0.1:{port}"]
    with redis_server(port), serve(*options, "--reload-seconds", 0.05) as server:

        def stopped(source, start, stop):
            answer = send(server, source, {"frames": timed(FRAMES[source], start, stop)})
            assert answer["results"][0]["history"] == start
            return np.mean([each["decision"] != "accepted" for each in answer["results"]])

        for key, value in STORED.items():
            name, source = key.split()
            redis.Redis(port=port).hset(f"fieldgate:{name}", source, value)
        assert described(server, "bias")["faults"][0]["sensor"] == "dp"
        assert stopped("bias", SAVED - 1, 120) == stopped("frozen", SAVED, 120) == 1
        assert stopped("sound", SAVED, 120) < 0.5
        assert server.metric("fieldgate_faulty_sensor", source="bias", sensor="dp") == 1
        act(server, "bias", "accept", "dp")
        act(server, "sound", "mute", "power")

        write_bundle(read_bundle(SHIPPED / "loop"), models / "loop")
        wait_for(lambda: server.events("model loaded"))
        assert stopped("bias", 120, 150) < 0.5
        assert stopped("frozen", 120, 150) == 1
        stopped("sound", 120, 150)
        assert described(server, "sound")["muted"] == ["power"]
        assert act(server, "bias", "undo", "dp")["state"] == "faulty"
        assert server.metric("fieldgate_audit_failures_total") == 0
    subprocess.run([*FIELDGATE, "replay", audit], check=True, capture_output=True)
