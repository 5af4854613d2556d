"""An E-PINN's data file as numbers: dates become a coordinate, and copies of rows are dropped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fieldgate.epinn.answers import Array
from fieldgate.epinn.inputs import elapsed
from fieldgate.errors import ProblemError, note
from fieldgate.readers.cleaning import first_copies, without_sentinels
from fieldgate.readers.tables.table import open_table
from fieldgate.readers.times import Times, format_time, time_unit
from fieldgate_training.problem import Coordinate, DataFile

Mask = NDArray[np.bool_]
SHORTEST_COPIED_RUN = 4  # rows that repeat earlier ones in order, which is no coincidence


@dataclass(frozen=True)
class DataColumns:
    values: dict[str, Array]  # by symbol, each with NaN for its own gaps
    places: list[str]  # where each row is in the file
    units: dict[str, str]  # for the manifest: the file's own, by symbol
    clocks: dict[str, dict[str, Any]]  # for each Axis: its unit and origin, and each run's start
    groups: list[str]  # in the order in which they first appear
    runs: Any  # the number of each row's group
    times: dict[str, Times]  # of the coordinates that were read as times


def read_data_columns(
    data: DataFile,
    columns: Mapping[str, str],
    coordinates: Mapping[str, Coordinate],
    missing: Sequence[float] = (),
    keep_copies: bool = False,
    group: str | None = None,
) -> DataColumns:
    """`columns` gives the file's name for each symbol: coordinates, solutions and any others."""
    labelled = [group] if group else []
    names = [*columns.values(), *labelled]
    table = open_table(data.path, names, data.options)
    timed = [
        s for s, c in coordinates.items() if time_unit(c.unit) or table.holds_times(columns[s])
    ]
    plain = [symbol for symbol in columns if symbol not in timed]
    found = table.read([columns[symbol] for symbol in plain], labelled, beside=names)
    labels = found.text[group].tolist() if group else ["the only one"] * len(found)
    if "" in labels:
        raise ProblemError(f"data.group: {found.place(labels.index(''))} names no group")
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    runs = np.array([numbers[label] for label in labels], int)
    values = dict(zip(plain, found.values.T, strict=True))
    units = {s: found.units[columns[s]] for s in plain if columns[s] in found.units}
    clocks: dict[str, dict[str, Any]] = {
        s: {"unit": c.unit or units.get(s), "origin": c.origin} for s, c in coordinates.items()
    }
    read_times = {symbol: table.times(columns[symbol], beside=names) for symbol in timed}
    for symbol, times in read_times.items():
        unit, origin = _clock(times, symbol, coordinates[symbol], columns[symbol])
        clocks[symbol] = {"unit": unit, "origin": origin}
        values[symbol] = elapsed(times, unit, origin, columns[symbol])
        if group and times.dated and not coordinates[symbol].origin:
            starts = np.array([np.nanmin(values[symbol][runs == run]) for run in numbers.values()])
            clocks[symbol]["starts"] = starts.tolist()
            values[symbol] = values[symbol] - starts[runs]
    for symbol in columns.keys() - coordinates.keys():
        values[symbol] = without_sentinels(values[symbol], missing)

    rows = np.column_stack([runs, *(values[symbol] for symbol in columns)])
    points = np.column_stack([runs, *(values[symbol] for symbol in coordinates)])
    kept: Mask = np.ones(len(rows), bool) if keep_copies else _without_copies(rows, points)
    if not kept.all():
        note(
            f"{data.path}: rows that repeat earlier ones were left out: {(~kept).sum():,}, the "
            f"first at {found.place(int(kept.argmin()))}. If they are readings of their own, set "
            "keep_copies = true under [data]"
        )
    places = [found.place(row) for row in np.flatnonzero(kept).tolist()]
    values = {symbol: values[symbol][kept] for symbol in columns}
    groups = list(numbers) if group else []
    return DataColumns(values, places, units, clocks, groups, runs[kept], read_times)


def _clock(times: Times, symbol: str, given: Coordinate, name: str) -> tuple[str, str | None]:
    """A coordinate's unit and origin: as the problem gives them, or else as the file does."""
    own = times.unit if times.origin is not None else None
    unit = time_unit(given.unit) or own
    if unit is None:
        raise ProblemError(
            f"physics.coordinates.{symbol}: {name!r} holds dates or times of day, so say what "
            f'{symbol} counts in, as {symbol} = {{ range = [...], unit = "minutes" }}. The unit '
            "may be seconds, minutes, hours, days or weeks"
        )
    if given.origin or not times.dated or np.isnan(times.values).all():
        return unit, given.origin
    first = float(np.nanmin(times.values)) if given.unit or times.origin is None else times.origin
    return unit, format_time(first, times.zone)


def _without_copies(rows: Array, points: Array) -> Mask:
    """Where points are measured several times, two rounded readings may agree by chance."""
    distinct = first_copies(rows)
    replicates = distinct & ~first_copies(points)
    if (~distinct).sum() > replicates.sum():
        return distinct
    kept = np.ones(len(rows), bool)
    if len(rows) > SHORTEST_COPIED_RUN:
        runs = sliding_window_view(rows, SHORTEST_COPIED_RUN, axis=0)
        varied = (runs != runs[..., :1]).any((1, 2))
        for start in np.flatnonzero(varied & ~first_copies(runs)):
            kept[start : start + SHORTEST_COPIED_RUN] = False
    return kept | distinct
