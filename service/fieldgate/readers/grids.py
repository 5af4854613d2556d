"""Finding grids in a table: under titles and headers, beside an index, and one under another."""

import re
import statistics
from collections.abc import Iterable, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from fieldgate.errors import InputError, TooLargeError
from fieldgate.readers.numbers import Array
from fieldgate.readers.stored import dimensions
from fieldgate.readers.text.cells import (
    FAILURE,
    Row,
    find_separator,
    is_index,
    is_text,
    is_value,
    number,
    plain_numbers,
    split_rows,
    to_numbers,
)
from fieldgate.readers.text.lines import Lines, decoded_lines

SHORTEST_SIDE, LONGEST_SIDE = 8, 1024  # of a gate's grid
MAX_BYTES_A_CELL = 64
MAX_TITLE_BYTES = 65_536
NUMBERED_NAME = re.compile(r"[^\d.,-]+\d{1,9}(\D{1,4}\d{1,9})?[])]?")


class Grids(NamedTuple):
    values: Array  # (n, rows, cols)
    captions: list[str]  # the text above each
    undivided: bool = False  # whether only the shape showed where one ends


def parse_grid(body: bytes, shape: tuple[int, int] | None = None) -> Array:
    """One grid. Knowing its shape settles whether a first row of 0, 1, 2, ... is an index."""
    if shape and len(body) > MAX_TITLE_BYTES + MAX_BYTES_A_CELL * shape[0] * shape[1]:
        raise TooLargeError(f"the table is far too large for one {dimensions(shape)} grid")
    if shape and (grid := plain_numbers(body)) is not None and grid.shape == shape:
        return grid
    return _grid(*table_rows(decoded_lines([body], None)), shape)


def table_rows(source: Iterable[Lines], separator: str | None = None) -> tuple[list[Row], str]:
    text = "".join(lines.text for lines in source)
    separator = separator or find_separator(text)
    rows = split_rows(Lines(1, text.count("\n"), text), separator)
    if not any(any(row.cells) for row in rows):
        raise InputError("the table is empty")
    return rows, separator


def find_grids(rows: list[Row], separator: str, shape: tuple[int, int] | None) -> Grids:
    """One grid or many. Text or blank lines divide them; where nothing does, the shape must."""
    runs = _runs(rows, shape[0] if shape else 0)
    heights = [len(run) for _, run in runs]
    if shape is None:
        several = len(runs) > 1 and statistics.median_low(heights) >= SHORTEST_SIDE
        several = several and (len(runs) > 2 or heights[0] == heights[1])
    else:
        several = sum(heights) > shape[0] + 1 and sum(heights) >= 2 * shape[0] - 1
        several = several or heights == [shape[0]]  # and so a line below it is no part of it
    if not several:
        return Grids(_grid(rows, separator, shape)[None], [""])
    grids, captions = [], []
    for caption, run in runs:
        count = len(run) // shape[0] if shape and len(run) % shape[0] == 0 else 1
        try:
            found = _grid(run, separator, shape and (count * shape[0], shape[1]))
            shape = shape or found.shape
        except InputError as error:
            if len(runs) == 1:
                raise
            raise InputError(f"the grid from line {run[0].line}: {error}") from error
        grids.append(found.reshape(count, -1, found.shape[1]))
        captions += [caption] * count
    return Grids(np.concatenate(grids), captions, len(captions) > len(runs))


def check_order(titles: Sequence[str], where: str) -> None:
    """Names such as V1, V10, V11, V2 betray columns that were sorted, and so a shuffled grid."""
    numbered = [title for title in titles if NUMBERED_NAME.fullmatch(title)]
    numbers = [list(map(int, re.findall(r"\d+", title))) for title in numbered]
    alike = len({re.sub(r"\d+", "", title) for title in numbered}) == 1
    if alike and len(numbers) > 2 and numbers != sorted(numbers):
        raise InputError(
            f"the columns {where} are numbered out of order; "
            "put them in the grid's order, row by row, or remove their names if they are"
        )


def _runs(rows: list[Row], height: int) -> list[tuple[str, list[Row]]]:
    """Each stretch of rows that are about as full of numbers as the usual one, with its caption."""
    counts = [0 if row.comment else _count_values(row) for row in rows]
    ranked = np.sort(counts)
    usual = int(ranked[np.searchsorted(ranked.cumsum(), ranked.sum() / 2)])  # the weighted median

    # A header of 0, 1, 2, ... looks like readings, until it comes again.
    top = next(
        (row.cells for row, count in zip(rows, counts, strict=True) if 2 * count > usual), []
    )
    titles = [cell for cell in top if cell]
    repeats = (
        is_index(titles) and titles[0] in ("0", "1") and [r.cells for r in rows].count(top) > 1
    )

    def in_grid(index: int) -> bool:
        row = rows[index]
        if repeats and row.cells == top:
            return False
        if not row.comment and len(row.cells) >= usual and not any(map(is_text, row.cells)):
            return counts[index] > 0
        return 2 * counts[index] > usual

    runs: list[tuple[str, list[Row]]] = []
    caption = ""
    for inside, indices in groupby(range(len(rows)), in_grid):
        part = [rows[index] for index in indices]
        if inside:
            if runs and not caption and len(runs[-1][1]) + len(part) <= height:
                runs[-1][1].extend(part)  # a blank line inside a grid
            else:
                runs.append((caption, part))
            continue
        for row in part:
            check_order(row.cells, f"on line {row.line}")
        caption = next((" ".join(r.cells).strip() for r in reversed(part) if any(r.cells)), "")
    return runs


def _count_values(row: Row) -> int:
    return sum(map(is_value, row.cells))


def _grid(table: list[Row], separator: str, shape: tuple[int, ...] | None) -> Array:
    height, width = shape or (0, 0)
    lines = _below_text([row for row in table if row.cells and not row.comment])
    rows = [row for row in lines if any(row.cells)]
    if len(rows) < height:  # then a row of bare separators is a row of missing sensors
        rows = [row for row in lines if any(row.cells) or len(row.cells) > 1]
    framed = _is_framed(rows)
    if framed or _is_extra_index("row", _heading(rows), rows[1:], len(rows), height):
        rows = rows[1:]
    columns = _columns(rows, width, framed)
    grid = to_numbers(rows, columns, separator)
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
        # A first row of #DIV/0! is a row of the grid, and must not pass for its header.
        words = sum(is_text(cell) and not FAILURE.match(cell) for cell in row.cells)
        count = sum(map(bool, row.cells)) - words
        if count > words and (not words or 2 * count > usual):
            return rows[start:]
        check_order(row.cells, f"on line {row.line}")
    raise InputError("the table has no row of numbers")


def _count_numbers(row: Row) -> int:
    return sum(not is_text(cell) for cell in row.cells if cell)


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
