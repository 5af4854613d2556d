"""JSON's long lists of numbers, read a slice at a time.

Parsed whole, each number is a Python object, at five times the memory and three times the time.
No cut can change a document's meaning: a wrong one leaves a slice that is not JSON.
"""

import re
import secrets
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from fieldgate.errors import InputError
from fieldgate.readers.numbers import MAX_AXES, Array, as_numbers

SLICE_BYTES = 2**16
LONGEST_ENTRY = 2**21
SHORTEST_LIST = 2**12
OPENING = re.compile(rb"(?:^|:)\s*(\[[\[\s]*)")

Parse = Callable[[bytes], Any]


def parse_in_slices(text: bytes, parse: Parse, most_besides: int) -> Generator[None, None, Any]:
    """The document with an array for each long list, pausing after each slice.

    Raises InputError if the text is not sound, or holds over `most_besides` bytes outside those
    lists. Parsing it whole then gives the document, or the cause.
    """
    arrays: dict[str, Array] = {}
    rest, done, searched = bytearray(), 0, 0
    while opening := OPENING.search(text, searched, done + most_besides - len(rest)):
        start = opening.start(1)
        # A list of numbers closes last before the next key, or the end of its object.
        searched = _find(text, b'"', start, len(text))
        end = text.rfind(b"]", start, _find(text, b"}", start, searched))
        if end - start >= SHORTEST_LIST:
            name = secrets.token_hex(12)
            arrays[name] = yield from _read(text, start, end, opening[1].count(b"["), parse)
            rest += b'%b"%b"' % (text[done:start], name.encode())
            done = end + 1
    if len(rest) + len(text) - done > most_besides:
        raise InputError("the text is not mostly lists of numbers")
    return _with_arrays(parse(bytes(rest) + text[done:]), arrays, MAX_AXES)


def _find(text: bytes, mark: bytes, start: int, stop: int) -> int:
    found = text.find(mark, start, stop)
    return stop if found < 0 else found


def _read(
    text: bytes, start: int, end: int, axes: int, parse: Parse
) -> Generator[None, None, Array]:
    between_entries = re.compile(rb"\]\s*" * (min(axes, MAX_AXES) - 1) + b",")
    slices: list[Array] = []
    while start < end:
        cut = between_entries.search(text, start + SLICE_BYTES, min(end, start + LONGEST_ENTRY))
        stop = cut.end() - 1 if cut else end
        if stop - start > LONGEST_ENTRY:
            raise InputError("an entry is too long for a slice")
        slices.append(as_numbers(parse(b"[%b]" % text[start + 1 : stop])))
        if not len(slices[-1]) or slices[-1].shape[1:] != slices[0].shape[1:]:
            raise InputError("the entries differ in shape")
        if axes == 1 and (np.abs(slices[-1]) >= 2**53).any():
            raise InputError("these may be identifiers, which floats would round")
        start = stop
        yield
    return np.concatenate(slices)


def _with_arrays(value: Any, arrays: dict[str, Array], depth: int) -> Any:
    if not isinstance(value, dict | list):
        return arrays.get(value, value)
    if not depth:
        raise InputError("the text is nested too deeply")
    if isinstance(value, list):
        return [_with_arrays(entry, arrays, depth - 1) for entry in value]
    return {key: _with_arrays(entry, arrays, depth - 1) for key, entry in value.items()}
