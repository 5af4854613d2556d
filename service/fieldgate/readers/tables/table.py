"""Reading a table's columns by name: whole, or in chunks whose size does not grow with the file."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from fieldgate.errors import InputError
from fieldgate.readers.cleaning import without_sentinels
from fieldgate.readers.files import reading
from fieldgate.readers.numbers import Array
from fieldgate.readers.stored import DEFAULTS, Options, listing, locate, matches
from fieldgate.readers.tables.block import Block, Remarks, Source
from fieldgate.readers.tables.conversion import (
    Numbers,
    as_cells,
    holds_times,
)
from fieldgate.readers.tables.sources import file_source, object_source
from fieldgate.readers.tables.time_columns import TimeReader, time_columns
from fieldgate.readers.text.cells import is_word, number
from fieldgate.readers.text.lines import ENCODING_ADVICE, UNDECODED
from fieldgate.readers.times import Times

Time = str | Sequence[str] | None  # a column, or a column of dates and one of times of day
UNTITLED = re.compile(r"|Unnamed: \d+")
MOST_WORDS_A_NUMBER = 4  # in a column of readings; with more, it is a column of text


@dataclass(frozen=True)
class Columns:
    names: list[str]
    values: Array  # (rows, names) of float64, with NaN for gaps
    text: dict[str, Array]
    time: Times | None
    units: dict[str, str]  # the units attribute, where the format has one
    switches: list[str]  # the names that were read from on/off or true/false
    rows: Array  # each row's line in a text file, or else its position from 0
    row_word: str

    def __len__(self) -> int:
        return len(self.rows)

    def place(self, row: int) -> str:
        return f"{self.row_word} {self.rows[row]}"


def open_table(source: Any, expected: Sequence[str] = (), options: Options = DEFAULTS) -> "Table":
    """A file, a dict, a DataFrame or a list of them. Expected names help to find the header."""
    if not isinstance(source, str | os.PathLike):
        return Table(object_source(source), None, options)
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

    def holds_times(self, name: str) -> bool:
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
        return next(
            (n for n in self.names if self.names.count(n) == 1 and self.holds_times(n)), None
        )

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
        return _joined(self.chunks(numbers, text, time, missing, beside))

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
                found = _joined(self._pass(names, columns, text, time, missing, convert, remarks))
                if not convert.switches & (analog := convert.analog):
                    break
            kept = []
            for index, (column, values) in enumerate(zip(columns, found.values.T, strict=True)):
                why = _why_no_sensor(values, convert.words.get(column, ("", 0))[1])
                if why and column not in named:
                    remarks.add(f"not taken for sensors, as they {why}", listing([names[index]]))
                else:
                    kept.append(index)
            convert.note_words([columns[index] for index in kept])
            if found.time and not text:
                self._refuse_long_form(found.time, set(optional) - {columns[i] for i in kept})
            remarks.tell()
            if not kept:
                raise InputError(f"no column of numbers matches {listing(patterns)}")
            if len(kept) == len(names):
                return found
            return replace(found, names=[names[i] for i in kept], values=found.values[:, kept])

    def _refuse_long_form(self, times: Times, text_columns: Collection[int]) -> None:
        """A row for each tag and time would pass for one sensor that jumps about."""
        if not text_columns or 2 * len(np.unique(times.values)) > len(times.values):
            return
        raise InputError(
            "most times come several times over. If each row is one reading of the sensor that "
            f"{listing(self.names[column] for column in sorted(text_columns))} names, export the "
            "table with a column for each sensor; if that column tells recordings apart, name it "
            "as the group"
        )

    def _select(self, patterns: Sequence[str], used: list[int]) -> tuple[list[int], set[int]]:
        """The columns that the patterns mean, and those among them that were named in full."""
        columns, named = [], set()
        for pattern in patterns:
            if self.find(pattern) or not re.search(r"[*?[]", pattern):
                columns += self._locate([pattern])
                named.add(columns[-1])
                continue
            found = [
                column
                for column, name in enumerate(self.names)
                if fnmatchcase(name, pattern) and column not in used
                if not UNTITLED.fullmatch(name) and not self.holds_times(name)
            ]
            if not found:
                self._locate([pattern])  # raises, and lists the names
            columns += found
        if any(UNDECODED in self.names[column] for column in columns):
            raise self._undecoded(f"line {self._source.header_line}")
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
            yield Columns(
                list(names),
                without_sentinels(convert(block, columns), missing),
                {name: self._text(block, c) for name, c in zip(text, labels, strict=True)},
                times(block),
                units,
                [name for name, column in present.items() if column in convert.switches],
                block.rows,
                block.row_word,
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


def _why_no_sensor(values: Array, words: int) -> str | None:
    if words and words > MOST_WORDS_A_NUMBER * np.count_nonzero(~np.isnan(values)):
        return "hold text"
    counts = len(values) > 2 and values[-1] - values[0] == len(values) - 1
    return "count the rows" if counts and (np.diff(values) == 1).all() else None


def _joined(chunks: Iterator[Columns]) -> Columns:
    parts = list(chunks)
    last, time = parts[-1], parts[0].time
    if time:
        time = replace(time, values=np.concatenate([p.time.values for p in parts if p.time]))
    rows = np.concatenate([part.rows for part in parts])
    values = np.concatenate([p.values for p in parts], out=np.empty((len(rows), len(last.names))))
    text = {name: np.concatenate([part.text[name] for part in parts]) for name in last.text}
    return replace(last, values=values, text=text, time=time, rows=rows)
