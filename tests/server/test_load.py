"""Batching, overload and faults. A rigged gate makes the order of events certain."""

import json
import socket
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.server.rigged import DIE, FAIL, held, marked, serve_rigged
from tests.server.wire import CLASSIFY, INFER, answer, as_sent, close_to, head, npy, post, send
from tests.serving import wait_for


@pytest.fixture(scope="module")
def rigged():
    with serve_rigged() as running:
        yield running


def await_depth(server, depth):
    wait_for(lambda: server.metric("fieldgate_queue_depth") == depth)


def ended(server):
    """The requests that were answered with a verdict, or dropped."""
    names = "fieldgate_request_duration_seconds_count", "fieldgate_abandoned_requests_total"
    return sum(map(server.metric, names))


def leave(server, *connections):
    """Close connections, and wait until the server has closed its side."""
    process = psutil.Process(server.process.pid)
    ports = {each.getsockname()[1] for each in connections}
    # A socket that was reset leaves the list of connections before the server has noticed.
    ends = [each.fd for each in process.net_connections() if not ports.isdisjoint(each.raddr)]
    links = [Path(f"/proc/{process.pid}/fd/{fd}") for fd in ends]
    for connection in connections:
        connection.close()
    wait_for(lambda: not any(link.is_symlink() for link in links))
    server.http.get("/v2/health/live")  # by when its tasks have heard of that


def test_requests_that_wait_share_a_batch_and_keep_their_answers(rigged, gate, fields):
    server, _ = rigged
    with held(*rigged, fields[0]):
        waiting = [post(server, npy(field)) for field in fields]
        await_depth(server, 25)
        runs = server.metric("fieldgate_batch_size_count")
        assert server.http.get("/v2/health/ready").json() == {"ready": True}
    assert [answer(each)[1] for each in waiting] == close_to(as_sent(gate.classify(fields)))
    assert server.metric("fieldgate_batch_size_count") - runs < 12


def test_a_request_that_breaks_the_model_fails_alone(rigged, gate, fields):
    server, _ = rigged
    with held(*rigged, fields[0]):
        before = [post(server, npy(field)) for field in fields[:4]]
        culprit = post(server, npy(marked(fields[0], FAIL)))
        after = [post(server, npy(field)) for field in fields[4:8]]
        await_depth(server, 10)
    status, body, headers = answer(culprit)
    assert status == 500 and list(body) == ["error"] and "secret" not in body["error"]
    assert server.events("request failed")[-1]["request_id"] == headers["x-request-id"]
    verdicts = [answer(each)[1] for each in before + after]
    assert verdicts == close_to(as_sent(gate.classify(fields[:8])))


def test_work_for_a_client_that_left_is_dropped(rigged, clean):
    server, _ = rigged
    abandoned = server.metric("fieldgate_abandoned_requests_total")
    path, body = f"{CLASSIFY}?source=leaver", npy(clean)
    with held(*rigged, clean):
        leavers = [
            post(server, body, path),
            post(server, npy(np.stack([clean] * 500)), path),
        ]
        await_depth(server, 3)
        leave(server, *leavers)
    await_depth(server, 0)
    assert server.metric("fieldgate_abandoned_requests_total") - abandoned == 2
    assert server.metric("fieldgate_decisions_total", source="leaver") == 0
    assert not server.events("uvicorn.error") and not server.events("asyncio")


def test_a_failed_route_is_answered_once_so_later_verdicts_are_their_own(rigged, gate, fields):
    server, folder = rigged
    (folder / "stats").touch()
    failed = server.http.get("/v1/stats")
    (folder / "stats").unlink()
    assert (failed.status_code, list(failed.json())) == (500, ["error"])
    (folder / "stats").touch()
    with send(server, b"GET /v1/stats HTTP/1.1\r\nHost: localhost\r\n\r\n") as connection:
        connection.recv(1, socket.MSG_PEEK)
        (folder / "stats").unlink()
        for field, last in ((fields[0], "X-Last: no"), (fields[3], "Connection: close")):
            connection.sendall(head(len(npy(field)), CLASSIFY, last) + npy(field))
        text = connection.makefile("rb").read()
    answers = [each.partition(b"\r\n\r\n") for each in text.split(b"HTTP/1.1 ")[1:]]
    assert [start[:3] for start, _, _ in answers] == [b"500", b"200", b"200"]
    verdicts = [json.loads(body) for _, _, body in answers[1:]]
    assert verdicts == close_to(as_sent(gate.classify(fields[[0, 3]])))
    assert failed.headers["x-request-id"] in [
        e["request_id"] for e in server.events("request failed")
    ]


def test_abandoned_and_failed_requests_leave_no_memory_behind(rigged, clean):
    server, _ = rigged
    process = psutil.Process(server.process.pid)
    large = np.stack([clean] * 4000)
    broken = npy(np.stack([marked(clean, FAIL), *large]))
    before = process.memory_info().rss
    for _ in range(12):
        so_far = ended(server)
        post(server, npy(large)).close()
        wait_for(lambda so_far=so_far: ended(server) > so_far)  # until then it fills the queue
        assert answer(post(server, broken))[0] == 500
    await_depth(server, 0)
    assert process.memory_info().rss - before < 8 * large.nbytes


def test_overload_is_refused_and_small_requests_still_pass(clean):
    batch = npy(np.stack([clean] * 100))  # 0.2 s of work
    with serve_rigged(seconds_a_field=0.002) as (server, folder):
        assert answer(post(server, npy(np.stack([clean] * 200))))[0] == 200  # shows its speed
        with held(server, folder, clean):
            flood = [post(server, batch) for _ in range(50)]
            accepted = wait_for(
                lambda: (
                    (depth := server.metric("fieldgate_queue_depth") - 1)
                    + server.metric("fieldgate_refusals_total", reason="queue")
                    == 50
                    and depth
                )
            )
            assert 1 <= accepted <= 8
            assert 1 <= server.metric("fieldgate_queue_seconds") < 3
            small = post(server, npy(clean))
            await_depth(server, accepted + 2)
        assert answer(small)[0] == 200
        assert server.metric("fieldgate_decisions_total") < 200 + 100 * accepted  # it overtook
        answers = [answer(each) for each in flood]
        assert sum(len(body.get("results", [])) for _, body, _ in answers) == 100 * accepted
        refusals = [headers["retry-after"] for status, _, headers in answers if status == 429]
        assert refusals == ["1"] * round(50 - accepted)
        assert answer(post(server, batch))[0] == 200


def test_sigterm_answers_everything_accepted(clean):
    with serve_rigged() as (server, folder):
        body = npy(clean)
        with held(server, folder, clean):
            half_sent = send(server, head(len(body)) + body[:100])
            waiting = [post(server, body) for _ in range(20)]
            await_depth(server, 21)
            server.process.terminate()
            process = psutil.Process(server.process.pid)
            wait_for(lambda: all(each.status != "LISTEN" for each in process.net_connections()))
            half_sent.sendall(body[100:])
        assert {answer(each)[1]["decision"] for each in [*waiting, half_sent]} == {"accepted"}
        assert server.process.wait(30) == 0


def test_a_draining_server_is_not_ready_but_answers(clean):
    with serve_rigged("--drain-seconds", 2) as (server, _):
        server.process.terminate()
        wait_for(lambda: server.http.get("/v2/health/ready").status_code == 503)
        wait_for(
            lambda: "connection" in server.http.get("/v2/health/live").raise_for_status().headers
        )
        verdict = server.http.post(CLASSIFY, content=npy(clean))
        assert (verdict.status_code, verdict.headers["connection"]) == (200, "close")
        assert server.process.wait(30) == 0


def test_a_dead_inference_thread_fails_the_probes_and_every_request(clean):
    with serve_rigged() as (server, folder):
        with held(server, folder, clean):
            killer = post(server, npy(marked(clean, DIE)))
            await_depth(server, 2)
            bystander = post(server, npy(clean))
            await_depth(server, 3)
        for connection in (killer, bystander, post(server, npy(clean)), post(server, b"", INFER)):
            status, body, headers = answer(connection)
            assert (status, list(body), headers["retry-after"]) == (503, ["error"], "1")
        for probe in ("health/ready", "health/live", "models/darcy/ready"):
            assert server.http.get(f"/v2/{probe}").status_code == 503
        assert server.events("inference stopped")


def test_a_device_that_fails_for_good_fails_the_probes(clean):
    with serve_rigged() as (server, folder):
        (folder / "device").touch()
        assert server.http.post(CLASSIFY, content=npy(clean)).status_code == 503
        for probe in ("health/ready", "health/live"):
            assert server.http.get(f"/v2/{probe}").status_code == 503
        assert "the device is broken" in server.events("inference stopped")[0]["message"]
