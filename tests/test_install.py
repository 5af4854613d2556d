"""Installed as a user installs it: outside the checkout, in a new environment, without torch."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.serving import serve

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_wheel(pip, folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    run(*pip, next(folder.glob("*.whl")))


def from_git(pip, folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    run(*pip, f"git+{ROOT.as_uri()}")


@pytest.mark.parametrize("install", [from_wheel, from_git])
def test_classify_and_serve_work_without_torch(install, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    python, fieldgate = (str(tmp_path / "env" / "bin" / name) for name in ("python", "fieldgate"))
    pip = [sys.executable, "-m", "pip", "--python", python]
    install([*pip, "install", "--no-compile", "--constraint", ROOT / "requirements.lock"], tmp_path)
    packages = {package["name"] for package in json.loads(run(*pip, "list", "--format=json"))}
    assert "fieldgate" in packages
    assert not packages & {"torch", "scipy"}

    field = Path(shutil.copy(ROOT / "examples" / "accepted.json", tmp_path))
    verdict = json.loads(run(fieldgate, "classify", "darcy", field, "--json"))
    assert verdict["decision"] == "accepted"
    with serve(command=[fieldgate]) as server:
        url = f"{server.url}/v1/models/darcy/classify"
        assert json.loads(run("curl", "--noproxy", "*", "-d", f"@{field}", url)) == verdict
        assert server.http.get("/docs").is_success

    for arguments, extra in [
        (["train", "p.toml", "--out", "o"], "train"),
        (["classify", "darcy", "a.h5"], "formats"),
    ]:
        Path("a.h5").write_bytes(b"\x89HDF")
        refused = subprocess.run([fieldgate, *arguments], capture_output=True, text=True)
        assert refused.returncode == 2
        assert f"the {extra} extra" in refused.stderr
    shutil.rmtree("env")
