"""Starting the server: the socket, the models, and one process or several."""

import gc
import logging.config
import os
import signal
import socket
import sys
import tempfile
from functools import partial

import uvicorn
from uvicorn.supervisors import Multiprocess

from fieldgate.engine.limits import MIB
from fieldgate.engine.repository import Repository
from fieldgate.observe import logs, metrics
from fieldgate.runtime import usable_cpus
from fieldgate.server.app import App
from fieldgate.server.connection import IDLE_SECONDS, Connection
from fieldgate.server.listening import bind, for_workers
from fieldgate.server.settings import Settings

BACKLOG = 4096
MOST_THREADS = 4  # by default; past that the GIL is the limit, and workers are the remedy
GRACE_SECONDS = 20  # for accepted requests, after the drain


def run(settings: Settings) -> None:
    # uvicorn shuts down and then raises the signal again, for this to end the process cleanly.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit(0))
    logging.config.dictConfig(logs.CONFIG)
    with bind(settings) as listener:
        repository = _repository(settings)
        repository.load_all()
        if settings.audit:
            settings.audit.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=settings.audit).close()  # an OSError, if none can be made
        if settings.workers == 1:
            listener.listen(BACKLOG)
            _announce(listener, repository)
            uvicorn.Server(_config(settings, repository)).run([listener])
            return
        _announce(listener, repository)
        del repository  # each worker loads its own
        with tempfile.TemporaryDirectory(prefix="fieldgate-metrics-") as folder:
            os.environ[metrics.SHARED_FOLDER] = folder
            Multiprocess(_config(settings, None), [for_workers(listener)]).run()


def _repository(settings: Settings) -> Repository:
    # The event loop is as busy as the model is, so it keeps one of a worker's cores.
    spare = usable_cpus() // settings.workers - 1
    threads = settings.threads or max(1, min(spare, MOST_THREADS))
    return Repository(settings.models, settings.device, threads)


def _announce(listener: socket.socket, repository: Repository) -> None:
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    versions = {name: model.manifest.version for name, model in repository.models.items()}
    message = f"serving {', '.join(versions)} at {url}"
    logs.info("listening", message, port=port, models=versions, threads=repository.threads)


def _worker(settings: Settings, repository: Repository | None) -> App:
    if repository is None:  # it may replace a dead worker, so one broken bundle must not stop it
        repository = _repository(settings)
        repository.refresh(starting=True)
    logging.captureWarnings(True)
    Connection.read_seconds = settings.read_seconds
    app = App(settings, repository)
    _tune_interpreter()
    return app


def _tune_interpreter() -> None:
    sys.setswitchinterval(0.001)  # a thread that wants the GIL waits this long for a busy one
    gc.freeze()  # a full collection of what start-up made would be a pause for every request
    gc.set_threshold(20_000)  # requests leave hardly any cycles
    # Having freed a block this large, glibc keeps twice as much for reuse. Otherwise each batch
    # would hand its memory back, and fault it in again.
    bytes(4 * MIB)


def _config(settings: Settings, repository: Repository | None) -> uvicorn.Config:
    return uvicorn.Config(
        partial(_worker, settings, repository),
        factory=True,
        http=Connection,
        ws="none",
        lifespan="on",
        interface="asgi3",
        workers=settings.workers,
        log_config=logs.CONFIG,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=BACKLOG,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_lame_duck=settings.drain_seconds,
        timeout_graceful_shutdown=GRACE_SECONDS,
        timeout_worker_healthcheck=30,
    )
