"""Malformed input gets a short 4xx that names the cause, and never a 5xx."""

import gzip
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.server.streaming import STREAMS
from tests.server.wire import CHECK, CLASSIFY, INFER, PREDICT, npy

GRID = np.zeros((32, 32))
GZIP, CSV, NPY = (
    {"Content-Encoding": "gzip"},
    {"Content-Type": "text/csv"},
    {"Content-Type": "application/x-npy"},
)
TENSOR = {"name": "field", "shape": [1, 32, 32], "datatype": "FP32"}
WITH_DATA = TENSOR | {"data": [0] * 1024}
BINARY = json.dumps({"inputs": [TENSOR | {"parameters": {"binary_data_size": 4096}}]}).encode()
JSON_LENGTH = {"Inference-Header-Content-Length": str(len(BINARY))}
ECHO = "<script>"


def grid_with(reading):
    return {"field": [[reading, *row[1:]] for row in GRID.tolist()]}


CASES = [
    (CLASSIFY, {"field": [[1, 2], [3, 4]]}, {}, 400, "(32, 32)"),
    (CLASSIFY, {"field": [[1, 2], [3]]}, {}, 400, "ragged"),
    (CLASSIFY, grid_with(ECHO), {}, 400, "text"),
    (CLASSIFY, grid_with(True), {}, 400, "boolean"),
    (CLASSIFY, {ECHO: 1}, {}, 400, '"field"'),
    (CLASSIFY, {"fields": GRID.tolist()}, {}, 400, "list of fields"),
    (CLASSIFY, {"field": [GRID.tolist()]}, {}, 400, '"fields"'),
    (CLASSIFY, b"", {}, 400, "empty"),
    (CLASSIFY, b'{"field": [[1, 2', {}, 400, "truncated"),
    (CLASSIFY, b"\xff\xfe\x00", {}, 400, "JSON"),
    (CLASSIFY, b"[" * 100_000, {}, 400, "nested"),
    (CLASSIFY, b'{"field":' + b"[" * 50 + b"]" * 50 + b"}", {}, 400, "nested"),
    (CLASSIFY, npy(GRID)[:-8], NPY, 400, "truncated"),
    (CLASSIFY, npy(GRID).replace(b"(32, 32), }      ", b"(32, 32000000), }"), NPY, 400, "needs"),
    (CLASSIFY, npy(GRID.astype(complex)), NPY, 400, "complex"),
    (CLASSIFY, npy(GRID.astype(object)), NPY, 400, "objects"),
    (CLASSIFY, npy(np.zeros((0, 32, 32))), NPY, 400, "empty"),
    (CLASSIFY, b"{}", NPY, 400, ".npy"),
    (CLASSIFY, b"1,2\n3,4", CSV, 400, "32"),
    (CLASSIFY, b"plain", GZIP, 400, "gzip"),
    (CLASSIFY, gzip.compress(npy(GRID))[:-9], GZIP, 400, "cut short"),
    (CLASSIFY, gzip.compress(npy(GRID)) + b"more", GZIP, 400, "goes on"),
    (CLASSIFY, npy(GRID), {"Content-Encoding": "br"}, 415, "gzip"),
    (f"{CLASSIFY}?explain={ECHO}", npy(GRID), {}, 400, "true or false"),
    (f"{CLASSIFY}?{ECHO}=1", npy(GRID), {}, 400, "source, explain"),
    (f"{CLASSIFY}?source={'s' * 129}", npy(GRID), {}, 400, "128"),
    (f"/v1/models/{ECHO}/classify", npy(GRID), {}, 404, "darcy"),
    ("/v1/models/poisson-1d/classify", npy(GRID), {}, 400, "predict"),
    ("/v1/models/darcy/predict", {"points": [[0]]}, {}, 400, "classify"),
    ("/v1/models", {}, {}, 405, "not allowed"),
    ("/nowhere", {}, {}, 404, "/docs"),
    (PREDICT, {"points": [[0, 1]]}, {}, 400, "(n, 1)"),
    (PREDICT, {"points": [[None]]}, {}, 400, "finite"),
    (PREDICT, {"points": []}, {}, 400, "empty"),
    (CHECK, {"points": [[0]]}, {}, 400, "values"),
    (CHECK, {"points": [[0]], "values": [1, 2]}, {}, 400, "one for each"),
    (CHECK, {"points": [[0]], "values": [1], "false_alarm": ECHO}, {}, 400, "false_alarm"),
    (INFER, {"inputs": [TENSOR]}, {}, 400, "either data"),
    (INFER, {"inputs": [WITH_DATA | {"name": ECHO}]}, {}, 400, '"field"'),
    (INFER, {"inputs": [WITH_DATA, WITH_DATA]}, {}, 400, "twice"),
    (INFER, {"inputs": [WITH_DATA | {"datatype": ECHO}]}, {}, 400, "datatype"),
    (INFER, {"inputs": [WITH_DATA | {"shape": [2, 32, 32]}]}, {}, 400, "shape"),
    (INFER, {"inputs": [WITH_DATA | {"shape": [-1, 32, 32]}]}, {}, 400, "shape"),
    (INFER, {"inputs": [WITH_DATA], "outputs": [{"name": ECHO}]}, {}, 400, "decision"),
    (INFER, BINARY + bytes(4000), JSON_LENGTH, 400, "4096"),
    (INFER, BINARY.replace(b"FP32", b"FP64") + bytes(4096), JSON_LENGTH, 400, "FP64"),
    (INFER, BINARY, {"Inference-Header-Content-Length": "-1"}, 400, "Content-Length"),
    (PREDICT, b'{"points": [[0]], "points": [[1]]}', {}, 400, '"points" is given twice'),
    (PREDICT, b'{"points": [%b0], "points": [1]}' % (b"0," * 1_500_000), {}, 400, "twice"),
    (PREDICT, b'{"%b": 0, "%b": 1}' % (b"k" * 999, b"k" * 999), {}, 400, "twice"),
    (f"{STREAMS}/a", b'{"time": 1, "readings": {"q": 1, "q": 2}}', {}, 400, '"q" is given twice'),
    (f"{STREAMS}/a", {"time": -1e308, "readings": {"q": 1}}, {}, 400, "any clock"),
    (f"{STREAMS}/a", {"time": -1e12, "readings": {"q": 1}}, {}, 400, "since 1970"),
    (f"{STREAMS}/%ff", {"time": 0, "readings": {"q": 1}}, {}, 400, "UTF-8"),
    (f"{CLASSIFY}?source=%fe", npy(GRID), {}, 400, "UTF-8"),
    ("/v2/models/darcy/versions/0/infer", {"inputs": [WITH_DATA]}, {}, 404, "version"),
]


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "cause"), CASES, ids=range(len(CASES))
)
def test_the_cause_is_named(server, path, body, headers, status, cause):
    content = body if isinstance(body, bytes) else json.dumps(body)
    answer = server.http.post(path, content=content, headers=headers)
    assert answer.status_code == status
    assert cause in answer.json()["error"]
    assert ECHO not in answer.text and len(answer.text) < 300


def test_a_fault_deep_in_a_large_body_is_named(server):
    answer = server.http.post(CLASSIFY, json={"fields": [GRID.tolist()] * 600 + [[[1]]]})
    assert answer.status_code == 400 and "fields[600]" in answer.json()["error"]


VALID = {
    "json": (CLASSIFY, json.dumps({"field": GRID.tolist()}).encode(), {}),
    "npy": (CLASSIFY, npy(GRID), NPY),
    "csv": (CLASSIFY, b"\n".join([b",".join([b"0.5"] * 32)] * 32), CSV),
    "gzip": (CLASSIFY, gzip.compress(npy(GRID), mtime=0), GZIP),
    "predict": (PREDICT, b'{"points": [[0.1], [0.2e0]]}', {}),
    "check": (CHECK, b'{"points": [[0.1], [0.2]], "values": [1, 2], "false_alarm": 0.01}', {}),
    "v2": (INFER, json.dumps({"id": "a", "inputs": [WITH_DATA]}).encode(), {}),
    "v2 binary": (INFER, BINARY + bytes(4096), JSON_LENGTH),
}
TOKENS = [b"[", b"]", b"{", b",", b'"', b"\n", b"-", b"0", b"9" * 30, b"e999", b"null", b"NaN"]
EDITS = st.tuples(
    st.integers(0, 140) | st.integers(0, 9000),
    st.integers(0, 4) | st.integers(0, 9000),
    st.sampled_from(TOKENS) | st.binary(max_size=4),
)
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=6,
)
seeded = settings(max_examples=120, derandomize=True, deadline=None, database=None)


def assert_answered(answer):
    assert answer.status_code in (200, 400, 413), answer.text
    assert answer.status_code == 200 or len(answer.json()["error"]) < 600


@pytest.mark.parametrize("kind", VALID)
@seeded
@given(edits=st.lists(EDITS, min_size=1, max_size=3))
def test_a_damaged_body_never_gives_a_5xx(server, kind, edits):
    path, body, headers = VALID[kind]
    for start, length, replacement in edits:
        start %= len(body) + 1
        body = body[:start] + replacement + body[start + length :]
    assert_answered(server.http.post(path, content=body, headers=headers))


@seeded
@given(one=DOCUMENTS, other=DOCUMENTS, key=st.sampled_from([*WITH_DATA, "parameters"]))
def test_any_json_in_any_place_never_gives_a_5xx(server, one, other, key):
    for path, document in (
        (CLASSIFY, {"field": one}),
        (PREDICT, {"points": one}),
        (CHECK, {"points": [[0.1]], "values": one, "false_alarm": other}),
        (INFER, {"inputs": [WITH_DATA | {key: one}], "parameters": other}),
    ):
        assert_answered(server.http.post(path, content=json.dumps(document)))
