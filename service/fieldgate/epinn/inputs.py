"""An E-PINN's points and readings, taken by name from a file, a DataFrame, a dict or a Dataset."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from fieldgate.bundle import Bundle
from fieldgate.epinn.answers import Array
from fieldgate.epinn.manifest import Axis, EpinnManifest
from fieldgate.epinn.signals import Hold, Signal
from fieldgate.errors import InputError, note
from fieldgate.readers.cleaning import check_unit, without_sentinels
from fieldgate.readers.numbers import as_numbers
from fieldgate.readers.stored import DEFAULTS, Options
from fieldgate.readers.tables.arrays import has_names
from fieldgate.readers.tables.table import Table, open_table
from fieldgate.readers.times import SECONDS, Times, format_time, parse_date, time_unit

# A row for each value of an input in training: the input, the run, the axis, the place, the value.
SIGNALS = "inputs.npy"
SAME_INPUT = 0.02  # of an input's range in training, or of its value if it was constant


def read_points(
    source: Any,
    bundle: Bundle[EpinnManifest],
    measured: Mapping[str, str] | None = None,
    options: Options = DEFAULTS,
) -> tuple[Array, Array]:
    """The points, and a column of values for each solution that `measured` maps to a name.

    For a model of several experiments, a point ends with the number of its own, or of a new one.
    """
    manifest = bundle.manifest
    wanted = {symbol: manifest.columns[symbol] for symbol in manifest.coordinates}
    wanted |= measured or {}
    table = open_table(source, [*wanted.values(), *wanted], options)
    names = {symbol: _column(table, symbol, name, manifest) for symbol, name in wanted.items()}
    for symbol, column in manifest.inputs.items():
        found = table.find(column) or (symbol if symbol in table.names else None)
        names |= {symbol: found} if found else {}
    group = table.find(manifest.group) if manifest.group else None
    timed = [
        symbol
        for symbol, axis in manifest.coordinates.items()
        if time_unit(axis.unit) or table.holds_times(names[symbol])
    ]
    plain = [symbol for symbol in names if symbol not in timed]
    beside = list(names.values())
    read = table.read([names[symbol] for symbol in plain], [group] if group else [], beside)
    columns = dict(zip(plain, read.values.T, strict=True))
    for symbol in plain:
        check_unit(repr(names[symbol]), read.units.get(names[symbol]), manifest.units.get(symbol))
    labels = read.text[group] if group else np.full(len(read), "")
    numbers = {label: number for number, label in enumerate(manifest.groups)}
    runs = np.array([numbers.get(label, len(numbers)) for label in labels.tolist()], int)
    for symbol in timed:
        times = table.times(names[symbol], beside)
        axis = manifest.coordinates[symbol]
        if times.origin is not None and not axis.origin:
            columns[symbol] = _as_stored(times, axis, names[symbol])
        else:
            columns[symbol] = elapsed(times, axis.unit, axis.origin, names[symbol])
        for label in np.unique(labels) if axis.starts and times.dated else ():
            own = columns[symbol][labels == label]
            start = axis.starts[numbers[label]] if label in numbers else np.nanmin(own)
            columns[symbol][labels == label] = own - start
    both = np.stack([columns[symbol] for symbol in wanted], axis=1)
    points, values = np.hsplit(both, [len(manifest.coordinates)])
    for symbol in names.keys() - wanted.keys():
        given = without_sentinels(columns[symbol], manifest.missing)
        _refuse_other_input(bundle, symbol, names[symbol], points, runs, given)
    points = np.column_stack([points, runs]) if numbers else points
    return points, without_sentinels(values, manifest.missing)


def as_points(value: Any, bundle: Bundle[EpinnManifest]) -> Array:
    """Points from Python: by name where they have names, and otherwise as they stand."""
    if type(value) is np.ndarray and value.dtype.kind == "f":
        return value
    coordinates = bundle.manifest.coordinates
    if len(coordinates) == 1 and getattr(getattr(value, "dtype", 0), "kind", 0) == "M":
        value = dict.fromkeys(coordinates, value)
    return read_points(value, bundle)[0] if has_names(value) else as_numbers(value, "points")


def _refuse_other_input(
    bundle: Bundle[EpinnManifest], symbol: str, name: str, points: Array, runs: Any, given: Array
) -> None:
    """The solution is that for the input of training. A new run may have any one run's."""
    manifest = bundle.manifest
    if SIGNALS not in bundle.files:
        note(f"the model does not record its input, so {name!r} is taken to be as in training")
        return
    rows = np.load(io.BytesIO(bundle.files[SIGNALS]), allow_pickle=False)
    rows = rows[rows[:, 0] == list(manifest.inputs).index(symbol)]
    axis = int(rows[0, 2])
    at = points[:, axis]
    slack = SAME_INPUT * (np.ptp(rows[:, 4]) or abs(rows[0, 4]))
    holds: list[Hold] = [True, "before"]
    differs = []
    for run in np.unique(rows[:, 1]):
        places, values = rows[rows[:, 1] == run, 3:].T
        # Between two rows of training, anything between their values will do.
        ends = [Signal(axis, places, values, hold)(at) for hold in holds]
        differs.append((given < np.minimum(*ends) - slack) | (given > np.maximum(*ends) + slack))
    for run in np.unique(runs):
        candidates = np.array(differs[run : run + 1] or differs) & (runs == run)
        if candidates.any(axis=1).all():
            row = candidates.argmax(axis=1).max()
            where = f"{list(manifest.coordinates)[axis]} = {at[row]:.6g}"
            raise InputError(
                f"{name!r} is {given[row]:.6g} at {where}, which differs from the input in "
                "training. The model's solution is for that input alone: train again with this "
                "one, or judge these rows as a stream, with watch"
            )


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
