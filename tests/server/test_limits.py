"""Past each stated limit there is a clear refusal, and the server goes on."""

import gzip
import re
import urllib.request
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from fieldgate.engine import limits
from tests.server.wire import CHECK, CLASSIFY, PREDICT, answer, head, npy, post, send
from tests.serving import serve, wait_for


def test_a_declared_size_is_refused_before_the_body(server):
    status, body, headers = answer(send(server, head(2**40, CLASSIFY, "Expect: 100-continue")))
    assert (status, headers["connection"]) == (413, "close") and "64 MiB" in body["error"]


def test_a_client_that_closes_its_connections_still_reads_the_refusal(server):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="413"):
        opener.open(server.url + CLASSIFY, bytes(limits.MAX_BODY_BYTES + 1))


def test_a_chunked_body_is_cut_off(server):
    assert server.http.post(CLASSIFY, content=iter([bytes(2**20)] * 65)).status_code == 413


def test_a_compression_bomb_is_cut_off(server):
    bomb = gzip.compress(bytes(2 * limits.MAX_BODY_BYTES), 1)
    refusal = server.http.post(CLASSIFY, content=bomb, headers={"Content-Encoding": "gzip"})
    assert refusal.status_code == 413


@pytest.mark.parametrize(
    ("path", "body", "limit"),
    [
        (CLASSIFY, lambda: npy(np.zeros((16_385, 32, 32), np.uint8)), limits.MAX_READINGS),
        (f"{CLASSIFY}?explain=true", lambda: npy(np.zeros((2049, 32, 32), np.uint8)), 2048),
        (CLASSIFY, lambda: b'{"field":[%b[]]}' % (b"[]," * 2_500_000), limits.MAX_JSON_ITEMS),
        (PREDICT, lambda: b'{"points":[%b0]}' % (b"0," * 1_000_000), limits.MAX_POINTS),
        (CHECK, lambda: b'{"values":[],"points":[%b0]}' % (b"0," * 250_000), 250_000),
    ],
)
def test_too_many_items_are_refused_with_the_limit(server, path, body, limit):
    refusal = server.http.post(path, content=body())
    assert refusal.status_code == 413 and str(limit) in refusal.json()["error"]


def test_the_stated_number_of_frames_fits_in_a_body(server, clean):
    frames = npy(np.resize(clean, (16_384, 32, 32)))
    answer = server.http.post(f"{CLASSIFY}?record=false", content=frames)
    assert answer.status_code == 200 and len(answer.json()["results"]) == 16_384


@pytest.mark.parametrize("size", [70_000, 5_000_000])
def test_long_headers_are_refused(server, size):
    assert answer(send(server, head(0, CLASSIFY, f"X-Long: {'a' * size}")))[0] == 431


def test_what_is_not_http_gets_a_json_error(server):
    status, body, _ = answer(send(server, b"\x16\x03\x01 hello\r\n\r\n"))
    assert status == 400 and "HTTP" in body["error"]


def test_slow_senders_and_readers_are_cut_off(clean):
    with serve("--read-seconds", 1) as server:
        silent = send(server, b"")
        slow_headers = send(server, b"POST /v1/models/darcy/cl")
        slow_body = send(server, head(5000) + b"{")
        refused = send(server, head(2, "/nowhere") + b"{")
        assert refused.recv(12) == b"HTTP/1.1 404"
        refused.sendall(b"}")
        deaf = post(server, b'{"points":[%b0]}' % (b"0.1," * 100_000), PREDICT)
        assert answer(slow_headers)[0] == answer(slow_body)[0] == 408
        assert silent.recv(1) == b"" and refused.makefile("rb").read().endswith(b"}")
        process = psutil.Process(server.process.pid)
        port = deaf.getsockname()[1]
        wait_for(lambda: all(port not in each.raddr for each in process.net_connections()))
        with suppress(ConnectionResetError):
            assert not deaf.makefile("rb").read().endswith(b"]}")
        assert server.http.post(CLASSIFY, content=npy(clean)).status_code == 200


def test_uploads_cannot_fill_the_memory_or_shut_out_small_requests(server, clean):
    size = limits.MAX_BODY_BYTES
    hoarders = [send(server, head(size) + bytes(size - 1)) for _ in range(4)]
    large = npy(np.stack([clean] * 100))
    wait_for(lambda: server.http.post(CLASSIFY, content=large).status_code == 429)
    assert server.http.post(CLASSIFY, content=npy(clean)).status_code == 200
    for hoarder in hoarders:
        hoarder.close()
    wait_for(lambda: server.http.post(CLASSIFY, content=large).status_code == 200)


def test_a_long_malformed_body_takes_bounded_memory_and_gives_it_back():
    def megabytes(key):
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.search(rf"{key}:\s+(\d+)", status)[1]) / 1024

    row = b"[%b]," % b",".join([b"0.12345678901234567"] * 32)
    body = b'{"fields":[[' + row * (61 * 2**20 // len(row))
    with serve() as server:
        before = megabytes("VmRSS")
        refusal = server.http.post(CLASSIFY, content=body)
        assert refusal.status_code == 400 and "truncated" in refusal.json()["error"]
        assert not psutil.Process(server.process.pid).children()
        assert megabytes("VmHWM") - before < 350
        wait_for(lambda: megabytes("VmRSS") - before < 100, 5)
