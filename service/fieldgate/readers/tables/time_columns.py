"""A table's times: from one column, or from a column of dates and one of times of day."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fieldgate.errors import InputError, note
from fieldgate.readers.tables.block import (
    Block,
    Column,
    Remarks,
    Source,
    as_cells,
    distinct,
    is_numeric,
)
from fieldgate.readers.text.cells import MISSING, Text, is_text, numbers_and_words
from fieldgate.readers.times import (
    CLOCK_ALONE,
    COMPACT,
    EXCEL_EPOCH,
    SECONDS,
    Times,
    counted_times,
    day_order,
    looks_like_time,
    numpy_times,
    parse_date,
    text_times,
)

MIDNIGHT = re.compile(r"[T ]00:00(:00(\.0+)?)?$")  # which spreadsheets add to a date
SERIAL = re.compile(r"[45]\d{4}[.,]\d{5,}")  # days since 1900, from 2009 to 2064
DAY_OR_MONTH_FIRST = re.compile(r"\D*\d\d?[-/.]\d")


def holds_times(column: Column) -> bool:
    if isinstance(column, np.ndarray):
        return column.dtype.kind in "Mm"
    cells = [cell for cell in as_cells(column) if cell.casefold() not in MISSING]
    return 2 * sum(is_text(cell) and looks_like_time(cell) for cell in cells) > len(cells)


def time_columns(source: Source, named: list[int]) -> list[int]:
    """A date and a time of day in neighbouring columns belong together, whichever is named."""
    if len(named) > 2:
        raise InputError("a time is one column, or a column of dates and one of times of day")
    columns = named
    if len(named) == 1 and (part := _part(source, named[0])):
        beside = [c for c in (named[0] + 1, named[0] - 1) if 0 <= c < len(source.names)]
        columns = named + [c for c in beside if _part(source, c) not in (None, part)][:1]
    return sorted(columns, key=lambda column: _part(source, column) == "clock")


class TimeReader:
    """Reads the blocks of one pass."""

    def __init__(self, source: Source, columns: list[int], dates: str | None) -> None:
        self._columns = columns
        self._unit = source.unit(columns[0])
        self._dates = dates
        sample = source.first_values(columns[0])
        cells = as_cells(sample)
        compact = all(COMPACT.fullmatch(cell) and parse_date(cell) for cell in cells or [""])
        self._dated = holds_times(sample) or (compact and not self._unit)
        if self._dated and not dates and any(map(DAY_OR_MONTH_FIRST.match, cells)):
            # A date far down may settle whether the day comes first.
            blocks = source.blocks(columns, columns, Remarks())
            self._dates = next(filter(None, (day_order(self._cells(b)) for b in blocks)), None)
        if not (self._dated or self._unit or dates) and any(map(SERIAL.fullmatch, cells)):
            note(
                f"{source.names[columns[0]][:40]!r} is read as plain numbers; if they are Excel's "
                'dates, give --dates excel (in a problem file, dates = "excel" under [data])'
            )

    def __call__(self, block: Block) -> Times:
        column = block.column(self._columns[0])
        if len(self._columns) == 1:
            if isinstance(column, pa.TimestampArray):
                return _zoned_times(column)
            if isinstance(column, np.ndarray) and column.dtype.kind in "Mm":
                return numpy_times(column)
        if self._dated:
            cells = self._cells(block) if self._columns[1:] else _as_text(column)
            return text_times(cells, self._dates, block.place)
        values = column.astype(np.float64) if is_numeric(column) else _numbers(column, block.place)
        if self._dates == "excel":
            return Times(EXCEL_EPOCH + (values * SECONDS["days"]).round(3), True)
        return counted_times(values, self._unit)

    def _cells(self, block: Block) -> Text:
        days, *clocks = (_as_text(block.column(column)) for column in self._columns)
        if not clocks:
            return days
        days = pc.replace_substring_regex(days, MIDNIGHT.pattern, "")
        lacking = pc.or_(pc.equal(days, ""), pc.equal(clocks[0], ""))
        return pc.if_else(lacking, "", pc.binary_join_element_wise(days, clocks[0], " "))


def _as_text(column: Column) -> Text:
    """With "" for every kind of gap."""
    if not isinstance(column, pa.StringArray):
        cells, each = distinct(column)
        column = pa.array(cells, pa.string()).take(each)
    gaps = pc.is_in(pc.ascii_lower(column), pa.array(MISSING))
    return pc.if_else(pc.fill_null(gaps, True), "", column)


def _numbers(column: Column, place: Callable[[int], str]) -> Column:
    cells = _as_text(column)
    values, worded = numbers_and_words(cells)
    if worded.any():
        row = int(worded.argmax())
        raise InputError(
            f"{place(row)} holds {cells[row].as_py()[:40]!r}, which is not a time: expected a "
            "number, or a date such as 2024-03-05 14:05:00+01:00"
        )
    return values


def _zoned_times(column: Column) -> Times:
    first = parse_date("".join(as_cells(column.drop_null()[:1])))
    values = numpy_times(column.to_numpy(zero_copy_only=False)).values
    return Times(values, True, first.zone if first else 0.0)


def _part(source: Source, column: int) -> str | None:
    try:
        sample = source.first_values(column)
    except InputError:
        return None
    cells = [cell for cell in as_cells(sample) if cell] if holds_times(sample) else []
    if cells and CLOCK_ALONE.fullmatch(cells[0]):
        return "clock"
    return "date" if cells and all(":" not in MIDNIGHT.sub("", cell) for cell in cells) else None
