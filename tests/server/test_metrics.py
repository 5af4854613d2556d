"""Metrics. Those of several workers are in test_workers.py."""

import shutil
import subprocess
from collections import Counter

import numpy as np
import pytest

from tests.server.wire import CLASSIFY, npy
from tests.serving import serve


def test_decisions_and_scores_are_counted_by_source(server, gate, fields):
    batch = np.concatenate([fields, np.full((1, 32, 32), np.inf)])
    server.http.post(f"{CLASSIFY}?source=well-7", content=npy(batch))
    verdicts, labels = gate.classify(batch), {"model": "darcy", "source": "well-7"}
    stats = server.http.get("/v1/stats").json()["counts"]
    for decision, count in Counter(each.decision for each in verdicts).items():
        assert server.metric("fieldgate_decisions_total", decision=decision, **labels) == count
        assert labels | {"decision": decision, "count": count} in stats
    passed = sum(each.uncertainty is not None for each in verdicts)
    assert server.metric("fieldgate_physics_score_ratio_bucket", le="1.0", **labels) == passed
    assert server.metric("fieldgate_entropy_nats_count", **labels) == passed
    assert 0 < server.metric("fieldgate_physics_score_ratio_sum", **labels) < 250
    promised = gate.manifest.calibration.false_alarm
    assert server.metric("fieldgate_calibrated_false_alarm_ratio", model="darcy") == promised
    assert server.metric("fieldgate_calibrated_false_alarm_ratio", model="poisson-1d") == 0.01
    timed = [server.metric("fieldgate_trained_with_time", model=m) for m in ("darcy", "loop")]
    assert timed == [1, 1]


def test_a_source_stays_text(server, clean):
    server.http.post(CLASSIFY, params={"source": 'a"} 9\n\\b\x1b'}, content=npy(clean))
    assert server.metric("fieldgate_decisions_total", source='a"} 9\ufffd\\b\ufffd') == 1


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_promtool_finds_no_fault(server, clean):
    server.http.post(CLASSIFY, params={"source": '"\n\\é'}, content=npy(clean))
    scrape = server.http.get("/metrics").content
    subprocess.run(["promtool", "check", "metrics"], input=scrape, check=True)


def test_sources_are_capped(clean):
    with serve("--max-sources", 3) as server:
        for index in [*range(10), 0]:
            server.http.post(f"{CLASSIFY}?source=s{index}", content=npy(clean))
        stats = server.http.get("/v1/stats").json()["counts"]
    counts = {each["source"]: each["count"] for each in stats if each["count"]}
    assert counts == {"s0": 2, "s1": 1, "s2": 1, "other": 7}


def test_requests_that_get_no_verdict_are_counted_by_source(server):
    server.http.post(f"{CLASSIFY}?source=garbled", content=b"{")
    failed = {"model": "darcy", "source": "garbled", "status": 400, "count": 1}
    assert failed in server.http.get("/v1/stats").json()["errors"]
