"""From a stored column to numbers, text or times."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from fieldgate.errors import InputError
from fieldgate.readers.numbers import Array, as_numbers
from fieldgate.readers.tables.block import Block, Column, Remarks, Source
from fieldgate.readers.text.cells import (
    MISSING,
    SWITCHES,
    DecimalMark,
    is_text,
    not_a_number,
    number,
)
from fieldgate.readers.times import (
    COMPACT,
    EXCEL_EPOCH,
    SECONDS,
    Times,
    counted_times,
    looks_like_time,
    numpy_times,
    parse_date,
    text_times,
)

# A status such as "Bad", "I/O Timeout" or "---". What starts as a number may be a mistyped one.
STATUS = re.compile(r"[^\W\d]|#|\D*$")


def as_cells(column: Column) -> Sequence[str]:
    """Any column as text, with "" where it has no value."""
    if not isinstance(column, np.ndarray):
        return column
    if column.dtype.kind == "M":
        return [cell.replace("NaT", "") for cell in column.astype(str).tolist()]
    return list(map(_cell, column.tolist()))


def holds_times(column: Column) -> bool:
    if isinstance(column, np.ndarray) and column.dtype.kind not in "OSU":
        return column.dtype.kind in "Mm"
    cells = [cell for cell in as_cells(column) if cell.casefold() not in MISSING]
    return 2 * sum(is_text(cell) and looks_like_time(cell) for cell in cells) > len(cells)


def as_times(
    column: Column, unit: str | None, dates: str | None, place: Callable[[int], str], dated: bool
) -> Times:
    """`dated` says that the column's first values were dates."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "Mm":
        return numpy_times(column)
    if dated:
        cells: Sequence[str] = as_cells(column)
        if min(map(len, cells)) <= max(map(len, MISSING)):
            cells = ["" if cell.casefold() in MISSING else cell for cell in cells]
        return text_times(cells, dates, place)
    if isinstance(column, np.ndarray) and column.dtype.kind in "fiu":
        values = column.astype(np.float64)
    else:
        numbers = list(map(number, cells := list(as_cells(column))))
        if None in numbers:
            row = numbers.index(None)
            raise InputError(f"{place(row)} holds {cells[row][:40]!r}, which is not a time")
        values = np.array(numbers, np.float64)
    if dates == "excel":
        return Times(EXCEL_EPOCH + (values * SECONDS["days"]).round(3), True)
    return counted_times(values, unit)


def are_compact_dates(column: Column) -> bool:
    """Whether numbers such as 20240305140500 are all dates."""
    return all(COMPACT.fullmatch(cell) and parse_date(cell) for cell in as_cells(column) or [""])


class Numbers:
    """Turns the blocks of one pass into numbers, by rules that hold for the whole table."""

    def __init__(
        self,
        source: Source,
        remarks: Remarks,
        sensors: bool = False,
        not_switches: Collection[int] = (),
        optional: Collection[int] = (),
    ) -> None:
        self._source, self._remarks, self.sensors = source, remarks, sensors
        self._mark = DecimalMark(source.separator)
        self._optional = optional  # columns that may turn out to hold text alone
        self.analog = set(not_switches)  # where "Off" is a status, and no 0
        self.switches: set[int] = set()
        self.words: dict[int, tuple[str, int]] = {}  # the first that became a gap, and how many

    def __call__(self, block: Block, columns: Sequence[int | None]) -> Array:
        values = np.full((len(columns), len(block.rows)), np.nan)
        for into, column in zip(values, columns, strict=True):
            if column is not None:
                into[:] = self._column(block, column)
                if self.sensors and column not in self.analog and _is_analog(into):
                    self.analog.add(column)
        if block.decimal_mark and any((column > np.floor(column)).any() for column in values):
            self._mark.see([f"1{block.decimal_mark}5"], lambda _: f"a row after {block.place(0)}")
        self._mark.check()
        return values.T

    def note_words(self, columns: Collection[int]) -> None:
        for column in columns:
            if column in self.words:
                self._remarks.add("words in place of readings count as gaps", *self.words[column])

    def _column(self, block: Block, position: int) -> Array:
        column = block.columns[position]
        if not isinstance(column, np.ndarray) or column.dtype.kind in "OSU":
            return self._parsed(as_cells(column), position, block.place)
        if column.dtype.kind == "b" and self.sensors:
            self.switches.add(position)
            return column
        values = as_numbers(column, repr(self._source.names[position]))
        if words := block.words.get(position):
            rows, values = list(words), values.copy()
            if position not in self.analog and _is_analog(values):
                self.analog.add(position)
            values[rows] = self._parsed([*words.values()], position, lambda i: block.place(rows[i]))
        return values

    def _parsed(self, cells: Sequence[str], position: int, row: Callable[[int], str]) -> Array:
        def place(cell: str) -> str:
            title = position + 1 if self._source.separator else repr(self._source.names[position])
            return f"{row(cells.index(cell))}, column {title}"

        joined = "".join(cells)
        if "," not in joined and "_" not in joined:
            with suppress(ValueError):
                values = np.array([cell or "nan" for cell in cells], np.float64)
                if "." in joined:
                    self._mark.see([next(cell for cell in cells if "." in cell)], place)
                return values
        meanings = {cell: number(cell) for cell in dict.fromkeys(cells)}
        words = [cell for cell, value in meanings.items() if value is None]
        if not (position in self._optional and words):
            self._mark.see((cell for cell, value in meanings.items() if value is not None), place)
        if words and _is_analog(np.array([value or 0 for value in meanings.values()])):
            self.analog.add(position)
        meanings |= {word: self._word(word, position, place) for word in words}
        if gaps := [word for word in words if meanings[word] is math.nan]:
            here = f"{gaps[0][:40]!r} at {place(gaps[0])}"
            first, before = self.words.get(position, (here, 0))
            self.words[position] = first, before + sum(map(set(gaps).__contains__, cells))
        return np.fromiter(map(meanings.get, cells), np.float64, len(cells))

    def _word(self, word: str, position: int, place: Callable[[str], str]) -> float:
        if not self.sensors or not (position in self._optional or STATUS.match(word)):
            raise not_a_number(word, place(word))
        if position in self.analog or word.casefold() not in SWITCHES:
            return math.nan
        self.switches.add(position)
        return SWITCHES[word.casefold()]


def _is_analog(values: Array) -> bool:
    return bool(((values != 0) & (values != 1) & ~np.isnan(values)).any())


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(float(value)).removesuffix(".0")
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    text = "" if value is None else str(value).strip()
    return "" if not isinstance(value, str) and text in ("<NA>", "NaT") else text
