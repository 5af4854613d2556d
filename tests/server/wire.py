"""Bodies, and HTTP by hand for what a well-behaved client would never send."""

import io
import json
import socket
from http.client import HTTPResponse

import numpy as np
import orjson
import pytest

CLASSIFY = "/v1/models/darcy/classify"
INFER = "/v2/models/darcy/infer"
PREDICT = "/v1/models/poisson-1d/predict"
CHECK = "/v1/models/poisson-1d/check"
LIVE = b"GET /v2/health/live HTTP/1.1\r\nHost: localhost\r\n\r\n"


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def as_sent(answer):
    return orjson.loads(orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY))


def close_to(document):
    """Equal but for rounding: a matrix product's last digit can depend on its batch."""
    if isinstance(document, dict):
        return {key: close_to(value) for key, value in document.items()}
    if isinstance(document, list):
        return [close_to(value) for value in document]
    return pytest.approx(document, rel=1e-4, abs=1e-6) if isinstance(document, float) else document


def head(length, path=CLASSIFY, *headers):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {length}", *headers]
    return "\r\n".join([*lines, "", ""]).encode()


def send(server, data):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    connection.sendall(data)
    return connection


def post(server, body, path=CLASSIFY):
    """Send a request, and leave its answer to be read later."""
    return send(server, head(len(body), path) + body)


def answer(connection):
    """The status, the JSON and the headers of the next answer. Closes the connection."""
    with connection:
        response = HTTPResponse(connection)
        response.begin()
        return response.status, json.loads(response.read()), response.headers


def execute_every_example(server, but=()):
    """Make each call of /docs with the values that it is filled with, and list the calls."""
    made = []
    paths = server.http.get("/openapi.json").json()["paths"]
    calls = [(path, method, call) for path in paths for method, call in paths[path].items()]
    # A source begins with its first frame, and ends when it is deleted.
    calls.sort(key=lambda each: (each[1] == "delete", each[1] == "get" or "/actions" in each[0]))
    for path, method, call in calls:
        if path.endswith(but):
            continue
        given = [each for each in call.get("parameters", []) if each.get("required")]
        url = path.format(**{each["name"]: each["example"] for each in given})
        content = call.get("requestBody", {}).get("content", {}).get("application/json")
        body = content and next(iter(content["examples"].values()))["value"]
        answer = server.http.request(method, url, json=body)
        assert answer.status_code == 200, (url, answer.text)
        made.append((method, url))
    return made
