"""Named sensors' readings from Python objects and files, in the gate's order of sensors."""

import difflib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fieldgate.errors import InputError
from fieldgate.gate.manifest import GateManifest
from fieldgate.readers.cleaning import check_unit, without_sentinels
from fieldgate.readers.numbers import Array, as_numbers
from fieldgate.readers.sensors.readings import sensor_chunks
from fieldgate.readers.stored import DEFAULTS, Options
from fieldgate.readers.tables.columns import Columns
from fieldgate.readers.tables.table import Time

PLAIN = frozenset({float, int})


class Records:
    """Arrays go by position, and everything else by name."""

    def __init__(self, manifest: GateManifest) -> None:
        assert manifest.sensors
        self._manifest, self._sensors = manifest, manifest.sensors
        self._names, self._known = manifest.sensors.names, frozenset(manifest.sensors.names)
        self._gaps = [math.nan] * len(self._names)
        self._beside = frozenset(manifest.sensors.other_columns)

    def __call__(self, value: Any) -> Array:
        """(sensors,) for one frame, or (n, sensors)."""
        if isinstance(value, Mapping):
            array = self._by_name(value)
        elif isinstance(value, list | tuple) and value and isinstance(value[0], Mapping):
            array = self._records(value)
        elif hasattr(value, "columns") or hasattr(value, "data_vars"):
            array = self._table(value)
        elif hasattr(value, "to_dict") and hasattr(value, "iloc"):  # a row of a DataFrame
            array = self._by_name(value.to_dict())
        elif hasattr(value, "coords"):
            array = self._labelled(value)
        elif isinstance(value, list | tuple) and value and hasattr(value[0], "iloc"):
            array = np.concatenate([np.atleast_2d(self(part)) for part in value])
        else:
            array = self._by_position(value)
        # Products round by the order in memory too, which differs between a table and its rows.
        return without_sentinels(np.ascontiguousarray(array), self._manifest.missing)

    def chunks(
        self, source: Any, text: Sequence[str] = (), time: Time = None, options: Options = DEFAULTS
    ) -> Iterator[Columns]:
        """Of a file or a table. Its other columns are left alone."""
        missing, switches = self._manifest.missing, {*self._sensors.switches, *self._sensors.states}
        for chunk in sensor_chunks(source, self._names, text, time, options, missing, switches):
            for name, unit in chunk.units.items():
                check_unit(name, unit, self._manifest.units.get(name))
            yield chunk

    def _table(self, table: Any) -> Array:
        return np.concatenate([chunk.values for chunk in self.chunks(table)])

    def _by_name(self, readings: Mapping[Any, Any]) -> Array:
        if not readings.keys() <= self._known:
            readings = self._only_sensors(readings)
        values = list(map(readings.get, self._names, self._gaps))
        if PLAIN.issuperset(map(type, values)):
            try:
                return np.array(values, np.float64)
            except OverflowError as error:
                raise InputError("a reading is too large to be a number") from error
        if any(np.ndim(value) for value in readings.values() if hasattr(value, "__len__")):
            return self._table(dict(readings))
        return np.array([self._reading(*pair) for pair in zip(self._names, values, strict=True)])

    def _records(self, records: Sequence[Any]) -> Array:
        if not all(isinstance(record, Mapping) for record in records):
            raise InputError("every frame of a list must be an object of readings by name")
        return np.vstack([self._by_name(record) for record in records])

    def _reading(self, name: str, value: Any) -> float:
        if isinstance(value, str) and name in self._sensors.switches:
            return float(next(sensor_chunks({name: [value]}, [name])).values.item())
        if isinstance(value, bool | np.bool_) and name in self._sensors.states:
            return float(value)
        if value is None or type(value).__name__ == "NAType":
            return math.nan
        if isinstance(value, bool | np.bool_ | str) or not hasattr(value, "__float__"):
            raise InputError(f"the reading of {name} is {str(value)[:40]!r}, not a number or null")
        return float(as_numbers([value], f"the reading of {name}")[0])

    def _only_sensors(self, readings: Mapping[Any, Any]) -> dict[str, Any]:
        """A whole row of the training file may be sent: its time, label and group are no error."""
        named = {str(name): value for name, value in readings.items()}
        for name in sorted(named.keys() - self._known - self._beside):
            by_case = {known.casefold(): known for known in self._names}
            nearest = difflib.get_close_matches(name[:200].casefold(), by_case, 1, 0)[0]
            raise InputError(
                f"{self._manifest.name} has no sensor named {name[:60]!r}; "
                f"the nearest is {by_case[nearest]!r}"
            )
        return {name: value for name, value in named.items() if name in self._known}

    def _labelled(self, array: Any) -> Array:
        """An xarray.DataArray, one of whose coordinates must name the sensors."""
        for axis in array.dims:
            names = [str(name) for name in array[axis].values.tolist()]
            if self._known.intersection(names):
                columns = np.moveaxis(array.values, array.dims.index(axis), 0)
                return self._by_name(dict(zip(names, columns, strict=True)))
        raise InputError(f"no coordinate of the array names a sensor, such as {self._names[0]!r}")

    def _by_position(self, value: Any) -> Array:
        array, count = as_numbers(value), len(self._names)
        if array.ndim > 2 or array.shape[-1:] != (count,):
            raise InputError(
                f"the readings have shape {array.shape}; {self._manifest.name} takes ({count},), "
                f"or (n, {count}) for a batch. Better, give them by name"
            )
        return np.ascontiguousarray(array, np.float64)
