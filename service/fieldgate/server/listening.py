"""The server's socket, and how workers share its port."""

import socket
import sys
from typing import Any

from fieldgate.errors import InputError
from fieldgate.server.access import check_exposure
from fieldgate.server.settings import Settings


def bind(settings: Settings) -> socket.socket:
    try:
        found = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0])  # IPv4 first
        check_exposure(str(address[0]), settings)
        return _bound(family, address, shared=False)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {settings.host}:{settings.port}: {error}") from error


def for_workers(bound: socket.socket) -> Any:
    """On one socket, whichever worker woke first would take, and keep, a burst of connections."""
    return _SocketEach(bound) if sys.platform == "linux" else bound


class _SocketEach:
    """Arrives in a worker as a socket of its own. Linux spreads connections over those."""

    def __init__(self, bound: socket.socket) -> None:
        self._bound = bound

    def __reduce__(self) -> tuple[Any, ...]:
        return _bound, (self._bound.family, self._bound.getsockname(), True)


def _bound(family: socket.AddressFamily, address: Any, shared: bool) -> socket.socket:
    bound = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    if shared:
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    bound.bind(address)
    return bound
