"""An E-PINN's points and readings, taken by name from a file, a DataFrame, a dict or a Dataset."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate.epinn.manifest import Axis, EpinnManifest
from fieldgate.errors import InputError, note
from fieldgate.readers.cleaning import check_unit, without_sentinels
from fieldgate.readers.numbers import as_numbers
from fieldgate.readers.stored import DEFAULTS, Options
from fieldgate.readers.tables.arrays import has_names
from fieldgate.readers.tables.table import Table, open_table
from fieldgate.readers.times import SECONDS, Times, format_time, parse_date, time_unit


def read_points(
    source: Any,
    manifest: EpinnManifest,
    measured: Mapping[str, str] | None = None,
    options: Options = DEFAULTS,
) -> tuple[Array, Array]:
    """The points, and a column of values for each solution that `measured` maps to a name."""
    wanted = {symbol: manifest.columns[symbol] for symbol in manifest.coordinates}
    wanted |= measured or {}
    table = open_table(source, [*wanted.values(), *wanted], options)
    names = {symbol: _column(table, symbol, name, manifest) for symbol, name in wanted.items()}
    timed = [
        symbol
        for symbol, axis in manifest.coordinates.items()
        if time_unit(axis.unit) or table.holds_times(names[symbol])
    ]
    plain = [symbol for symbol in names if symbol not in timed]
    found = table.read([names[symbol] for symbol in plain], beside=list(names.values()))
    columns = dict(zip(plain, found.values.T, strict=True))
    for symbol in plain:
        check_unit(repr(names[symbol]), found.units.get(names[symbol]), manifest.units.get(symbol))
    for symbol in timed:
        times = table.times(names[symbol], beside=list(names.values()))
        axis = manifest.coordinates[symbol]
        if times.origin is not None and not axis.origin:
            columns[symbol] = _as_stored(times, axis, names[symbol])
        else:
            columns[symbol] = elapsed(times, axis.unit, axis.origin, names[symbol])
    both = np.stack([columns[symbol] for symbol in names], axis=1)
    count = len(manifest.coordinates)
    return both[:, :count], without_sentinels(both[:, count:], manifest.missing)


def as_points(value: Any, manifest: EpinnManifest) -> Array:
    """Points from Python: by name where they have names, and otherwise as they stand."""
    if type(value) is np.ndarray and value.dtype.kind == "f":
        return value
    if len(manifest.coordinates) == 1 and getattr(getattr(value, "dtype", 0), "kind", 0) == "M":
        value = dict.fromkeys(manifest.coordinates, value)
    return read_points(value, manifest)[0] if has_names(value) else as_numbers(value, "points")


def elapsed(times: Times, unit: str | None, origin: str | None, name: str) -> Array:
    """Times as a coordinate that counts in `unit`, and for dates from `origin`."""
    step, start = time_unit(unit), parse_date(origin) if origin else None
    if not times.dated:
        return times.values * (SECONDS[times.unit] / SECONDS[step] if step and times.unit else 1)
    if step and start:
        if None in (times.zone, start.zone) and (times.zone or start.zone):
            raise InputError(
                f"{name!r} has {'no' if times.zone is None else 'a'} time zone, and the model's "
                f"origin is {origin}; give both a zone, or neither"
            )
        return (times.values - start.seconds).round(6) / SECONDS[step]
    raise InputError(f"{name!r} holds dates, and the model was trained on numbers with no origin")


def _as_stored(times: Times, axis: Axis, name: str) -> Array:
    """CF times for a model that does not record its own origin, such as one of format 1."""
    assert times.unit and times.origin is not None
    values: Array = (times.values - times.origin).round(6) / SECONDS[times.unit]
    ends = np.nanmin(values), np.nanmax(values)
    if ends[0] == 0 and not np.allclose(ends, axis.readings):  # as xarray writes each file
        raise InputError(
            f"{name!r} counts from this file's own first time, {format_time(times.origin)}, and "
            "the model does not record when its time began. Train it again, or give the times as "
            "numbers, as in training"
        )
    note(f"the model does not record when its time began, so {name!r} is taken as it is stored")
    return values


def _column(table: Table, symbol: str, trained: str, manifest: EpinnManifest) -> str:
    """A column under the name that the training data had, or else under the equation's symbol."""
    if trained in table.names or trained != manifest.columns.get(symbol):  # or one asked for
        return trained
    if symbol in table.names:
        return symbol
    loose = table.find(symbol)
    others = {*manifest.columns, *manifest.columns.values()}  # T is no spelling of t
    return trained if table.find(trained) or loose is None or loose in others else loose
