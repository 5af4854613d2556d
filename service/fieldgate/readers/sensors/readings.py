"""Sensors' readings: on and off are 1 and 0, and a status or a bad flag makes a gap."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fieldgate.errors import InputError
from fieldgate.readers.cleaning import without_sentinels
from fieldgate.readers.names import listing
from fieldgate.readers.numbers import Array
from fieldgate.readers.sensors.flags import Flags
from fieldgate.readers.stored import DEFAULTS, Options
from fieldgate.readers.tables.block import Block, distinct
from fieldgate.readers.tables.columns import Columns
from fieldgate.readers.tables.conversion import Numbers
from fieldgate.readers.tables.table import Table, Time, open_table, time_names
from fieldgate.readers.text.cells import SWITCHES, not_a_number

# A status such as "Bad", "I/O Timeout" or "---". What starts as a number may be a mistyped one.
STATUS = re.compile(r"[^\W\d]|#|\D*$")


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
    with table.reading():
        present = list(filter(table.find, names))
        for column, name in enumerate(table.names if not present else ()):
            if set(names) & set(table.sample(column)):
                raise one_reading_a_row(name)
        if not present or table.undecoded:
            table.locate(names)  # raises if any is absent
        columns = dict(zip(present, table.locate(present), strict=True))
        analog = [c for n, c in columns.items() if switches is not None and n not in switches]
        flags = Flags(table, columns.values(), named=columns.values())
        readings = Readings(table, list(map(columns.get, names)), flags, analog)
        for name in (name for name in names if name not in columns):
            readings.remarks.add("sensors with no column count as missing", listing([name]))
        yield from readings.chunks(names, text, time, missing)
        readings.tell(columns.values())


def one_reading_a_row(column: str, otherwise: str = "") -> InputError:
    """A row for each tag and time would pass for one sensor that jumps about."""
    return InputError(
        f"each row seems to be one reading of the sensor that {column!r} names; export the table "
        f"with a column for each sensor{otherwise}"
    )


class Readings:
    """One pass over the sensors' columns. A column that is None is all gaps."""

    def __init__(
        self,
        table: Table,
        columns: Sequence[int | None],
        flags: Flags,
        analog: Collection[int],
        maybe_text: Collection[int] = (),
    ) -> None:
        self._table = table
        self._flags = flags
        self._columns = columns
        self._numbers = Numbers(table.source, [c for c in columns if c is not None])
        self._maybe_text = maybe_text
        self.remarks = table.remarks()
        self.analog = set(analog)  # where "Off" is a status, and no 0
        self.switches: set[int] = set()
        self.gaps: dict[int, tuple[str, int]] = {}  # the first word that became one, and how many

    def chunks(
        self, names: Sequence[str], text: Sequence[str], time: Time, missing: Sequence[float]
    ) -> Iterator[Columns]:
        present = {n: c for n, c in zip(names, self._columns, strict=True) if c is not None}
        units = {n: unit for n, c in present.items() if (unit := self._table.source.unit(c))}
        wanted = [*self._numbers.columns, *self._flags.columns.values()]
        for block, chunk in self._table.blocks(wanted, text, time, self.remarks):
            if chunk.time and (untimed := np.isnan(chunk.time.values)).any():
                raise InputError(f"{chunk.place(int(untimed.argmax()))} has no time")
            values = np.full((len(chunk), len(names)), np.nan)
            values[:, [c is not None for c in self._columns]] = self._values(block).T
            switches = [name for name, column in present.items() if column in self.switches]
            values = without_sentinels(values, missing)
            yield replace(chunk, names=list(names), values=values, units=units, switches=switches)

    def tell(self, sensors: Collection[int]) -> None:
        for column in filter(self.gaps.__contains__, sensors):
            self.remarks.add("words in place of readings count as gaps", *self.gaps[column])
        self.remarks.tell()

    def _values(self, block: Block) -> Array:
        values, worded, words, place = self._numbers.cells(block)
        columns = np.array(self._numbers.columns)
        table = values.reshape(len(columns), -1)
        self.analog.update(columns[(table * (table - 1) ** 2 != 0).any(1, where=table == table)])
        texts, each = distinct(words)
        pairs = worded // len(block.rows) * len(texts) + each
        _, first, which, counts = np.unique(pairs, True, True, True)
        meanings = [
            self._meaning(
                texts[each[at]], columns[worded[at] // len(block.rows)], place(worded[at]), n
            )
            for at, n in zip(first, counts, strict=True)
        ]
        values[worded] = np.array(meanings)[which]
        self._numbers.mark.check()
        for row, column in zip(table, columns, strict=True):
            row[:] = self._flags.apply(row, block, column, self.remarks)
        return table

    def _meaning(self, word: str, column: int, place: str, count: int) -> float:
        if not (column in self._maybe_text or STATUS.match(word)):
            raise not_a_number(word, place)
        if column not in self.analog and word.casefold() in SWITCHES:
            self.switches.add(column)
            return SWITCHES[word.casefold()]
        first, before = self.gaps.get(column, (f"{word[:40]!r} at {place}", 0))
        self.gaps[column] = first, before + int(count)
        return math.nan
