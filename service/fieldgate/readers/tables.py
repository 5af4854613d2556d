"""Finding the grid in a table, under a title, a header and an index column."""

import statistics

from fieldgate.errors import InputError, TooLargeError
from fieldgate.readers.cells import Row, is_index, is_text, number, split_table, to_numbers
from fieldgate.readers.numbers import Array
from fieldgate.readers.stored import dimensions

MAX_BYTES_A_CELL = 64
MAX_TITLE_BYTES = 65_536


def parse_grid(body: bytes, shape: tuple[int, int] | None = None) -> Array:
    """One grid. Knowing its shape settles whether a first row of 0, 1, 2, ... is an index."""
    if shape and len(body) > MAX_TITLE_BYTES + MAX_BYTES_A_CELL * shape[0] * shape[1]:
        raise TooLargeError(f"the table is far too large for one {dimensions(shape)} grid")
    table = split_table(body)
    lines = _below_text([row for row in table.rows if not row.comment])
    rows = [row for row in lines if any(row.cells)]
    if shape and len(rows) < shape[0]:  # then a row of bare separators is a row of missing sensors
        rows = [row for row in lines if len(row.cells) > 1] or rows
    certain = _has_corner(rows)
    if _drops_index(_heading(rows), rows[1:], len(rows), shape and shape[0], certain, "row"):
        rows = rows[1:]
    columns = _columns(rows, shape and shape[1], certain)
    grid = to_numbers(rows, columns, table.separator)
    if shape and grid.shape != shape:
        extra = grid.shape[0] - shape[0], grid.shape[1] - shape[1]
        hint = "; an extra first row or column is dropped only if it is text or a consecutive index"
        raise InputError(
            f"the table is {dimensions(grid.shape)}, and the model needs {dimensions(shape)}"
            + (hint if 1 in extra else "")
        )
    if not shape and not rows[0].cells[columns[0]] and _blank_corner_only(rows, columns):
        raise InputError(
            f"line {rows[0].line} starts with an empty cell: it could be a missing sensor, or the "
            "corner of a row and a column of coordinates; write NaN there, or remove those"
        )
    return grid


def _below_text(rows: list[Row]) -> list[Row]:
    """The rows from the first that is neither a title, nor a line of details, nor a header."""
    counts = [sum(bool(cell) and not is_text(cell) for cell in row.cells) for row in rows]
    if not any(counts):
        raise InputError("the table holds no numbers")
    usual = statistics.median_high(count for count in counts if count)
    for start, (row, count) in enumerate(zip(rows, counts, strict=True)):
        if 2 * count > usual or (count and not any(map(is_text, row.cells))):
            return rows[start:]
    raise AssertionError("the median row is one of the rows")


def _heading(rows: list[Row]) -> list[str]:
    """The first row without its corner or its padding."""
    cells = [cell for cell in rows[0].cells if cell]
    return cells[1:] if is_text(cells[0]) else cells


def _has_corner(rows: list[Row]) -> bool:
    """An index along both edges, around a corner with no number, is no accident of the data."""
    corner = rows[0].cells[0]
    edge = [row.cells[0] for row in rows[1:]]
    return (not corner or is_text(corner)) and is_index(_heading(rows)) and is_index(edge)


def _columns(rows: list[Row], wanted: int | None, certain: bool) -> range:
    """The columns of readings: without empty margins, or a first column of names or an index."""
    start = min(next((i for i, c in enumerate(r.cells) if c), len(r.cells)) for r in rows)
    stop = max(i + 1 for row in rows for i, cell in enumerate(row.cells) if cell)
    width = statistics.median_low(len(row.cells) for row in rows)
    for row in rows:
        if len(row.cells) < min(stop, width) or any(row.cells[width:]):
            raise InputError(
                f"ragged rows: line {row.line} has {len(row.cells)} cells, and most have {width}"
            )
    edge = [row.cells[start] for row in rows]
    rest = [Row(row.line, row.cells[start + 1 :]) for row in rows]
    labelled = all(map(is_text, edge)) or _drops_index(
        edge, rest, stop - start, wanted, certain, "column"
    )
    if wanted and stop - start - labelled < wanted:  # an empty margin is then missing sensors
        whole = range(start + 1 if labelled else 0, min(len(row.cells) for row in rows))
        if len(whole) == wanted:
            return whole
    if start + labelled == stop:
        raise InputError("the table holds no readings beside its first column")
    return range(start + labelled, stop)


def _drops_index(
    edge: list[str], rest: list[Row], size: int, wanted: int | None, certain: bool, kind: str
) -> bool:
    if not rest or not is_index(edge) or not any(any(row.cells) for row in rest):
        return False
    if certain:
        return True
    if wanted:
        return size == wanted + 1
    if number(edge[0]) not in (0, 1):
        return False
    values = (number(cell) for row in rest for cell in row.cells if cell)
    if all(value is None or value.is_integer() for value in values):
        raise InputError(
            f"the first {kind} counts upwards among whole numbers: it could be an index or "
            "readings; remove it, or save the grid as .npy"
        )
    return True


def _blank_corner_only(rows: list[Row], columns: range) -> bool:
    return sum(not row.cells[column] for row in rows for column in columns) == 1
