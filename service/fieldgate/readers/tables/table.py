"""Reading a table's columns by name: whole, or in chunks whose size does not grow with the file."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from fieldgate.errors import InputError, note
from fieldgate.readers.cleaning import without_sentinels
from fieldgate.readers.files import reading
from fieldgate.readers.numbers import Array
from fieldgate.readers.stored import DEFAULTS, Options, listing, locate, matches
from fieldgate.readers.tables.arrays import object_source
from fieldgate.readers.tables.block import Block, Remarks, Source
from fieldgate.readers.tables.columns import Columns, joined, one_reading_a_row, why_no_sensor
from fieldgate.readers.tables.conversion import (
    Numbers,
    as_cells,
    holds_times,
)
from fieldgate.readers.tables.sources import file_source
from fieldgate.readers.tables.time_columns import TimeReader, time_columns
from fieldgate.readers.text.cells import is_word, number
from fieldgate.readers.text.lines import ENCODING_ADVICE, UNDECODED
from fieldgate.readers.times import Times

Time = str | Sequence[str] | None  # a column, or a column of dates and one of times of day
UNTITLED = re.compile(r"|Unnamed: \d+")


def open_table(source: Any, expected: Sequence[str] = (), options: Options = DEFAULTS) -> "Table":
    """A file, a dict, a DataFrame or a list of them. Expected names help to find the header."""
    if not isinstance(source, str | os.PathLike):
        return Table(object_source(source), None, options)
    expected = [name for name in expected if not {"*", "?"} & set(name)]
    with reading(path := Path(source)):
        return Table(file_source(path, expected, options), path, options)


def read_sensors(
    source: Any,
    patterns: Sequence[str],
    text: Sequence[str] = (),
    time: Time = None,
    options: Options = DEFAULTS,
    missing: Sequence[float] = (),
) -> Columns:
    """The columns that these names or shell patterns mean, with on/off as 1/0, statuses as gaps."""
    table = open_table(source, [*patterns, *text, *time_names(time)], options)
    return table.sensors(patterns, text, time, missing)


def sensor_chunks(
    source: Any,
    names: Sequence[str],
    text: Sequence[str] = (),
    time: Time = None,
    options: Options = DEFAULTS,
    missing: Sequence[float] = (),
    switches: Collection[str] | None = None,
) -> Iterator[Columns]:
    """These sensors, of which only the `switches` may be on/off. One that is absent is all gaps."""
    table = open_table(source, [*names, *text, *time_names(time)], options)
    return table.sensor_chunks(names, text, time, missing, switches)


class Table:
    def __init__(self, source: Source, path: Path | None, options: Options) -> None:
        self._source, self._path, self._dates = source, path, options.dates
        self.names = source.names
        self._last_parts = [n.rpartition("/")[2] if not source.separator else n for n in self.names]

    def find(self, name: str) -> str | None:
        """The table's own spelling of a name, if it has that column."""
        found = matches(name, self.names) or matches(name, self._last_parts)
        return self.names[found[0]] if found else None

    def holds_times(self, name: str | int) -> bool:
        """Whether a column holds dates or durations, and not bare numbers."""
        with self._reading():
            (column,) = self._locate([name])
            cf_dates = " since " in (self._source.unit(column) or "")
            return cf_dates or holds_times(self._source.first_values(column))

    def holds_numbers(self, column: int) -> bool:
        cells = as_cells(self._source.first_values(column))
        return 2 * sum(map(is_word, cells)) <= len(cells)

    def rises(self, column: int) -> bool:
        """Whether a column's first numbers rise from each row to the next, as times do."""
        values = np.array(list(map(number, as_cells(self._source.first_values(column)))), float)
        return len(values) > 1 and bool((np.diff(values) > 0).all())

    def times(self, time: str | Sequence[str], beside: Sequence[str] = ()) -> Times:
        times = self.read([], time=time, beside=beside).time
        assert times is not None
        return times

    def time_column(self) -> str | None:
        """The first column of dates."""
        return next((name for i, name in enumerate(self.names) if self.holds_times(i)), None)

    def read(
        self,
        numbers: Sequence[str | int],
        text: Sequence[str] = (),
        time: Time = None,
        missing: Sequence[float] = (),
        beside: Sequence[str] = (),
    ) -> Columns:
        """Columns by name or position. A word among the numbers is an error.

        Where the table is a grid and its axes, the rows are those of the arrays `beside` too.
        """
        return joined(self.chunks(numbers, text, time, missing, beside))

    def chunks(
        self,
        numbers: Sequence[str | int],
        text: Sequence[str] = (),
        time: Time = None,
        missing: Sequence[float] = (),
        beside: Sequence[str] = (),
    ) -> Iterator[Columns]:
        with self._reading():
            remarks, also = self._remarks(), self._locate(beside)
            self._locate([*numbers, *text])
            names = [name if isinstance(name, str) else self.names[name] for name in numbers]
            convert = Numbers(self._source, remarks)
            yield from self._pass(
                names, self._locate(numbers), text, time, missing, convert, remarks, also
            )
            remarks.tell()

    def sensor_chunks(
        self,
        names: Sequence[str],
        text: Sequence[str] = (),
        time: Time = None,
        missing: Sequence[float] = (),
        switches: Collection[str] | None = None,
    ) -> Iterator[Columns]:
        with self._reading():
            present = list(filter(self.find, names))
            for column, name in enumerate(self.names if not present else ()):
                if set(names) & set(as_cells(self._source.first_values(column))):
                    raise one_reading_a_row(name)
            if len(present) < len(names) and (not present or UNDECODED in "".join(self.names)):
                self._locate(names)
            columns = dict(zip(present, self._locate(present), strict=True))
            remarks = self._remarks()
            for name in (name for name in names if name not in columns):
                remarks.add("sensors with no column count as missing", listing([name]))
            analog = [c for n, c in columns.items() if switches is not None and n not in switches]
            convert = Numbers(self._source, remarks, True, analog)
            wanted = list(map(columns.get, names))
            yield from self._pass(names, wanted, text, time, missing, convert, remarks)
            convert.note_words(columns.values())
            remarks.tell()

    def sensors(
        self, patterns: Sequence[str], text: Sequence[str], time: Time, missing: Sequence[float]
    ) -> Columns:
        with self._reading():
            used = [*self._locate(text), *self._time_columns(time)]
            columns, named = self._select(patterns, used)
            names = [self.names[column] for column in columns]
            optional = [c for c in columns if c not in named and not self.holds_numbers(c)]
            analog: set[int] = set()
            while True:  # again if "Off" was read as 0 in a column that proved to be analog
                remarks = self._remarks()
                convert = Numbers(self._source, remarks, True, analog, optional)
                found = joined(self._pass(names, columns, text, time, missing, convert, remarks))
                if not convert.switches & (analog := convert.analog):
                    break
            kept = []
            for index, (column, values) in enumerate(zip(columns, found.values.T, strict=True)):
                why = why_no_sensor(values, convert.words.get(column, ("", 0))[1], found.time)
                if why and column not in named:
                    remarks.add(f"not taken for sensors, as they {why}", listing([names[index]]))
                else:
                    kept.append(index)
            convert.note_words([columns[index] for index in kept])
            worded = sorted(set(optional) - {columns[index] for index in kept})
            if worded and found.time and not text and 2 * len(set(found.time.values)) <= len(found):
                raise one_reading_a_row(self.names[worded[0]])
            remarks.tell()
            if not kept:
                raise InputError(f"no column of numbers matches {listing(patterns)}")
            if len(kept) == len(names):
                return found
            return replace(found, names=[names[i] for i in kept], values=found.values[:, kept])

    def _select(self, patterns: Sequence[str], used: list[int]) -> tuple[list[int], set[int]]:
        """The columns that the patterns mean, and those among them that were named in full."""
        columns, named, dated = [], set(), set[int]()
        for pattern in patterns:
            if self.find(pattern) or not re.search(r"[*?[]", pattern):
                columns += self._locate([pattern])
                named.add(columns[-1])
                continue
            found = [
                column
                for column, name in enumerate(self.names)
                if fnmatchcase(name, pattern)
                and column not in used
                and not UNTITLED.fullmatch(name)
            ]
            dated |= set(filter(self.holds_times, found))
            if not found:
                self._locate([pattern])  # raises, and lists the names
            columns += [column for column in found if column not in dated]
        if any(UNDECODED in self.names[column] for column in columns):
            raise self._undecoded(f"line {self._source.header_line}")
        if others := [self.names[column] for column in sorted(dated)]:
            note(f"not taken for sensors, as they hold times: {listing(others)}")
        return list(dict.fromkeys(columns)), named

    def _pass(
        self,
        names: Sequence[str],
        columns: Sequence[int | None],
        text: Sequence[str],
        time: Time,
        missing: Sequence[float],
        convert: Numbers,
        remarks: Remarks,
        also: Sequence[int] = (),
    ) -> Iterator[Columns]:
        source, labels, clock = self._source, self._locate(text), self._time_columns(time)
        present = {name: c for name, c in zip(names, columns, strict=True) if c is not None}
        units = {name: unit for name, column in present.items() if (unit := source.unit(column))}
        times = TimeReader(source, clock, self._dates) if clock else lambda block: None
        wanted = list(
            dict.fromkeys([*(c for c in columns if c is not None), *labels, *clock, *also])
        )
        block = None
        for block in source.blocks(wanted, labels, remarks):
            time_of = times(block)
            if time_of and convert.sensors and np.isnan(time_of.values).any():
                raise InputError(
                    f"{block.place(int(np.isnan(time_of.values).argmax()))} has no time"
                )
            yield Columns(
                list(names),
                without_sentinels(convert(block, columns), missing),
                {name: self._text(block, c) for name, c in zip(text, labels, strict=True)},
                time_of,
                units,
                [name for name, column in present.items() if column in convert.switches],
                block.rows,
                {0: block.row_word},
            )
        if block is None:
            raise InputError("there are no readings")

    def _text(self, block: Block, column: int) -> Array:
        cells = as_cells(block.columns[column])
        if UNDECODED in "".join(cells):
            raise self._undecoded(block.place([UNDECODED in cell for cell in cells].index(True)))
        return np.array(cells, str)

    def _time_columns(self, time: Time) -> list[int]:
        return time_columns(self._source, self._locate(time_names(time)))

    def _locate(self, names: Sequence[str | int]) -> list[int]:
        spelled = [name for name in names if isinstance(name, str)]
        if spelled and self._source.header_line == 0:
            raise InputError(
                f"the table has no header; its first line should name {listing(spelled)}"
            )
        if UNDECODED in "".join(self.names) and not all(map(self.find, spelled)):
            raise self._undecoded(f"line {self._source.header_line}")
        inner = [matches(n, self.names) or matches(n, self._last_parts) for n in spelled]
        paths = [
            self.names[f[0]] if len(f) == 1 else n for n, f in zip(spelled, inner, strict=True)
        ]
        places = iter(locate(paths, self.names, self._source.noun, len(set(spelled))))
        return [name if isinstance(name, int) else next(places) for name in names]

    def _undecoded(self, place: str) -> InputError:
        return InputError(f"{place} is not UTF-8 text; {ENCODING_ADVICE}")

    def _remarks(self) -> Remarks:
        return Remarks(f"{self._path}: " if self._path else "")

    def _reading(self) -> AbstractContextManager[None]:
        return reading(self._path) if self._path else nullcontext()


def time_names(time: Time) -> list[str]:
    return [time] if isinstance(time, str) else list(time or ())
