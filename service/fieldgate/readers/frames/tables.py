"""Frames in a table: one grid, grids one under another, or one frame a row."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from fieldgate.errors import InputError, note
from fieldgate.readers.files import SHEETS, TEXT
from fieldgate.readers.frames.found import Fields, times_in
from fieldgate.readers.grids import (
    LONGEST_SIDE,
    SHAPE_ADVICE,
    Grids,
    check_order,
    find_grids,
)
from fieldgate.readers.numbers import Array
from fieldgate.readers.stored import Options, dimensions
from fieldgate.readers.tables.table import Table, open_table
from fieldgate.readers.text.cells import (
    find_separator,
    is_value,
    number,
)
from fieldgate.readers.text.lines import Lines, file_lines, sheet_lines, which_sheet
from fieldgate.readers.text.rows import split_rows
from fieldgate.readers.times import Times
from fieldgate.readers.tuning import SAMPLED_LINES

CAPTION = "caption"


def table_fields(
    path: Path, shape: tuple[int, ...] | None, others: Sequence[str], options: Options
) -> Fields:
    """`others` names the columns that are known to be no sensors, such as the time."""
    if found := grid_lines(path, shape, options):
        if shape is not None and len(shape) != 2:
            raise InputError(f"a table holds one grid; the model needs {dimensions(shape)}")
        return _grid_fields(path, find_grids(*found, shape), options)
    if shape is None:
        raise InputError(f"each row seems to be a whole frame; {SHAPE_ADVICE}")
    table = open_table(path, others, options)
    values = table.read(sensor_columns(table, shape, others)).values.reshape(-1, *shape)

    def beside(name: str) -> Array:
        cells = table.read([], [name]).text[name]
        numbers = list(map(number, cells.tolist()))
        return cells if None in numbers else np.array(numbers)

    return Fields(path, values.shape, values.__getitem__, beside, table.times)


def grid_lines(
    path: Path, shape: tuple[int, ...] | None, options: Options
) -> tuple[Iterable[Lines], str | None] | None:
    """The lines of a table of grids, and their separator if it is known. None for a frame a row."""
    if path.suffix.lower() in TEXT:
        lines, separator = partial(file_lines, path, options.encoding), None
    elif path.suffix.lower() in SHEETS:
        if len(sheets := sheet_lines(path, options.sheet)) > 1:
            raise which_sheet(sheets)
        lines, separator = partial(iter, sheets.values()), ","
    else:
        return None
    for head in lines():
        rows = split_rows(head, separator or find_separator(head.text))
        if widths := [len(row.cells) for row in rows if any(map(is_value, row.cells[-3:]))]:
            width = statistics.median_high(widths[-SAMPLED_LINES:])
            # A grid's row may have two more cells: an index, and a separator at its end.
            wide = width >= math.prod(shape) > shape[-1] + 2 if shape else width > LONGEST_SIDE + 2
            return None if wide else (lines(), separator)
    return lines(), separator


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
    if not any(table.names) and columns:
        first = np.array(list(map(number, table.sample(columns[0]))), float)
        if len(first) > 1 and (np.diff(first) > 0).all():  # it rises, as times do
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
        return times_in(beside("".join(name)).tolist(), options)

    return Fields(path, values.shape, values.__getitem__, beside, times)
