"""Where a body is parsed. A JSON parser holds the GIL, so a thread would not free the loop."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import anyio.to_process

from fieldgate.errors import InputError, TooLargeError
from fieldgate.readers.jsons import parse_json
from fieldgate.server.call import Call
from fieldgate.server.limits import KIB, MAX_JSON_ITEMS, MIB, ClientGone, HttpError, overloaded

T = TypeVar("T")

# Work is counted in bytes of JSON.
AT_ONCE_BYTES = 64 * KIB
IN_PROCESS_BYTES = 2 * MIB
BYTES_A_SECOND = 64 * MIB
CSV_EFFORT = 10


@dataclass
class Line:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    work: int = 0


class Parser:
    """Short text is parsed at once, longer text one a turn of the loop, the longest in a child."""

    def __init__(self, queue_seconds: float) -> None:
        self._most_work = queue_seconds * BYTES_A_SECOND
        self._here, self._in_child = Line(), Line()

    def admit(self, work: int) -> Line | None:
        """Text that waits to be parsed is work in the queue too, but bars no shorter request."""
        if work <= AT_ONCE_BYTES:
            return None
        line = self._here if work <= IN_PROCESS_BYTES else self._in_child
        if line.work >= self._most_work:
            raise overloaded("queue")
        return line

    async def parse(
        self, call: Call, read: Callable[..., T], text: bytes, *arguments: Any, effort: int = 1
    ) -> T:
        work = effort * len(text)
        line = self.admit(work)
        if line is None:
            return read(text, *arguments)
        line.work += work
        try:
            async with line.turn:
                await asyncio.sleep(0)
                if call.connection.gone:
                    raise ClientGone
                if line is self._here:
                    return read(text, *arguments)
                return await anyio.to_process.run_sync(read, text, *arguments)
        except anyio.BrokenWorkerProcess as error:
            raise HttpError(503, "the parser of large bodies stopped; try again") from error
        finally:
            line.work -= work


def json_object(text: bytes) -> dict[str, Any]:
    if len(text) > MAX_JSON_ITEMS and sum(map(text.count, b",:[{")) > MAX_JSON_ITEMS:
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
