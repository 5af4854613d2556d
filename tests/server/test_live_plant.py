"""An E-PINN's streams have the calls, metrics, actions and audit of a gate's."""

import json
import subprocess

import pandas as pd
import pytest

import fieldgate
from fieldgate_training.generate import generate
from tests.server.wire import as_sent, close_to
from tests.serving import FIELDGATE

TANKS = "/v1/models/tanks/streams"


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    """The level reads too high from the fortieth on."""
    table = pd.read_csv(
        generate("tanks", tmp_path_factory.mktemp("tanks")).with_name("readings.csv")
    )
    table.loc[40:, "level"] += 0.3
    rows = json.loads(table[:80].to_json(orient="records"))
    return [{"time": row.pop("t"), "readings": row} for row in rows]


def test_a_plant_is_followed_acted_on_and_replayed(streaming, frames):
    def post(path, body):
        return streaming.http.post(TANKS + path, json=body).raise_for_status().json()

    def push(part):
        return as_sent(stream.extend([f["readings"] for f in part], [f["time"] for f in part]))

    stream = fieldgate.load("tanks", threads=1).stream()
    before = push(frames[:60])
    assert before[39]["solutions"]["h1"]["mean"] and before[59]["decision"] == "physics violation"
    assert post("/rig", frames[0]) == before[0]
    assert post("/rig", {"frames": frames[1:60]})["results"] == before[1:]
    fleet = [frame | {"source": source} for frame in frames[:3] for source in ("east", "west")]
    assert post("", {"frames": fleet})["results"][1::2] == close_to(before[:3])
    assert streaming.metric("fieldgate_stream_frames_total", model="tanks", source="rig") == 60
    assert streaming.metric("fieldgate_faulty_sensor", source="rig", sensor="h2") == 1
    listed = streaming.http.get(TANKS, params={"order": "trouble"}).json()["streams"]
    assert (listed[0]["source"], listed[0]["state"]) == ("rig", "faulty")

    stream.accept("h2")
    state = post("/rig/actions", {"action": "accept", "sensor": "level"})
    assert (state["faults"], state["sensors"]) == ([], as_sent(stream.status()))
    assert post("/rig", {"frames": frames[60:]})["results"] == push(frames[60:])

    (audit,) = streaming.audit.glob("tanks-*")
    lines = subprocess.check_output([*FIELDGATE, "replay", audit]).splitlines()
    replayed = sorted(map(json.loads, lines), key=lambda each: each["time"])
    rejected = [each for each in before if each["decision"] != "accepted"]
    assert [{key: each[key] for key in before[0]} for each in replayed[: len(rejected)]] == rejected


def test_a_model_without_streams_says_why(server):
    path = "/v1/models/poisson-1d/streams"
    for answer in (server.http.get(path), server.http.post(f"{path}/a", json={"time": 0})):
        assert answer.status_code == 400 and "cannot judge a stream" in answer.json()["error"]
    answer = server.http.post(f"{TANKS}/a", json={"time": 0, "field": [[0]]})
    assert answer.status_code == 400 and '"readings"' in answer.json()["error"]
