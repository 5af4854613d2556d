"""One process that serves: the only one, or one of a supervisor's."""

import gc
import os
import signal
import socket
import sys
import threading
from functools import partial
from multiprocessing.connection import Connection as Pipe
from pathlib import Path
from typing import Any, NamedTuple

import uvicorn
from fastapi import FastAPI

from fieldgate.bundle import Bundle
from fieldgate.engine.limits import MIB
from fieldgate.engine.models import Models
from fieldgate.manifest import Manifest
from fieldgate.observe import instruments, logs
from fieldgate.server.app import assemble
from fieldgate.server.connection import Connection
from fieldgate.server.settings import Settings
from fieldgate.server.workers.remote import Remote, answer_calls
from fieldgate.server.workers.shared import Shared

BACKLOG = 4096
IDLE_SECONDS = 75  # longer than the 60 s after which proxies close their side
GRACE_SECONDS = 20  # for accepted requests, after the drain
SWITCH_SECONDS = 0.001  # that a thread which wants the GIL waits for a busy one
COLLECTION_OBJECTS = 20_000  # between two garbage collections; requests leave hardly any cycles
# Having freed a block this large, glibc keeps twice as much for reuse. Otherwise each batch would
# hand its memory back, and fault it in again.
FREED_BLOCK_BYTES = 4 * MIB


class Pipes(NamedTuple):
    """One for each kind of call, so that a slow call holds up no other kind."""

    models: Pipe  # the supervisor calls on these two
    reports: Pipe
    metrics: Pipe  # and the worker on this one


def serve(app: FastAPI, settings: Settings, listener: socket.socket) -> None:
    protocol: Any = partial(Connection, settings.read_seconds)
    config = uvicorn.Config(
        app,
        http=protocol,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=BACKLOG,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_lame_duck=settings.drain_seconds,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    app.state.is_draining = lambda: server.should_exit
    _tune_interpreter()
    server.run([listener])


class Worker:
    """What a supervisor may ask. The worker takes no request until it is told to `begin`."""

    def __init__(self, settings: Settings, shared: Shared) -> None:
        self._settings = settings
        self._shared = shared
        self._models = Models(settings.device, settings.model_threads)
        self.app: FastAPI | None = None
        self.has_begun = threading.Event()

    def prepare(self, bundle: Bundle[Manifest]) -> None:
        self._models.prepare(bundle)

    def publish(self, versions: dict[str, str]) -> None:
        self._models.publish(versions)

    def begin(self) -> None:
        self.app = assemble(self._settings, self._models, self._shared)
        self.has_begun.set()

    def report(self) -> tuple[bool, instruments.Snapshot]:
        return self.app is None or self.app.state.engine.healthy, instruments.snapshot()


def work(
    settings: Settings,
    listener: socket.socket,
    pipes: Pipes,
    common: tuple[float, Path | None, Path | None],
) -> None:
    """A supervised process's whole life."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    logs.configure()
    supervisor = Remote(pipes.metrics)
    worker = Worker(settings, Shared(*common, supervisor.measure, supervisor.recent))
    answer_calls(worker, pipes.reports)
    # The pipe closes when the supervisor ends, even by SIGKILL.
    answer_calls(worker, pipes.models, at_end=lambda: os.kill(os.getpid(), signal.SIGTERM))
    worker.has_begun.wait()
    assert worker.app
    serve(worker.app, settings, listener)


def _tune_interpreter() -> None:
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.freeze()  # a full collection of what start-up made would be a pause for every request
    gc.set_threshold(COLLECTION_OBJECTS)
    bytes(FREED_BLOCK_BYTES)
