"""What every kind of table is reduced to: blocks of rows, with each column as it is stored."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fieldgate.errors import InputError, note
from fieldgate.readers.numbers import Array, as_numbers
from fieldgate.readers.text.cells import trimmed

Column = Any  # a NumPy array of numbers, booleans or times, or Arrow's of text or of zoned dates
PLACES_SHOWN = 3


class EmptyTableError(InputError):
    """It has titles, and no rows."""


@dataclass(frozen=True)
class Block:
    # The columns at some positions, one after another. Text gives them all in one piece.
    read: Callable[[Sequence[int]], list[Column]]
    rows: Array  # each row's number, for messages
    row_word: str = "row"

    @staticmethod
    def of(columns: dict[int, Any], rows: Array, row_word: str = "row") -> "Block":
        return Block(lambda wanted: [as_column(columns[c]) for c in wanted], rows, row_word)

    def column(self, position: int) -> Column:
        return self.read([position])[0]

    def place(self, row: int) -> str:
        return f"{self.row_word} {self.rows[row]}"


class Remarks:
    """What was left out or assumed in one pass, gathered so that each kind is one note."""

    def __init__(self, title: str = "") -> None:
        self._title = title
        self.file = ""  # that is being read, where the table has several
        self._counts: Counter[str] = Counter()
        self._places: dict[str, list[str]] = {}

    def add(self, what: str, place: str, count: int = 1) -> None:
        self._counts[what] += count
        places = self._places.setdefault(what, [])
        if len(places) < PLACES_SHOWN:
            places.append(place if self.file in place else f"{self.file} {place}")

    def tell(self) -> None:
        for what, places in self._places.items():
            more = self._counts[what] - len(places)
            note(f"{self._title}{what}: {', '.join(places)}" + f" and {more:,} more" * (more > 0))


@dataclass(frozen=True)
class Source:
    names: list[str]
    # Takes the positions of the wanted columns, and of those among them that hold labels.
    blocks: Callable[[Sequence[int], Collection[int], Remarks], Iterator[Block]]
    first_values: Callable[[int], Column | list[str]]  # a sample of one column
    unit: Callable[[int], str | None] = lambda column: None
    attributes: Callable[[int], Mapping[str, Any]] = lambda column: {}  # those of CF
    noun: str = "column"
    separator: str = ""
    header_line: int | None = None  # in text; 0 where it has no header


def as_column(values: Any) -> Column:
    """From a list, or from an array of NumPy, pandas, Polars or Arrow."""
    if isinstance(values, np.ma.MaskedArray):
        return as_numbers(values)
    if isinstance(values, list | tuple):
        types = set(map(type, values))
        if types <= {float, int, type(None)} or types & {list, tuple, np.ndarray}:
            return as_numbers(values, "a column")
        values = np.array(values, None if len(types) == 1 else object)  # or True would become 1
    if not isinstance(getattr(values, "dtype", None), np.dtype):
        return _from_arrow(values if isinstance(values, pa.ChunkedArray) else pa.array(values))
    if values.dtype.kind not in "OSU":
        return np.asarray(values)
    with suppress(pa.ArrowException):
        return _from_arrow(pa.array(values, pa.string(), from_pandas=True))
    return pa.array(map(as_cell, values.tolist()), pa.string())


def is_numeric(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "fiu"


def as_cells(column: Column | list[str]) -> list[str]:
    """Any column as text, with "" where it has no value."""
    if isinstance(column, list):
        return column
    if isinstance(column, np.ndarray):
        dated = column.dtype.kind == "M"
        return list(map(as_cell, column.astype("M8[us]").tolist() if dated else column.tolist()))
    if pa.types.is_timestamp(column.type):  # Python's dates have no nanoseconds
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    return list(map(as_cell, column.to_pylist()))


def distinct(column: Column) -> tuple[list[str], Array]:
    """A column's different cells, and which of them each row has."""
    encoded = pc.dictionary_encode(pa.array(column), null_encoding="encode")
    return as_cells(encoded.dictionary), encoded.indices.to_numpy()


def as_cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(float(value)).removesuffix(".0")
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    text = "" if value is None else str(value).strip()
    return "" if not isinstance(value, str) and text in ("<NA>", "NaT") else text


def _from_arrow(values: Any) -> Column:
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if values.type in (pa.string(), pa.large_string(), pa.string_view()):
        return trimmed(values.cast(pa.string()).fill_null(""))
    zoned = getattr(values.type, "tz", None)  # NumPy would drop the zone
    return values if zoned else as_column(values.to_numpy(zero_copy_only=False))
