"""HTTP/1.1 itself, as the standard library's client and bytes written by hand speak it."""

import re
import threading
from http.client import HTTPConnection

import psutil
import pytest

from tests.server.wire import CLASSIFY, LIVE, answer, head, npy, send


def test_one_connection_carries_every_kind_of_answer(server, clean):
    client = HTTPConnection("127.0.0.1", server.port)

    def ask(*request, **options):
        client.request(*request, **options)
        response = client.getresponse()
        assert response.headers["date"] and not response.will_close
        return response.status, response.read(), response.headers

    status, script, headers = ask("GET", "/static/plotly.min.js")
    assert (status, len(script)) == (200, int(headers["content-length"])) and len(script) > 10**6
    _, _, headers = ask("GET", "/static/main.js")
    assert ask("GET", "/static/main.js", headers={"If-None-Match": headers["etag"]})[0] == 304
    assert ask("HEAD", "/static/main.js")[:2] == (200, b"")
    assert ask("HEAD", "/nowhere")[:2] == (404, b"")
    assert ask("POST", "/v1/models/none/classify", bytes(3 * 2**20))[0] == 404  # left unread
    assert b'"accepted"' in ask("POST", CLASSIFY, iter([npy(clean)[:99], npy(clean)[99:]]))[1]
    client.close()


def test_a_client_that_waits_is_told_to_continue(server, clean):
    connection = send(server, head(len(npy(clean)), CLASSIFY, "Expect: 100-Continue"))
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(npy(clean))
    status, _, headers = answer(connection)
    assert status == 200 and "connection" not in headers


def test_an_offer_of_http2_is_ignored_and_its_body_kept(server, clean):
    offer = head(len(npy(clean)), CLASSIFY, "Connection: Upgrade", "Upgrade: h2c")
    status, verdict, _ = answer(send(server, offer + npy(clean)))
    assert (status, verdict["decision"]) == (200, "accepted")


def test_trailers_are_not_taken_for_headers(server, clean):
    start = f"POST {CLASSIFY} HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
    body = b"%x\r\n%b\r\n0\r\nContent-Encoding: gzip\r\n\r\n" % (len(npy(clean)), npy(clean))
    assert answer(send(server, start.encode() + body))[0] == 200


def test_an_old_client_gets_its_answer_and_then_the_end(server):
    with send(server, b"GET /v2/health/live HTTP/1.0\r\n\r\nand then rubbish") as connection:
        assert connection.makefile("rb").read().endswith(b'close\r\n\r\n{"live":true}')


@pytest.mark.parametrize("count", [10, 1000])
def test_pipelined_requests_are_all_answered_in_order(server, clean, count):
    body = npy(clean)
    requests = [head(len(body), CLASSIFY, f"X-Request-Id: {n}") + body for n in range(count)]
    requests.append(head(0, CLASSIFY, "Connection: close"))
    with send(server, b"") as connection:
        threading.Thread(target=connection.sendall, args=[b"".join(requests)]).start()
        text = connection.makefile("rb").read()
    assert list(map(int, re.findall(rb"request-id: (\d+)\r", text))) == list(range(count))


def test_endless_pipelining_takes_bounded_memory(server):
    process = psutil.Process(server.process.pid)
    before = process.memory_info().rss
    with send(server, b"") as connection, pytest.raises(TimeoutError):
        connection.settimeout(1)
        connection.sendall(LIVE * 10**6)
    assert process.memory_info().rss - before < 10**8


def test_a_request_that_stray_bytes_follow_is_answered(server, clean):
    status, verdict, _ = answer(send(server, head(len(npy(clean))) + npy(clean) + b"\0stray"))
    assert (status, verdict["decision"]) == (200, "accepted")


@pytest.mark.parametrize(
    "rest",
    [
        b"\r\n",
        b"Host: localhost\r\nTransfer-Encoding: rot13, chunked\r\n\r\n0\r\n\r\n",
        b"Host: localhost\r\nTransfer-Encoding: chunked\r\n\r\nno size\r\n",
    ],
)
def test_a_missing_host_or_an_unknown_coding_is_refused(server, rest):
    status, body, _ = answer(send(server, b"GET /v2/health/live HTTP/1.1\r\n" + rest))
    assert (status, list(body)) == (400, ["error"])
