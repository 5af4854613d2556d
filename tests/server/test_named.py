"""Named sensors and several solutions get the Python API's answers over both protocols."""

import json
import sys

import numpy as np
import pytest

import fieldgate
from tests.server.streaming import STREAMS, loop_frames, send, watched
from tests.server.wire import as_sent, close_to, npy

CLASSIFY, INFER = "/v1/models/loop/classify", "/v2/models/loop/infer"
ROWS = [frame["readings"] for frame in loop_frames(3)]
ROWS[1]["q"] += 5
del ROWS[2]["power"]
TIMED = {"time": 0, "readings": ROWS[0]}


@pytest.fixture(scope="module")
def loop():
    return fieldgate.load("loop", threads=1)


def tensors(**arrays):
    return [
        {"name": name, "shape": np.shape(data), "datatype": "FP64", "data": data}
        for name, data in arrays.items()
    ]


def outputs(server, path, **request):
    answer = server.http.post(path, content=json.dumps(request)).raise_for_status().json()
    return {each["name"]: np.reshape(each["data"], each["shape"]) for each in answer["outputs"]}


def test_readings_go_by_name(server, loop):
    shuffled = dict(reversed(ROWS[0].items()))
    assert server.http.post(CLASSIFY, json={"readings": shuffled}).json() == as_sent(
        loop.classify(ROWS[0])
    )
    answer = server.http.post(f"{CLASSIFY}?explain&repair", json={"readings": ROWS}).json()
    assert answer["results"] == close_to(as_sent(loop.classify(ROWS, explain=True, repair=True)))
    assert [each["missing"] for each in answer["results"]] == [0, 0, 1]


def test_v2_takes_a_tensor_for_each_sensor_or_one_for_all(server, loop):
    names = [each["name"] for each in server.http.get("/v2/models/loop").json()["inputs"]]
    verdicts, table = loop.classify(ROWS, explain=True, repair=True), loop.batch(ROWS)
    by_name = tensors(**dict(reversed(list(zip(names, table.T.tolist(), strict=True)))))
    for inputs in (by_name, tensors(readings=table.tolist())):
        got = outputs(server, INFER, inputs=inputs, parameters={"explain": True, "repair": True})
        assert got["decision"].tolist() == [verdict.decision for verdict in verdicts]
        assert got["missing"].tolist() == [0, 0, 1]
        assert json.loads(got["suspects"][1])[0]["sensor"] == verdicts[1].suspects[0].sensor
        assert got["repaired_decision"].tolist() == ["", verdicts[1].repaired.decision, ""]
        np.testing.assert_allclose(got["repaired"][1], loop.batch(verdicts[1].repaired.readings)[0])
        np.testing.assert_allclose(
            got["reconstruction"][0], loop.batch(verdicts[0].reconstruction)[0]
        )


def test_v2_repairs_a_grid_when_that_output_is_listed(server, gate, fields):
    request = {"inputs": tensors(field=fields[3:4].tolist()), "outputs": [{"name": "repaired"}]}
    (repaired,) = outputs(server, "/v2/models/darcy/infer", **request)["repaired"]
    np.testing.assert_allclose(repaired, gate.classify(fields[3], repair=True).repaired.field)


def test_a_grids_coefficients_come_with_explain_over_both_protocols(server, gate, clean):
    frames = np.stack([clean, np.full_like(clean, np.nan)])
    sound, empty = gate.classify(frames, explain=True)
    assert np.shape(sound.coefficients["a"]) == clean.shape and empty.coefficients is None
    answer = server.http.post("/v1/models/darcy/classify?explain", content=npy(frames)).json()
    assert answer["results"] == close_to(as_sent([sound, empty]))
    path = "/v2/models/darcy/infer"
    inputs = tensors(field=frames.tolist())
    for key in ("coefficients", "coefficient_errors"):
        name = f"{key}.a"
        for asked in ({"parameters": {"explain": True}}, {"outputs": [{"name": name}]}):
            got = outputs(server, path, inputs=inputs, **asked)[name]
            np.testing.assert_allclose(got[0], getattr(sound, key)["a"], rtol=1e-4)
            assert (got[1] == sys.float_info.max).all()


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        (CLASSIFY, {"readings": {"levle": 1}}, "'level'"),
        (CLASSIFY, {"readings": {"q": "<0.1"}}, "not a number"),
        (CLASSIFY, {"readings": {"q": [1, 2]}}, "one number"),
        (CLASSIFY, {"readings": [ROWS[0], 1]}, "list of those"),
        (CLASSIFY, {"readings": []}, "empty"),
        (CLASSIFY, {"field": [1] * 9}, '"readings"'),
        ("/v1/models/darcy/classify", {"readings": {}}, '"field"'),
        (INFER, {"inputs": tensors(levle=[1])}, "'level'"),
        (INFER, {"inputs": tensors(q=[1], n=[1, 2])}, "same shape"),
        (f"{STREAMS}/a", {"readings": ROWS[0]}, '"time"'),
        (f"{STREAMS}/a", TIMED | {"time": "soon"}, "soon"),
        (f"{STREAMS}/a", TIMED | {"time": True}, "ISO 8601"),
        (f"{STREAMS}/a", TIMED | {"time": float("nan")}, "time"),
        (f"{STREAMS}/a", TIMED | {"time": 10**400}, "time"),
        (f"{STREAMS}/a", {"frames": [TIMED, {"time": 1, "readings": {"x": 1}}]}, "frames[1]"),
        (f"{STREAMS}/a", {"frames": []}, '"frames"'),
        (STREAMS, TIMED | {"source": "a"}, '"frames"'),
        (STREAMS, {"frames": [TIMED | {"source": "a"}, TIMED]}, 'frames[1]: expected {"source"'),
        (STREAMS, {"frames": [TIMED | {"source": "a"}, TIMED | {"source": 7}]}, "a text"),
        (STREAMS, {"frames": [TIMED | {"source": "a"}, TIMED | {"source": ""}]}, "a text"),
        (STREAMS, {"frames": [TIMED | {"source": "a", "time": [0]}]}, "ISO 8601"),
        (STREAMS, {"frames": [TIMED | {"source": "a/actions"}]}, "may not end"),
        (f"{STREAMS}/{'a' * 129}", TIMED, "128"),
    ],
)
def test_the_cause_is_named_and_nothing_is_stored(server, path, body, cause):
    answer = server.http.post(path, content=json.dumps(body))
    assert answer.status_code == 400 and cause in answer.json()["error"]
    assert "a" not in [each["source"] for each in server.http.get(STREAMS).json()["streams"]]


def test_a_frame_may_be_any_line_that_watch_reads(server):
    frames = loop_frames(3)
    first, second, third = (frame["readings"] for frame in frames)
    lines = [
        {"time": frames[0]["time"], "battery": 99} | {name: str(x) for name, x in first.items()},
        {"timestamp": frames[1]["time"], "pump": second},
        {"time": frames[2]["time"], "readings": third | {"q": "unavailable"}, "rssi": -70},
    ]
    expected = watched(lines)
    assert [verdict["missing"] for verdict in expected] == [0, 0, 1]
    ignored = server.metric("fieldgate_ignored_keys_total")
    assert [send(server, "lines", line) for line in lines] == expected
    assert server.metric("fieldgate_ignored_keys_total") - ignored == 2
    fleet = {"frames": [line | {"source": "more lines"} for line in lines]}
    assert server.http.post(STREAMS, json=fleet).json()["results"] == close_to(expected)


def test_a_model_of_several_solutions(server):
    tanks, points = fieldgate.load("tanks", threads=1), [[20.0], [150.0]]
    predicted = as_sent(tanks.predict(points))
    answer = server.http.post("/v1/models/tanks/predict", json={"points": points})
    assert answer.json() == close_to(predicted)
    got = outputs(server, "/v2/models/tanks/infer", inputs=tensors(points=points))
    for name, columns in predicted["solutions"].items():
        assert {key: got[f"{name}.{key}"].tolist() for key in columns} == close_to(columns)

    name = tanks.manifest.measured[-1]
    values = {name: [predicted["solutions"][name]["mean"][0], 1e3]}
    checked = as_sent(tanks.check(points, values))
    assert [each["decision"] for each in checked] == ["accepted", "physics violation"]
    answer = server.http.post("/v1/models/tanks/check", json={"points": points, "values": values})
    assert answer.json()["results"] == close_to(checked)
    got = outputs(server, "/v2/models/tanks/infer", inputs=tensors(points=points, **values))
    assert (
        got["decision"].tolist()
        == got[f"{name}.decision"].tolist()
        == [e["decision"] for e in checked]
    )
