"""uvicorn's HTTP protocol, with the limits that no application can keep: on the time and size of
the headers, on pipelining, and on a client that stops reading.
"""

import asyncio
import re
from http import HTTPStatus
from typing import Any

import orjson
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from fieldgate.observe import metrics
from fieldgate.server.call import ARRIVED, LONG_HEADERS, MAX_HEADER_BYTES, TRANSPORT

MOST_PIPELINED = 64  # past which a connection is not read on
RESUMING_SECONDS = 0.01
HALF_CLOSED_SECONDS = 0.25  # for which a client that has closed its sending side is answered
# Java's client offers HTTP/2, and httptools drops the body of a request that offers an upgrade.
HTTP2_OFFER = re.compile(rb"(?i)\A((?:[^\r]+\r\n)+?)upgrade: *h2c\r\n")
REFUSAL = (
    b"HTTP/1.1 %d %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\n"
    b"connection: close\r\n\r\n%b"
)


class Connection(HttpToolsProtocol):
    """The parser calls the methods whose names begin with `on_`."""

    def __init__(self, read_seconds: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._read_seconds = read_seconds
        self._arriving: str | None = None  # "headers" or "body"
        self._unparsed = 0  # bytes since the parser last gave headers or some body
        self._owed = 0  # answers
        self._is_refused = False
        self._reading: asyncio.TimerHandle | None = None
        self._writing: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._reading = self.loop.call_later(self._read_seconds, self._time_out)

    def data_received(self, data: Any) -> None:
        if self._is_refused:  # it is discarded: to close on unread data would destroy the refusal
            return
        if self._owed > MOST_PIPELINED:
            self.transport.pause_reading()
            self.loop.call_later(RESUMING_SECONDS, self._resume, data)
            return
        if self._arriving is None and HTTP2_OFFER.match(data):
            data = HTTP2_OFFER.sub(rb"\1", data)
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > MAX_HEADER_BYTES:
            self._refuse(431, LONG_HEADERS)
        if (self._arriving or not self._owed) and not self._reading:
            # The application times a body out, with an answer. This comes after that.
            seconds = self._read_seconds + (self._arriving == "body")
            self._reading = self.loop.call_later(seconds, self._time_out)

    def eof_received(self) -> Any:
        self.shutdown()
        self.loop.call_later(HALF_CLOSED_SECONDS, self.transport.close)
        return self._arriving is None

    def pause_writing(self) -> None:
        super().pause_writing()
        self._writing = self.loop.call_later(self._read_seconds, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._writing:
            self._writing.cancel()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        for timer in filter(None, (self._reading, self._writing)):
            timer.cancel()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._arriving = "headers"

    def on_headers_complete(self) -> None:
        self.scope["headers"] = list(self.scope["headers"])  # or trailers would be added to them
        self.scope["extensions"] = {TRANSPORT: {"transport": self.transport}}
        super().on_headers_complete()
        self._owed += 1
        self._advance("body")

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._unparsed = 0

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self.scope["extensions"][ARRIVED] = {}
        self._advance(None)

    def on_response_complete(self) -> None:
        self._owed -= 1
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "the request is not valid HTTP/1.1, or lacks a Host header")

    def _advance(self, arriving: str | None) -> None:
        self._arriving = arriving
        self._unparsed = 0
        if self._reading:
            self._reading.cancel()
            self._reading = None

    def _resume(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.resume_reading()
            self.data_received(data)

    def _time_out(self) -> None:
        if self._arriving == "headers":
            self._refuse(408, f"the headers did not arrive within {self._read_seconds:g} s")
        self.transport.close()

    def _refuse(self, status: int, message: str) -> None:
        """Where an earlier request is owed an answer, that is the connection's last."""
        if self._is_refused:
            return
        self._is_refused = True
        metrics.HTTP_ERRORS.add(str(status))
        if self._owed and self._arriving != "body":
            self.shutdown()
            return
        if self._owed == (self._arriving == "body"):
            body = orjson.dumps({"error": message})
            phrase = HTTPStatus(status).phrase.encode()
            self.transport.write(REFUSAL % (status, phrase, len(body), body))
        if self._arriving == "body":
            self.transport.close()
        else:
            self.transport.write_eof()
