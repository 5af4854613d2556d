"""The audit trail: complete, replayable, bounded, and no danger to the service."""

import hashlib
import json
import resource
import shutil
import subprocess
from datetime import datetime

import numpy as np
import pytest

from fieldgate.bundle import SHIPPED, read_bundle
from fieldgate.observe.audit_files import AuditFolder
from tests.server.bundles import write_variant
from tests.server.rigged import serve_rigged
from tests.server.wire import CHECK, CLASSIFY, INFER, close_to, npy, post
from tests.serving import FIELDGATE, serve, wait_for

VERDICT = ("decision", "label", "detail", "physics", "uncertainty", "model")


def records(folder):
    """Those that are whole: a kill can cut the last line of a file."""
    paths = sorted(folder.glob("*/*/verdicts.jsonl"), key=lambda path: path.stat().st_mtime)
    return [json.loads(line) for path in paths for line in path.read_bytes().split(b"\n")[:-1]]


def verdict(record):
    return {key: record[key] for key in VERDICT}


def assert_kept_fields_match(folder):
    kept = [record for record in records(folder) if "kept" in record]
    files = {name: np.load(folder / name) for name in {each["kept"]["file"] for each in kept}}
    assert kept
    for record in kept:
        field = files[record["kept"]["file"]][record["kept"]["index"]]
        assert hashlib.sha256(field.tobytes()).hexdigest() == record["input_sha256"]


def test_rejections_replay_after_their_model_is_replaced(tmp_path, fields):
    audit, models = tmp_path / "audit", tmp_path / "models"
    batch = fields.copy()
    batch[0, :20], batch[1, 4, 4] = np.nan, np.inf
    write_variant(models / "darcy")
    answered = []
    with serve("--models", models, "--audit", audit, "--reload-seconds", 0.05) as server:
        answered += server.http.post(CLASSIFY, content=npy(batch)).json()["results"]
        answered.append(server.http.post(CLASSIFY, json={"field": fields[3].tolist()}).json())
        write_variant(models / "darcy", loosened=5)
        wait_for(lambda: server.events("model loaded"))
        answered += server.http.post(CLASSIFY, content=npy(batch)).json()["results"]
        trail = records(audit)
    assert list(map(verdict, trail)) == list(map(verdict, answered))
    assert [record["index"] for record in trail] == [*range(24), 0, *range(24)]
    assert all(("kept" in each) == (each["decision"] != "accepted") for each in trail)
    assert_kept_fields_match(audit)
    rejected = [record for record in trail if "kept" in record]
    replayed = subprocess.check_output([*FIELDGATE, "replay", audit]).splitlines()
    in_order = sorted(rejected, key=lambda record: record["kept"]["file"].split("/")[1])
    assert [verdict(json.loads(line)) for line in replayed] == close_to(
        list(map(verdict, in_order))
    )
    segments = sorted(audit.glob("*/2*"))
    assert len(segments) == 2
    for segment in segments:
        command = [*FIELDGATE, "classify", "../bundle", *sorted(segment.glob("*.npy")), "--json"]
        lines = subprocess.check_output(command, cwd=segment).splitlines()
        expected = [
            each for each in rejected if audit / each["bundle"] == segment.parent / "bundle"
        ]
        assert [verdict(json.loads(line)) for line in lines] == close_to(
            list(map(verdict, expected))
        )


def test_a_record_says_who_and_when_and_survives_a_kill(tmp_path, fields):
    source = 'well\n{"forged": 1}'
    tensor = {
        "name": "field",
        "shape": [1, 32, 32],
        "datatype": "FP32",
        "data": fields[:1].tolist(),
    }
    with serve("--audit", tmp_path) as server:
        tags = {"params": {"source": source}, "headers": {"X-Request-Id": "frame-1"}}
        server.http.post(CLASSIFY, content=npy(fields[0]), **tags)
        server.http.post(INFER, json={"id": "frame-2", "inputs": [tensor]})
        server.http.post(CHECK, json={"points": [[0.1]], "values": [99]})
        by_v1, by_v2, reading = sorted(records(tmp_path), key=lambda each: each["time"])
        with post(server, npy(np.resize(fields, (8000, 32, 32)))):
            wait_for(lambda: any(tmp_path.glob("*/2*/*.npy")) and len(records(tmp_path)) > 50)
            server.process.kill()
            server.process.wait()
    assert (by_v1["source"], by_v1["request_id"], by_v2["request_id"]) == (
        source,
        "frame-1",
        "frame-2",
    )
    assert by_v1["input_sha256"] == by_v2["input_sha256"]
    assert datetime.fromisoformat(by_v1["time"]).tzinfo
    assert (reading["point"], reading["value"], reading["decision"]) == (
        [0.1],
        99,
        "physics violation",
    )
    assert_kept_fields_match(tmp_path)


def test_the_folder_stays_under_its_bound_and_keeps_the_newest(tmp_path, fields):
    (tmp_path / "notes.jsonl").write_text("not the server's")
    rejected = npy(np.stack([fields[3]] * 300))  # 2.6 MB in the audit
    with serve("--audit", tmp_path, "--audit-megabytes", 16) as server:
        server.http.post(CHECK, json={"points": [[0.1]], "values": [0]})
        server.http.post(CLASSIFY, content=npy(fields[3]))
        # Copies that someone made, under names that look like the audit's, and notes beside them.
        version = next(tmp_path.glob("darcy-*"))
        (segment,) = version.glob("2*")
        shutil.copytree(version, tmp_path / "incident-20270102")
        shutil.copytree(segment, version / "20200101T000000-abcdef")
        (segment / "000099.npy").write_text("mine")
        (tmp_path / "notes-deadbeef/bundle").mkdir(parents=True)
        (tmp_path / "notes-deadbeef/bundle/manifest.json").write_text('{"files": {}}')
        copies = [*tmp_path.glob("incident*/*/*"), *tmp_path.glob("notes-*/*/*")]
        copies += [segment / "000099.npy", *version.glob("2020*/*.npy")]
        for index in range(12):
            server.http.post(CLASSIFY, content=rejected, headers={"X-Request-Id": str(index)})
        assert server.metric("fieldgate_audit_failures_total") == 0
    assert len(copies) > 5 and all(path.exists() for path in copies)
    assert not (segment / "verdicts.jsonl").exists()
    for copy in (tmp_path / "incident-20270102", *version.glob("2020*")):
        assert len(list(copy.rglob("verdicts.jsonl"))) == 1
        shutil.rmtree(copy)
    assert 8e6 < sum(path.stat().st_blocks * 512 for path in tmp_path.rglob("*")) <= 16e6
    ids = [record["request_id"] for record in records(tmp_path)]
    assert ids.count("11") == 300 and "0" not in ids
    assert (tmp_path / "notes.jsonl").exists() and not any(tmp_path.glob("poisson*"))
    assert_kept_fields_match(tmp_path)


def test_the_pages_rejections_are_kept_beside_a_bundle_that_is_larger_than_their_folder(tmp_path):
    bundle = read_bundle(SHIPPED / "darcy")
    limit = sum(map(len, bundle.files.values())) // 2
    with pytest.raises(OSError, match="bundles alone"):
        AuditFolder(tmp_path, limit, 1).segment(bundle, 1000)
    folder = AuditFolder(tmp_path, limit, 1, most_counted=limit // 8)
    for _ in range(3):  # each makes the folder be measured again
        assert folder.segment(bundle, limit // 4).folder.is_dir()


def test_a_full_disk_is_counted_and_verdicts_go_on(tmp_path, fields, clean):
    def limit_files(size):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with serve("--audit", tmp_path) as server:
        server.http.post(CLASSIFY, content=npy(fields[3]))
        limit_files(20_000)
        for field in [fields[3]] * 5 + [clean] * 60:
            assert server.http.post(CLASSIFY, content=npy(field)).status_code == 200
        limit_files(resource.RLIM_INFINITY)
        server.http.post(CLASSIFY, content=npy(fields[7]))
        assert 0 < server.metric("fieldgate_audit_failures_total") == 67 - len(records(tmp_path))
        assert 1 <= len(server.events("audit failed")) <= 2
    assert records(tmp_path)[-1]["decision"] != "accepted"
    assert_kept_fields_match(tmp_path)


def test_a_stuck_disk_is_counted_and_does_not_outlive_sigterm(tmp_path, fields):
    with serve_rigged("--audit", tmp_path) as (server, folder):
        (folder / "disk").touch()
        for _ in range(3):
            assert server.http.post(CLASSIFY, content=npy(fields)).status_code == 200
        wait_for(lambda: server.metric("fieldgate_audit_failures_total") == 72)
        assert "has not returned" in server.events("audit failed")[0]["message"]
        server.process.terminate()
        assert server.process.wait(20) == 0
        assert server.events("audit incomplete")[0]["lost"] == 72


def test_the_largest_check_is_recorded_whole(tmp_path):
    count = 250_000
    with serve("--audit", tmp_path) as server:
        answer = server.http.post(CHECK, json={"points": [0.1] * count, "values": [0] * count})
        assert answer.status_code == 200
        lines = sum(path.read_bytes().count(b"\n") for path in tmp_path.glob("*/*/*.jsonl"))
        assert (lines, server.metric("fieldgate_audit_failures_total")) == (count, 0)


def test_an_audit_without_rejections_replays_to_nothing(tmp_path):
    folder = AuditFolder(tmp_path, 10**8, workers=1)
    line = json.dumps({"decision": "accepted"}).encode() + b"\n"
    folder.segment(read_bundle(SHIPPED / "poisson-1d"), len(line)).append(line, [], b"")
    assert subprocess.check_output([*FIELDGATE, "replay", tmp_path]) == b""
