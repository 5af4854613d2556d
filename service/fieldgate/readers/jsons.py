"""JSON and JSON Lines, with the bare NaN and Infinity that Python and many clients write."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import jiter
import numpy as np
import orjson

from fieldgate.errors import InputError
from fieldgate.readers.long_lists import parse_in_slices
from fieldgate.readers.names import UNNAMED, listing
from fieldgate.readers.numbers import as_numbers
from fieldgate.readers.stored import Contents, Stored

JSON_LINES = (".jsonl", ".ndjson")


def parse_json(body: bytes) -> Any:
    text = body.removeprefix(codecs.BOM_UTF8)
    if text.find(b":") == text.rfind(b":"):  # no key can be repeated, as in a grid's request
        with suppress(orjson.JSONDecodeError):  # it is quicker, but knows no NaN
            return orjson.loads(text)
    try:
        return jiter.from_json(text, catch_duplicate_keys=True, cache_mode="keys")
    except ValueError as error:
        cause = str(error).replace("EOF", "it is empty or truncated: it ends")
        cause = cause.replace("recursion limit exceeded", "it is nested too deeply")
        cause = re.sub(r'(?s)^Detected duplicate key "(.{0,60}).*"', r'"\1" is given twice', cause)
        raise InputError(f"not valid JSON: {cause}") from error


def open_json(path: Path) -> Contents:
    document = _parse_file(path.read_bytes())
    if isinstance(document, list) and document and isinstance(document[0], dict):
        return _records((f"entry {i}", record) for i, record in enumerate(document))
    return {name: partial(_stored, value, name) for name, value in _named(document).items()}


def open_json_lines(path: Path) -> Contents:
    return _records((f"line {number}", record) for number, record in _lines(path))


def records_in(path: Path) -> Callable[[], Iterable[tuple[int, dict[str, Any]]]] | None:
    """A way to go through a file's records, if each is one row of a table."""
    if path.suffix.lower() not in JSON_LINES:
        return None
    if any(isinstance(v, list) for v in _named(next(_lines(path), (0, []))[1]).values()):
        return None
    return lambda: ((number, _named(record)) for number, record in _lines(path))


def _parse_file(text: bytes) -> Any:
    slices = parse_in_slices(text, parse_json, len(text))
    try:
        while True:
            next(slices)
    except StopIteration as finished:
        return finished.value
    except InputError:
        return parse_json(text)


def _lines(path: Path) -> Iterator[tuple[int, Any]]:
    with path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if line.strip():
                try:
                    yield number, parse_json(line.rstrip().encode())
                except InputError as error:
                    cause = str(error).replace("line 1 ", "")
                    raise InputError(f"line {number}: {cause}") from error


def _records(records: Iterable[tuple[str, Any]]) -> Contents:
    """Records with the same keys become one array a key, with the records along its first axis."""
    places: list[str] = []
    columns: dict[str, dict[str, Any]] = {}
    for place, record in records:
        places.append(place)
        for name, value in _named(record).items():
            if isinstance(value, list):  # an array is a quarter of the size; faults are told later
                with suppress(InputError):
                    value = as_numbers(value)
            columns.setdefault(name, {})[place] = value
    return {name: partial(_stacked, name, column, places) for name, column in columns.items()}


def _stacked(name: str, column: dict[str, Any], places: list[str]) -> Stored:
    if not isinstance(next(iter(column.values())), list | np.ndarray):
        return _stored(list(map(column.get, places)), name)
    if len(column) < len(places):
        lacking = next(place for place in places if place not in column)
        raise InputError(f"{lacking} lacks {listing([name])}")
    arrays = [as_numbers(value, f"{place}: {_title(name)}") for place, value in column.items()]
    batches = name == "fields"
    for place, array in zip(places, arrays, strict=True):
        if array.shape[batches:] != arrays[0].shape[batches:]:
            raise InputError(
                f"{place} has the shape {array.shape}, but {places[0]} {arrays[0].shape}"
            )
    return Stored.of(np.concatenate(arrays) if batches else np.stack(arrays))


def _named(document: Any) -> dict[str, Any]:
    """An object's entries, with those of objects directly inside it as "outer/inner"."""
    if not isinstance(document, dict):
        return {UNNAMED: document}
    entries = {}
    for key, value in document.items():
        inner = value.items() if isinstance(value, dict) else ()
        entries.update({f"{key}/{name}": entry for name, entry in inner} or {key: value})
    return entries


def _stored(value: Any, name: str) -> Stored:
    if not isinstance(value, list):
        return Stored.of(np.asarray(value))
    types = set(map(type, value))
    if types in ({str}, {bool}, {int}):  # labels
        labels = np.array(value)
        if labels.dtype.kind != "O":
            return Stored.of(labels)
    if types & {str, bool} and types <= {str, bool, int, float, type(None)}:  # a table's column
        return Stored.of(np.array(value, object))
    return Stored.of(as_numbers(value, _title(name)))


def _title(name: str) -> str:
    return listing([name]).strip("'")
