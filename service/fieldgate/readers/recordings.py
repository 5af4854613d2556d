"""A recording's frames with their times and sources, a chunk at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fieldgate.epinn.manifest import EpinnManifest
from fieldgate.errors import InputError, note
from fieldgate.gate.manifest import GateManifest
from fieldgate.readers import alignment
from fieldgate.readers.cleaning import check_unit
from fieldgate.readers.fields import frame_chunks, model_fields
from fieldgate.readers.names import listing, plain_name
from fieldgate.readers.numbers import Array
from fieldgate.readers.sensors.flags import ALWAYS_BAD
from fieldgate.readers.sensors.long_tables import LongColumns, long_columns
from fieldgate.readers.sensors.naming import SensorNames
from fieldgate.readers.sensors.readings import OTHER, Readings, Sensor
from fieldgate.readers.stored import DEFAULTS, Options
from fieldgate.readers.tables.columns import Columns
from fieldgate.readers.tables.table import open_table
from fieldgate.readers.times import Times
from fieldgate.timing import Timing

Framed = GateManifest | EpinnManifest  # of a model that takes frames
EXCEL_DAYS = range(25569, 73051)  # from 1970 to 2100
FRAMES_AT_ONCE = 2048
FAR_APART = 10  # usual steps


class Chunk(NamedTuple):
    frames: Array
    times: Array  # in seconds, if they are dates
    sources: Array | None

    def parts(self) -> Iterator["Chunk"]:
        """Short ones, since verdicts take far more memory than readings."""
        for start in range(0, len(self.times), FRAMES_AT_ONCE):
            part = slice(start, start + FRAMES_AT_ONCE)
            yield Chunk._make(None if each is None else each[part] for each in self)


def timing_of(manifest: Framed) -> Timing:
    if manifest.time is None:
        raise InputError(
            f"{manifest.name} cannot judge a stream, since it was trained without data.time. "
            "Add that to its problem file and train again, or use classify"
        )
    return manifest.time


def timed_frames(
    manifest: Framed,
    path: Any,
    time: Sequence[str] | None = None,
    source: str | None = None,
    field: Sequence[str] | None = None,
    options: Options = DEFAULTS,
) -> Iterator[Chunk]:
    """Of a file, or for named sensors a DataFrame too.

    The time and the source are by default in the columns that training used for them.
    """
    timing = timing_of(manifest)
    options = replace(options, zone=timing.zone_name)
    if manifest.sensors:
        for frames in named_frames(manifest, path, time, source, options):
            yield Chunk(np.ascontiguousarray(frames.values), frames.seconds, sources_of(frames))
        return
    assert isinstance(manifest, GateManifest)
    names = _grid_sources(manifest, path, source, field, options)
    start = 0
    for fields, times in frame_chunks(path, manifest, field, time or timing.column, options):
        assert times
        _check_times(timing, times)
        yield Chunk(fields, times.values, None if names is None else names[start:][: len(fields)])
        start += len(fields)


def named_frames(
    manifest: Framed,
    path: Any,
    time: Sequence[str] | None = None,
    source: str | None = None,
    options: Options = DEFAULTS,
) -> Iterator[Columns]:
    """With the rows that they came from. They have times if the gate has."""
    zone = manifest.time.zone_name if manifest.time else None
    recording = _Recording(manifest, path, time, source, replace(options, zone=zone))
    return recording.timed() if manifest.time else recording.rows([source] if source else [])


def sources_of(frames: Columns) -> Array | None:
    return next(iter(frames.text.values()), None)


def table_frames(manifest: Framed, path: Any, options: Options = DEFAULTS) -> Iterator[Array]:
    """Named sensors' frames without their times: one for each row, unless the table is long."""
    zone = manifest.time.zone_name if manifest.time else None
    recording = _Recording(manifest, path, None, None, replace(options, zone=zone))
    return (rows.values for rows in (recording.timed() if recording.long else recording.rows()))


def by_source(names: Array | None, count: int) -> Iterator[tuple[str | None, Array]]:
    """Each source's name and rows, however the sources are interleaved."""
    if names is None:
        yield None, np.arange(count)
        return
    order = np.argsort(names, kind="stable")
    for rows in np.split(order, 1 + np.flatnonzero(names[order][1:] != names[order][:-1])):
        yield str(names[rows[0]]) or None, rows


def recordings_in(
    manifest: Framed,
    paths: Sequence[Any],
    time: Sequence[str] | None = None,
    source: str | None = None,
    field: Sequence[str] | None = None,
    options: Options = DEFAULTS,
) -> list[tuple[str | None, Array, Array]]:
    """Each source's name, times and frames. A file whose clock starts again is another one."""
    recordings: list[tuple[str | None, list[Array], list[Array]]] = []
    latest: dict[str | None, tuple[list[Array], list[Array]]] = {}
    for path in paths:
        begun = set()
        for chunk in timed_frames(manifest, path, time, source, field, options):
            for name, rows in by_source(chunk.sources, len(chunk.times)):
                is_new = name not in latest
                if is_new or (name not in begun and chunk.times[rows[0]] < latest[name][0][-1][-1]):
                    latest[name] = [], []
                    recordings.append((name, *latest[name]))
                begun.add(name)
                latest[name][0].append(chunk.times[rows])
                latest[name][1].append(chunk.frames[rows])
    return [(name, np.concatenate(t), np.concatenate(frames)) for name, t, frames in recordings]


def one_recording(manifest: Framed, table: Any) -> tuple[Array, Array]:
    """The times and frames of a table that is of one source."""
    if isinstance(table, np.ndarray) or not (manifest.sensors or isinstance(table, str | Path)):
        raise InputError("these frames do not hold their times, so give the times too")
    recordings = recordings_in(manifest, [table])
    if len(recordings) > 1:
        raise InputError(
            f"the table's {timing_of(manifest).group!r} names {len(recordings)} sources; "
            "give each a stream of its own"
        )
    return recordings[0][1:]


def trained_unit(manifest: Framed, name: str) -> str | None:
    """A declared unit is free text, and "metres of head" is nothing that a cell would say."""
    assert manifest.sensors
    declared = manifest.sensors.units[manifest.sensors.names.index(name)] or ""
    return manifest.units.get(name) or (None if " " in declared else declared)


class _Recording:
    """A table of a gate's sensors. Its other columns and tags are left alone."""

    def __init__(
        self,
        manifest: Framed,
        path: Any,
        time: Sequence[str] | None,
        source: str | None,
        options: Options,
    ) -> None:
        assert manifest.sensors
        self._manifest = manifest
        self._layout = layout = manifest.sensors
        self._names = SensorNames(layout.names, layout.columns)
        self._time = time
        trained = manifest.time.column if manifest.time else []
        expected = [*layout.names, *layout.columns, *(time or trained)]
        expected += filter(None, (layout.tag, layout.value))
        self._table = table = open_table(path, expected, options)
        group = manifest.time and manifest.time.group
        self.group = source or (group if group and table.find(group) else None)
        with table.reading():
            self._columns = self._names.among(table.names, table.nested)
            self.long = None if self._columns else self._find_long()
            if not self.long and (not self._columns or table.undecoded):
                table.locate(layout.columns or layout.names)  # raises if any is absent

    def timed(self) -> Iterator[Columns]:
        timing = timing_of(self._manifest)
        chunks = self.rows([self.group] if self.group else [], self._time_columns())
        first = next(chunks)
        step = timing.step if timing.aligned or self.long else None
        offset = timing.offset
        if step and not timing.aligned:
            offset = alignment.scan_offset(first.seconds, step)

        def binned(rows: Columns) -> Columns:
            assert rows.time
            _check_times(timing, rows.time)
            return replace(rows, time=replace(rows.time, step=step, offset=offset))

        ordered: Iterator[Columns] = map(binned, chain([first], chunks))
        with self._table.reading():
            if self.long:
                yield from alignment.long_frames(ordered, self.group)
                return
            if alignment.is_newest_first(first.seconds):
                note(
                    f"{self._table.title}its newest row comes first, so it is read whole and "
                    "judged from its end"
                )
                ordered = (rows[::-1] for rows in reversed(list(ordered)))
            elif len(first) > 2 and np.median(np.diff(first.seconds)) > FAR_APART * timing.step:
                note(
                    f"{self._table.title}its rows are over {FAR_APART} times as far apart as the "
                    f"model's, which were {timing.step:g} apart. Are its times in another unit?"
                )
            yield from alignment.wide_frames(ordered, self.group)

    def rows(self, text: Sequence[str] = (), time: Sequence[str] = ()) -> Iterator[Columns]:
        layout = self._layout
        table = self._table
        switches = {*layout.switches, *layout.states}
        sensors = [
            Sensor(name, name in switches, codes=layout.bad_codes.get(name, ALWAYS_BAD))
            for name in layout.names
        ]
        with table.reading():
            if self.long:
                tag = (self.long.tag, self._tags())
                readings = Readings(table, sensors, {self.long.value: 0}, tag)
            else:
                readings = Readings(table, sensors, self._columns)
                present = [layout.names[sensor] for sensor in self._columns.values()]
                for name, unit in table.units(present, list(self._columns)).items():
                    check_unit(name, unit, self._manifest.units.get(name))
                for name in sorted({*layout.names} - {*present}):
                    readings.remarks.add("sensors with no column count as missing", listing([name]))
            for rows in readings.chunks(text, time, self._manifest.missing):
                for sensor in sensors:
                    if sensor.fault:
                        raise sensor.fault
                    if sensor.unit:
                        trained = trained_unit(self._manifest, sensor.name)
                        check_unit(sensor.name, sensor.unit, trained)
                yield rows
            readings.tell(range(len(sensors)))

    def _time_columns(self) -> Sequence[str]:
        trained = timing_of(self._manifest).column
        if self._time or all(map(self._table.find, trained)):
            return self._time or trained
        found = self._table.find("time") or self._table.time_column()
        return [found] if found else trained

    def _find_long(self) -> LongColumns | None:
        table = self._table
        tag, value = (name and table.find(name) for name in (self._layout.tag, self._layout.value))
        for column, name in enumerate(table.names if not tag else ()):
            if any(self._names.find(cell, nested=True) for cell in table.sample(column)):
                tag = tag or name
        if not self._manifest.time:
            if tag:
                raise InputError(
                    "a row for each sensor needs a gate that was trained with data.time"
                )
            return None
        times = [name for name in self._time_columns() if table.find(name)]
        return long_columns(table, table.locate([*times, *filter(None, [self.group])]), tag, value)

    def _tags(self) -> Callable[[str], int]:
        """A gate that was trained on columns takes "site/q1" for q1, unless several tags end so."""
        spellings: dict[int, str] = {}

        @cache
        def sensor_of(tag: str) -> int:
            found = self._names.find(tag, nested=not self._layout.tag)
            if not found:
                return OTHER
            first = spellings.setdefault(found[1], tag)
            if plain_name(first) != plain_name(tag) and not self.group:
                raise InputError(f"{listing([first, tag])} could be one sensor; export one of them")
            return found[1]

        return sensor_of


def _grid_sources(
    manifest: GateManifest,
    path: Path,
    source: str | None,
    field: Sequence[str] | None,
    options: Options,
) -> Array | None:
    name = source or timing_of(manifest).group
    if not name:
        return None
    try:
        return np.ravel(model_fields(path, manifest, field, options).beside(name)).astype(str)
    except InputError:
        if source:
            raise
        return None  # a file of one recording need not name it


def _check_times(timing: Timing, times: Times) -> None:
    timing.check(times.values, times.dated)
    if timing.dated and not times.dated and int(times.values[0]) in EXCEL_DAYS:
        steps = np.abs(np.diff(times.values))
        if steps.any() and np.median(steps[steps > 0]) < timing.step / 1000:
            raise InputError(
                f"the model was trained on dates, and the time {times.values[0]:.15g} is not in "
                "seconds since 1970. For Excel's dates give --dates excel"
            )
