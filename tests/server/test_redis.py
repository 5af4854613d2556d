"""Redis when it is away, paused, full, failed over or set up wrongly."""

import json
import signal
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import httpx
import pytest
from redis import Redis

from tests.deploy.programs import free_ports, redis_server
from tests.server.rigged import serve_rigged
from tests.server.streaming import STREAMS, audited, loop_frames, send, watched, write_loop
from tests.server.wire import execute_every_example
from tests.serving import refusal, serve, wait_for

FRAMES = loop_frames(20)


class Relay(socketserver.BaseRequestHandler):
    """As a managed Redis's address: a connection stays with the server that was primary then."""

    def handle(self):
        def forward(source, target):
            with suppress(OSError):
                while data := source.recv(2**16):
                    if source is self.request:
                        self.server.on_request(data)
                    target.sendall(data)
                target.shutdown(socket.SHUT_WR)

        with socket.create_connection(("127.0.0.1", self.server.primary)) as redis:
            threading.Thread(target=forward, args=(self.request, redis), daemon=True).start()
            forward(redis, self.request)


@contextmanager
def relay(port):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        server.primary = port
        server.on_request = lambda data: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def store():
    (port,) = free_ports(1)
    with redis_server(port) as process, relay(port) as address, Redis("127.0.0.1", port) as client:
        url = f"redis://127.0.0.1:{address.server_address[1]}"
        yield SimpleNamespace(process=process, address=address, client=client, url=url)


@pytest.fixture
def server(store, tmp_path):
    models = write_loop(tmp_path / "models")
    with serve("--models", models, "--state", store.url, "--audit", tmp_path / "audit") as running:
        send(running, "a", FRAMES[0])
        yield running


def status(server, frame):
    return server.http.post(f"{STREAMS}/a", json=frame).status_code


def test_a_save_that_times_out_and_then_happens_is_in_the_audit(server, store, tmp_path):
    def pause_at_the_save(data):
        if b'"decision"' in data:
            store.process.send_signal(signal.SIGSTOP)

    store.address.on_request = pause_at_the_save
    assert status(server, FRAMES[1]) == 503
    store.address.on_request = lambda data: None
    store.process.send_signal(signal.SIGCONT)
    wait_for(lambda: status(server, FRAMES[1]) == 200)
    assert server.metric("fieldgate_stream_retries_total") == 1
    assert [record["history"] for record in audited(tmp_path / "audit")] == [0, 1]


@pytest.mark.parametrize("kind", ["redis", "file"])
def test_a_frame_whose_worker_is_killed_is_in_the_audit_after_its_retry(store, tmp_path, kind):
    state = store.url if kind == "redis" else tmp_path / "state.sqlite"
    options = ["--models", write_loop(tmp_path / "models"), "--state", state]
    options += ["--audit", tmp_path / "audit"]
    with serve_rigged(*options) as (server, folder), ThreadPoolExecutor() as pool:
        send(server, "a", FRAMES[0])
        (folder / "disk").touch()
        sent = pool.submit(status, server, FRAMES[1])
        wait_for((folder / "stuck").exists)
        server.process.kill()
        assert isinstance(sent.exception(), httpx.TransportError)
    with serve(*options) as server:
        wait_for(lambda: status(server, FRAMES[1]) == 200)
    assert sorted(record["history"] for record in audited(tmp_path / "audit")) == [0, 1]


def test_streams_go_on_at_once_after_a_failover(server, store):
    (port,) = free_ports(1)
    with redis_server(port), Redis("127.0.0.1", port) as successor:
        for key in store.client.scan_iter():
            successor.restore(key, 0, store.client.dump(key))
        store.address.primary = port
        store.client.replicaof("127.0.0.1", port)
        assert send(server, "a", FRAMES[1])["history"] == 1
        assert server.metric("fieldgate_state_store_up") == 1


def test_a_redis_that_is_out_of_memory_is_down_but_lets_sources_be_deleted(server, store, tmp_path):
    store.client.config_set("maxmemory", 1)
    assert [status(server, FRAMES[1]) for _ in range(3)] == [503] * 3
    assert server.metric("fieldgate_state_store_up") == 0
    assert server.http.delete(f"{STREAMS}/a").json()["forgotten"]
    assert len(audited(tmp_path / "audit")) == 1
    store.client.config_set("maxmemory", 0)
    assert server.metric("fieldgate_state_store_up") == 1


def test_a_lost_key_does_not_shut_its_sources_out(server, store):
    for index, (key, history) in enumerate([("answers", 1), ("summaries", 2), ("histories", 0)]):
        store.client.delete(f"fieldgate:{key}")
        assert send(server, "a", FRAMES[1 + index])["history"] == history
    assert [event["source"] for event in server.events("history lost")] == ["loop/a"]
    sizes = [store.client.hstrlen(f"fieldgate:{key}", "loop/a") for key in ("histories", "answers")]
    assert int(store.client.get("fieldgate:bytes")) == sum(sizes)


def test_a_fault_that_an_earlier_release_stored_does_not_expire(store, tmp_path):
    summary = {"frames": 1, "latest": 0, "seen": 0, "last": [0, 0, "accepted", "3f9c01ab"]}
    summary["suspects"] = {"q1": [40, "frozen", 0]}
    for key in ("loop/faulty", "loop/sound"):
        store.client.hset("fieldgate:summaries", key, json.dumps(summary))
        store.client.zadd("fieldgate:saved", {key: 0})
    store.client.zadd("fieldgate:flagged", {"loop/faulty": 0})
    with serve("--models", write_loop(tmp_path), "--state", store.url) as server:
        (kept,) = server.http.get(STREAMS).json()["streams"]
    assert (kept["source"], kept["faults"][0]["sensor"]) == ("faulty", "q1")


def test_a_redis_that_evicts_is_refused(server, store):
    store.client.config_set("maxmemory-policy", "allkeys-lru")
    assert server.metric("fieldgate_state_store_up") == 0
    assert "noeviction" in refusal("--state", store.url)


def test_an_unknown_option_is_refused_at_the_start(store):
    assert "rediss://" in refusal("--state", f"{store.url}?ssl=true")


def test_a_store_that_is_away_gives_503_and_lost_state_shows(tmp_path):
    expected = watched(FRAMES)

    (port,) = free_ports(1)
    options = ["--state", f"redis://127.0.0.1:{port}", "--max-streams", 2, "--reload-seconds", 0.05]
    with serve("--models", write_loop(tmp_path), *options) as server, ExitStack() as stack:
        assert status(server, FRAMES[0]) == server.http.get(STREAMS).status_code == 503
        assert server.metric("fieldgate_state_store_up") == 0
        redis = stack.enter_context(redis_server(port))
        assert send(server, "a", {"frames": FRAMES[:10]})["results"] == expected[:10]
        flood = [server.http.post(f"{STREAMS}/{n}", json=FRAMES[0]).status_code for n in range(5)]
        assert flood == [200, 429, 429, 429, 429]
        page = server.http.get(STREAMS, params={"limit": 1}).json()
        assert (page["count"], page["next"]) == (2, "0")
        assert server.http.get(STREAMS, params={"after": "0"}).json()["streams"][0]["source"] == "a"

        redis.send_signal(signal.SIGSTOP)
        with ThreadPoolExecutor() as pool:
            hung = pool.submit(status, server, FRAMES[10])
            alone = {"readings": FRAMES[0]["readings"]}
            assert server.http.post("/v1/models/loop/classify", json=alone).status_code == 200
            assert hung.result() == 503
        redis.send_signal(signal.SIGCONT)
        wait_for(lambda: status(server, FRAMES[10]) == 200)
        assert send(server, "a", FRAMES[10]) == expected[10]

        write_loop(tmp_path, label_name="renamed")
        wait_for(lambda: server.events("model loaded"))
        carried = send(server, "a", FRAMES[11])
        assert carried["history"] == 11 and carried["model"] != expected[11]["model"]

        stack.close()
        assert status(server, FRAMES[12]) == 503
        stack.enter_context(redis_server(port))
        assert send(server, "a", FRAMES[12])["history"] == 0
        assert len(server.events("state store away")) == len(server.events("state store back")) == 3
        assert len(execute_every_example(server, but=("predict", "check"))) == 21


def test_a_bad_address_for_the_store_is_refused_without_its_password():
    message = refusal("--state", "rdis://:secret@localhost")
    assert "redis://" in message and "secret" not in message
