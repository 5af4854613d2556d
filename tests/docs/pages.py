"""The manual's pages, and a reader who types in what they show."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.serving import environment, serve

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    page for each in ("*", "docs/*", "benchmarks/**/*") for page in ROOT.glob(f"{each}.md")
)
CLIENTS = ROOT / ".venv" / "clients" / "bin" / "python"
SET_UP = ("make", "pip", ".")  # CI and test_install.py run these
KEY = "a-key-for-the-manual"


def blocks(page):
    """The language and text of each fenced block."""
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(block):
    return [line for line in block.replace("\\\n", " ").splitlines() if line.split("#")[0].strip()]


def write_file(block, folder):
    """A block that starts with a comment is the file that the comment names."""
    if block.startswith("# "):
        path = folder / block.split()[1]
        path.parent.mkdir(exist_ok=True)
        path.write_text(block)


class Reader(ExitStack):
    """Works in the current folder. Its servers take a free port, on loopback."""

    port = None

    def serve(self, *options, env=None):
        self.port = self.enter_context(serve(*options, env=env)).port

    def follow(self, page):
        """Everything that the page's blocks print."""
        Path("examples").symlink_to(ROOT / "examples")
        printed = ""
        for language, block in blocks(page):
            if language == "toml":
                write_file(block, Path())
            elif language == "python":
                python = CLIENTS if "tritonclient" in block else sys.executable
                printed += self._run(shlex.join([str(python), "-c", block]))
            elif language == "sh":
                printed += "".join(map(self._type, commands(block)))
        return printed

    def _type(self, command):
        command = command.replace("$KEY", KEY).replace("0.0.0.0", "127.0.0.1")
        if serving := re.match(r"((?:\w+=\S+ )*)(?:fieldgate|make) serve([^#]*)", command):
            env = dict(pair.split("=") for pair in serving[1].split())
            self.serve(*serving[2].split(), env=env)
            return ""
        return "" if command.split()[0] in SET_UP else self._run(command)

    def _run(self, command):
        command = command.replace(":8000", f":{self.port}")
        command = command.replace("curl ", "curl --fail-with-body --noproxy '*' ")
        env = environment(
            {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        )
        done = subprocess.run(command, shell=True, env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
        return done.stdout
