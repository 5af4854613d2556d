"""Several workers are one server: they agree, add up, outlive each other and end together."""

import socket

import httpx
import psutil
import pytest

from fieldgate.bundle import read_bundle, seal, write_bundle
from fieldgate.errors import InputError
from fieldgate.server.run import listen
from fieldgate.server.settings import Settings
from tests.server.bundles import write_variant
from tests.server.rigged import serve_rigged
from tests.server.wire import CLASSIFY, answer, npy, post
from tests.serving import serve, wait_for


def workers(server):
    family = psutil.Process(server.process.pid).children()
    return [each for each in family if "spawn_main" in " ".join(each.cmdline())]


def test_workers_agree_add_up_and_outlive_each_other(clean, tmp_path):
    def send_some(version):
        answers = [answer(each) for each in [post(server, npy(clean)) for _ in range(10)]]
        assert {status for status, _, _ in answers} == {200}
        assert {verdict["model"]["version"] for _, verdict, _ in answers} == {version}
        senders.extend(headers["x-request-id"].partition("-")[0] for _, _, headers in answers)
        return len(set(senders))

    senders, audit, models, scratch = [], tmp_path / "audit", tmp_path / "models", tmp_path / "tmp"
    scratch.mkdir()
    write_variant(models / "darcy")
    options = ["--workers", 2, "--audit", audit, "--models", models, "--reload-seconds", 0.05]
    with serve(*options, env={"TMPDIR": str(scratch)}) as server:
        server.http = httpx.Client(base_url=server.url, headers={"Connection": "close"})
        version = write_variant(models / "darcy", loosened=1).version
        wait_for(lambda: server.events("model loaded"))
        wait_for(lambda: send_some(version) == 2)

        # One folder is now unusable, and another holds a refused version under the same name.
        write_variant(models / "a-rival", loosened=2)
        bundle = read_bundle(models / "darcy")
        write_bundle(seal(bundle.manifest, dict.fromkeys(bundle.files, b"junk")), models / "darcy")
        wait_for(lambda: server.metric("fieldgate_broken_bundles") == 2)
        victim, _ = workers(server)
        victim.kill()
        (death,) = wait_for(lambda: server.events("worker died"))
        assert (death["pid"], death["status"]) == (victim.pid, -9)
        wait_for(lambda: send_some(version) == 3)

        for _ in range(5):
            assert server.metric("fieldgate_decisions_total") == len(senders)
            assert server.metric("fieldgate_model_info", model="darcy") == 1
        assert server.metric("fieldgate_worker_deaths_total") == 1
        lines = sum(len(path.read_bytes().splitlines()) for path in audit.glob("*/*/*.jsonl"))
        assert lines == len(senders)
        # A write to a memory-mapped file on a full disk is a SIGBUS.
        assert not list(scratch.iterdir())
        family = psutil.Process(server.process.pid).children()
        server.process.terminate()
        assert server.process.wait(30) == 0
        assert not psutil.wait_procs(family, timeout=10)[1]


def test_killing_the_supervisor_frees_the_port(tmp_path):
    write_variant(tmp_path / "models" / "darcy")
    options = ["--workers", 2, "--models", tmp_path / "models"]
    with serve(*options, env={"TMPDIR": str(tmp_path)}) as server:
        family = workers(server)
        server.process.kill()
        wait_for(
            lambda: not any(each.is_running() and each.status() != "zombie" for each in family)
        )
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", server.port))


def test_a_second_server_cannot_share_the_port_even_before_any_worker_starts():
    first = listen(Settings(port=0, workers=2))
    with pytest.raises(InputError, match="already in use"):
        listen(Settings(port=first[0].getsockname()[1], workers=2))
    for listener in first:
        listener.close()


def test_a_worker_whose_device_fails_is_replaced_or_else_the_server_stops(clean, tmp_path):
    write_variant(tmp_path / "darcy")
    with serve_rigged("--workers", 2, "--models", tmp_path) as (server, folder):
        (folder / "device").touch()
        assert server.http.post(CLASSIFY, content=npy(clean)).status_code == 503
        assert server.process.wait(60) == 1
        assert server.events("worker died") and server.events("worker failed")
