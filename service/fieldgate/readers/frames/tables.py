"""Frames in a table: one grid, grids one under another, or one frame a row."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from fieldgate.errors import InputError, note
from fieldgate.readers.files import SHEETS, TEXT
from fieldgate.readers.frames.found import Fields, times_in
from fieldgate.readers.grids import (
    LONGEST_SIDE,
    MAX_BYTES_A_CELL,
    Grids,
    check_order,
    find_grids,
    table_rows,
)
from fieldgate.readers.numbers import Array
from fieldgate.readers.stored import Options, dimensions
from fieldgate.readers.tables.table import Table, open_table
from fieldgate.readers.text.cells import is_value, number, plain_numbers
from fieldgate.readers.text.lines import Lines, file_lines, sheet_lines, which_sheet
from fieldgate.readers.times import Times

CAPTION = "caption"
SHAPE_ADVICE = "give the grid's size as shape = [rows, cols] under [data]"


def table_fields(
    path: Path, shape: tuple[int, ...] | None, others: Sequence[str], options: Options
) -> Fields:
    """`others` names the columns that are known to be no sensors, such as the time."""
    if (grid := _plain_grid(path, shape)) is not None:
        return _grid_fields(path, Grids(grid[None], [""]), options)
    if not has_frame_a_row(path, shape, options):
        return _grid_fields(path, _grids(path, shape, options), options)
    if shape is None:
        raise InputError(f"each row seems to be a whole frame; {SHAPE_ADVICE}")
    table = open_table(path, others, options)
    values = table.read(sensor_columns(table, shape, others)).values.reshape(-1, *shape)

    def beside(name: str) -> Array:
        cells = table.read([], [name]).text[name]
        numbers = list(map(number, cells.tolist()))
        return cells if None in numbers else np.array(numbers)

    return Fields(path, values.shape, values.__getitem__, beside, table.times)


def has_frame_a_row(path: Path, shape: tuple[int, ...] | None, options: Options) -> bool:
    if path.suffix.lower() not in TEXT + SHEETS:
        return True
    lines, separator = _lines(path, options)
    for head in lines():
        rows, _ = table_rows([head], separator)
        if widths := [len(row.cells) for row in rows if any(map(is_value, row.cells[-3:]))]:
            width = statistics.median_high(widths[-25:])
            if shape is None:
                return width > LONGEST_SIDE + 2
            return width >= math.prod(shape) > shape[-1] + 2
    return False


def sensor_columns(table: Table, shape: tuple[int, ...], others: Sequence[str]) -> list[int]:
    """The columns of a frame's sensors: all the numbers, or those that are named alike."""
    count, excluded = math.prod(shape), set(filter(None, map(table.find, others)))
    columns = [
        column
        for column, name in enumerate(table.names)
        if name not in excluded and table.holds_numbers(column)
    ]
    families = defaultdict(list)
    for column in columns:
        families[re.sub(r"\d+", "0", table.names[column])].append(column)
    choices = [columns, *families.values(), [c for c in columns if table.names[c]]]
    if not any(table.names) and columns and table.rises(columns[0]):
        choices.append(columns[1:])
    fitting = {tuple(choice) for choice in choices if len(choice) == count}
    if len(fitting) != 1:
        raise InputError(
            f"a row has {len(columns)} numbers, and a {dimensions(shape)} frame has {count}; "
            "name the sensors' columns alike, as px0, px1, ..., or remove the others"
        )
    chosen = list(fitting.pop())
    titles = [table.names[column] for column in chosen]
    numbers = [re.findall(r"\d+", title) for title in titles]
    if chosen in families.values() and all(len(each) == 1 for each in numbers):
        return [column for _, column in sorted(zip(map(int, chain(*numbers)), chosen, strict=True))]
    check_order(titles, "of the frame")
    return chosen


def _lines(path: Path, options: Options) -> tuple[Callable[[], Iterable[Lines]], str | None]:
    if path.suffix.lower() in TEXT:
        return lambda: file_lines(path, options.encoding), None
    sheets = sheet_lines(path, options.sheet)
    if len(sheets) > 1:
        raise which_sheet(sheets)
    return sheets.values, ","


def _plain_grid(path: Path, shape: tuple[int, ...] | None) -> Array | None:
    """The quick way, for a file that holds one grid's numbers and nothing else."""
    if not shape or path.stat().st_size > MAX_BYTES_A_CELL * math.prod(shape):
        return None
    grid = plain_numbers(path.read_bytes())
    return grid if grid is not None and grid.shape == shape else None


def _grids(path: Path, shape: tuple[int, ...] | None, options: Options) -> Grids:
    if shape is not None and len(shape) != 2:
        raise InputError(f"a table holds one grid; the model needs {dimensions(shape)}")
    lines, separator = _lines(path, options)
    plane = (shape[0], shape[1]) if shape else None
    return find_grids(*table_rows(lines(), separator), plane)


def _grid_fields(path: Path, grids: Grids, options: Options) -> Fields:
    values, captions, undivided = grids
    if undivided:
        note(f"{path}: its rows were taken for {len(values)} grids, one under another")

    def beside(name: str) -> Array:
        if name != CAPTION:
            raise InputError(
                f"a table of grids has no column {name!r}; {CAPTION!r} names the line above each "
                f"grid. If each row is a whole frame, {SHAPE_ADVICE}"
            )
        return np.array(captions)

    def times(name: str | Sequence[str]) -> Times:
        return times_in(beside("".join(name)).tolist(), options.dates)

    return Fields(path, values.shape, values.__getitem__, beside, times)
