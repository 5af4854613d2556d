"""Output tensors: which of them a request gets, and how they are written."""

import math
import struct
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from fieldgate.errors import InputError
from fieldgate.server.bodies import json_items, with_commas
from fieldgate.server.v2.tensors import DTYPES, Wanted

# A numeric tensor may not hold null, and JSON has no NaN. This one is past every threshold.
NO_NUMBER = sys.float_info.max
BINARY_SIZE = b'"parameters":{"binary_data_size":%d}}'


class Output(NamedTuple):
    datatype: str
    values: Callable[[Any], Any]  # of some results: an array, or else an iterable of entries
    shape: tuple[int, ...] = ()  # for one result


Outputs = dict[str, Output]


@dataclass(frozen=True, eq=False)
class Offer:
    usual: Outputs  # sent unless the request lists its own
    others: Outputs = field(default_factory=dict)  # which it may list too


class Selection:
    """The outputs of a request. A client asks for the same each time, so `select` keeps these."""

    def __init__(self, offer: Offer, wanted: Wanted) -> None:
        offered = offer.usual | offer.others
        for index, (name, _) in enumerate(wanted.listed):
            if name not in offered:
                raise InputError(f"outputs.{index}.name is not among {', '.join(offered)[:220]}")
        is_binary = dict(wanted.listed) or dict.fromkeys(offer.usual, wanted.binary)
        self.kinds = frozenset(name.partition(".")[0] for name in is_binary)
        self.tensors = [(name, offered[name], binary) for name, binary in is_binary.items()]
        self._writers = [(each.values, _writer(each, binary)) for _, each, binary in self.tensors]

    def encode(self, results: Any) -> list[bytes]:
        """Each output's entries for some of the results."""
        return [write(values(results)) for values, write in self._writers]

    def assemble(self, encoded: list[list[bytes]], count: int) -> tuple[list[bytes], list[bytes]]:
        """The items of the JSON list of outputs, and the binary data that follows the JSON."""
        text: list[bytes] = []
        data: list[bytes] = []
        by_output = zip(*encoded, strict=True)
        for (opening, binary), parts in zip(_openings(self, count), by_output, strict=True):
            if binary:
                text += opening, BINARY_SIZE % sum(map(len, parts))
                data += parts
            else:
                text += [opening, b'"data":[', *with_commas(parts), b"]}"]
        return text, data


select = lru_cache(maxsize=256)(Selection)


@lru_cache(maxsize=256)
def _openings(selection: Selection, count: int) -> list[tuple[bytes, bool]]:
    """How each output's JSON object begins, and whether its data is binary."""
    openings = []
    for index, (name, output, binary) in enumerate(selection.tensors):
        keys = {"name": name, "datatype": output.datatype, "shape": [count, *output.shape]}
        openings.append((b"," * bool(index) + orjson.dumps(keys)[:-1] + b",", binary))
    return openings


def _writer(output: Output, binary: bool) -> Callable[[Any], bytes]:
    """Each writes None as an empty text, or as the number that stands for none."""
    if output.datatype == "BYTES":
        return _binary_texts if binary else _json_texts
    if output.datatype == "FP64" and not output.shape:
        return _binary_floats if binary else _json_floats
    return partial(_binary_array if binary else _json_array, DTYPES[output.datatype])


def _binary_texts(texts: Iterable[str | None]) -> bytes:
    return b"".join(map(_binary_text, texts))


@lru_cache(maxsize=256)  # most are one of a few decisions and labels
def _binary_text(text: str | None) -> bytes:
    encoded = text.encode() if text else b""
    return struct.pack("<I", len(encoded)) + encoded


def _json_texts(texts: Iterable[str | None]) -> bytes:
    return json_items([text or "" for text in texts])


def _binary_floats(values: Any) -> bytes:
    """For the few numbers of a verdict, NumPy's overhead would be most of the time."""
    if isinstance(values, np.ndarray):
        return _binary_array("<f8", values)
    return b"".join(map(_binary_float, values))


def _binary_float(value: float | None) -> bytes:
    return struct.pack("<d", math.nan if value is None else value)


def _json_floats(values: Any) -> bytes:
    if not isinstance(values, np.ndarray):
        values = list(values)
        if b"null" not in (text := json_items(values)):
            return text
    return _json_array("<f8", values)


def _binary_array(dtype: str, values: Any) -> bytes:
    return _array(dtype, values).tobytes()


def _json_array(dtype: str, values: Any) -> bytes:
    array = _array(dtype, values)
    is_finite = array.dtype.kind != "f" or np.isfinite(array).all()
    return json_items(array if is_finite else np.nan_to_num(array, nan=NO_NUMBER))


def _array(dtype: str, values: Any) -> NDArray[Any]:
    return np.array(values if isinstance(values, np.ndarray) else list(values), dtype).ravel()
