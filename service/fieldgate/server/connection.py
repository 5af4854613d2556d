"""uvicorn's HTTP connection, with the limits on headers, pipelining and time that it lacks.

Every answer of the application goes through uvicorn. This class writes only the refusal of a
request that never became whole, and then ends the connection.
"""

import asyncio
import math
import socket
import time
from collections import deque
from http import HTTPStatus
from typing import Any, ClassVar

import httptools
import orjson
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from fieldgate.engine.limits import KIB
from fieldgate.observe import metrics

MAX_HEADER_BYTES = 64 * KIB
MAX_PIPELINED = 64
IDLE_SECONDS = 75  # longer than the 60 s after which proxies close their side
PROBE_SECONDS = 0.05  # so that a quick answer comes before any probe
REFUSAL = (
    b"HTTP/1.1 %d %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\n"
    b"connection: close\r\n\r\n%b"
)


class Coalescing:
    """A transport that sends the head of a 200 with its first body, which saves a system call."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.expects_body = False  # true only for a POST, whose answer always has one
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._head:
            data, self._head = self._head + data, b""
        elif data.startswith(b"HTTP/1.1 200 ") and self.expects_body:
            self._head, self.expects_body = data, False
            return
        self._transport.write(data)


class Connection(HttpToolsProtocol):
    """It is also the `Client` that the application finds in `scope["state"]["client"]`."""

    read_seconds: ClassVar[float] = 30.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._output = Coalescing(transport)
        super().connection_made(self._output)  # type: ignore[arg-type]
        self.app_state = {**self.app_state, "client": self}
        self.refused_at = -math.inf
        self.began = self._answered = time.monotonic()
        self._read_deadline = self.began + self.read_seconds
        self._write_deadline = math.inf
        self._unparsed = 0  # bytes received since the parser last gave a request or some body
        self._owed: deque[RequestResponseCycle] = deque()  # requests that await their answer
        self._gone = self._half_closed = False
        self._watch()

    def is_present(self) -> bool:
        return not self._gone

    def is_draining(self) -> bool:
        return self.server_state.lame_duck

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._timer.cancel()
        self._abandon()
        # These point back here, and would keep a body alive until the next garbage collection.
        self.app_state = {}
        self.scope = self.cycle = None  # type: ignore[assignment]

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client may close its sending side and still wait for its answer."""
        waits = bool(self._owed) and not self._owed[0].more_body
        if waits and not self._half_closed:
            self._half_closed = True
            self.loop.call_later(PROBE_SECONDS, self._probe, True)
        return waits

    def data_received(self, data: bytes) -> None:
        if self._gone:
            return
        self._unparsed += len(data)
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self._refuse(400, "the request is not valid HTTP/1.1")
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        if self._unparsed > MAX_HEADER_BYTES:
            self._refuse_headers()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.began = time.monotonic()
        self._read_deadline = self.began + self.read_seconds

    def on_headers_complete(self) -> None:
        if self._unparsed > MAX_HEADER_BYTES and self._header_bytes() > MAX_HEADER_BYTES:
            self._refuse_headers()
        elif len(self._owed) > MAX_PIPELINED:
            self._refuse(429, f"more than {MAX_PIPELINED} requests are pipelined")
        elif not (self._gone or self.parser.should_upgrade()):
            self._unparsed = 0
            super().on_headers_complete()
            self._output.expects_body = not self._owed and self.scope["method"] == "POST"
            self._owed.append(self.cycle)

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        if not self._gone:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if not (self._gone or self.parser.should_upgrade()):
            super().on_message_complete()
            self._read_deadline = math.inf
            if self.flow.read_paused and not self.pipeline:  # or a client could leave unnoticed
                self.flow.resume_reading()

    def on_response_complete(self) -> None:
        self._answered = time.monotonic()
        self._owed.popleft()
        if self._half_closed and not self._owed:
            self.transport.close()
        elif self.pipeline or self.flow.read_paused:  # otherwise it would only set a timer
            super().on_response_complete()

    def timeout_keep_alive_handler(self) -> None:
        """`_watch` closes an idle connection, without a timer for each request."""

    def pause_writing(self) -> None:
        super().pause_writing()
        self._write_deadline = time.monotonic() + self.read_seconds

    def resume_writing(self) -> None:
        super().resume_writing()
        self._write_deadline = math.inf

    def shutdown(self) -> None:
        if self._gone:
            self.transport.close()
        else:
            super().shutdown()

    def _probe(self, first: bool) -> None:
        """A client that has left looks like one that half-closed, until it resets a write."""
        if not self._owed or self.transport.is_closing():
            return
        cycle = self._owed[0]
        if self.transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self.transport.abort()
            return
        if first and not cycle.response_started and cycle.scope["http_version"] == "1.1":
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")  # which every client must skip
        self.loop.call_later(PROBE_SECONDS, self._probe, False)

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2, and the parser would drop its body: parse it without."""
        kept = [b": ".join(header) for header in self.headers if header[0] != b"upgrade"]
        if len(kept) == len(self.headers):
            self._refuse(405, "this server is no proxy")
            return
        start = b"%b %b HTTP/1.1" % (self.parser.get_method(), self.url)
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"\r\n".join([start, *kept, b"", rest]))

    def _header_bytes(self) -> int:
        return len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers)

    def _watch(self) -> None:
        self._timer = self.loop.call_later(min(5, self.read_seconds / 4), self._watch)
        now = time.monotonic()
        idle = self._read_deadline == math.inf and not self._owed
        if now >= self._write_deadline or (idle and now >= self._answered + IDLE_SECONDS):
            self.transport.abort()
        elif now >= self._read_deadline:
            if self.scope is not None:
                self._refuse(408, f"the request did not arrive within {self.read_seconds:g} s")
            self.transport.abort()

    def _refuse_headers(self) -> None:
        self._refuse(431, f"the URL and headers exceed {MAX_HEADER_BYTES} bytes")

    def _refuse(self, status: int, message: str) -> None:
        """Refuse the request being read, silently if an answer could be taken for another's."""
        if self._gone or self.transport.is_closing():
            return
        answered = self.cycle and self.cycle.scope is self.scope and self.cycle.response_started
        if not answered and all(cycle.scope is self.scope for cycle in self._owed):
            metrics.HTTP_ERRORS.add(str(status))
            body, phrase = orjson.dumps({"error": message}), HTTPStatus(status).phrase.encode()
            self.transport.write(REFUSAL % (status, phrase, len(body), body))
        # Discard what is still coming: to close on unread data would destroy the refusal.
        self._abandon()
        self._read_deadline = min(self._read_deadline, time.monotonic() + self.read_seconds)
        self.transport.write_eof()
        self.flow.resume_reading()

    def _abandon(self) -> None:
        """uvicorn tells only the last of several pipelined requests."""
        self._gone = True
        self.pipeline.clear()
        while self._owed:
            cycle = self._owed.pop()
            cycle.disconnected = True
            cycle.message_event.set()
