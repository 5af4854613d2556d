"""One pass over a table's readings, with their words, units and quality flags applied."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import pyarrow as pa

from fieldgate.errors import InputError
from fieldgate.gate.layouts import Codes
from fieldgate.readers.cleaning import same_unit, without_sentinels
from fieldgate.readers.names import listing
from fieldgate.readers.numbers import Array
from fieldgate.readers.sensors import flags
from fieldgate.readers.sensors.words import reading_of
from fieldgate.readers.tables.block import Block, Column, distinct
from fieldgate.readers.tables.columns import Columns
from fieldgate.readers.tables.conversion import Cells, Numbers
from fieldgate.readers.tables.table import Table, Time
from fieldgate.readers.text.cells import is_quantity, not_a_number, split_unit
from fieldgate.stale import STALE

OTHER = -1  # in place of a sensor's index, for a tag that is none of them


@dataclass
class Sensor:
    """What is known of a sensor's cells. A pass adds what it finds."""

    name: str
    switch: bool = True  # whether "Off" is 0, and no status
    maybe_text: bool = False
    codes: Codes = field(default_factory=lambda: flags.ALWAYS_BAD)
    unit: str | None = None  # "" once a bare number was seen
    switched: bool = False
    flags: set[str] = field(default_factory=set)  # those that are codes
    flag_title: str = ""
    statuses: int = 0
    first_status: str = ""
    fault: InputError | None = None  # its first cell that could not be read


class Readings:
    """Either each of the `columns` holds one sensor, or there is one and a `tag` says whose."""

    def __init__(
        self,
        table: Table,
        sensors: list[Sensor],
        columns: dict[int, int],
        tag: tuple[int, Callable[[str], int]] | None = None,
    ) -> None:
        self._table = table
        self.sensors = sensors
        self._columns = columns
        self._tag = tag
        self._numbers = Numbers(table.source, list(columns))
        flagged = flags.table_flags(table, columns)
        self._flags = {owner: flag for flag, owner in reversed(flagged.items())}
        self.remarks = table.remarks()
        self.other_tags: dict[str, None] = {}
        self.revised = False  # whether a flag that was passed as good has proved to be bad

    def chunks(
        self, text: Sequence[str], time: Time, missing: Sequence[float]
    ) -> Iterator[Columns]:
        """Rows of a long table come with their `tags`, and have one value each."""
        return self._table.localized(self._chunks(text, time, missing))

    def tell(self, kept: Iterable[int]) -> None:
        for sensor in (self.sensors[index] for index in kept):
            if sensor.statuses:
                why = "words in place of readings count as gaps"
                self.remarks.add(why, sensor.first_status, sensor.statuses)
            unknown = (f for f in sensor.flags - {"0"} if not flags.is_bad(f, sensor.codes))
            if sensor.codes == flags.ALWAYS_BAD and any(unknown):
                why = "flags whose codes are not known were not applied"
                self.remarks.add(why, listing([sensor.flag_title]))
        for tag in self.other_tags:
            self.remarks.add("rows of other tags were left out", listing([tag]))
        self.remarks.tell()

    def _chunks(
        self, text: Sequence[str], time: Time, missing: Sequence[float]
    ) -> Iterator[Columns]:
        tags = self._tag[:1] if self._tag else ()
        wanted = [*self._columns, *self._flags.values(), *tags]
        count = 0
        for block, chunk in self._table.blocks(wanted, text, time, self.remarks, tags):
            owners = self._owners(block)
            values = self._values(block, owners.ravel()).reshape(owners.shape)
            for flagged, column in self._flags.items():
                at = self._numbers.columns.index(flagged)
                values[at, self._bad(block, column, owners[at])] = STALE
            values = without_sentinels(values, missing)
            if self._tag:
                chunk = replace(chunk, values=values[0], tags=owners[0])[owners[0] != OTHER]
            else:
                frames = np.full((len(self.sensors), len(chunk)), np.nan)
                frames[owners[:, 0]] = values
                chunk = replace(chunk, values=frames.T)
            for row in np.flatnonzero(np.isnan(chunk.seconds)) if time else ():
                raise InputError(f"{chunk.place(int(row))} has no time")
            count += len(chunk)
            if len(chunk):
                yield replace(chunk, names=[sensor.name for sensor in self.sensors])
        if not count:
            raise InputError(f"no tag is one of the sensors; found {listing(self.other_tags)}")

    def _owners(self, block: Block) -> Array:
        """The sensor of each cell, as (columns, rows)."""
        if not self._tag:
            sensors = np.array(list(self._columns.values()), np.int32)
            return sensors[:, None].repeat(len(block.rows), 1)
        column, sensor_of = self._tag
        tags, each = self._table.labels(block, column)
        self.other_tags |= {tag: None for tag in tags if sensor_of(tag) == OTHER}
        return np.array(list(map(sensor_of, tags)), np.int32)[each][None]

    def _values(self, block: Block, owners: Array) -> Array:
        # OTHER, which is -1, takes the last entry of each of these lists.
        counted = np.array([not sensor.maybe_text for sensor in self.sensors] + [False])
        not_bare = np.array([sensor.unit != "" for sensor in self.sensors] + [False])
        cells = self._numbers.cells(block, counted.take(owners))
        if not_bare.any():
            bare = np.flatnonzero(not_bare[owners] & ~np.isnan(cells.values))
            for owner, first in zip(*np.unique(owners[bare], return_index=True), strict=True):
                self._see_unit(self.sensors[owner], "", cells, bare[first])
        pairs, each = _pairs(owners[cells.worded], cells.words)
        meant = []
        quantities = {}  # the number of each cell that has a unit, by its position
        for owner, word, first, count in pairs:
            meant.append(self._word(owner, word, cells, cells.worded[first], count))
            if counted[owner] and not math.isnan(meant[-1]):
                quantities[cells.worded[first]] = split_unit(word)[0]
        cells.values[cells.worded] = np.array(meant)[each]
        numbers = pa.array(quantities.values(), pa.string())
        self._numbers.mark.see(numbers, True, lambda index: cells.place([*quantities][index]))
        self._numbers.mark.check()
        return cells.values

    def _word(self, owner: int, word: str, cells: Cells, at: int, count: int) -> float:
        if owner == OTHER:
            return math.nan
        sensor = self.sensors[owner]
        value, unit = reading_of(word, sensor.switch)
        if value is None:
            sensor.fault = sensor.fault or not_a_number(word, cells.place(at))
            value = STALE
            count *= not is_quantity(word)  # or a sensor in the thousands would pass for text
        if math.isnan(value):
            sensor.first_status = sensor.first_status or f"{word[:40]!r} at {cells.place(at)}"
            sensor.statuses += count
        elif unit:
            self._see_unit(sensor, unit, cells, at)
        else:
            sensor.switched = True
        return value

    def _see_unit(self, sensor: Sensor, unit: str, cells: Cells, at: int) -> None:
        """A dashboard that writes 950 and then 1.2 K does not mean kelvin."""
        if sensor.unit is None:
            sensor.unit = unit
        elif not sensor.fault and not same_unit(unit, sensor.unit):
            here, others = (
                f"is in {each!r}" if each else "has no unit" for each in (unit, sensor.unit)
            )
            sensor.fault = InputError(
                f"{cells.place(at)} {here}, and another reading of {sensor.name[:40]!r} {others}; "
                "export them all in one unit, or as bare numbers"
            )

    def _bad(self, block: Block, column: int, owners: Array) -> Array:
        """Each sensor has codes of its own, since a table may gather several servers' tags."""
        pairs, each = _pairs(owners, block.column(column))
        described = flags.described_codes(self._table.source.attributes(column))
        found: dict[int, set[str]] = defaultdict(set)
        for owner, flag, _, _ in pairs:
            if owner != OTHER and (len(flag) == 1 or flags.code_of(flag) is not None):
                found[owner].add(flag)
        for owner, new in found.items():
            sensor = self.sensors[owner]
            codes = flags.opc_codes(sensor.flags | new) if described is None else described
            if codes not in (flags.ALWAYS_BAD, sensor.codes):
                self.revised |= bool(sensor.flags)
                sensor.codes = codes
            sensor.flags |= new
            sensor.flag_title = self._table.names[column]
        bad = [o != OTHER and flags.is_bad(flag, self.sensors[o].codes) for o, flag, _, _ in pairs]
        for owner, _, row, count in sorted(compress(pairs, bad), key=lambda pair: pair[2]):
            place = f"{listing([self.sensors[owner].name])} at {block.place(row)}"
            self.remarks.add("readings that are flagged bad count as gaps", place, count)
        mask: Array = np.array(bad)[each]
        return mask


def _pairs(owners: Array, column: Column) -> tuple[list[tuple[int, str, int, int]], Array]:
    """Each different sensor and cell, with its first position and its count; and which each is."""
    cells, codes = distinct(column)
    _, first, each, counts = np.unique(owners * np.int64(len(cells)) + codes, True, True, True)
    texts = [cells[code] for code in codes[first]]
    pairs = zip(owners[first].tolist(), texts, first.tolist(), counts.tolist(), strict=True)
    return list(pairs), each
