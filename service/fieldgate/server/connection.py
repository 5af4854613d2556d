"""uvicorn's HTTP connection, with the limits on headers and on time that it lacks."""

import asyncio
import math
import time
from typing import Any, ClassVar

import orjson
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from fieldgate.server import metrics
from fieldgate.server.limits import MAX_HEADER_BYTES, MAX_PIPELINED

IDLE_SECONDS = 75  # longer than the 60 s after which proxies close their side
REST_SECONDS = 0.05


class Connection(HttpToolsProtocol):
    """The application finds it in `scope["state"]["connection"]`."""

    read_seconds: ClassVar[float] = 30.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {**self.app_state, "connection": self}
        self.began = self._active = time.monotonic()
        self._read_deadline = self.began + self.read_seconds
        self._write_deadline = math.inf
        self._unparsed = 0  # bytes received since the parser last produced a request or a body
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._timer.cancel()
        # These point back here, and would keep a body alive until the next garbage collection.
        self.app_state = {}
        self.pipeline.clear()
        self.scope = self.cycle = None  # type: ignore[assignment]

    def rest(self) -> None:
        """Stop reading for a moment, so that a client which retries at once costs little."""
        self.flow.pause_reading()
        self.loop.call_later(REST_SECONDS, self._resume)

    def data_received(self, data: bytes) -> None:
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > MAX_HEADER_BYTES:
            self._refuse_headers()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.began = time.monotonic()
        self._read_deadline = self.began + self.read_seconds

    def on_headers_complete(self) -> None:
        if self.transport.is_closing():
            return
        if self._unparsed > MAX_HEADER_BYTES and self._header_bytes() > MAX_HEADER_BYTES:
            self._refuse_headers()
        elif len(self.pipeline) >= MAX_PIPELINED:
            self._refuse(429, f"more than {MAX_PIPELINED} requests are pipelined")
        else:
            self._unparsed = 0
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        if not self.transport.is_closing():
            super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.transport.is_closing():
            super().on_message_complete()
            self._read_deadline = math.inf
            if self.flow.read_paused:  # or a client that leaves would go unnoticed
                self._resume()

    def on_response_complete(self) -> None:
        self._active = time.monotonic()
        if self.pipeline or self.flow.read_paused:
            super().on_response_complete()
            self._unset_keepalive_if_required()  # _watch does that without a timer a request

    def pause_writing(self) -> None:
        super().pause_writing()
        self._write_deadline = time.monotonic() + self.read_seconds

    def resume_writing(self) -> None:
        super().resume_writing()
        self._write_deadline = math.inf

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "the request is not valid HTTP/1.1")

    def _resume(self) -> None:
        if not self.pipeline and not self.transport.is_closing():
            self.flow.resume_reading()

    def _header_bytes(self) -> int:
        return len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers)

    def _watch(self) -> None:
        now = time.monotonic()
        answered = self.cycle is None or self.cycle.response_complete
        idle = answered and self._read_deadline == math.inf
        if now >= self._write_deadline:
            self.transport.abort()
        elif now >= self._read_deadline and self.scope is not None:
            self._refuse(408, f"the request did not arrive within {self.read_seconds:g} s")
        elif now >= self._read_deadline or (idle and now >= self._active + IDLE_SECONDS):
            self.transport.close()
        self._timer = self.loop.call_later(min(5, self.read_seconds / 4), self._watch)

    def _refuse_headers(self) -> None:
        self._refuse(431, f"the URL and headers exceed {MAX_HEADER_BYTES} bytes")

    def _refuse(self, status: int, message: str) -> None:
        if self.transport.is_closing():
            return
        if self._may_answer():
            metrics.HTTP_ERRORS.labels(status).inc()
            body = orjson.dumps({"error": message})
            head = b"content-type: application/json\r\nconnection: close\r\ncontent-length: %d"
            self.transport.write(STATUS_LINE[status] + head % len(body) + b"\r\n\r\n" + body)
        if self.cycle is not None:
            self.cycle.disconnected = True
        self.transport.close()

    def _may_answer(self) -> bool:
        """False where an answer would be taken for that of another request."""
        cycle: Any = self.cycle
        if cycle is None:
            return True
        if cycle.scope is self.scope:
            return not cycle.response_started and not self.pipeline
        return bool(cycle.response_complete)
