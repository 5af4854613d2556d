"""One HTTP request: its head, and its body within the limits on size, time and memory."""

import asyncio
import itertools
import re
import secrets
import zlib
from contextlib import nullcontext
from typing import Annotated
from urllib.parse import unquote_to_bytes

from fastapi import Depends, Request
from starlette.types import Message, Receive, Scope, Send

from fieldgate.engine.context import Context
from fieldgate.engine.engine import Engine
from fieldgate.engine.limits import KIB, MAX_BODY_BYTES, MAX_TAG_LENGTH, MIB, Unwanted
from fieldgate.engine.memory import Allocation
from fieldgate.errors import FieldgateError, InputError, TooLargeError
from fieldgate.server.bodies import STEP_BYTES, Parser

MAX_HEADER_BYTES = 64 * KIB
LONG_HEADERS = f"the URL and headers exceed {MAX_HEADER_BYTES} bytes"
TRANSPORT = "fieldgate.transport"  # the ASGI extension by which a connection can be paused
ARRIVED = "fieldgate.arrived"  # and one that says that the whole body is at hand
UNRESERVED_BYTES = 32 * KIB  # of a body that comes in one piece
RESERVATION_SECONDS = 1
GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
MAX_GZIP_MEMBERS = 10_000

_is_request_id = re.compile(rb"[!-~]([ -~]{0,%d}[!-~])?" % (MAX_TAG_LENGTH - 2)).fullmatch
_new_ids = map(f"{secrets.token_hex(6)}-%x".__mod__, itertools.count())


class HttpError(FieldgateError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Call:
    def __init__(
        self,
        scope: Scope,
        receive: Receive,
        send: Send,
        engine: Engine,
        parser: Parser,
        read_seconds: float,
    ) -> None:
        self.engine = engine
        self.parser = parser
        self.headers = dict(scope["headers"])
        self.declared_size = int(self.headers.get(b"content-length", 0))
        self.context = Context(engine.memory, next(_new_ids), size=self.declared_size)
        self.model: str | None = None  # where the call runs one
        self.has_whole_body = False
        self.has_begun_answer = False
        self._has_arrived = ARRIVED in scope.get("extensions", ())
        self._receive = receive
        self._send = send
        self._read_seconds = read_seconds
        if b"x-request-id" in self.headers:
            self.adopt_id(self.headers[b"x-request-id"])

    def check_head(self, scope: Scope) -> None:
        size = sum(map(len, itertools.chain(*scope["headers"]))) + len(scope["path"])
        if size + len(scope["query_string"]) > MAX_HEADER_BYTES:
            raise HttpError(431, LONG_HEADERS)
        if self.headers.get(b"transfer-encoding", b"chunked").lower() != b"chunked":
            raise InputError("Transfer-Encoding must be chunked or absent")
        if b"%" in scope.get("raw_path", b"") or scope["query_string"]:
            try:
                unquote_to_bytes(scope.get("raw_path", b"") + b"?" + scope["query_string"]).decode()
            except UnicodeDecodeError as error:  # or different names would be read as the same
                raise InputError("the URL is not percent-encoded UTF-8") from error

    def adopt_id(self, given: bytes) -> None:
        """Take the client's id for the request, if it is safe in a header."""
        if _is_request_id(given):
            self.context.request_id = given.decode()

    def check_size(self) -> None:
        if self.declared_size > MAX_BODY_BYTES:
            raise _too_large()

    async def body(self) -> bytes:
        """The whole body, decompressed, within the limits on its size and on memory."""
        if self.declared_size > UNRESERVED_BYTES:
            self.check_size()
            self.context.reserve(self.declared_size)
            loop = asyncio.get_running_loop()  # a client that stalls must not keep the room
            loop.call_later(RESERVATION_SECONDS, self.context.cancel_reservation)
        inflater = self._inflater() if b"content-encoding" in self.headers else None
        chunks: list[bytes] = []
        received = 0
        try:
            async with nullcontext() if self._has_arrived else asyncio.timeout(self._read_seconds):
                while not self.has_whole_body:
                    chunk = await self.chunk()
                    received += len(chunk)
                    if received > MAX_BODY_BYTES:
                        raise _too_large()
                    if inflater:
                        await inflater.feed(chunk, chunks)
                    else:
                        self.context.hold(len(chunk))
                        chunks.append(chunk)
        except TimeoutError as error:
            late = f"the body did not arrive within {self._read_seconds:g} s"
            raise HttpError(408, late) from error
        if inflater and not inflater.has_ended:
            raise InputError("the compressed body is cut short")
        body = b"".join(chunks)
        self.context.size = len(body)
        return body

    async def chunk(self) -> bytes:
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise Unwanted
        self.has_whole_body = not message.get("more_body")
        return bytes(message.get("body", b""))

    def watch_client(self) -> None:
        """After the body, the next message comes when the client leaves or has its answer."""

        async def watch() -> None:
            while (await self._receive())["type"] != "http.disconnect":
                pass
            self.context.is_wanted = False

        self._watching = asyncio.create_task(watch())

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.has_begun_answer = True
            request_id = b"x-request-id", self.context.request_id.encode()
            message["headers"] = [*message["headers"], request_id]
        await self._send(message)

    def _inflater(self) -> "Inflater | None":
        encoding = self.headers[b"content-encoding"].lower()
        if encoding in (b"gzip", b"x-gzip", b"deflate"):
            return Inflater(self.context)
        if encoding not in (b"identity", b""):
            raise HttpError(415, "Content-Encoding must be gzip, deflate or absent")
        return None


async def _this_call(request: Request) -> Call:
    call: Call = request.scope["call"]
    return call


ThisCall = Annotated[Call, Depends(_this_call)]


class Inflater:
    """Decompresses a step at a time. A gzip body may be several members, one after another."""

    def __init__(self, memory: Allocation) -> None:
        self._memory = memory
        self._member = zlib.decompressobj(GZIP_OR_ZLIB)
        self._members = 1

    @property
    def has_ended(self) -> bool:
        return self._member.eof

    async def feed(self, data: bytes, into: list[bytes]) -> None:
        piece = b""
        while data or (len(piece) == STEP_BYTES and not self.has_ended):
            if self.has_ended:
                self._next_member()
            try:
                piece = self._member.decompress(data, STEP_BYTES)
            except zlib.error as error:
                if self._members > 1:
                    raise InputError("the body goes on after its compressed data") from error
                raise InputError("the body is not the gzip or deflate that it claims") from error
            if self._memory.held + len(piece) > MAX_BODY_BYTES:
                raise _too_large()
            self._memory.hold(len(piece))
            into.append(piece)
            data = self._member.unused_data if self.has_ended else self._member.unconsumed_tail
            if data:
                await asyncio.sleep(0)

    def _next_member(self) -> None:
        self._member = zlib.decompressobj(GZIP_OR_ZLIB)
        self._members += 1
        if self._members > MAX_GZIP_MEMBERS:
            raise TooLargeError(f"the body has more than {MAX_GZIP_MEMBERS} gzip members")


def _too_large() -> TooLargeError:
    return TooLargeError(f"the body exceeds {MAX_BODY_BYTES // MIB} MiB; send it in parts")
