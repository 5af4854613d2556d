"""A training file's frames: which of its columns or tags are the sensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import Any

import numpy as np

from fieldgate.errors import InputError, note
from fieldgate.gate.layouts import Sensors
from fieldgate.readers import alignment, tuning
from fieldgate.readers.names import listing, locate, matches, plain_name
from fieldgate.readers.sensors import wide_tables
from fieldgate.readers.sensors.flags import ALWAYS_BAD
from fieldgate.readers.sensors.long_tables import LongColumns, long_columns
from fieldgate.readers.sensors.naming import TAG
from fieldgate.readers.sensors.readings import OTHER, Readings, Sensor
from fieldgate.readers.stored import DEFAULTS, Options
from fieldgate.readers.tables.columns import Columns, joined
from fieldgate.readers.tables.table import Table, Time, open_table, time_names
from fieldgate.readers.times import step_in_unit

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
        long = None
        if declared or not any(_means_columns(table, pattern) for pattern in wanted.sensors):
            long = long_columns(table, used, wanted.tag, wanted.value)
        if (long or wanted.step) and not wanted.time:
            raise InputError("the rows cannot be gathered into frames without data.time")
        rows, sensors = _long(table, long, wanted) if long else _wide(table, used, wanted)
        frames = _aligned(rows, wanted) if wanted.time else rows
    units = {sensor.name: sensor.unit for sensor in sensors if sensor.unit} | rows.units
    others = [name for name in table.names if name not in rows.names]
    layout = Sensors(
        names=rows.names,
        units=list(map(units.get, rows.names)),
        ranges=[None] * len(sensors),
        switches=[sensor.name for sensor in sensors if sensor.switched],
        other_columns=others[:MOST_OTHER_COLUMNS],
        tag=long and table.names[long.tag],
        value=long and table.names[long.value],
        bad_codes={sensor.name: sensor.codes for sensor in sensors if sensor.codes != ALWAYS_BAD},
    )
    return replace(frames, units=units), layout


def _means_columns(table: Table, pattern: str) -> bool:
    found = (c for c, name in enumerate(table.names) if fnmatchcase(name, pattern))
    return pattern != "*" and bool(table.find(pattern) or any(map(table.holds_numbers, found)))


def _wide(table: Table, used: list[int], wanted: Wanted) -> tuple[Columns, list[Sensor]]:
    columns, named = wide_tables.matching(table, wanted.sensors, used)
    doubtful = {c for c in columns if c not in named and not table.holds_numbers(c)}
    sensors = [Sensor(table.names[column], maybe_text=column in doubtful) for column in columns]
    places = {column: index for index, column in enumerate(columns)}
    rows, readings = _read(partial(Readings, table, sensors, places), sensors, wanted)
    kept = _kept(rows, readings, dict(enumerate(column in named for column in columns)), wanted)
    columns = [columns[index] for index in kept]
    names = [table.names[column] for column in columns]
    if len(set(names)) < len(names):
        twice = max(names, key=names.count)
        raise InputError(f"two columns are named {twice!r}; give each sensor a name of its own")
    if rows.time and table.source.noun == "column":
        between = set(range(min(columns), max(columns))) - {*columns, *used}
        wide_tables.refuse_own_times(table, rows.time, between)
    values = rows.values[:, kept] if len(kept) < len(sensors) else rows.values
    rows = replace(rows, names=names, values=values, units=table.units(names, columns))
    return rows, [sensors[index] for index in kept]


def _long(table: Table, long: LongColumns, wanted: Wanted) -> tuple[Columns, list[Sensor]]:
    sensors: list[Sensor] = []

    @cache
    def sensor_of(tag: str) -> int:
        if not tag or not any(fnmatchcase(tag, p) or matches(p, [tag]) for p in wanted.sensors):
            return OTHER
        sensors.append(Sensor(tag))
        return len(sensors) - 1

    one_pass = partial(Readings, table, sensors, {long.value: 0}, (long.tag, sensor_of))
    rows, readings = _read(one_pass, sensors, wanted)
    named: dict[int, bool] = {}
    for pattern in wanted.sensors:
        found = sorted((tag, at) for at, tag in enumerate(rows.names) if fnmatchcase(tag, pattern))
        if matches(pattern, rows.names) or not found:
            named[locate([pattern], [*rows.names, *readings.other_tags], "tag")[0]] = True
        named |= {at: False for _, at in found if at not in named}
    kept = _kept(rows, readings, named, wanted)
    places = np.full(len(sensors), OTHER, np.int32)
    places[kept] = range(len(kept))
    rows = replace(rows, names=[rows.names[index] for index in kept], tags=places[rows.tags])
    rows = alignment.by_time(rows if len(kept) == len(sensors) else rows[rows.tags != OTHER])
    assert rows.tags is not None
    title = table.names[long.tag]
    sure = wanted.tag or TAG.fullmatch(plain_name(title))
    if not sure and np.count_nonzero(np.diff(rows.tags)) < tuning.LEAST_INTERLEAVED * len(rows):
        raise InputError(
            f"if {title!r} names the sensor of each row, say so with data.tag. If it tells "
            "recordings apart, name it as data.group; if the table has just one sensor, give its "
            "full name in data.sensors"
        )
    return rows, [sensors[index] for index in kept]


def _read(
    one_pass: Callable[[], Readings], sensors: list[Sensor], wanted: Wanted
) -> tuple[Columns, Readings]:
    """Again if "Off" was read as 0 for a sensor that proved analog, or a bad code as a good one."""
    while True:
        readings = one_pass()
        rows = joined(readings.chunks(wanted.text, wanted.time, wanted.missing))
        for index, sensor in enumerate(sensors):
            if sensor.switched:
                own = (
                    rows.values[:, index] if rows.tags is None else rows.values[rows.tags == index]
                )
                sensor.switch = bool(np.isin(own[~np.isnan(own)], (0, 1)).all())
        if not readings.revised and all(sensor.switch for sensor in sensors if sensor.switched):
            return rows, readings
        sensors[:] = [Sensor(s.name, s.switch, s.maybe_text, s.codes) for s in sensors]


def _kept(rows: Columns, readings: Readings, named: dict[int, bool], wanted: Wanted) -> list[int]:
    """Those that were named in full, and those of a pattern that hold readings."""
    read = ~np.isnan(rows.values)
    counts = read.sum(0) if rows.tags is None else np.bincount(rows.tags, read)
    kept = []
    for index, in_full in named.items():
        sensor = readings.sensors[index]
        why = (
            wide_tables.what_it_counts(rows.values[:, index], rows.time)
            if rows.tags is None
            else None
        )
        if sensor.statuses > tuning.MOST_WORDS_A_NUMBER * counts[index]:
            why = "hold text"
        elif not counts[index] and not sensor.fault:
            why = "are empty"
        if why and not in_full:
            readings.remarks.add(f"not taken for sensors, as they {why}", listing([sensor.name]))
        elif sensor.fault:
            raise sensor.fault
        else:
            kept.append(index)
    readings.tell(kept)
    if not kept:
        raise InputError(f"no column of numbers matches {listing(wanted.sensors)}")
    return kept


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
