"""Real programs for the deployment's tests, on free loopback ports."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.serving import wait_for

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def program(name):
    found = shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    return found or pytest.skip(f"{name} is not installed; .ci/run installs it")


def run(name, *arguments, **options):
    """The output of a program that must succeed."""
    command = [program(name), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def replaced(text, changes):
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, str(new))
    return text


@contextmanager
def running(command, log, ready_url, **request):
    """Yield once the URL answers 200, and then stop the program."""
    with log.open("wb") as output:
        command = [program(command[0]), *map(str, command[1:])]
        process = subprocess.Popen(command, stdout=output, stderr=output)

    def ready():
        assert process.poll() is None, log.read_text()[-3000:]
        try:
            return httpx.get(ready_url, trust_env=False, verify=False, **request).is_success
        except httpx.TransportError:
            return False

    try:
        wait_for(ready, 120)
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def listening(port, *command):
    """Yield a program's process once it listens on the port, and then stop it."""
    arguments = [program(command[0]), *map(str, command[1:])]
    with subprocess.Popen(
        arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            wait_for(lambda: listens(port) or process.poll() is not None)
            assert process.poll() is None, f"{command[0]} did not start"
            yield process
        finally:
            process.kill()


def redis_server(port):
    unsaved = "--save", "", "--repl-diskless-load", "swapdb"
    return listening(port, "redis-server", "--bind", "127.0.0.1", "--port", port, *unsaved)
