"""Reading a table's columns by name: whole, or in chunks whose size does not grow with the file."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fieldgate.errors import InputError
from fieldgate.readers.files import reading
from fieldgate.readers.names import listing, locate, matches
from fieldgate.readers.numbers import Array
from fieldgate.readers.stored import DEFAULTS, Options
from fieldgate.readers.tables.arrays import object_source
from fieldgate.readers.tables.block import (
    Block,
    EmptyTableError,
    Remarks,
    Source,
    as_cells,
    distinct,
)
from fieldgate.readers.tables.columns import Columns, joined
from fieldgate.readers.tables.conversion import Numbers
from fieldgate.readers.tables.local_times import localized
from fieldgate.readers.tables.sources import file_source
from fieldgate.readers.tables.time_columns import TimeReader, holds_times, time_columns
from fieldgate.readers.text.cells import NULL, is_quantity
from fieldgate.readers.text.lines import UNDECODED, not_decoded
from fieldgate.readers.times import Times

Time = str | Sequence[str] | None  # a column, or a column of dates and one of times of day
TimeColumns = str | Sequence[str | int] | None  # the same, by name or by position


def open_table(source: Any, expected: Sequence[str] = (), options: Options = DEFAULTS) -> "Table":
    """A file, a dict, a DataFrame or a list of them. Expected names help to find the header."""
    if not isinstance(source, str | os.PathLike):
        return Table(object_source(source), None, options)
    expected = [name for name in expected if not {"*", "?"} & set(name)]
    with reading(path := Path(source)):
        return Table(file_source(path, expected, options), path, options)


def time_names(time: Time) -> list[str]:
    return [time] if isinstance(time, str) else list(time or ())


class Table:
    def __init__(self, source: Source, path: Path | None, options: Options) -> None:
        self.source = source
        self._path = path
        self._options = options
        self.title = f"{path}: " if path else ""  # of notes
        self.names = source.names
        self.nested = not source.separator  # in text, the / of "flow l/s" marks no group
        self.undecoded = UNDECODED in "".join(self.names)

    def find(self, name: str) -> str | None:
        """The table's own spelling of a name, if it has that column."""
        found = matches(name, self.names, self.nested)
        return self.names[found[0]] if found else None

    def locate(self, names: Sequence[str | int]) -> list[int]:
        """The position of each name. A position stands for itself."""
        spelled = [name for name in names if isinstance(name, str)]
        if spelled and self.source.header_line == 0:
            raise InputError(
                f"the table has no header; its first line should name {listing(spelled)}"
            )
        if self.undecoded and not all(map(self.find, spelled)):
            raise not_decoded(f"line {self.source.header_line}")
        places = iter(locate(spelled, self.names, self.source.noun, self.nested))
        return [name if isinstance(name, int) else next(places) for name in names]

    def locate_time(self, time: TimeColumns) -> list[int]:
        return time_columns(
            self.source, self.locate([time] if isinstance(time, str) else time or ())
        )

    def sample(self, column: int) -> Sequence[str]:
        """A column's first cells."""
        return as_cells(self.source.first_values(column))

    def holds_numbers(self, column: int) -> bool:
        cells = self.sample(column)
        return 2 * sum(map(is_quantity, cells)) >= len(cells)

    def holds_times(self, name: str | int) -> bool:
        """Whether a column holds dates or durations, and not bare numbers."""
        with self.reading():
            (column,) = self.locate([name])
            cf_dates = " since " in (self.source.unit(column) or "")
            return cf_dates or holds_times(self.source.first_values(column))

    def time_column(self) -> str | None:
        """The first column of dates."""
        return next((name for i, name in enumerate(self.names) if self.holds_times(i)), None)

    def times(self, time: str | Sequence[str | int], beside: Sequence[str] = ()) -> Times:
        times = joined(self.chunks([], time=time, beside=beside)).time
        assert times is not None
        return times

    def read(
        self, numbers: Sequence[str | int], text: Sequence[str] = (), beside: Sequence[str] = ()
    ) -> Columns:
        return joined(self.chunks(numbers, text, beside=beside))

    def chunks(
        self,
        numbers: Sequence[str | int],
        text: Sequence[str] = (),
        time: TimeColumns = None,
        beside: Sequence[str] = (),
    ) -> Iterator[Columns]:
        """Columns by name or position. A word among the numbers is an error.

        Where the table is a grid and its axes, the rows are those of the arrays `beside` too.
        """
        with self.reading():
            columns = self.locate([*numbers, *text])[: len(numbers)]
            names = [name if isinstance(name, str) else self.names[name] for name in numbers]
            units = self.units(names, columns)
            convert = Numbers(self.source, columns)
            remarks = self.remarks()
            blocks = self.blocks([*columns, *self.locate(beside)], text, time, remarks)
            yield from self.localized(
                replace(chunk, names=names, values=convert(block), units=units)
                for block, chunk in blocks
            )
            remarks.tell()

    def blocks(
        self,
        columns: Sequence[int],
        text: Sequence[str],
        time: TimeColumns,
        remarks: Remarks,
        tags: Sequence[int] = (),
    ) -> Iterator[tuple[Block, Columns]]:
        """One pass over the rows: each block of those columns, with its labels and its times."""
        labels = dict(zip(text, self.locate(text), strict=True))
        clock = self.locate_time(time)
        read_times = TimeReader(self.source, clock, self._options.dates) if clock else None
        wanted = list(dict.fromkeys([*columns, *labels.values(), *clock]))
        block = None
        for block in self.source.blocks(wanted, [*labels.values(), *tags], remarks):
            found = {name: self.labels(block, column) for name, column in labels.items()}
            texts = {name: np.array(cells)[each] for name, (cells, each) in found.items()}
            words = np.broadcast_to(np.array(block.row_word, object), len(block.rows))
            times = read_times(block) if read_times else None
            yield block, Columns(block.rows, words, texts, times, values=np.empty((len(words), 0)))
        if block is None:
            raise EmptyTableError("there are no readings")

    def labels(self, block: Block, column: int) -> tuple[list[str], Array]:
        """As `distinct`. Those that look the same are, whichever spaces and accents they have."""
        cells, each = distinct(block.column(column))
        for index, cell in enumerate(cells):
            if UNDECODED in cell:
                raise not_decoded(block.place(int(np.argmax(each == index))))
        spaced = ("" if cell == NULL else " ".join(cell.split()) for cell in cells)
        return [unicodedata.normalize("NFC", cell) for cell in spaced], each

    def cells_seen(self, columns: list[int]) -> Iterator[tuple[dict[int, set[str]], int]]:
        """After each block, the different cells of each column so far, and the number of rows."""
        seen = {column: set[str]() for column in columns}
        rows = 0
        for block in self.source.blocks(columns, columns, Remarks()) if columns else ():
            rows += len(block.rows)
            for column, cells in seen.items():
                cells.update(distinct(block.column(column))[0])
            yield seen, rows

    def localized(self, chunks: Iterable[Columns]) -> Iterator[Columns]:
        return localized(chunks, self._options.zone, self.title)

    def units(self, names: Sequence[str], columns: Sequence[int]) -> dict[str, str]:
        pairs = zip(names, map(self.source.unit, columns), strict=True)
        return {name: unit for name, unit in pairs if unit}

    def remarks(self) -> Remarks:
        return Remarks(self.title)

    def reading(self) -> AbstractContextManager[None]:
        """Errors inside it name the table's file."""
        return reading(self._path) if self._path else nullcontext()
