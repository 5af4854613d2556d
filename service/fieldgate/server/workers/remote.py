"""Calling the methods of an object in another process, over a pipe."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from fieldgate.engine.limits import UnavailableError
from fieldgate.errors import FieldgateError


class ProcessGone(UnavailableError):
    """The other process has died, or does not answer."""


class Remote:
    def __init__(self, pipe: Connection, seconds: float | None = None) -> None:
        self._pipe = pipe
        self._seconds = seconds
        self._lock = threading.Lock()

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        with self._lock:
            try:
                self._pipe.send((method, arguments))
                if self._seconds and not self._pipe.poll(self._seconds):
                    raise TimeoutError
                result = self._pipe.recv()
            except (EOFError, OSError) as error:
                self._pipe.close()  # or a late result would be taken for the next call's
                raise ProcessGone("a process of this server has stopped; try again") from error
        if isinstance(result, FieldgateError):
            raise result
        return result


def answer_calls(
    target: object, pipe: Connection, at_end: Callable[[], None] | None = None
) -> None:
    """Answer a Remote on a thread, until its process ends."""

    def answer() -> None:
        with pipe, suppress(EOFError, OSError):
            while True:
                method, arguments = pipe.recv()
                try:
                    result = getattr(target, method)(*arguments)
                except Exception as error:
                    known = isinstance(error, FieldgateError)
                    result = error if known else FieldgateError(f"{method} failed: {error!r}")
                pipe.send(result)
        if at_end:
            at_end()

    threading.Thread(target=answer, name="remote calls", daemon=True).start()
