"""A training file's frames: which of its columns or tags are the sensors."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from fieldgate.errors import InputError, note
from fieldgate.gate.layouts import Sensors
from fieldgate.readers import alignment, tuning
from fieldgate.readers.names import listing, locate, matches, plain_name
from fieldgate.readers.numbers import Array
from fieldgate.readers.sensors import flags
from fieldgate.readers.sensors.long_tables import LongColumns, long_columns
from fieldgate.readers.sensors.naming import TAG
from fieldgate.readers.sensors.readings import OTHER, Readings, Sensor, table_flags
from fieldgate.readers.stored import DEFAULTS, Options
from fieldgate.readers.tables.columns import Columns, joined
from fieldgate.readers.tables.table import Table, Time, open_table, time_names
from fieldgate.readers.text.cells import SWITCHES, is_index, is_text
from fieldgate.readers.text.lines import UNDECODED, not_decoded
from fieldgate.readers.times import Times, step_in_unit

UNTITLED = re.compile(r"|Unnamed: \d+")
DATE_PART = re.compile(r"year|month|day|hour|minute|second", re.IGNORECASE)
WILDCARD = re.compile(r"[*?[]")
MOST_OTHER_COLUMNS = 2000


@dataclass(frozen=True)
class Wanted:
    """What a problem file says of its table."""

    sensors: Sequence[str]  # names, or shell patterns
    time: Time = None
    label: str | None = None
    group: str | None = None
    tag: str | None = None
    value: str | None = None
    step: str | float | None = None
    missing: Sequence[float] = ()

    @property
    def text(self) -> list[str]:
        return [name for name in dict.fromkeys((self.label, self.group)) if name]


def find_sensors(
    source: Any, wanted: Wanted, options: Options = DEFAULTS
) -> tuple[Columns, Sensors]:
    """The frames, and what the table shows of their sensors."""
    declared = [name for name in (wanted.tag, wanted.value) if name]
    expected = [*wanted.sensors, *wanted.text, *time_names(wanted.time), *declared]
    table = open_table(source, expected, options)
    with table.reading():
        used = [*table.locate(wanted.text), *table.locate_time(wanted.time)]
        patterns = [pattern for pattern in wanted.sensors if pattern != "*"]
        wide = any(table.find(p) for p in patterns) or any(
            fnmatchcase(name, pattern) and table.holds_numbers(column)
            for pattern in patterns
            for column, name in enumerate(table.names)
        )
        long = (
            None if wide and not declared else long_columns(table, used, wanted.tag, wanted.value)
        )
        rows, sensors = _long(table, long, wanted) if long else _wide(table, used, wanted)
        if not sensors:
            raise InputError(f"no column of numbers matches {listing(wanted.sensors)}")
        for sensor in sensors:
            if sensor.fault:
                raise sensor.fault
        if wanted.step and not wanted.time:
            raise InputError("data.step needs data.time, the column of times")
        frames = _aligned(rows, wanted) if wanted.time else rows
    units = {sensor.name: sensor.unit for sensor in sensors if sensor.unit} | rows.units
    layout = Sensors(
        names=rows.names,
        units=list(map(units.get, rows.names)),
        ranges=[None] * len(sensors),
        switches=[sensor.name for sensor in sensors if sensor.switched],
        other_columns=[name for name in table.names if name not in {*rows.names}][
            :MOST_OTHER_COLUMNS
        ],
        tag=long and table.names[long.tag],
        value=long and table.names[long.value],
        bad_codes={s.name: s.codes for s in sensors if s.codes != flags.ALWAYS_BAD},
    )
    return replace(frames, units=units), layout


def _wide(table: Table, used: list[int], wanted: Wanted) -> tuple[Columns, list[Sensor]]:
    columns, named = _matching(table, wanted.sensors, used)
    flagged = _flags_among(table, columns, named)
    columns = [column for column in columns if column not in flagged]
    sensors = [
        Sensor(table.names[c], maybe_text=c not in named and not table.holds_numbers(c))
        for c in columns
    ]
    places = {column: index for index, column in enumerate(columns)}
    rows, readings = _read(lambda: Readings(table, sensors, places), sensors, wanted)
    kept = []
    for index, (column, sensor) in enumerate(zip(columns, sensors, strict=True)):
        values = rows.values[:, index]
        why = _why_no_readings(sensor, int((~np.isnan(values)).sum()))
        why = why or _what_it_counts(values, rows.time)
        if why and column not in named and (sensor.maybe_text or not sensor.fault):
            readings.remarks.add(f"not taken for sensors, as they {why}", listing([sensor.name]))
        else:
            kept.append(index)
    for column in flagged:
        readings.remarks.add("taken for quality flags", listing([table.names[column]]))
    chosen = [sensors[index] for index in kept]
    readings.tell(chosen)
    names = [sensor.name for sensor in chosen]
    if len(set(names)) < len(names):
        twice = max(names, key=names.count)
        raise InputError(f"two columns are named {twice!r}; give each sensor a name of its own")
    columns = [columns[index] for index in kept]
    if rows.time and columns and table.source.noun == "column":
        _refuse_own_times(
            table, rows.time, set(range(min(columns), max(columns))) - {*columns, *used}
        )
    values = rows.values[:, kept] if len(kept) < len(sensors) else rows.values
    return replace(rows, names=names, values=values, units=table.units(names, columns)), chosen


def _long(table: Table, long: LongColumns, wanted: Wanted) -> tuple[Columns, list[Sensor]]:
    title = table.names[long.tag]
    if not wanted.time:
        raise InputError(
            f"each row is a reading of the sensor that {title!r} names, so give data.time"
        )
    sensors: list[Sensor] = []

    @cache
    def sensor_of(tag: str) -> int:
        if not tag or not any(fnmatchcase(tag, p) or matches(p, [tag]) for p in wanted.sensors):
            return OTHER
        sensors.append(Sensor(tag))
        return len(sensors) - 1

    tag = (long.tag, sensor_of)
    rows, readings = _read(lambda: Readings(table, sensors, {long.value: 0}, tag), sensors, wanted)
    assert rows.tags is not None
    tags = [sensor.name for sensor in sensors]
    counts = np.bincount(rows.tags[~np.isnan(rows.values)], minlength=len(tags))
    kept: list[int] = []
    for pattern in wanted.sensors:
        if matches(pattern, tags) or not WILDCARD.search(pattern):
            kept += locate([pattern], [*tags, *readings.other_tags], "tag")
            continue
        for name, index in sorted((n, i) for i, n in enumerate(tags) if fnmatchcase(n, pattern)):
            if why := _why_no_readings(sensors[index], counts[index]):
                readings.remarks.add(f"not taken for sensors, as they {why}", listing([name]))
            else:
                kept.append(index)
    kept = list(dict.fromkeys(kept))
    chosen = [sensors[index] for index in kept]
    places = np.full(len(tags), OTHER, np.int32)
    places[kept] = range(len(kept))
    rows = replace(rows, names=[sensor.name for sensor in chosen], tags=places[rows.tags])
    rows = alignment.by_time(rows if len(kept) == len(tags) else rows[rows.tags != OTHER])
    assert rows.tags is not None
    sure = wanted.tag or TAG.fullmatch(plain_name(title))
    if not sure and np.count_nonzero(np.diff(rows.tags)) < tuning.LEAST_INTERLEAVED * len(rows):
        raise InputError(
            f"if {title!r} names the sensor of each row, say so with data.tag. If it tells "
            "recordings apart, name it as data.group; if the table has just one sensor, give its "
            "full name in data.sensors"
        )
    readings.tell(chosen)
    return rows, chosen


def _read(
    one_pass: Callable[[], Readings], sensors: list[Sensor], wanted: Wanted
) -> tuple[Columns, Readings]:
    """Again if "Off" was read as 0 for a sensor that proved analog, or a bad code as a good one."""
    while True:
        readings = one_pass()
        chunks = readings.chunks(wanted.text, wanted.time, wanted.missing)
        if (first := next(chunks, None)) is None:
            raise InputError(
                f"no tag matches {listing(wanted.sensors)}; found {listing(readings.other_tags)}"
            )
        rows = joined(chain([first], chunks))
        for index, sensor in enumerate(sensors):
            if sensor.switched:
                values = (
                    rows.values[:, index] if rows.tags is None else rows.values[rows.tags == index]
                )
                sensor.switch = bool(np.isin(values[~np.isnan(values)], (0, 1)).all())
        if not readings.revised and all(sensor.switch for sensor in sensors if sensor.switched):
            return rows, readings
        sensors[:] = [Sensor(s.name, s.switch, s.maybe_text, s.codes) for s in sensors]


def _aligned(rows: Columns, wanted: Wanted) -> Columns:
    assert rows.time
    step = step_in_unit(wanted.step, rows.time) if wanted.step else None
    if rows.tags is not None and not step:
        step = alignment.scan_step(rows, wanted.group)
        note(
            "the table has a row for each sensor and time. Its readings were gathered into a "
            f"frame every {step:g}{' s' * rows.time.dated}; data.step sets another interval"
        )
    if step:
        offset = alignment.scan_offset(rows.seconds, step)
        rows = replace(rows, time=replace(rows.time, step=step, offset=offset))
    if alignment.is_newest_first(rows.seconds):
        rows = rows[::-1]
    if np.mean(np.diff(rows.seconds, prepend=-np.inf) < 0) > tuning.DISORDERLY:
        rows = alignment.by_time(rows)
    frames = alignment.merged(rows, wanted.group)
    if not step and len(frames) < len(rows):
        note(f"rows with the time of the next one were merged with it: {len(rows) - len(frames):,}")
    return frames


def _matching(table: Table, patterns: Sequence[str], used: list[int]) -> tuple[list[int], set[int]]:
    """The columns that the patterns mean, and those among them that were named in full."""
    columns = []
    named = set()
    dated: set[int] = set()
    for pattern in patterns:
        if table.find(pattern) or not WILDCARD.search(pattern):
            columns += table.locate([pattern])
            named.add(columns[-1])
            continue
        found = [c for c, n in enumerate(table.names) if fnmatchcase(n, pattern) and c not in used]
        untitled = [column for column in found if UNTITLED.fullmatch(table.names[column])]
        found = [column for column in found if column not in untitled]
        if not found:
            table.locate([pattern])  # raises, and lists the names
        for column in untitled:
            cells = table.sample(column)
            if any(cells) and not is_index(cells) and table.holds_numbers(column):
                note(f"column {column + 1} is not taken for a sensor, as it has no name")
        dated |= {c for c in found if table.holds_times(c) or DATE_PART.fullmatch(table.names[c])}
        columns += [column for column in found if column not in dated]
    if any(UNDECODED in table.names[column] for column in columns):
        raise not_decoded(f"line {table.source.header_line}")
    if dated:
        others = listing(table.names[column] for column in sorted(dated))
        note(f"not taken for sensors, as they hold times: {others}")
    return list(dict.fromkeys(columns)), named


def _flags_among(table: Table, columns: list[int], named: set[int]) -> list[int]:
    """A status of on and off, or of numbers other than OPC's, is a sensor, such as a pump's."""
    titles = {column: plain_name(table.names[column]) for column in columns if column not in named}
    described = {column for column in titles if "flag_meanings" in table.source.attributes(column)}
    maybe = described | {column for column in titles if flags.FLAG.fullmatch(titles[column])}
    found = [column for column in table_flags(table, {*columns} - maybe) if column in maybe]
    statuses = [c for c in found if c not in described and re.search(r"status(\.\d+)?$", titles[c])]
    cells = {column: set[str]() for column in statuses}
    for seen, _ in table.cells_seen(statuses):
        cells = seen

    def holds_flags(cells: set[str]) -> bool:
        codes = [code for code in map(flags.code_of, cells) if code]
        if 192 in codes or any(abs(code) >= 2**30 for code in codes):
            return True
        return all(is_text(cell) and cell.casefold() not in SWITCHES for cell in cells if cell)

    return [column for column in found if column not in cells or holds_flags(cells[column])]


def _why_no_readings(sensor: Sensor, count: int) -> str | None:
    if sensor.statuses > tuning.MOST_WORDS_A_NUMBER * count:
        return "hold text"
    return None if count else "are empty"


def _what_it_counts(values: Array, time: Times | None) -> str | None:
    if len(values) < 3 or not values[0] < values[1] < values[2]:
        return None
    if np.mean(np.diff(values) == 1) >= tuning.COUNTED_SHARE:
        return "count the rows"
    if time and len(values) >= tuning.FEWEST_IN_A_LINE and time.values[-1] != time.values[0]:
        elapsed = time.values - time.values[0]
        line = values[0] + elapsed * ((values[-1] - values[0]) / elapsed[-1])
        if np.abs(values - line).max() <= tuning.OFF_THE_LINE * (values[1] - values[0]):
            return "count the time"
    return None


def _refuse_own_times(table: Table, time: Times, between: set[int]) -> None:
    """Some exports give each sensor a column of times, and then a row is no single moment."""
    for column in filter(table.holds_times, sorted(between)):
        own = table.times([column]).values
        changes = np.count_nonzero(np.diff(own)) > len(own) / 2  # unlike a date of calibration
        if changes and (np.abs(own - time.values) >= np.median(np.abs(np.diff(time.values)))).any():
            raise InputError(
                f"the sensors seem to have times of their own, since {table.names[column]!r} "
                "differs from the time column; export them all at the same times, or with a row "
                "for each sensor and time"
            )
