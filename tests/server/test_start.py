"""Access, and the reasons for which the server refuses to start."""

import httpx
import pytest

from fieldgate.errors import InputError
from fieldgate.runtime import CUDA, onnxruntime
from fieldgate.server import settings
from fieldgate.server.access import Access, check_exposure
from fieldgate.server.settings import Settings
from tests.server.bundles import write_variant
from tests.server.wire import CLASSIFY, npy
from tests.serving import refusal, serve


def test_the_default_address_is_loopback(server):
    assert "http://127.0.0.1:" in server.events("listening")[0]["message"]


def test_other_machines_need_keys_or_explicit_consent():
    assert "FIELDGATE_API_KEYS" in refusal("--host", "0.0.0.0")
    with pytest.raises(InputError):
        check_exposure("::", Settings(api_keys=[]))
    check_exposure("0.0.0.0", Settings(api_keys="key"))
    check_exposure("0.0.0.0", Settings(allow_anonymous=True))


def test_bad_options_are_named(server):
    assert "workers" in refusal(env={"FIELDGATE_WORKERS": "many"})
    assert "holds no key" in refusal(env={"FIELDGATE_API_KEYS": " , "})
    assert "already in use" in refusal("--port", server.port)
    assert "already in use" in refusal("--port", server.port, "--workers", 2)


def test_the_port_that_kubernetes_sets_is_ignored(monkeypatch):
    monkeypatch.setenv("FIELDGATE_PORT", "tcp://127.0.0.1:80")
    assert Settings().port == 8000


@pytest.mark.skipif(CUDA in onnxruntime.get_available_providers(), reason="CUDA may work here")
def test_cuda_never_falls_back_to_the_cpu():
    assert "CUDA" in refusal("--device", "cuda", "--workers", 2)


def test_bad_folders_are_named(tmp_path):
    assert "holds no bundle" in refusal("--models", tmp_path)
    write_variant(tmp_path / "darcy")
    assert "manifest.json" in refusal("--audit", tmp_path / "darcy/manifest.json")
    next(tmp_path.glob("darcy/*.onnx")).write_bytes(b"junk")
    assert "damaged" in refusal("--models", tmp_path)


@pytest.fixture(scope="module")
def locked():
    with (
        serve(env={"FIELDGATE_API_KEYS": "first-key, second-key"}) as server,
        httpx.Client(base_url=server.url, trust_env=False) as stranger,
    ):
        yield stranger
        assert "-key" not in server.log.read_text()


def test_every_described_call_but_the_probes_needs_a_key(locked):
    paths = locked.get("/openapi.json").json()["paths"]
    assert CLASSIFY.replace("darcy", "{name}") in paths and "/metrics" in paths
    for path, operations in paths.items():
        for method in operations:
            answer = locked.request(method, path.format(name="darcy", version="1", source="s"))
            if path.startswith("/v2/health/"):
                assert answer.status_code == 200
            else:
                assert (answer.status_code, answer.headers["www-authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize(
    ("authorization", "status"),
    [
        ("Bearer first-key", 200),
        ("bearer second-key", 200),
        ("Bearer first", 401),
        ("Bearer first-key, second-key", 401),
        ("Basic first-key", 401),
        ("Bearer", 401),
        (b"Bearer \xff", 401),
    ],
)
def test_only_a_whole_key_passes(locked, clean, authorization, status):
    answer = locked.post(CLASSIFY, content=npy(clean), headers={"Authorization": authorization})
    assert answer.status_code == status


def test_the_page_needs_no_key_and_leads_nowhere_else(locked):
    for path in ("/", "/static/index.html", "/docs", "/docs/swagger-ui.css"):
        assert locked.get(path).status_code == 200
    for path in ("/static/%2e%2e/app.py", "/static/%2e%2e/%2e%2e/metrics", "/docs/%2e%2e/main.py"):
        assert locked.get(path).status_code == 404


@pytest.mark.parametrize(
    ("cpus", "workers", "threads"), [(1, 1, 1), (4, 1, 3), (8, 2, 3), (4, 4, 1)]
)
def test_threads_follow_the_cpu_limit(monkeypatch, cpus, workers, threads):
    monkeypatch.setattr(settings, "usable_cpus", lambda: cpus)
    assert Settings(workers=workers).model_threads == threads


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Host": "[::1]:9000"}, 200),
        ({"Host": "127.0.0.1:9000", "Origin": "http://elsewhere.test"}, 403),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9001"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "elsewhere.test"}, 403),
        ({"Host": "elsewhere.test", "Origin": "http://elsewhere.test"}, 403),
        ({"Host": "127.0.0.1.elsewhere.test"}, 403),
    ],
)
def test_without_keys_other_sites_are_refused(server, locked, clean, headers, status):
    assert server.http.post(CLASSIFY, content=npy(clean), headers=headers).status_code == status
    assert server.http.get("/v1/stats", headers=headers).status_code == status
    assert server.http.get("/v2/health/ready", headers=headers).status_code == 200
    with_key = headers | {"Authorization": "Bearer first-key"}
    assert locked.post(CLASSIFY, content=npy(clean), headers=with_key).status_code == 200
    raw = {name.lower().encode(): value.encode() for name, value in headers.items()}
    assert Access(Settings(allow_anonymous=True)).refusal(raw) is None
