"""Finding the grid in a table, under a title, a header and an index column."""

import re
import statistics
from itertools import islice

from fieldgate.errors import InputError, TooLargeError
from fieldgate.readers.cells import (
    Row,
    is_index,
    is_text,
    number,
    plain_numbers,
    split_table,
    to_numbers,
)
from fieldgate.readers.numbers import Array
from fieldgate.readers.stored import dimensions

MAX_BYTES_A_CELL = 64
MAX_TITLE_BYTES = 65_536
NUMBERED_NAME = re.compile(r"([^\d.,-]+)(\d{1,9})")


def parse_grid(body: bytes, shape: tuple[int, int] | None = None) -> Array:
    """One grid. Knowing its shape settles whether a first row of 0, 1, 2, ... is an index."""
    height, width = shape or (0, 0)
    if shape and len(body) > MAX_TITLE_BYTES + MAX_BYTES_A_CELL * height * width:
        raise TooLargeError(f"the table is far too large for one {dimensions(shape)} grid")
    if shape and (grid := plain_numbers(body)) is not None and grid.shape == shape:
        return grid
    table = split_table(body)
    lines = _below_text([row for row in table.rows if not row.comment])
    rows = [row for row in lines if any(row.cells)]
    if len(rows) < height:  # then a row of bare separators is a row of missing sensors
        rows = [row for row in lines if any(row.cells) or len(row.cells) > 1]
    framed = _is_framed(rows)
    if framed or _is_extra_index("row", _heading(rows), rows[1:], len(rows), height):
        rows = rows[1:]
    columns = _columns(rows, width, framed)
    grid = to_numbers(rows, columns, table.separator)
    if shape and grid.shape != shape:
        hint = "; an extra first row or column is dropped only if it is text or a consecutive index"
        raise InputError(
            f"the table is {dimensions(grid.shape)}, and the model needs {dimensions(shape)}"
            + (hint if len(rows) == height + 1 or len(columns) == width + 1 else "")
        )
    blanks = (not row.cells[column] for row in rows for column in columns)
    if not shape and not rows[0].cells[columns[0]] and sum(blanks) == 1:
        raise InputError(
            f"line {rows[0].line} starts with an empty cell: it could be a missing sensor, or the "
            "corner of a row and a column of coordinates; write NaN there, or remove those"
        )
    return grid


def _below_text(rows: list[Row]) -> list[Row]:
    """The rows from the first that is neither a title, nor a line of details, nor a header."""
    last_counts = list(islice(filter(None, map(_count_numbers, reversed(rows))), 3))
    usual = statistics.median_high(last_counts or [0])
    for start, row in enumerate(rows):
        count, words = _count_numbers(row), sum(map(is_text, row.cells))
        if count > words and (not words or 2 * count > usual):
            return rows[start:]
        _check_order(row)
    raise InputError("the table has no row of numbers")


def _count_numbers(row: Row) -> int:
    return sum(not is_text(cell) for cell in row.cells if cell)


def _check_order(header: Row) -> None:
    """Names such as V1, V10, V11, V2 betray columns that were sorted, and so a shuffled grid."""
    names = [name for cell in header.cells if (name := NUMBERED_NAME.fullmatch(cell))]
    numbers = [int(name[2]) for name in names]
    if len({name[1] for name in names}) == 1 and len(names) > 2 and numbers != sorted(numbers):
        raise InputError(
            f"the columns on line {header.line} are numbered out of order; "
            "put them in the grid's order, or remove that line if they are"
        )


def _heading(rows: list[Row]) -> list[str]:
    """The first row without its corner or its padding."""
    cells = [cell for cell in rows[0].cells if cell]
    return cells[1:] if is_text(cells[0]) else cells


def _is_framed(rows: list[Row]) -> bool:
    """An index along both edges, around a corner with no number, is no accident of the data."""
    corner, *edge = [row.cells[0] for row in rows]
    return (not corner or is_text(corner)) and is_index(_heading(rows)) and is_index(edge)


def _columns(rows: list[Row], wanted: int, framed: bool) -> range:
    """The columns of readings: without empty margins, or a first column of names or an index."""
    filled = {column for row in rows for column, cell in enumerate(row.cells) if cell}
    start, stop = min(filled), max(filled) + 1
    usual = statistics.median_low(len(row.cells) for row in rows)
    for row in rows:
        if len(row.cells) < min(stop, usual) or any(row.cells[usual:]):
            raise InputError(
                f"ragged rows: line {row.line} has {len(row.cells)} cells, and most have {usual}"
            )
    end = min(len(row.cells) for row in rows)
    edge = [row.cells[start] for row in rows]
    rest = [Row(row.line, row.cells[start + 1 :]) for row in rows]
    labelled = (
        framed
        or all(map(is_text, edge))
        or _is_extra_index("column", edge, rest, stop - start, wanted)
    )
    if not labelled and is_index(edge) and stop - start == wanted == end - start - 1:
        raise InputError(
            "the first column counts upwards and the last is empty: either could be the extra "
            "one; remove it, or write NaN for missing sensors"
        )
    whole = range(start + 1 if labelled else 0, end)
    if wanted and len(whole) == wanted:  # an empty margin is then missing sensors
        return whole
    if start + labelled == stop:
        raise InputError("the table holds no readings beside its first column")
    return range(start + labelled, stop)


def _is_extra_index(kind: str, edge: list[str], rest: list[Row], size: int, wanted: int) -> bool:
    values = [number(cell) for row in rest for cell in row.cells if cell] if is_index(edge) else []
    if not values:
        return False
    if wanted:
        return size == wanted + 1
    if number(edge[0]) not in (0, 1):
        return False
    if all(value is None or value.is_integer() for value in values):
        raise InputError(
            f"the first {kind} counts upwards among whole numbers: it could be an index or "
            "readings; remove it, or save the grid as .npy"
        )
    return True
