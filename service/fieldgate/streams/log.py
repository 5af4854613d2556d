"""A maintenance log: a table of `time`, `source`, `sensor` and `action`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fieldgate.errors import InputError, note
from fieldgate.readers.names import listing
from fieldgate.readers.numbers import Array
from fieldgate.readers.sensors.naming import SensorNames
from fieldgate.readers.stored import DEFAULTS, Options
from fieldgate.readers.tables.block import EmptyTableError
from fieldgate.readers.tables.columns import joined
from fieldgate.readers.tables.table import open_table
from fieldgate.streams.order import Action
from fieldgate.timing import Timing


class Entry(NamedTuple):
    time: float  # it holds for the frames from then on
    source: str | None  # None for every source
    sensor: str | None  # None for the whole plant
    action: Action


@dataclass(frozen=True)
class Log:
    entries: Sequence[Entry] = ()  # in order of time

    def of(self, source: str | None) -> list[Entry]:
        """A recording that names no source takes every entry, if they are of one."""
        self.check(source)
        return [each for each in self.entries if source is None or each.source in (None, source)]

    def check(self, source: str | None) -> None:
        if source is None and len(self.sources) > 1:
            raise InputError(
                f"the log is of {listing(self.sources)}, but the readings name no source. Name "
                "their column with --source (in training, data.group), or log one source only"
            )

    @cached_property
    def sources(self) -> list[str]:
        return sorted({entry.source for entry in self.entries if entry.source})

    def note_unmet(self, sources: Sequence[str | None]) -> None:
        """A misspelt source would otherwise lose its actions without a word."""
        unmet = [name for name in self.sources if name not in sources]
        if unmet and None not in sources:
            note(f"the log has actions for sources that have no readings: {listing(unmet)}")
        if self.entries and not self.sources and len(sources) > 1:
            note(f"the log names no source, so its actions hold for all {len(sources):,}")

    def muted(self, source: str | None, times: Array, sensors: Mapping[str, int]) -> Array:
        """(times, sensors)."""
        muted = np.zeros((len(times), len(sensors)), bool)
        for entry in self.of(source):
            if entry.action in (Action.MUTE, Action.UNMUTE):
                chosen = sensors[entry.sensor] if entry.sensor else slice(None)
                muted[times >= entry.time, chosen] = entry.action == Action.MUTE
        return muted


def log_for(model: Any, table: Any, options: Options = DEFAULTS) -> Log:
    """Of a model that has streams. With no table, an empty log."""
    if table is None:
        return Log()
    sensors = model.manifest.sensors
    names = SensorNames(model.stepper.follower.names, sensors.columns if sensors else ())
    return read_log(table, names, model.timing, options)


def read_log(table: Any, sensors: SensorNames, timing: Timing, options: Options) -> Log:
    """From a file or a DataFrame."""
    options = replace(options, sheet=None, zone=timing.zone_name)
    table = open_table(table, ["time", "action"], options)
    text = ["action", *filter(table.find, ["sensor", "source"])]
    with table.reading():
        if "sensor" not in text:  # or a misspelt title would accept the whole plant
            raise InputError(f"no column is named 'sensor'; found {listing(table.names)}")
        remarks = table.remarks()
        try:
            blocks = table.blocks([], text, "time", remarks)
            rows = joined(table.localized(chunk for _, chunk in blocks))
        except EmptyTableError:
            return Log()
        remarks.tell()
        assert rows.time
        entries = []
        for row, time in enumerate(rows.seconds.tolist()):
            cells = {name: str(column[row]) for name, column in rows.text.items()}
            if np.isnan(time) and not any(cells.values()):
                continue
            try:
                _check_time(time, rows.time.dated, timing)
                entries.append(_entry(time, cells, sensors))
            except InputError as error:
                raise InputError(f"{rows.place(row)}: {error}") from error
    return Log(sorted(entries, key=lambda entry: entry.time))


def _check_time(time: float, dated: bool, timing: Timing) -> None:
    if np.isnan(time):
        raise InputError("the action has no time")
    timing.check(np.array([time]), dated)
    if timing.dated and not dated and time < 1e6:
        raise InputError(f"the time {time:g} is no date, and the readings' times are dates")


def _entry(time: float, cells: dict[str, str], sensors: SensorNames) -> Entry:
    action = cells["action"].casefold()
    if action not in list(Action):
        raise InputError(f"the action is {', '.join(Action)}; not {cells['action'][:40]!r}")
    sensor = None
    if cells["sensor"]:
        found = sensors.find(cells["sensor"], nested=False)
        if not found:
            nearest = get_close_matches(cells["sensor"][:200], sensors.names, 1, 0)[0]
            raise InputError(
                f"no sensor is named {cells['sensor'][:60]!r}; the nearest is {nearest!r}"
            )
        sensor = sensors.names[found[1]]
    elif action == Action.MUTE:
        raise InputError("mute needs a sensor")
    return Entry(time, cells.get("source") or None, sensor, Action(action))
