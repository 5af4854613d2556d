"""One HTTP request on plain ASGI: its headers, its query, its body and its answer."""

import asyncio
import itertools
import re
import secrets
import zlib
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import parse_qsl

from starlette.types import Receive, Scope, Send

from fieldgate.engine.limits import KIB, MAX_BODY_BYTES, MAX_TAG_LENGTH, MIB, ClientGone, HttpError
from fieldgate.engine.memory import Memory
from fieldgate.errors import InputError, TooLargeError
from fieldgate.server.connection import JSON, Connection, Headers

STEP_BYTES = 256 * KIB  # of work between two turns of the event loop
UNTIMED_CLAIM_BYTES = 32 * KIB
CLAIM_SECONDS = 1
GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS

_is_request_id = re.compile(rb"[ -~]{1,%d}" % MAX_TAG_LENGTH).fullmatch
_new_ids = map((secrets.token_hex(6).encode() + b"-%x").__mod__, itertools.count())


class Call:
    def __init__(self, scope: Scope, receive: Receive, send: Send, memory: Memory) -> None:
        self.scope = scope
        self.receive = receive
        self.send = send
        self.connection: Connection = scope["state"]["connection"]
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.id = next(_new_ids)
        if b"x-request-id" in self.headers:
            self.adopt_id(self.headers[b"x-request-id"])
        self._memory = memory
        self._used = self._claimed = 0

    def adopt_id(self, given: bytes) -> None:
        """Take the client's id for the request, if it is safe in a header."""
        if _is_request_id(given):
            self.id = given

    def query(self, *known: str) -> Mapping[str, str]:
        return _parse_query(self.scope["query_string"], known) if self.scope["query_string"] else {}

    def declared_size(self) -> int:
        size = int(self.headers.get(b"content-length", 0))
        if size > MAX_BODY_BYTES:
            raise _too_large()
        return size

    def hold(self, size: int) -> None:
        """Count bytes against the server's memory until the call ends."""
        claimed = min(size, self._claimed)
        if size > claimed:
            self._memory.check_room(size - claimed, self._used + size)
        self._claimed -= claimed
        self._memory.claimed -= claimed
        self._used += size
        self._memory.used += size

    def release(self) -> None:
        self._drop_claim()
        self._memory.used -= self._used
        self._used = 0

    async def body(self, declared: int) -> bytes:
        """The whole body, decompressed."""
        self._memory.claim(declared)
        self._claimed = declared
        if declared > UNTIMED_CLAIM_BYTES:  # a client that stalls must not keep the room
            asyncio.get_running_loop().call_later(CLAIM_SECONDS, self._drop_claim)
        inflater = self._inflater() if b"content-encoding" in self.headers else None
        chunks: list[bytes] = []
        received, more = 0, True
        while more:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise ClientGone
            chunk, more = message["body"], message["more_body"]
            received += len(chunk)
            if received > MAX_BODY_BYTES:
                raise _too_large()
            if inflater:
                await self._inflate(inflater, chunk, chunks)
            else:
                self.hold(len(chunk))
                chunks.append(chunk)
        if inflater and not inflater.eof:
            raise InputError("the compressed body is cut short")
        return b"".join(chunks)

    async def answer(self, status: int, pieces: list[bytes], headers: Headers = JSON) -> None:
        size = sum(map(len, pieces))
        head = [*headers, (b"content-length", b"%d" % size), (b"x-request-id", self.id)]
        if size <= STEP_BYTES and not self.connection.flow.write_paused:
            self.connection.answer(status, head, b"".join(pieces))
            return
        await self.send({"type": "http.response.start", "status": status, "headers": head})
        # Piece by piece, so that a slow reader's answer stays counted and can time out.
        for piece in pieces:
            await self.send({"type": "http.response.body", "body": piece, "more_body": True})
            await asyncio.sleep(0)
        await self.send({"type": "http.response.body", "body": b""})

    def _drop_claim(self) -> None:
        self._memory.claimed -= self._claimed
        self._claimed = 0

    def _inflater(self) -> "zlib._Decompress | None":
        encoding = self.headers[b"content-encoding"].lower()
        if encoding in (b"gzip", b"x-gzip", b"deflate"):
            return zlib.decompressobj(GZIP_OR_ZLIB)
        if encoding not in (b"identity", b""):
            raise HttpError(415, "Content-Encoding must be gzip, deflate or absent")
        return None

    async def _inflate(self, inflater: "zlib._Decompress", data: bytes, into: list[bytes]) -> None:
        while True:
            try:
                piece = inflater.decompress(data, STEP_BYTES)
            except zlib.error as error:
                raise InputError("the body is not the gzip or deflate that it claims") from error
            if inflater.unused_data:
                raise InputError("the body goes on after the end of its compressed stream")
            if self._used + len(piece) > MAX_BODY_BYTES:
                raise _too_large()
            self.hold(len(piece))
            into.append(piece)
            if len(piece) < STEP_BYTES or inflater.eof:
                return
            data = inflater.unconsumed_tail
            await asyncio.sleep(0)


@lru_cache(maxsize=256)  # a sensor sends the same query every time
def _parse_query(text: bytes, known: tuple[str, ...]) -> Mapping[str, str]:
    query = dict(parse_qsl(text.decode(errors="replace"), keep_blank_values=True))
    if not query.keys() <= set(known):
        raise InputError(f"the query has an unknown parameter; this call takes {', '.join(known)}")
    if len(query.get("source", "")) > MAX_TAG_LENGTH:
        raise InputError(f"source is longer than {MAX_TAG_LENGTH} characters")
    return query


def _too_large() -> TooLargeError:
    return TooLargeError(f"the body exceeds {MAX_BODY_BYTES // MIB} MiB; send it in parts")
