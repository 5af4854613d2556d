"""Tables that are arrays or records already: in a scientific file, in JSON or in Python."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fieldgate.errors import InputError
from fieldgate.readers.files import reading
from fieldgate.readers.names import flattened, locate
from fieldgate.readers.numbers import Array
from fieldgate.readers.scientific import labelled_contents
from fieldgate.readers.stored import Contents, Stored, dimensions
from fieldgate.readers.tables.block import (
    Block,
    Column,
    Remarks,
    Source,
    as_cell,
    as_cells,
    as_column,
)
from fieldgate.readers.text.cells import NULL
from fieldgate.readers.times import counted_times, is_dated
from fieldgate.readers.tuning import CELLS_A_BLOCK, SAMPLED_ROWS

STATIONS = re.compile(r"(station|sensor|channel|tag|site)s?(_?(id|name))?", re.IGNORECASE)


def object_source(table: Any) -> Source:
    """A DataFrame, a dict of columns or of one row, an xarray Dataset, or a list of these."""
    if hasattr(table, "coords"):
        return array_source(by_station(labelled_contents(table)))
    if not isinstance(table, list | tuple):
        columns = _object_columns(table)
        return array_source({name: partial(_stored, c) for name, c in columns.items()}, "column")
    if all(map(is_one_row, table)):
        return record_source(lambda: enumerate(table), "row")
    return joined_source(
        {f"table {index}": part for index, part in enumerate(table)}, object_source
    )


def joined_source(parts: dict[str, Any], opened: Callable[[Any], Source]) -> Source:
    """One table in several named parts, such as a day's log in each. Their columns go by name."""
    first = opened(next(iter(parts.values())))

    def blocks(wanted: Sequence[int], text: Collection[int], remarks: Remarks) -> Iterator[Block]:
        names = [first.names[column] for column in wanted]
        for title, part in parts.items():
            with reading(part) if isinstance(part, Path) else nullcontext():
                source = opened(part)
                remarks.file = title
                alike = source.names == first.names
                own = wanted if alike else locate(names, source.names, "column")
                moved = dict(zip(wanted, own, strict=True))
                units = {there: source.unit(here) for there, here in moved.items()}
                units = {c: unit for c, unit in units.items() if unit != first.unit(c)}
                for there, unit in units.items():
                    if not (is_dated(unit) and is_dated(first.unit(there))):
                        raise InputError(
                            f"{first.names[there]!r} is in {unit!r}, and in "
                            f"{next(iter(parts))} it is in {first.unit(there)!r}"
                        )
                for block in source.blocks(own, [moved[column] for column in text], remarks):
                    read = partial(_moved, block, moved, units)
                    yield Block(read, block.rows, f"{title} {block.row_word}")
        remarks.file = ""

    return replace(first, blocks=blocks)


def _moved(
    block: Block, moved: dict[int, int], units: dict[int, str | None], columns: Sequence[int]
) -> list[Column]:
    """xarray counts each file's times from an origin of its own, in `units` of its own."""
    pieces = block.read([moved[column] for column in columns])
    if columns and columns[0] in units:  # times are read by themselves
        microseconds = (counted_times(pieces[0], units[columns[0]]).values * 1e6).round()
        return [
            pa.array(microseconds, pa.int64(), from_pandas=True).cast(pa.timestamp("us", "UTC"))
        ]
    return pieces


def has_names(value: Any) -> bool:
    """Whether a Python object names its columns. A DataFrame of a bare array does not."""
    if isinstance(value, list | tuple):
        return bool(value) and not isinstance(value[0], list | tuple) and has_names(value[0])
    if isinstance(value, np.ndarray):
        return bool(value.dtype.names)
    if isinstance(value, Mapping) or hasattr(value, "data_vars"):
        return True
    return any(isinstance(name, str) for name in _column_names(value))


def record_source(
    records: Callable[[], Iterable[tuple[int, Mapping[str, Any]]]], row_word: str = "line"
) -> Source:
    """A record that lacks a name has a gap there, and one with a null has withdrawn it."""

    def rows() -> Iterator[tuple[int, dict[str, Any]]]:
        return ((number, flattened(record)) for number, record in records())

    def column(part: list[tuple[int, dict[str, Any]]], position: int) -> list[Any]:
        values = (row.get(names[position], math.nan) for _, row in part)
        return [NULL if value is None else value for value in values]

    names = list(dict.fromkeys(name for _, row in rows() for name in row))
    first = list(islice(rows(), SAMPLED_ROWS))

    def blocks(wanted: Sequence[int], *_: Any) -> Iterator[Block]:
        rest = rows()
        while part := list(islice(rest, CELLS_A_BLOCK // (4 * len(names)) + 1)):
            numbers = np.array([number for number, _ in part])
            yield Block.of({i: column(part, i) for i in wanted}, numbers, row_word)

    return Source(names, blocks, lambda i: [as_cell(value) for value in column(first, i)])


def array_source(contents: Contents, noun: str = "array") -> Source:
    names = list(contents)
    stored = cache(lambda column: contents[names[column]]())

    def blocks(wanted: Sequence[int], *_: Any) -> Iterator[Block]:
        arrays = {column: stored(column) for column in wanted}
        full = max(arrays.values(), key=lambda array: np.prod(array.shape))
        if len(full.shape) == 1 and all(array.shape == full.shape for array in arrays.values()):
            size = CELLS_A_BLOCK // len(wanted) + 1
            for start in range(0, full.shape[0], size):
                stop = min(start + size, full.shape[0])
                columns = {i: array.read(slice(start, stop)) for i, array in arrays.items()}
                yield Block.of(columns, np.arange(start, stop))
        elif 0 not in full.shape:
            columns = {i: _spread(names[i], array, full) for i, array in arrays.items()}
            yield Block.of(columns, np.arange(np.prod(full.shape, dtype=int)))

    def first_values(column: int) -> Column:
        values = stored(column).read(slice(SAMPLED_ROWS))
        return as_column(values.ravel()[:SAMPLED_ROWS] if type(values) is np.ndarray else values)

    def attributes(column: int) -> Mapping[str, Any]:
        return stored(column).attributes

    return Source(names, blocks, first_values, lambda c: stored(c).unit, attributes, noun)


def by_station(contents: Contents) -> Contents:
    return {name: part for each in contents.items() for name, part in _stations(*each)}


def _stations(
    name: str, opened: Callable[[], Stored]
) -> Iterator[tuple[str, Callable[[], Stored]]]:
    """An array of (time, station) becomes a column for each station, named as in "level/A"."""
    try:
        array = opened()
    except InputError:
        array = None  # it is refused if it is asked for
    across = [i for i, axis in enumerate(array.axes) if STATIONS.fullmatch(axis)] if array else []
    if array is None or not across or len(array.shape) > 2:
        yield name, opened
    elif len(array.shape) == 2:  # one of the stations alone describes them, and is no reading
        axis, found = across[0], array.coordinate(array.axes[across[0]])
        titles = (
            as_cells(as_column(found.values)) if found else list(map(str, range(array.shape[axis])))
        )
        whole = cache(array.whole)

        def column(index: int) -> Stored:
            values = whole().take(index, axis)
            return Stored.of(
                values, axes=(array.axes[1 - axis],), unit=array.unit, attributes=array.attributes
            )

        yield from ((f"{name}/{title}", partial(column, i)) for i, title in enumerate(titles))


def _spread(name: str, array: Stored, full: Stored) -> Array:
    """One value for each entry of the largest array: a grid is paired with its axes."""
    values = np.asarray(array.whole())
    if array.axes and len(set(full.axes)) == len(full.axes) and set(array.axes) <= set(full.axes):
        order = [array.axes.index(axis) for axis in full.axes if axis in array.axes]
        lacking = [i for i, axis in enumerate(full.axes) if axis not in array.axes]
        return np.broadcast_to(np.expand_dims(values.transpose(order), lacking), full.shape).ravel()
    values = values.squeeze()
    grid = tuple(length for length in full.shape if length != 1)
    if values.shape == grid or not array.shape:
        return np.broadcast_to(values, grid).ravel()
    if values.ndim != 1 or len(values) not in grid:
        raise InputError(f"{name!r} is {dimensions(array.shape)}; others are {dimensions(grid)}")
    if grid.count(len(values)) > 1:
        raise InputError(
            f"{name!r} could run along either axis of the {dimensions(grid)} grid; "
            "save it with the grid's shape, as meshgrid gives it"
        )
    along = [-1 if length == len(values) else 1 for length in grid]
    return np.broadcast_to(values.reshape(along), grid).ravel()


def _column_names(table: Any) -> list[Any]:
    """Those of a pandas, Polars or Arrow table, or the labels of a pandas row."""
    for attribute in ("column_names", "columns"):
        if hasattr(type(table), attribute):
            return list(getattr(table, attribute))
    return list(table.keys()) if hasattr(table, "keys") else []


def _object_columns(table: Any) -> dict[str, Any]:
    names = getattr(getattr(table, "dtype", None), "names", None) or _column_names(table)
    if not names:
        raise InputError(f"expected a table with named columns, not a {type(table).__name__}")
    if len(set(names)) < len(names):
        raise InputError(f"two columns are named {max(names, key=names.count)!r}; rename one")
    columns = {}
    if hasattr(table, "columns") and hasattr(getattr(table, "index", None), "names"):
        for level, name in enumerate(table.index.names):
            if name is not None or table.index.dtype.kind in "Mm":
                columns[str(name or "index")] = table.index.get_level_values(level)
    return columns | {str(name): table[name] for name in names}


def _stored(values: Any) -> Stored:
    """A column of a DataFrame or of Arrow is converted only a block at a time."""
    if isinstance(values, list | tuple | np.ma.MaskedArray):
        values = as_column(values)
    if isinstance(values, pa.Array | pa.ChunkedArray) or getattr(values, "ndim", 0) == 1:
        return Stored((len(values),), getattr(values, "iloc", values).__getitem__)
    return Stored.of(np.asarray(values))


def is_one_row(row: Any) -> bool:
    if not isinstance(row, Mapping):
        return hasattr(row, "iloc") and row.ndim == 1
    return not any(isinstance(v, list | tuple) or getattr(v, "ndim", 0) for v in row.values())
