"""Where a body is parsed. A JSON parser holds the GIL, so a thread would not free the loop."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import anyio.to_process
import numpy as np
from numpy.typing import NDArray

from fieldgate.engine.limits import KIB, MAX_JSON_ITEMS, MIB, ClientGone, HttpError, overloaded
from fieldgate.errors import InputError, TooLargeError
from fieldgate.readers.grids import parse_grid
from fieldgate.readers.jsons import parse_json
from fieldgate.readers.long_lists import parse_in_slices
from fieldgate.server.call import STEP_BYTES, Call

T = TypeVar("T")

# Work is counted in bytes of JSON.
AT_ONCE_BYTES = 64 * KIB
IN_PROCESS_BYTES = 2 * MIB
BYTES_A_SECOND = 64 * MIB
CSV_EFFORT = 10
STRETCH_SECONDS = 0.002  # of slices, between two turns of the event loop


@dataclass
class Line:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    work: int = 0


class Parser:
    """Short text is parsed at once, and longer text in its turn.

    JSON that is mostly numbers goes a slice at a time. Other text goes whole, the longest of it
    in a child process.
    """

    def __init__(self, queue_seconds: float) -> None:
        self._most_work = queue_seconds * BYTES_A_SECOND
        self._short, self._long = Line(), Line()

    def admit(self, work: int) -> Line:
        """Text that waits to be parsed is work in the queue too, but bars no shorter request."""
        line = self._short if work <= IN_PROCESS_BYTES else self._long
        if work > AT_ONCE_BYTES and line.work >= self._most_work:
            raise overloaded("queue")
        return line

    async def json(self, call: Call, text: bytes, read: Callable[..., T], *arguments: Any) -> T:
        """`read(document, *arguments)`, for a document that must be an object."""
        if len(text) <= AT_ONCE_BYTES:
            return _read_json(text, read, *arguments)
        async with self._turn(call, len(text)):
            _check_items(text)
            try:
                document = await _in_slices(text)
            except InputError:
                return await _whole(len(text), _read_json, text, read, *arguments)
            return read(_an_object(document), *arguments)

    async def grid(self, call: Call, text: bytes, shape: tuple[int, int]) -> NDArray[Any]:
        work = CSV_EFFORT * len(text)
        if work <= AT_ONCE_BYTES:
            return parse_grid(text, shape)
        async with self._turn(call, work):
            return await _whole(work, parse_grid, text, shape)

    @asynccontextmanager
    async def _turn(self, call: Call, work: int) -> AsyncIterator[None]:
        line = self.admit(work)
        line.work += work
        try:
            async with line.turn:
                await asyncio.sleep(0)
                if call.connection.gone:
                    raise ClientGone
                yield
        finally:
            line.work -= work


async def _in_slices(text: bytes) -> Any:
    slices = parse_in_slices(text, parse_json, AT_ONCE_BYTES)
    try:
        while True:
            pause = time.monotonic() + STRETCH_SECONDS
            while time.monotonic() < pause:
                next(slices)
            await asyncio.sleep(0)
    except StopIteration as finished:
        return finished.value


async def _whole(work: int, read: Callable[..., T], *arguments: Any) -> T:
    if work <= IN_PROCESS_BYTES:
        return read(*arguments)
    try:
        return await anyio.to_process.run_sync(read, *arguments)
    except anyio.BrokenWorkerProcess as error:
        raise HttpError(503, "the parser of large bodies stopped; try again") from error


def _read_json(text: bytes, read: Callable[..., T], *arguments: Any) -> T:
    return read(_an_object(parse_json(text)), *arguments)


def _an_object(document: Any) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise InputError("the body must be a JSON object; /docs has examples")
    return document


def _check_items(text: bytes) -> None:
    if len(text) > MAX_JSON_ITEMS:
        parts = np.array_split(np.frombuffer(text, np.uint8), len(text) // STEP_BYTES)
        items = sum(np.count_nonzero(part == mark) for part in parts for mark in b",:[{")
        if items > MAX_JSON_ITEMS:
            raise TooLargeError(f"the JSON holds over {MAX_JSON_ITEMS} items; send it in parts")
