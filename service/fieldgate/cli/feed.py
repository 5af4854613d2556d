"""A live feed on standard input: a JSON object on each line, and an answer to each."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fieldgate.errors import FieldgateError, InputError, TooLargeError
from fieldgate.gate.verdict import Verdict
from fieldgate.readers.jsons import parse_json
from fieldgate.readers.messages import Message
from fieldgate.readers.numbers import Array
from fieldgate.stale import is_stale
from fieldgate.streams.log import Log

LONGEST_LINE = 2**26
BYTES_AT_ONCE = 2**16

Line = bytes | None  # None for one that is too long, which is passed over without being kept
Judge = Callable[[Array, Array, Array | None], list[tuple[str | None, Verdict]]]


def arrivals() -> Iterator[list[Line]]:
    """The lines that have come since the last ones. None waits for a later one."""
    begun: list[bytes] = []  # the pieces of a line that has not ended
    size = 0
    while piece := sys.stdin.buffer.read1(BYTES_AT_ONCE):  # type: ignore[union-attr]
        first, *others = piece.split(b"\n")
        size += len(first)
        begun = [*begun, first] if size < LONGEST_LINE else []
        if others:
            lines = [b"".join(begun) if begun else None, *others[:-1]]
            yield [line for line in lines if line is None or line.strip()]
            begun = others[-1:]
            size = len(others[-1])
    if size >= LONGEST_LINE or b"".join(begun).strip():
        yield [b"".join(begun) if begun else None]


class Feed:
    def __init__(self, model: Any, key: str | None, time: Sequence[str] | None) -> None:
        self._model = model
        self._key = key
        self._group = key or model.timing.group
        self._time = time or model.timing.column

    def answers(self, lines: Sequence[Line], log: Log, judge: Judge) -> list[Any]:
        """A bad line gets an error, and the stream goes on."""
        answers: list[Any] = [self._read(line, log) for line in lines]
        places = [place for place, each in enumerate(answers) if isinstance(each, tuple)]
        if places:
            frames, times, names = map(np.array, zip(*(answers[at] for at in places), strict=True))
            judged = judge(frames, times, names if self._group else None)
            for place, each in zip(places, judged, strict=True):
                answers[place] = record(*each)
        return answers

    def _read(self, line: Line, log: Log) -> tuple[Array, float, str] | dict[str, str]:
        model = self._model
        name = None
        try:
            if line is None:
                raise TooLargeError(f"the line is longer than {LONGEST_LINE:,} bytes")
            message = Message(parse_json(line))
            if self._group:
                name = message.source(self._group, needed=bool(self._key))
            log.check(name)
            seconds = model.seconds(message.time(self._time))
            ignored = model.ignored.total()
            frames = model.batch(message.readings())
            if len(frames) != 1:
                raise InputError(f"a line holds one frame, not {len(frames)}")
            if model.ignored.total() > ignored and (np.isnan(frames) & ~is_stale(frames)).all():
                raise InputError(f"the line has no reading of a sensor of {model.manifest.name}")
            return frames[0], seconds, name or ""
        except FieldgateError as error:
            return {"error": str(error)} | ({} if name is None else {"source": name})


def record(source: str | None, verdict: Verdict) -> Any:
    return verdict if source is None else {"source": source, **vars(verdict)}
