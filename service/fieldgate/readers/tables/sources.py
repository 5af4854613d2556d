"""Each kind of table as a Source: text, sheets, Parquet, records, named arrays and DataFrames."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fieldgate.errors import InputError
from fieldgate.readers import jsons
from fieldgate.readers.files import PARQUET, SHEETS, TEXT, check_readable, open_file
from fieldgate.readers.numbers import Array, as_numbers
from fieldgate.readers.scientific import labelled_contents
from fieldgate.readers.stored import Contents, Options, Stored, dimensions, library
from fieldgate.readers.tables.block import Block, Column, Remarks, Source
from fieldgate.readers.text.header import SAMPLED_ROWS, Header, find_header
from fieldgate.readers.text.lines import Lines, file_lines, sheet_lines, which_sheet
from fieldgate.readers.text.rows import Body

CELLS_A_BLOCK = 2**18
LONGEST_HEAD = 2**22  # characters in which the header is looked for


def file_source(path: Path, expected: Sequence[str], options: Options) -> Source:
    check_readable(path)
    suffix = path.suffix.lower()
    if suffix in TEXT:
        return text_source(lambda: file_lines(path, options.encoding), expected)
    if suffix in SHEETS:
        return _sheet_source(sheet_lines(path, options.sheet), expected)
    if suffix in PARQUET:
        return _parquet_source(path)
    if records := jsons.records_in(path):
        return _record_source(records)
    return _array_source(open_file(path))


def object_source(table: Any) -> Source:
    """A DataFrame, a dict of columns or of one row, an xarray Dataset, or a list of these."""
    if isinstance(table, list | tuple):
        if all(isinstance(row, Mapping) and _is_one_row(row) for row in table):
            rows = [(index, {str(k): v for k, v in row.items()}) for index, row in enumerate(table)]
            return _record_source(lambda: rows, "row")
        parts = list(map(_object_columns, table))
        if odd := {name for part in parts for name in part.keys() ^ parts[0].keys()}:
            raise InputError(f"{min(odd)!r} is in some tables of the list, and not in others")
        return _column_source({n: _joined([part[n] for part in parts]) for n in parts[0]})
    if hasattr(table, "coords"):
        return _array_source(labelled_contents(table))
    return _column_source(_object_columns(table))


def has_names(value: Any) -> bool:
    """Whether a Python object names its columns. A DataFrame of a bare array does not."""
    if isinstance(value, list | tuple):
        return bool(value) and not isinstance(value[0], list | tuple) and has_names(value[0])
    if isinstance(value, np.ndarray):
        return bool(value.dtype.names)
    if isinstance(value, Mapping) or hasattr(value, "data_vars"):
        return True
    return any(isinstance(name, str) for name in _column_names(value))


def text_source(
    lines: Callable[[], Iterable[Lines]], expected: Sequence[str], separator: str | None = None
) -> Source:
    header = _text_header(lines(), expected, separator)

    def blocks(wanted: Sequence[int], text: Collection[int], remarks: Remarks) -> Iterator[Block]:
        if not header.readings:
            raise InputError(f"there are no readings below the header on line {header.line}")
        return Body(header, wanted, text, remarks).blocks(lines())

    def first_values(column: int) -> Column:
        rows = [row.cells for row in header.readings[:SAMPLED_ROWS] if not row.comment]
        return [cells[column] for cells in rows if column < len(cells)]

    return Source(
        header.names, blocks, first_values, separator=header.separator, header_line=header.line
    )


def _text_header(source: Iterable[Lines], expected: Sequence[str], separator: str | None) -> Header:
    """Read on until the expected names and some rows below them are in sight."""
    head, header = Lines(1, 0, ""), None
    for lines in source:
        text = head.text + lines.text
        text = text[: text.find("\n", LONGEST_HEAD) + 1 or None]
        head = Lines(1, text.count("\n"), text)
        if text.strip():
            header = find_header(head, expected, separator)
            settled = (header.found or not expected) and len(header.readings) > 2
            if settled or len(text) > LONGEST_HEAD:
                break
    if header is None:
        raise InputError("the table is empty")
    return header


def _sheet_source(sheets: dict[str, Lines], expected: Sequence[str]) -> Source:
    if len(sheets) > 1:
        headers = {name: _text_header([lines], expected, ",") for name, lines in sheets.items()}
        scores = {name: (header.found, bool(header.readings)) for name, header in headers.items()}
        sheets = {name: sheets[name] for name in sheets if scores[name] == max(scores.values())}
    if len(sheets) > 1:
        raise which_sheet(sheets)
    return text_source(sheets.values, expected, ",")


def _parquet_source(path: Path) -> Source:
    file = library("pyarrow.parquet").ParquetFile(path)
    stored = file.schema_arrow.names
    names = ["index" if name == "__index_level_0__" else name for name in stored]

    def array(column: Any) -> Array:
        zoned = getattr(column.type, "tz", None)  # NumPy would drop the zone
        return np.array(column.to_pylist(), object) if zoned else column.to_numpy(False)

    def blocks(wanted: Sequence[int], *_: Any) -> Iterator[Block]:
        start, size = 0, CELLS_A_BLOCK // max(1, len(wanted)) + 1
        for batch in file.iter_batches(size, columns=[stored[i] for i in wanted]):
            columns: dict[int, Column] = {i: array(batch[stored[i]]) for i in wanted}
            yield Block(columns, start + np.arange(len(batch)))
            start += len(batch)

    def first_values(column: int) -> Column:
        batches = file.iter_batches(SAMPLED_ROWS, columns=[stored[column]])
        return next((array(batch[0]) for batch in batches), [])

    return Source(names, blocks, first_values)


def _record_source(
    records: Callable[[], Iterable[tuple[int, Mapping[str, Any]]]], row_word: str = "line"
) -> Source:
    """A record that lacks a name has a gap there."""
    names = list(dict.fromkeys(name for _, record in records() for name in record))
    first = [record for _, record in islice(records(), SAMPLED_ROWS)]

    def blocks(wanted: Sequence[int], *_: Any) -> Iterator[Block]:
        rest = iter(records())
        while part := list(islice(rest, CELLS_A_BLOCK // (4 * len(names)) + 1)):
            columns = {i: _array([row.get(names[i]) for _, row in part]) for i in wanted}
            yield Block(dict(columns), np.array([number for number, _ in part]), row_word)

    return Source(names, blocks, lambda i: _array([record.get(names[i]) for record in first]))


def _column_source(columns: dict[str, Array]) -> Source:
    return _array_source({name: partial(Stored.of, c) for name, c in columns.items()}, "column")


def _array_source(contents: Contents, noun: str = "array") -> Source:
    names = list(contents)
    stored = cache(lambda column: contents[names[column]]())

    def blocks(wanted: Sequence[int], *_: Any) -> Iterator[Block]:
        arrays = {column: stored(column) for column in wanted}
        full = max(arrays.values(), key=lambda array: np.prod(array.shape))
        if len(full.shape) == 1 and all(array.shape == full.shape for array in arrays.values()):
            rows, size = np.arange(full.shape[0]), CELLS_A_BLOCK // len(wanted) + 1
            for part in (slice(start, start + size) for start in range(0, len(rows), size)):
                yield Block({i: array.read(part) for i, array in arrays.items()}, rows[part])
        elif 0 not in full.shape:
            columns = {i: _spread(names[i], array, full) for i, array in arrays.items()}
            yield Block(dict(columns), np.arange(np.prod(full.shape, dtype=int)))

    def first_values(column: int) -> Column:
        return np.ravel(stored(column).read(slice(SAMPLED_ROWS)))[:SAMPLED_ROWS]

    return Source(names, blocks, first_values, lambda column: stored(column).unit, noun)


def _spread(name: str, array: Stored, full: Stored) -> Array:
    """One value for each entry of the largest array: a grid is paired with its axes."""
    values = array.whole()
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


def _object_columns(table: Any) -> dict[str, Array]:
    names = getattr(getattr(table, "dtype", None), "names", None) or _column_names(table)
    if not names:
        raise InputError(f"expected a table with named columns, not a {type(table).__name__}")
    if len(set(names)) < len(names):
        raise InputError(f"two columns are named {max(names, key=names.count)!r}; rename one")
    columns = {}
    if hasattr(table, "columns") and hasattr(getattr(table, "index", None), "names"):
        for level, name in enumerate(table.index.names):
            if name is not None or table.index.dtype.kind in "Mm":
                columns[str(name or "index")] = _array(table.index.get_level_values(level))
    return columns | {str(name): _array(table[name]) for name in names}


def _array(values: Any) -> Array:
    """A column from Python. A list that mixes types keeps them: NumPy would make True a 1."""
    if isinstance(values, np.ma.MaskedArray):
        return as_numbers(values)
    if isinstance(values, list | tuple):
        types = set(map(type, values))
        if types <= {float, int, type(None)} or types & {list, tuple, np.ndarray}:
            return as_numbers(values, "a column")
        return np.array(values, None if len(types) == 1 else object)
    return np.asarray(values)


def _joined(parts: list[Array]) -> Array:
    mixed = len({part.dtype.kind for part in parts} - {"f", "i"}) > 0
    mixed = mixed and len({part.dtype for part in parts}) > 1
    return np.concatenate([np.atleast_1d(p.astype(object) if mixed else p) for p in parts])


def _is_one_row(row: Mapping[Any, Any]) -> bool:
    return not any(isinstance(v, list | tuple) or getattr(v, "ndim", 0) for v in row.values())
