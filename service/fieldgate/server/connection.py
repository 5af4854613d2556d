"""uvicorn's HTTP connection, with the limits on headers and on time that it lacks."""

import asyncio
import math
import time
from collections.abc import Sequence
from typing import Any, ClassVar

import httptools
import orjson
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from fieldgate.engine.limits import MAX_HEADER_BYTES, MAX_PIPELINED
from fieldgate.observe import metrics

Headers = Sequence[tuple[bytes, bytes]]

JSON = [(b"content-type", b"application/json")]
CLOSE = (b"connection", b"close")
IDLE_SECONDS = 75  # longer than the 60 s after which proxies close their side


class Connection(HttpToolsProtocol):
    """The application finds it in `scope["state"]["connection"]`."""

    read_seconds: ClassVar[float] = 30.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {**self.app_state, "connection": self}
        self.gone = False  # nothing more will be read or answered
        self.refused_at = -math.inf
        self.began = self._answered = time.monotonic()
        self._read_deadline = self.began + self.read_seconds
        self._write_deadline = math.inf
        self._unparsed = 0  # bytes received since the parser last gave a request or some body
        self._serving: RequestResponseCycle | None = None  # `cycle` may be a pipelined one
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._timer.cancel()
        self._abandon()
        # These point back here, and would keep a body alive until the next garbage collection.
        self.app_state = {}
        self.scope = self.cycle = self._serving = None  # type: ignore[assignment]

    def answer(self, status: int, headers: Headers, body: bytes) -> None:
        """Answer the request being served in one write, where ASGI would take two."""
        cycle = self._serving
        if self.gone or cycle is None:
            return
        # A client that was never told to send its body may or may not send it.
        keep_alive = cycle.keep_alive and not cycle.waiting_for_100_continue
        if cycle.scope["method"] == "HEAD":
            body = b""
        self._write(status, headers if keep_alive else [*headers, CLOSE], body)
        cycle.response_started = cycle.response_complete = True
        cycle.body.clear()
        if keep_alive:
            self.on_response_complete()
        elif cycle.more_body:
            self._hang_up()
        else:
            self.transport.close()

    @property
    def is_receiving(self) -> bool:
        return self._serving is not None and self._serving.more_body

    def rest(self, seconds: float) -> None:
        """Read nothing for a while."""
        if not self.transport.is_closing():
            self.flow.pause_reading()
            self.loop.call_later(seconds, self._resume)

    def data_received(self, data: bytes) -> None:
        if self.gone:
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
        elif len(self.pipeline) >= MAX_PIPELINED:
            self._refuse(429, f"more than {MAX_PIPELINED} requests are pipelined")
        elif not self.gone:
            self._unparsed = 0
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        if not self.gone:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.gone:
            super().on_message_complete()
            self._read_deadline = math.inf
            if self.flow.read_paused:  # or a client that leaves would go unnoticed
                self._resume()

    def on_response_complete(self) -> None:
        self._answered = time.monotonic()
        if self.pipeline or self.flow.read_paused:
            super().on_response_complete()
            self._unset_keepalive_if_required()  # _watch does that, without a timer a request

    def pause_writing(self) -> None:
        super().pause_writing()
        self._write_deadline = time.monotonic() + self.read_seconds

    def resume_writing(self) -> None:
        super().resume_writing()
        self._write_deadline = math.inf

    def shutdown(self) -> None:
        if self.gone:
            self.transport.close()
        else:
            super().shutdown()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._serving = cycle
        super()._start_asgi_task(cycle, app)

    def _should_upgrade(self) -> bool:
        return True  # uvicorn then leaves a request that asks for it to _decline_upgrade

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2, and the parser would drop its body: parse it without."""
        kept = [b": ".join(header) for header in self.headers if header[0] != b"upgrade"]
        if len(kept) == len(self.headers):
            self._refuse(405, "this server is no proxy")
            return
        start = b"%b %b HTTP/1.1" % (self.parser.get_method(), self.url)
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"\r\n".join([start, *kept, b"", rest]))

    def _write(self, status: int, headers: Headers, body: bytes) -> None:
        lines = b"\r\n".join(map(b": ".join, [*self.server_state.default_headers, *headers]))
        self.transport.write(b"%b%b\r\n\r\n%b" % (STATUS_LINE[status], lines, body))

    def _resume(self) -> None:
        if not self.pipeline and not self.transport.is_closing():
            self.flow.resume_reading()

    def _header_bytes(self) -> int:
        return len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers)

    def _watch(self) -> None:
        self._timer = self.loop.call_later(min(5, self.read_seconds / 4), self._watch)
        now = time.monotonic()
        waiting = self._read_deadline == math.inf and not self._owes_answer()
        if now >= self._write_deadline or (waiting and now >= self._answered + IDLE_SECONDS):
            self.transport.abort()
        elif now >= self._read_deadline:
            if self.scope is not None:
                self._refuse(408, f"the request did not arrive within {self.read_seconds:g} s")
            self.transport.abort()

    def _owes_answer(self) -> bool:
        return self._serving is not None and not self._serving.response_complete

    def _refuse_headers(self) -> None:
        self._refuse(431, f"the URL and headers exceed {MAX_HEADER_BYTES} bytes")

    def _refuse(self, status: int, message: str) -> None:
        """Refuse the request being read, silently if an answer could be taken for another's."""
        if self.gone or self.transport.is_closing():
            return
        serving = self._serving
        is_being_served = serving is not None and serving.scope is self.scope
        if not (serving and serving.response_started if is_being_served else self._owes_answer()):
            metrics.HTTP_ERRORS.labels(status).inc()
            body = orjson.dumps({"error": message})
            self._write(status, [*JSON, (b"content-length", b"%d" % len(body)), CLOSE], body)
        self._hang_up()

    def _hang_up(self) -> None:
        """Discard what is still coming: to close on unread data would destroy the answer."""
        self._abandon()
        self._read_deadline = min(self._read_deadline, time.monotonic() + self.read_seconds)
        self.transport.write_eof()
        self._resume()

    def _abandon(self) -> None:
        self.gone = True
        self.pipeline.clear()
        if self._serving is not None:
            self._serving.disconnected = True
            self._serving.message_event.set()
