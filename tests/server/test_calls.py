"""The v1 calls give what the Python API gives, in every form of body."""

import gzip
import json
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.server.wire import CHECK, CLASSIFY, PREDICT, as_sent, close_to, npy


def as_json(field):
    return json.dumps({"field": field.tolist()}).encode()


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


def test_every_example_in_the_description_works(server):
    tried = 0
    for path, operations in server.http.get("/openapi.json").json()["paths"].items():
        if "post" in operations and "{version}" not in path:
            name = operations["post"]["parameters"][0]["schema"]["examples"][0]
            examples = operations["post"]["requestBody"]["content"]["application/json"]["examples"]
            for title, example in examples.items():
                answer = server.http.post(path.format(name=name), json=example["value"])
                assert answer.status_code == 200
                if title in ("clean", "faulty"):
                    assert (answer.json()["decision"] == "accepted") == (title == "clean")
                tried += 1
    assert tried == 5
