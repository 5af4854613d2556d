import numpy as np
import pytest

import fieldgate
from fieldgate.bundle import SHIPPED, read_bundle, write_bundle
from fieldgate_training.problems.darcy import sample
from tests.deploy.programs import free_ports, redis_server
from tests.server.streaming import write_loop
from tests.serving import serve


@pytest.fixture(scope="package")
def server():
    with serve() as running:
        yield running
        assert not running.events("request failed")
        assert "Traceback" not in running.log.read_text()


@pytest.fixture(scope="package")
def redis_url():
    (port,) = free_ports(1)
    with redis_server(port):
        yield f"redis://127.0.0.1:{port}"


@pytest.fixture(scope="package", params=["file", "redis"])
def streaming(request, tmp_path_factory):
    """Two workers, a new connection for each request, a key and an audit."""
    folder = tmp_path_factory.mktemp("streams")
    write_bundle(read_bundle(SHIPPED / "tanks"), folder / "models" / "tanks")
    options = [
        "--workers",
        2,
        "--models",
        write_loop(folder / "models"),
        "--audit",
        folder / "audit",
    ]
    options += ["--silent-seconds", 0.5]
    if request.param == "redis":
        options += ["--state", request.getfixturevalue("redis_url")]
    with serve(*options, env={"FIELDGATE_API_KEYS": "key"}) as server:
        server.http.headers["Connection"] = "close"
        server.audit = folder / "audit"
        yield server
        assert not server.events("request failed")


@pytest.fixture(scope="package")
def gate():
    return fieldgate.load("darcy", threads=1)


@pytest.fixture(scope="package")
def epinn():
    return fieldgate.load("poisson-1d", threads=1)


@pytest.fixture(scope="package")
def fields():
    """Clean fields, with a dead sensor in every fourth."""
    pressure = sample(24, np.random.default_rng(11)).pressure.astype(np.float32)
    pressure[3::4, 9, 20] = 0
    return pressure


@pytest.fixture(scope="package")
def clean(gate, fields):
    return next(field for field in fields if gate.classify(field).decision == "accepted")
