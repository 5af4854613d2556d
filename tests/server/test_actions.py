"""Operators' actions and a source's present state, from any worker and with either store."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import fieldgate
from tests.server.streaming import STREAMS, act, audited, changed, described, loop_frames, send
from tests.server.wire import as_sent
from tests.serving import FIELDGATE

SOUND = loop_frames(220)
BIASED = changed(SOUND, 60, dp=lambda value: value + 60)


@pytest.fixture(scope="module")
def loop():
    return fieldgate.load("loop", threads=1)


def alerted(server, source):
    """The faults that the list gives, which must be those in the metrics."""
    faults = {
        each["sensor"] or "all": each["fault"] for each in described(server, source)["faults"]
    }
    assert server.metric("fieldgate_faulty_sensor", source=source) == len(faults)
    for sensor, fault in faults.items():
        assert server.metric("fieldgate_faulty_sensor", source=source, sensor=sensor, fault=fault)
    return faults


def test_actions_do_what_they_do_in_python_and_replay_from_the_audit(streaming, loop):
    source = "site/acted"
    stream = loop.stream()
    verdicts = []

    def push(start, stop):
        frames = BIASED[start:stop]
        own = stream.extend([f["readings"] for f in frames], [f["time"] for f in frames])
        assert send(streaming, source, {"frames": frames})["results"] == as_sent(own)
        verdicts.extend(as_sent(own))
        return sum(verdict.decision != "accepted" for verdict in own) / len(own)

    def do(action):
        getattr(stream, action)("dp")
        answer = act(streaming, source, action, "dp", f'<b>"{action}"\n</b>')
        assert answer["sensors"] == as_sent(stream.status())
        return next(each for each in answer["sensors"] if each["sensor"] == "dp")

    push(0, 100)
    assert alerted(streaming, source) == {"dp": "bias"}
    assert do("accept")["offset"] == pytest.approx(60, rel=0.1)
    assert alerted(streaming, source) == {}
    assert push(100, 130) < 0.5
    assert do("undo")["state"] == "faulty"
    assert alerted(streaming, source) == {"dp": "bias"}
    assert push(130, 150) == 1
    assert do("mute")["state"] == "muted"
    assert alerted(streaming, source) == {}
    push(150, 180)
    assert "dp" not in alerted(streaming, source)
    assert described(streaming, source)["muted"] == ["dp"]
    assert streaming.metric("fieldgate_muted_sensor", source=source, sensor="dp") == 1
    do("unmute")
    assert push(180, 200) == 1
    assert alerted(streaming, source)["dp"] == "bias"
    assert streaming.metric("fieldgate_muted_sensor", source=source) == 0

    past = streaming.http.get(f"{STREAMS}/{source}").json()["actions"][::-1]
    assert [each["action"] for each in past] == ["accept", "undo", "mute", "unmute"]
    assert (past[0]["note"], past[0]["frame_time"]) == ('<b>"accept"\n</b>', verdicts[99]["time"])
    lines = [r for r in audited(streaming.audit) if r["source"] == source and "action" in r]
    lines.sort(key=lambda line: line["time"])
    assert [{key: line[key] for key in past[0]} for line in lines] == past
    for each in past:
        assert (
            streaming.metric("fieldgate_actions_total", source=source, action=each["action"]) == 1
        )

    output = subprocess.check_output([*FIELDGATE, "replay", streaming.audit]).splitlines()
    replayed = [each for each in map(json.loads, output) if each["source"] == source]
    replayed.sort(key=lambda each: each["time"])
    rejected = [verdict for verdict in verdicts if verdict["decision"] != "accepted"]
    assert [{key: each[key] for key in rejected[0]} for each in replayed] == rejected


def test_an_accept_that_is_sent_again_can_still_be_undone(streaming):
    send(streaming, "again", {"frames": BIASED[:100]})
    for _ in range(2):
        answer = act(streaming, "again", "accept", "dp", headers={"X-Request-Id": "click-1"})
    assert (
        len(answer["actions"]) == streaming.metric("fieldgate_actions_total", source="again") == 1
    )
    assert act(streaming, "again", "undo", "dp")["state"] == "faulty"


def test_no_action_or_frame_is_lost_when_they_come_together(streaming):
    sensors = ["n", "q", "q1", "level", "dp", "power"]
    send(streaming, "busy", SOUND[0])
    with ThreadPoolExecutor(7) as pool:
        sending = pool.submit(lambda: [send(streaming, "busy", frame) for frame in SOUND[1:20]])
        list(pool.map(lambda sensor: act(streaming, "busy", "mute", sensor), sensors))
        sending.result()
    state = streaming.http.get(f"{STREAMS}/busy").json()
    assert (state["frames"], state["muted"], len(state["actions"])) == (20, sensors, 6)
    assert sum("action" in r and r["source"] == "busy" for r in audited(streaming.audit)) == 6

    streaming.http.delete(f"{STREAMS}/busy")
    assert streaming.http.get(f"{STREAMS}/busy").status_code == 404
    send(streaming, "busy", SOUND[20])
    state = streaming.http.get(f"{STREAMS}/busy").json()
    assert state["actions"] == state["muted"] == []


def test_a_bad_action_is_named_and_changes_nothing(streaming):
    send(streaming, "typo", SOUND[0])
    before = streaming.http.get(f"{STREAMS}/typo").json()["sensors"]
    for path, body, status, cause in [
        ("typo/actions", {"action": "mute", "sensor": "levle"}, 400, "'level'"),
        ("typo/actions", {"action": "mute"}, 400, "needs a sensor"),
        ("typo/actions", {"action": "undo"}, 400, "undo"),
        ("typo/actions", {"action": "silence"}, 400, "unmute"),
        ("typo/actions", {"action": "accept", "sensors": "q1"}, 400, '"sensor"'),
        ("typo/actions", {"action": "accept", "sensor": ""}, 400, "no sensor named"),
        ("typo/actions", {"action": "accept", "note": "x" * 501}, 400, "500"),
        ("typo/actions?record=false", {"action": "accept"}, 400, "no query"),
        ("tpyo/actions", {"action": "accept"}, 404, "no such source"),
    ]:
        answer = streaming.http.post(f"{STREAMS}/{path}", json=body)
        assert answer.status_code == status and cause in answer.json()["error"]
    mute = {"action": "mute", "sensor": "q"}
    stranger = {"Authorization": "Bearer other"}
    assert streaming.http.post(f"{STREAMS}/typo/actions", json=mute, headers=stranger).is_error
    assert streaming.http.get(f"{STREAMS}/typo", headers=stranger).status_code == 401
    after = streaming.http.get(f"{STREAMS}/typo").json()
    assert (after["sensors"], after["actions"]) == (before, [])


def test_the_faults_are_those_of_the_present(streaming):
    stuck = BIASED[99]["readings"]["dp"]
    send(streaming, "worse", {"frames": BIASED[:100]})
    assert alerted(streaming, "worse") == {"dp": "bias"}
    send(streaming, "worse", {"frames": changed(SOUND, 0, dp=lambda _: stuck)[100:115]})
    assert alerted(streaming, "worse") == {"dp": "frozen"}

    scaled = changed(SOUND, 60, **dict.fromkeys(SOUND[0]["readings"], lambda value: 1.3 * value))
    send(streaming, "gain", {"frames": scaled[:80]})
    assert alerted(streaming, "gain") == {"all": "gain"}
    act(streaming, "gain", "accept")
    assert alerted(streaming, "gain") == {}


def test_a_forgotten_source_does_not_adopt_its_fault(streaming):
    send(streaming, "reborn", {"frames": BIASED[:100]})
    streaming.http.delete(f"{STREAMS}/reborn")
    verdicts = send(streaming, "reborn", {"frames": BIASED[100:]})["results"]
    assert not any(verdict["label"] for verdict in verdicts)
    assert alerted(streaming, "reborn")["dp"] == "bias"


def test_the_list_puts_troubled_sources_first(streaming):
    def listed(**query):
        return streaming.http.get(STREAMS, params={"contains": "YARD"} | query).json()

    for source, count in {"a": 1, "b": 1, "c": 61, "d": 100}.items():
        send(streaming, f"yard-{source}", {"frames": BIASED[:count]})
    act(streaming, "yard-b", "mute", "q")
    troubled = listed(order="trouble", limit=3)
    assert [(each["source"], each["state"]) for each in troubled["streams"]] == [
        ("yard-d", "faulty"),
        ("yard-c", "stopped"),
        ("yard-b", "muted"),
    ]
    assert troubled["states"] == {"faulty": 1, "silent": 0, "stopped": 1, "muted": 1, "sound": 1}
    first = listed(limit=3)
    assert (first["count"], first["next"]) == (4, "yard-c")
    assert [each["source"] for each in listed(after=first["next"])["streams"]] == ["yard-d"]
