"""A stream gets what `fieldgate watch` gives, from any worker and with either store."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from fieldgate.engine.streams.faults import LINGERING_FRAMES
from tests.server.streaming import (
    STREAMS,
    audited,
    changed,
    described,
    loop_frames,
    send,
    watched,
)
from tests.server.wire import close_to
from tests.serving import FIELDGATE, wait_for

FRAMES = loop_frames(120, frozen_from=60)


@pytest.fixture(scope="module")
def expected():
    return watched(FRAMES)


def test_frames_sent_one_by_one_or_together_get_what_watch_gives(streaming, expected):
    assert {"accepted", "physics violation"} <= {verdict["decision"] for verdict in expected}
    assert [send(streaming, "site/a", frame) for frame in FRAMES] == expected
    assert send(streaming, "b", {"frames": FRAMES[:7]})["results"] == expected[:7]
    assert send(streaming, "b", {"frames": FRAMES[7:]})["results"] == expected[7:]
    assert send(streaming, "b", {"frames": FRAMES}, "?record=false")["results"] == expected
    state = described(streaming, "b")
    assert (state["frames"], state["history"], state["time"]) == (120, 119, expected[-1]["time"])

    # Each rejection replays from the audit, with the history that it had.
    lines = subprocess.check_output([*FIELDGATE, "replay", streaming.audit]).splitlines()
    rejected = [verdict for verdict in expected if verdict["decision"] != "accepted"]
    for source in ("site/a", "b"):
        replayed = [each for each in map(json.loads, lines) if each["source"] == source]
        replayed.sort(key=lambda each: each["time"])
        assert [{key: each[key] for key in rejected[0]} for each in replayed] == rejected


def test_a_retry_gets_the_same_verdict_and_counts_once(streaming, expected):
    for part in (slice(70), slice(70), slice(60, 75)):
        assert send(streaming, "retry", {"frames": FRAMES[part]})["results"] == expected[part]
    for index in (75, 75, 76, 77, 75, 72, 78):
        assert send(streaming, "retry", FRAMES[index]) == expected[index]
    again = {"frames": [FRAMES[index] for index in (0, 1, 0, 2)]}
    assert send(streaming, "twice", again)["results"] == [expected[i] for i in (0, 1, 0, 2)]
    explained = send(streaming, "retry", FRAMES[78], "?explain=true&repair=true")
    assert explained == watched(FRAMES[:79], "--explain", "--repair")[-1]
    assert explained["reconstruction"]["q1"] != FRAMES[78]["readings"]["q1"]
    *before, spike = changed(FRAMES[:20], 19, dp=lambda value: value + 60)
    assert send(streaming, "spike", {"frames": [*before, spike]})["results"][-1]["repaired"] is None
    repaired = send(streaming, "spike", spike, "?repair=true")["repaired"]["readings"]
    assert repaired["dp"] == pytest.approx(FRAMES[19]["readings"]["dp"], abs=10)
    assert streaming.metric("fieldgate_decisions_total", source="retry") == 79
    records = [line for file in streaming.audit.glob("*/*/*.jsonl") for line in file.open()]
    assert sum('"source":"retry"' in line for line in records) == 79


def test_late_and_wild_frames_leave_the_history_alone(streaming, expected):
    send(streaming, "late", {"frames": FRAMES[:20]})
    late = send(streaming, "late", FRAMES[5] | {"time": FRAMES[18]["time"] + 1})
    assert late["label"] is None and "out of order" in late["detail"]
    assert described(streaming, "late")["time"] == expected[19]["time"]
    assert send(streaming, "late", FRAMES[20]) == expected[20]
    assert send(streaming, "late", FRAMES[21] | {"time": "2999-01-01T00:00:00"})["history"] == 0
    assert send(streaming, "late", FRAMES[21]) == expected[21]


def test_concurrent_frames_of_one_source_are_judged_one_after_another(streaming):
    with ThreadPoolExecutor(8) as pool:
        verdicts = []
        for start in range(0, 40, 4):
            twice = [frame for frame in FRAMES[start : start + 4] for _ in range(2)]
            verdicts += pool.map(lambda frame: send(streaming, "race", frame), twice)
    judged = [
        (frame, verdict)
        for frame, verdict in zip(FRAMES, verdicts[::2], strict=False)
        if "out of order" not in (verdict["detail"] or "")
    ]
    assert verdicts[::2] == verdicts[1::2] and len(judged) >= 10
    assert [verdict for _, verdict in judged] == watched([frame for frame, _ in judged])
    assert streaming.metric("fieldgate_decisions_total", source="race") == 40
    assert sum(record["source"] == "race" for record in audited(streaming.audit)) == 40


def test_a_lasting_fault_is_reported_until_it_is_mended_or_forgotten(streaming):
    def faults(source):
        return streaming.metric("fieldgate_faulty_sensor", source=source)

    frozen = {"source": "stuck", "sensor": "q1", "fault": "frozen"}
    sound, broken = loop_frames(200), loop_frames(200, frozen_from=60)
    send(streaming, "stuck", {"frames": broken[:66]})
    assert faults("stuck") == 0 < streaming.metric("fieldgate_suspects_total", **frozen)
    send(streaming, "stuck", {"frames": broken[66:120]})
    assert streaming.metric("fieldgate_faulty_sensor", **frozen) == faults("stuck") == 1
    assert [each["sensor"] for each in described(streaming, "stuck")["faults"]] == ["q1"]
    send(streaming, "stuck", {"frames": sound[120 : 140 + LINGERING_FRAMES]})
    assert faults("stuck") == 0

    send(streaming, "gone", {"frames": broken[:120]})
    assert faults("gone") == 1
    for known in (True, False):
        assert streaming.http.delete(f"{STREAMS}/gone").json()["forgotten"] is known
    assert faults("gone") == 0 and described(streaming, "gone") is None
    first = send(streaming, "gone", {"time": 0, "readings": FRAMES[0]["readings"] | {"dp": None}})
    assert (first["history"], first["missing"]) == (0, 1)
    assert streaming.metric("fieldgate_missing_readings_total", source="gone", sensor="dp") == 1


def fleet(server, frames, query=""):
    answer = server.http.post(STREAMS + query, json={"frames": frames})
    assert answer.status_code == 200, answer.text
    return answer.json()["results"]


def test_a_fleet_gets_the_verdicts_of_separate_requests(streaming, expected):
    """Its sources are out of step, and send one frame, a few or a long run in one request."""
    paces = {"f/1": 1, "f\n2": 2, "f 3": 3, "f\n2\n": 12}
    answered = {source: [] for source in paces}
    for turn in range(10):
        frames = [
            FRAMES[turn * pace + step] | {"source": source}
            for step in range(12)
            for source, pace in paces.items()
            if step < pace
        ]
        verdicts = fleet(streaming, frames)
        assert fleet(streaming, frames) == verdicts  # a retry
        for frame, verdict in zip(frames, verdicts, strict=True):
            answered[frame["source"]].append(verdict)
    for source, pace in paces.items():
        assert answered[source] == close_to(expected[: 10 * pace])
        records = [record for record in audited(streaming.audit) if record["source"] == source]
        assert len(records) == described(streaming, source)["frames"] == 10 * pace
    assert send(streaming, "f%0A2", FRAMES[20]) == close_to(expected[20])
    assert streaming.metric("fieldgate_decisions_total", source="f 3") == 30
    assert fleet(streaming, [FRAMES[0] | {"source": "f/1"}], "?record=false") == expected[:1]


def test_an_experiment_may_not_fill_the_memory_with_histories(server):
    frames = [{"source": str(n), "time": 0, "readings": {"q": 20}} for n in range(10_000)]
    answer = server.http.post(f"{STREAMS}?record=false", json={"frames": frames})
    assert answer.status_code == 413 and "sources" in answer.json()["error"]


def test_a_source_is_silent_once_it_has_broken_its_own_pace(streaming):
    def silent(source):
        return streaming.metric("fieldgate_silent_source_seconds", model="loop", source=source)

    send(streaming, "once", FRAMES[0])
    for frame in FRAMES[:3]:
        send(streaming, "steady", frame)
    assert wait_for(lambda: silent("steady")) > 0.5
    assert described(streaming, "steady")["silent"]
    send(streaming, "steady", FRAMES[3])
    assert not (silent("steady") or silent("once") or described(streaming, "once")["silent"])


def test_a_thousand_sources_are_judged_in_one_run(streaming, expected):
    """This comes last, since they then fall silent, and the metrics name only a thousand."""
    runs = streaming.metric("fieldgate_batch_size_count")
    for index in range(2):
        frames = [FRAMES[index] | {"source": f"many-{number}"} for number in range(1000)]
        assert fleet(streaming, frames) == close_to([expected[index]] * 1000)
    assert streaming.metric("fieldgate_batch_size_count") - runs == 2
