"""Reading and writing bodies a part at a time, so that a long one never holds up the event loop."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import orjson
from numpy.typing import NDArray

from fieldgate.engine.context import Context
from fieldgate.engine.limits import KIB, MAX_JSON_ITEMS, MIB, Unwanted, overloaded
from fieldgate.errors import InputError, TooLargeError
from fieldgate.readers.grids import parse_grid
from fieldgate.readers.jsons import parse_json
from fieldgate.readers.long_lists import parse_in_slices

T = TypeVar("T")

STEP_BYTES = 256 * KIB  # of work between two turns of the event loop
# Work is counted in bytes of JSON.
AT_ONCE_BYTES = 64 * KIB
ON_THE_LOOP_BYTES = 2 * MIB
BYTES_A_SECOND = 64 * MIB
CSV_EFFORT = 10  # a byte of CSV takes as long as this many
STRETCH_SECONDS = 0.002  # of slices, between two turns of the event loop


@dataclass
class Queue:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    work: int = 0


class Parser:
    """Short text is parsed at once, and longer text in its turn.

    JSON that is mostly numbers goes a slice at a time. Other text goes whole, the longest of it
    on a thread.
    """

    def __init__(self, queue_seconds: float) -> None:
        self._most_work = queue_seconds * BYTES_A_SECOND
        self._short = Queue()
        self._long = Queue()

    def work_seconds(self) -> float:
        return max(self._short.work, self._long.work) / BYTES_A_SECOND

    def admit(self, work: int) -> Queue:
        """Text that waits to be parsed is work in the queue too, but bars no shorter request."""
        queue = self._short if work <= ON_THE_LOOP_BYTES else self._long
        if work > AT_ONCE_BYTES and queue.work >= self._most_work:
            raise overloaded("queue")
        return queue

    async def json(
        self, context: Context, text: bytes, read: Callable[..., T], *arguments: Any
    ) -> T:
        """`read(document, *arguments)`."""
        if len(text) <= AT_ONCE_BYTES:
            return read(parse_json(text), *arguments)
        async with self._turn(context, len(text)):
            _check_items(text)
            document = await _in_slices(text)
            if document is not None:
                return read(document, *arguments)
            if len(text) <= ON_THE_LOOP_BYTES:
                return read(parse_json(text), *arguments)
            return await _on_a_thread(lambda: read(parse_json(text), *arguments))

    async def grid(self, context: Context, text: bytes, shape: tuple[int, int]) -> NDArray[Any]:
        work = CSV_EFFORT * len(text)
        if work <= AT_ONCE_BYTES:
            return parse_grid(text, shape)
        async with self._turn(context, work):
            return await _on_a_thread(lambda: parse_grid(text, shape))

    @asynccontextmanager
    async def _turn(self, context: Context, work: int) -> AsyncIterator[None]:
        queue = self.admit(work)
        queue.work += work
        try:
            async with queue.turn:
                await asyncio.sleep(0)
                if not context.is_wanted:
                    raise Unwanted
                yield
        finally:
            queue.work -= work


def json_items(items: Any) -> bytes:
    """A list or an array as JSON, without its brackets."""
    return orjson.dumps(items, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]


def with_commas(parts: Iterable[bytes]) -> list[bytes]:
    return [piece for part in parts for piece in (b",", part)][1:]


def results(parts: list[bytes]) -> list[bytes]:
    return [b'{"results":[', *with_commas(parts), b"]}"]


async def _in_slices(text: bytes) -> Any:
    """None where the text cannot be read this way."""
    slices = parse_in_slices(text, parse_json, AT_ONCE_BYTES)
    with suppress(InputError):
        try:
            while True:
                pause = time.monotonic() + STRETCH_SECONDS
                while time.monotonic() < pause:
                    next(slices)
                await asyncio.sleep(0)
        except StopIteration as finished:
            return finished.value
    return None


async def _on_a_thread(work: Callable[[], T]) -> T:
    def attempt() -> T | InputError:
        try:
            return work()
        except InputError as error:
            return type(error)(str(error))  # without the frames that hold what was parsed

    result = await asyncio.to_thread(attempt)
    if isinstance(result, InputError):
        raise result
    return result


def _check_items(text: bytes) -> None:
    if len(text) > MAX_JSON_ITEMS:
        parts = np.array_split(np.frombuffer(text, np.uint8), len(text) // STEP_BYTES)
        items = sum(np.count_nonzero(part == mark) for part in parts for mark in b",:[{")
        if items > MAX_JSON_ITEMS:
            raise TooLargeError(f"the JSON holds over {MAX_JSON_ITEMS} items; send it in parts")
