"""A real `fieldgate serve` process on a free loopback port, for any test or benchmark."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

FIELDGATE = [str(Path(sys.executable).with_name("fieldgate"))]
STATE_FOLDERS = tempfile.TemporaryDirectory(prefix="fieldgate-state-")


def wait_for(condition, seconds=30):
    """The first true value of a condition."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.02)
    return value


@dataclass
class Server:
    process: subprocess.Popen
    url: str
    http: httpx.Client  # sends the first of the server's keys, if it has any
    log: Path

    @property
    def port(self):
        return httpx.URL(self.url).port

    def events(self, event):
        """The log's records of one event."""
        return logged(self.log, event)

    def metric(self, name, **labels):
        """The sum of the samples that have this name and these labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


def logged(log, event):
    lines = log.read_text().split("\n")[:-1]
    records = [json.loads(line) for line in lines if line.startswith("{")]
    return [record for record in records if record["event"] == event]


def environment(env=None):
    """This process's variables, less any that would configure the server by accident.

    Its state folder is a new one, so that no test reads or writes the user's own.
    """
    kept = {name: value for name, value in os.environ.items() if not name.startswith("FIELDGATE_")}
    return kept | {"XDG_STATE_HOME": tempfile.mkdtemp(dir=STATE_FOLDERS.name)} | (env or {})


@contextmanager
def serve(*options, env=None, command=FIELDGATE):
    """Yield a ready server, as in `with serve("--audit", folder) as server`, and then stop it."""
    env = environment(env)
    keys = env.get("FIELDGATE_API_KEYS", "").replace(",", " ").split()
    headers = {"Authorization": f"Bearer {keys[0]}"} if keys else {}
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "server.log"
        with log.open("wb") as output:
            arguments = [*command, "serve", "--port", "0", *map(str, options)]
            process = subprocess.Popen(arguments, env=env, stdout=output, stderr=output)

        def while_alive(condition):
            assert process.poll() is None, f"the server exited:\n{log.read_text()}"
            with suppress(httpx.ConnectError):
                return condition()

        try:
            (announced,) = wait_for(lambda: while_alive(lambda: logged(log, "listening")), 60)
            url = f"http://127.0.0.1:{announced['port']}"
            with httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as http:
                wait_for(lambda: while_alive(lambda: http.get("/v2/health/ready").is_success), 60)
                yield Server(process, url, http, log)
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()


def refusal(*options, env=None):
    """The one line with which the server refuses to start."""
    command = [*FIELDGATE, "serve", "--port", "0", *map(str, options)]
    result = subprocess.run(
        command, env=environment(env), capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 2 and result.stderr.count("\n") == 1, result.stderr
    return result.stderr
