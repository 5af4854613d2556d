"""Starting the server: its sockets, and one process or several."""

import signal
import socket
import sys
from contextlib import ExitStack
from typing import Any

from fieldgate.errors import InputError
from fieldgate.observe import logs
from fieldgate.server.access import check_exposure
from fieldgate.server.app import create_app
from fieldgate.server.settings import Settings
from fieldgate.server.workers.supervisor import Supervisor
from fieldgate.server.workers.worker import BACKLOG, serve


def run(settings: Settings) -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit(0))
    logs.configure()
    with ExitStack() as stack:
        listeners = list(map(stack.enter_context, listen(settings)))
        if settings.workers == 1:
            app = create_app(settings, settings.port)
            manifests = app.state.engine.models.manifests()
            _announce(settings, listeners[0], {each.name: each.version for each in manifests})
            serve(app, settings, listeners[0])
        else:
            supervisor = stack.enter_context(Supervisor(settings, listeners))
            _announce(settings, listeners[0], supervisor.start())
            supervisor.supervise()


def listen(settings: Settings) -> list[socket.socket]:
    """A socket for each worker. On one, whichever woke first would keep a burst of connections."""
    try:
        found = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0])  # IPv4 first
        check_exposure(str(address[0]), settings)
        # The first refuses to share until it listens, so a second server cannot join this one.
        first = _listening(family, address, shared=False)
        if settings.workers == 1 or sys.platform != "linux":
            return [first] * settings.workers
        first.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        others = range(1, settings.workers)
        return [first, *(_listening(family, first.getsockname(), shared=True) for _ in others)]
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {settings.host}:{settings.port}: {error}") from error


def _listening(family: socket.AddressFamily, address: Any, shared: bool) -> socket.socket:
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    if shared:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    listener.bind(address)
    listener.listen(BACKLOG)
    return listener


def _announce(settings: Settings, listener: socket.socket, versions: dict[str, str]) -> None:
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    message = f"serving {', '.join(versions)} at {url}"
    logs.info("listening", message, port=port, models=versions, threads=settings.model_threads)
