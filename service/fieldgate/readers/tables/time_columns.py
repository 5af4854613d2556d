"""A table's times: from one column, or from a column of dates and one of times of day."""

import re
from itertools import chain

from fieldgate.errors import InputError, note
from fieldgate.readers.tables.block import Block, Column, Remarks, Source
from fieldgate.readers.tables.conversion import are_compact_dates, as_cells, as_times, holds_times
from fieldgate.readers.times import CLOCK_ALONE, DayOrMonthError, Times, day_order

MIDNIGHT = re.compile(r"[T ]00:00(:00(\.0+)?)?$")  # which spreadsheets add to a date
SERIAL = re.compile(r"[45]\d{4}[.,]\d{5,}")  # days since 1900, from 2009 to 2064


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
    """Reads the blocks of one pass. A date far down may settle whether the day comes first."""

    def __init__(self, source: Source, columns: list[int], dates: str | None) -> None:
        self._source, self._columns, self._dates = source, columns, dates
        self._unit, sample = source.unit(columns[0]), source.first_values(columns[0])
        self._dated = holds_times(sample) or (not self._unit and are_compact_dates(sample))
        if not (self._dated or self._unit or dates) and _may_be_serials(sample):
            note(
                f"{source.names[columns[0]][:40]!r} is read as plain numbers; if they are Excel's "
                'dates, give --dates excel (in a problem file, dates = "excel" under [data])'
            )

    def __call__(self, block: Block) -> Times:
        try:
            return self._read(block)
        except DayOrMonthError:
            blocks = self._source.blocks(self._columns, self._columns, Remarks(""))
            self._dates = day_order(chain.from_iterable(as_cells(self._cells(b)) for b in blocks))
            return self._read(block)

    def _read(self, block: Block) -> Times:
        return as_times(self._cells(block), self._unit, self._dates, block.place, self._dated)

    def _cells(self, block: Block) -> Column:
        if len(self._columns) == 1:
            return block.columns[self._columns[0]]
        days, clocks = (as_cells(block.columns[column]) for column in self._columns)
        bare = {day: MIDNIGHT.sub("", day) for day in set(days)}
        pairs = zip(days, clocks, strict=True)
        return [f"{bare[day]} {clock}" if day and clock else "" for day, clock in pairs]


def _part(source: Source, column: int) -> str | None:
    try:
        sample = source.first_values(column)
    except InputError:
        return None
    cells = [cell for cell in as_cells(sample) if cell] if holds_times(sample) else []
    if cells and CLOCK_ALONE.fullmatch(cells[0]):
        return "clock"
    return "date" if cells and all(":" not in MIDNIGHT.sub("", cell) for cell in cells) else None


def _may_be_serials(sample: Column) -> bool:
    return any(map(SERIAL.fullmatch, as_cells(sample)))
