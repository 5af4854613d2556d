"""The compose files as Docker Compose resolves them. Nothing here needs an engine."""

import json
import re
import stat
import sys
from pathlib import Path

import pytest

from tests.deploy.programs import ROOT, run


def read_secrets(checkout):
    return {file.name: file.read_text() for file in (checkout / "deploy" / "secrets").iterdir()}


def test_secrets_are_private_distinct_and_kept(checkout):
    folder, first = checkout / "deploy" / "secrets", read_secrets(checkout)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert len(set(first.values())) == 5
    assert min(map(len, first.values())) >= 32

    (folder / "api-key").unlink()
    run("make", "secrets", f"PYTHON={sys.executable}", cwd=checkout)
    second = read_secrets(checkout)
    assert {name for name in first if first[name] != second[name]} == {"api-key", "fieldgate.env"}
    assert second["api-key"] in second["fieldgate.env"]


@pytest.mark.parametrize(("flags", "target"), [([], "cpu"), (["GPU=1", "DEMO=1"], "gpu")])
def test_what_make_up_would_start(checkout, flags, target):
    recipe = run("make", "--dry-run", "up", *flags, cwd=checkout).replace("\\\n", "")
    options = re.search(r"docker compose (.*) up ", recipe)[1].split()
    config = json.loads(run("docker-compose", *options, "config", "--format=json", cwd=checkout))
    services = config["services"]

    assert services.keys() == {"fieldgate", "prometheus", "grafana", *["demo"] * bool(flags)}
    assert services["fieldgate"]["build"]["target"] == target
    assert ("deploy" in services["fieldgate"]) == (target == "gpu")
    keys = services["fieldgate"]["environment"]["FIELDGATE_API_KEYS"].split(",")
    assert read_secrets(checkout)["scrape-key"] in keys
    (state,) = (each for each in services["fieldgate"]["volumes"] if each["type"] == "volume")
    assert (ROOT / "Dockerfile").read_text().count(f"XDG_STATE_HOME={state['target']}\n") == 2
    assert all(Path(secret["file"]).is_file() for secret in config["secrets"].values())
    for service in services.values():
        assert service["read_only"]
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        binds = [volume for volume in service.get("volumes", []) if volume["type"] == "bind"]
        assert all(Path(bind["source"]).is_dir() and bind["read_only"] for bind in binds)
        if "build" in service:
            assert f" AS {service['build']['target']}\n" in (ROOT / "Dockerfile").read_text()
        else:
            assert re.search(r":v?\d+\.\d+\.\d+$", service["image"])
