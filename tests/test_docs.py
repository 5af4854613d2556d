"""The manual's commands and examples, run in order against a real server."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from fieldgate_training.problems import darcy
from tests.serving import environment, serve

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")]
SET_UP = ("make", "pip", "git", "cd")  # test_install.py covers these
CLIENTS = ROOT / ".venv" / "clients" / "bin" / "python"


def run_page(page, folder, stack, port=None):
    """Everything that the page's blocks print."""
    (folder / "examples").symlink_to(ROOT / "examples")
    env = environment({"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"})
    printed = ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        commands = []
        if language == "toml" and block.startswith("# "):
            (folder / block.split()[1]).write_text(block)
        elif language == "python":
            python = CLIENTS if "tritonclient" in block else sys.executable
            commands = [shlex.join([str(python), "-c", block])]
        elif language == "sh":
            commands = block.splitlines()
        for command in commands:
            words = shlex.split(command, comments=True)
            if words[:2] in (["fieldgate", "serve"], ["make", "serve"]):
                port = stack.enter_context(serve(*words[2:])).port
            elif words and words[0] not in SET_UP:
                command = command.replace(":8000", f":{port}").replace(
                    "curl ", "curl --fail-with-body --noproxy '*' "
                )
                done = subprocess.run(command, shell=True, env=env, capture_output=True, text=True)
                assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
                printed += done.stdout
    return printed


@pytest.fixture
def stack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ExitStack() as servers:
        yield servers


def test_the_readme(tmp_path, stack):
    printed = run_page(ROOT / "README.md", tmp_path, stack)
    for decision in ("accepted", "physics violation", "model uncertainty"):
        assert f'"decision":"{decision}"' in printed


def test_from_your_data_to_a_served_gate(tmp_path, stack):
    printed = run_page(ROOT / "docs" / "your-own-data.md", tmp_path, stack)
    assert "satisfies the equation" in printed
    assert re.search(r'"decision":"physics violation".*row 4, col 13', printed)
    assert "false-alarm rate of 5%" in printed


@pytest.mark.skipif(not CLIENTS.exists(), reason="tritonclient is set up by `make test`")
def test_the_http_api(tmp_path, stack):
    fields = darcy.sample(3, np.random.default_rng(0)).pressure
    np.save("fields.npy", fields)
    np.savetxt("field.csv", fields[0], delimiter=",")
    port = stack.enter_context(serve()).port
    printed = run_page(ROOT / "docs" / "http-api.md", tmp_path, stack, port)
    assert all(part in printed for part in ('"results"', '"sigma_p"', "b'accepted'"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
