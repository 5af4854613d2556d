"""Named sensors' readings from messages and Python objects, in the gate's order of sensors."""

import difflib
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fieldgate.errors import InputError, note
from fieldgate.gate.manifest import GateManifest
from fieldgate.readers.cleaning import check_unit, without_sentinels
from fieldgate.readers.files import reading
from fieldgate.readers.jsons import parse_json
from fieldgate.readers.names import flattened, listing, plain_name
from fieldgate.readers.numbers import Array, as_numbers
from fieldgate.readers.recordings import Framed, table_frames, trained_unit
from fieldgate.readers.sensors.flags import flag_columns, is_bad, opc_codes
from fieldgate.readers.sensors.naming import TAG, VALUE, SensorNames, titled
from fieldgate.readers.sensors.words import reading_of
from fieldgate.readers.stored import DEFAULTS, Options
from fieldgate.readers.tables.block import as_cell
from fieldgate.readers.text.cells import THOUSANDS, not_a_number, split_unit
from fieldgate.stale import STALE

PLAIN = frozenset({float, int})
MOST_IGNORED = 16  # keys that are counted by name, or compared with the sensors' names
LIKE_A_MISSPELLING = 0.75  # difflib's ratio: one wrong letter in four


def sensor_frames(
    manifest: GateManifest, path: Path, options: Options = DEFAULTS
) -> Iterator[Array]:
    """A file's frames without their times. A file of JSON may be a request's body."""
    if path.suffix.lower() == ".json" and path.is_file():
        with reading(path):
            body = parse_json(path.read_bytes())
            if not (isinstance(body, list) and body and isinstance(body[0], dict)):
                readings = body.get("readings", body) if isinstance(body, dict) else body
                yield np.atleast_2d(Records(manifest)(readings))
                return
    yield from table_frames(manifest, path, options)


class Roles(NamedTuple):
    """Of a message's keys, by their position."""

    sensors: dict[int, int]
    flags: dict[int, int]
    tag: int | None  # which says whose the one reading is
    ignored: list[str]


class Records:
    """Arrays go by position, and everything else by name, as the columns of a file do."""

    def __init__(self, manifest: Framed) -> None:
        assert manifest.sensors
        self._manifest = manifest
        self._sensors = sensors = manifest.sensors
        self._known = frozenset(sensors.names)
        self._names = SensorNames(sensors.names, sensors.columns)
        self._gaps = [math.nan] * len(sensors.names)
        self._switches = {*sensors.switches, *sensors.states}
        self._beside = set(map(plain_name, ["time", *sensors.other_columns]))
        self._roles = lru_cache(128)(self._find_roles)
        self.ignored: Counter[str] = Counter()

    def __call__(self, value: Any) -> Array:
        """(sensors,) for one frame, or (n, sensors)."""
        if isinstance(value, Mapping):
            array = self._message(value)
        elif isinstance(value, list | tuple) and value and isinstance(value[0], Mapping):
            if not all(isinstance(record, Mapping) for record in value):
                raise InputError("every frame of a list must be an object of readings by name")
            array = np.vstack(list(map(self._message, value)))
        elif hasattr(value, "columns") or hasattr(value, "data_vars"):
            array = self._table(value)
        elif hasattr(value, "to_dict") and hasattr(value, "iloc"):  # a row of a DataFrame
            array = self._message(value.to_dict())
        elif hasattr(value, "coords"):
            array = self._labelled(value)
        elif isinstance(value, list | tuple) and value and hasattr(value[0], "iloc"):
            array = np.concatenate([np.atleast_2d(self(part)) for part in value])
        else:
            array = self._by_position(value)
        # Products round by the order in memory too, which differs between a table and its rows.
        return without_sentinels(np.ascontiguousarray(array), self._manifest.missing)

    def _table(self, table: Any) -> Array:
        return np.concatenate(list(table_frames(self._manifest, table)))

    def _message(self, message: Mapping[Any, Any]) -> Array:
        try:
            if message.keys() <= self._known and PLAIN.issuperset(map(type, message.values())):
                return np.array(list(map(message.get, self._sensors.names, self._gaps)), np.float64)
            return self._by_roles(flattened(message))
        except OverflowError as error:
            raise InputError("a reading is too large to be a number") from error

    def _by_roles(self, message: dict[str, Any]) -> Array:
        sensors, flags, tag, ignored = self._roles(tuple(message))
        values = [*message.values(), *self._gaps]
        if any(
            isinstance(values[k], list | tuple) or getattr(values[k], "ndim", 0) for k in sensors
        ):
            return self._table(message)
        if tag is not None:
            name = " ".join(as_cell(values[tag])[:500].split())
            topic = plain_name(list(message)[tag]) == "topic"
            found = self._names.find(name, nested=topic or not self._sensors.tag)
            sensors = dict.fromkeys(sensors, found[1]) if found else {}
            ignored = ignored if found else [name]
        frame = self._gaps.copy()
        for key, sensor in sensors.items():
            name = self._sensors.names[sensor]
            withdrawn = key in flags and self._is_bad(name, as_cell(values[flags[key]]))
            frame[sensor] = STALE if withdrawn else self._reading(name, values[key])
        for name in ignored:
            self._count(name[:60])
        return np.array(frame, np.float64)

    def _find_roles(self, keys: tuple[str, ...]) -> Roles:
        sensors = self._names.among(keys, nested=True)
        tags = [] if sensors else titled(keys, TAG)
        values = titled(keys, VALUE)
        if self._sensors.tag in keys and self._sensors.value in keys:
            tags = [keys.index(self._sensors.tag)]
            values = [keys.index(self._sensors.value)]
        tag = tags[0] if tags and values else None
        if tag is not None:
            sensors = {values[0]: 0}
        sole = min(sensors) if len(sensors) == 1 else None
        # A flag may come without its reading, so the absent sensors count as further keys.
        absent = sorted({*range(len(self._gaps))} - {*sensors.values()}) if tag is None else []
        names = [self._sensors.names[sensor] for sensor in absent]
        every = sensors | dict(enumerate(absent, len(keys)))
        flags = flag_columns([*keys, *names], every, sole)
        sensors |= {key: every[key] for key in flags.values()}
        used = {tag, *flags, *sensors}
        others = (key for at, key in enumerate(keys) if at not in used)
        extra = [key for key in others if plain_name(key) not in self._beside]
        # A message of nothing but unknown keys is meant for another gate.
        self._refuse_misspelt(extra, names, LIKE_A_MISSPELLING if sensors else 0)
        return Roles(sensors, {key: flag for flag, key in reversed(flags.items())}, tag, extra)

    def _refuse_misspelt(self, keys: list[str], absent: list[str], likeness: float) -> None:
        spellings = {plain_name(name): name for name in absent}
        for key in keys[:MOST_IGNORED]:
            for nearest in difflib.get_close_matches(plain_name(key), spellings, 1, likeness):
                raise InputError(
                    f"{self._manifest.name} has no sensor named {key[:60]!r}; "
                    f"the nearest is {spellings[nearest]!r}"
                )

    def _reading(self, name: str, value: Any) -> float:
        if value is None:
            return STALE
        if not isinstance(value, str | bool | np.bool_) and hasattr(value, "__float__"):
            return float(value)
        word = as_cell(value)
        number, unit = reading_of(word, name in self._switches)
        if number is None or re.match(THOUSANDS, split_unit(word)[0]):
            raise not_a_number(word, f"the reading of {name}")
        if unit:
            check_unit(f"the reading of {name}", unit, trained_unit(self._manifest, name))
        return number

    def _is_bad(self, name: str, flag: str) -> bool:
        codes = self._sensors.bad_codes.get(name)
        return is_bad(flag, opc_codes([flag]) if codes is None else codes)

    def _count(self, key: str) -> None:
        if key not in self.ignored:
            if len(self.ignored) >= MOST_IGNORED:
                key = "..."
            else:
                note(f"{listing([key])} is no sensor of {self._manifest.name}, and is ignored")
        self.ignored[key] += 1

    def _labelled(self, array: Any) -> Array:
        """An xarray.DataArray, one of whose coordinates must name the sensors."""
        for axis in array.dims:
            names = [str(name) for name in array[axis].values.tolist()]
            if self._known.intersection(names):
                columns = np.moveaxis(array.values, array.dims.index(axis), 0)
                return self._message(dict(zip(names, columns, strict=True)))
        first = self._sensors.names[0]
        raise InputError(f"no coordinate of the array names a sensor, such as {first!r}")

    def _by_position(self, value: Any) -> Array:
        array = as_numbers(value)
        count = len(self._gaps)
        if array.ndim > 2 or array.shape[-1:] != (count,):
            raise InputError(
                f"the readings have shape {array.shape}; {self._manifest.name} takes ({count},), "
                f"or (n, {count}) for a batch. Better, give them by name"
            )
        return np.ascontiguousarray(array, np.float64)
