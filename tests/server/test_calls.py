"""The v1 calls give what the Python API gives, in every form of body."""

import gzip
import json
import socket
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import orjson
import pytest
from starlette.testclient import TestClient

from fieldgate.server.app import create_app
from fieldgate.server.settings import Settings
from tests.server.wire import (
    CHECK,
    CLASSIFY,
    INFER,
    PREDICT,
    as_sent,
    close_to,
    execute_every_example,
    npy,
    post,
)


def as_json(field):
    return json.dumps({"field": field.tolist()}).encode()


def in_members(text):
    """As `cat a.gz b.gz` and bgzip make it."""
    return b"".join(gzip.compress(part) for part in (text[:9], b"", text[9:], b""))


def as_csv(field):
    return "\n".join(",".join(map(repr, row)) for row in field.tolist()).encode()


@pytest.mark.parametrize(
    ("encode", "headers"),
    [
        (as_json, {"Content-Type": "application/json"}),
        (as_json, {}),
        (as_csv, {"Content-Type": "text/csv; charset=utf-8"}),
        (npy, {"Content-Type": "application/x-npy"}),
        (npy, {"Content-Type": "application/octet-stream"}),
        (lambda field: npy(np.asfortranarray(field.astype(">f8"))), {}),
        (lambda field: gzip.compress(as_json(field)), {"Content-Encoding": "gzip"}),
        (lambda field: in_members(as_json(field)), {"Content-Encoding": "gzip"}),
        (lambda field: zlib.compress(npy(field)), {"Content-Encoding": "deflate"}),
        (lambda field: iter([as_json(field)[:100], as_json(field)[100:]]), {}),
    ],
)
def test_every_form_of_a_field_gets_the_same_verdict(server, gate, clean, encode, headers):
    answer = server.http.post(CLASSIFY, content=encode(clean), headers=headers)
    assert answer.json() == as_sent(gate.classify(clean))


@pytest.mark.parametrize("version", ["--http1.0", "--http1.1", "--http2"])
def test_curl_needs_no_header(server, clean, tmp_path, version):
    (tmp_path / "field.json").write_bytes(as_json(clean))
    command = ["curl", "-s", version, "--noproxy", "*", "-d", "@field.json", server.url + CLASSIFY]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path))["decision"] == "accepted"


@pytest.mark.parametrize("count", [1, 24, 240])  # parsed at once, and in each line
def test_a_batch_is_answered_in_order(server, gate, fields, count):
    batch = np.resize(fields, (count, 32, 32))
    expected = {"results": close_to(as_sent(gate.classify(batch)))}
    assert server.http.post(CLASSIFY, json={"fields": batch.tolist()}).json() == expected
    packed = {"content": gzip.compress(npy(batch), 1), "headers": {"Content-Encoding": "gzip"}}
    assert server.http.post(CLASSIFY, **packed).json() == expected


def test_long_text_that_cannot_be_sliced_is_parsed_whole(server, gate, clean):
    grids = [clean.tolist()] * 240
    padded = json.dumps({"fields": grids}) + " " * 100_000
    verdicts = server.http.post(CLASSIFY, content=padded).json()["results"]
    assert verdicts == close_to(as_sent(gate.classify(grids)))
    ragged = server.http.post(CLASSIFY, json={"fields": [*grids, grids[0][1:]]})
    assert "fields[240] has 31 entries" in ragged.json()["error"]


def test_explain_names_the_dead_sensor(server, fields):
    verdict = server.http.post(f"{CLASSIFY}?explain=true", content=npy(fields[3])).json()
    assert (verdict["decision"], verdict["label"]) == ("physics violation", None)
    assert (verdict["suspects"][0]["row"], verdict["suspects"][0]["col"]) == (9, 20)
    assert np.shape(verdict["reconstruction"]) == (32, 32)


@pytest.mark.parametrize("reading", ["Infinity", "-1e999", "1e39", "1" + "0" * 400])
def test_an_impossible_reading_rejects_its_field_alone(server, clean, reading):
    grids = [clean.tolist() for _ in range(3)]
    grids[1][5][5] = "HERE"
    body = json.dumps({"fields": grids}).replace('"HERE"', reading)
    results = server.http.post(CLASSIFY, content=body).json()["results"]
    assert [each["decision"] for each in results] == ["accepted", "physics violation", "accepted"]


@pytest.mark.parametrize("gap", [None, float("nan")])
def test_null_and_nan_are_a_missing_sensor(server, gate, clean, gap):
    grid = clean.tolist()
    grid[5][5] = gap
    answer = server.http.post(CLASSIFY, content=json.dumps({"field": grid}))
    assert answer.json() == as_sent(gate.classify(grid))


def test_concurrent_requests_get_their_own_answers(server, gate, fields):
    def call(index):
        body = [npy(fields[index % 24]), as_json(fields[index % 24]), b"{]"][index % 7 % 3]
        return server.http.post(CLASSIFY, content=body)

    expected = close_to(as_sent(gate.classify(fields)))
    with ThreadPoolExecutor(16) as pool:
        for index, answer in enumerate(pool.map(call, range(300))):
            if index % 7 % 3 == 2:
                assert answer.status_code == 400
            else:
                assert answer.json() == expected[index % 24]


@pytest.mark.parametrize("count", [1, 20_000])
def test_predict(server, epinn, count):
    points = np.linspace(-2, 2, count)[:, None]
    before = server.metric("fieldgate_extrapolations_total")
    answer = server.http.post(PREDICT, json={"points": points.tolist()}).json()
    expected = vars(epinn.predict(points))
    assert list(answer) == list(expected)
    for name, column in expected.items():
        np.testing.assert_allclose(answer[name], column, rtol=1e-6, atol=1e-9)
    assert (
        server.metric("fieldgate_extrapolations_total") - before == sum(answer["extrapolated"]) > 0
    )


def test_check_gives_all_three_decisions(server, epinn):
    points = [[0.1], [0.1], [50.0]]
    values = epinn.predict(points).mean + np.array([0, 100, 0])
    results = server.http.post(CHECK, json={"points": points, "values": values.tolist()}).json()
    assert results == {"results": close_to(as_sent(epinn.check(points, values)))}
    decisions = [each["decision"] for each in results["results"]]
    assert decisions == ["accepted", "physics violation", "model uncertainty"]


def test_check_takes_a_false_alarm_rate(server, epinn):
    prediction = epinn.predict([[0.1]])
    body = {"points": [[0.1]], "values": (prediction.mean + prediction.sigma_p).tolist()}
    for rate, decision in ((0.01, "accepted"), (0.9, "physics violation")):
        answer = server.http.post(CHECK, json=body | {"false_alarm": rate})
        assert answer.json()["results"][0]["decision"] == decision


def test_descriptions_are_the_manifests(server, gate, epinn):
    listed = server.http.get("/v1/models").json()["models"]
    for model in (gate, epinn):
        description = server.http.get(f"/v1/models/{model.manifest.name}").json()
        assert description == model.manifest.model_dump(mode="json")
        assert description in listed


def test_a_request_id_comes_back_only_if_it_is_safe(server, clean):
    def returned(given):
        headers = {"X-Request-Id": given}
        return server.http.post(CLASSIFY, content=npy(clean), headers=headers).headers[
            "x-request-id"
        ]

    assert returned("frame-7") == "frame-7"
    replaced = {returned(b"\xff\xfe"), returned("x" * 200)}
    assert len(replaced) == 2 and all(len(each) < 30 and each.isascii() for each in replaced)


def test_the_docs_load_nothing_from_outside(server):
    page = server.http.get("/docs").text
    assert "//" not in page
    for name in ("swagger-ui-bundle.js", "swagger-ui.css"):
        assert f"docs/{name}" in page and server.http.get(f"/docs/{name}").status_code == 200


def test_every_call_in_the_description_works_as_it_stands(server):
    assert len(execute_every_example(server)) == 23
    for title, decision in (("clean", "accepted"), ("faulty", "physics violation")):
        call = server.http.get("/openapi.json").json()["paths"]["/v1/models/{name}/classify"]
        example = call["post"]["requestBody"]["content"]["application/json"]["examples"][title]
        assert server.http.post(CLASSIFY, json=example["value"]).json()["decision"] == decision


def test_a_client_that_half_closes_gets_its_answer(server, gate, clean):
    with post(server, npy(clean)) as connection:
        connection.shutdown(socket.SHUT_WR)
        text = connection.makefile("rb").read()  # ends, so the server closed its side too
    assert json.loads(text.rpartition(b"\r\n\r\n")[2]) == as_sent(gate.classify(clean))


def test_an_experiment_is_answered_and_not_counted(server, gate, fields):
    answer = server.http.post(f"{CLASSIFY}?source=try&record=false", content=npy(fields))
    assert answer.json()["results"] == close_to(as_sent(gate.classify(fields)))
    assert 'source="try"' not in server.http.get("/metrics").text


def test_v2_json_has_only_numbers_in_a_numeric_tensor(server, clean):
    broken = np.stack([clean, np.full_like(clean, 1e39, dtype=float)])
    tensor = {"name": "field", "shape": [2, 32, 32], "datatype": "FP64", "data": broken.tolist()}
    answer = orjson.loads(server.http.post(INFER, json={"inputs": [tensor]}).content)
    outputs = {each["name"]: each["data"] for each in answer["outputs"]}
    assert outputs["physics_score"][1] == outputs["entropy"][1] == sys.float_info.max
    assert outputs["physics_score"][0] < 10


def test_the_app_runs_under_any_asgi_server(gate, clean):
    with TestClient(create_app(Settings()), base_url="http://localhost") as client:
        assert client.post(CLASSIFY, content=npy(clean)).json() == as_sent(gate.classify(clean))
        assert client.post(CLASSIFY, content=b"{").status_code == 400
        assert client.post("/v1/models/none/classify", content=npy(clean)).status_code == 404
        assert client.get("/v2/health/ready").json() == {"ready": True}


def test_the_engine_needs_no_http():
    code = "import sys, fieldgate.engine.engine, fieldgate.engine.repository; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "fieldgate.observe.audit" in modules
    assert modules.isdisjoint({"fieldgate.server", "starlette", "httptools"})
