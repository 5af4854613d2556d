"""Where a body is parsed. A JSON parser holds the GIL, so a thread would not free the loop."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

import anyio.to_process

from fieldgate.errors import InputError, TooLargeError
from fieldgate.readers.jsons import parse_json
from fieldgate.server.call import Call
from fieldgate.server.limits import KIB, MAX_JSON_ITEMS, MIB, ClientGone, HttpError, overloaded

T = TypeVar("T")

AT_ONCE_BYTES = 64 * KIB
IN_PROCESS_BYTES = 2 * MIB
BYTES_A_SECOND = 64 * MIB


class Parser:
    def __init__(self, queue_seconds: float) -> None:
        self._most_waiting = queue_seconds * BYTES_A_SECOND
        self._waiting = [0, 0]  # bytes, for this process and for the child
        self._turn = asyncio.Lock()
        self._helper = asyncio.Lock()

    def admit(self, size: int) -> None:
        """Text that waits to be parsed is work in the queue too, but bars no shorter request."""
        if size > AT_ONCE_BYTES and self._waiting[size > IN_PROCESS_BYTES] >= self._most_waiting:
            raise overloaded("queue")

    async def parse(self, call: Call, read: Callable[..., T], text: bytes, *arguments: Any) -> T:
        """Short text at once, longer text one a turn of the loop, the longest in a child."""
        if len(text) <= AT_ONCE_BYTES:
            return read(text, *arguments)
        self.admit(len(text))
        apart = len(text) > IN_PROCESS_BYTES
        self._waiting[apart] += len(text)
        try:
            return await self._parse_in_turn(call, read, text, *arguments)
        finally:
            self._waiting[apart] -= len(text)

    async def _parse_in_turn(
        self, call: Call, read: Callable[..., T], text: bytes, *arguments: Any
    ) -> T:
        apart = len(text) > IN_PROCESS_BYTES
        async with self._helper if apart else self._turn:
            await asyncio.sleep(0)
            if call.connection.gone:
                raise ClientGone
            if not apart:
                return read(text, *arguments)
            try:
                return await anyio.to_process.run_sync(read, text, *arguments)
            except anyio.BrokenWorkerProcess as error:
                raise HttpError(503, "the parser of large bodies stopped; try again") from error


def json_object(text: bytes) -> dict[str, Any]:
    if (
        len(text) > MAX_JSON_ITEMS
        and sum(map(text.count, (b",", b"[", b"{", b":"))) > MAX_JSON_ITEMS
    ):
        raise TooLargeError(f"the JSON holds over {MAX_JSON_ITEMS} items; send it in parts")
    document = parse_json(text)
    if not isinstance(document, dict):
        raise InputError("the body must be a JSON object; /docs has examples")
    return document


def read_false_alarm(holder: dict[str, Any]) -> float | None:
    rate = holder.get("false_alarm")
    if rate is not None and not (isinstance(rate, float) and 0 < rate < 1):
        raise InputError("false_alarm must be a number between 0 and 1, such as 0.01")
    return rate
