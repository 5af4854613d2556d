"""Finding grids in a table: under titles and headers, beside an index, and one under another."""

import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fieldgate.errors import InputError, TooLargeError
from fieldgate.readers import tuning
from fieldgate.readers.numbers import Array
from fieldgate.readers.stored import dimensions
from fieldgate.readers.text.cells import (
    FAILURE,
    DecimalMark,
    Text,
    as_mask,
    find_separator,
    is_index,
    is_text,
    not_a_number,
    number,
    numbers_and_words,
    trimmed,
)
from fieldgate.readers.text.lines import Lines, decoded_lines
from fieldgate.readers.text.rows import split_rows

SHORTEST_SIDE, LONGEST_SIDE = 8, 1024  # of a gate's grid
MAX_BYTES_A_CELL = 64
MAX_TITLE_BYTES = 65_536
WORD = 2  # a kind of cell, beside 0 for an empty one and 1 for a number
NUMBERED_NAME = re.compile(r"[^\d.,-]+\d{1,9}(\D{1,4}\d{1,9})?[])]?")
SHAPE_ADVICE = "give the grid's size as shape = [rows, cols] under [data]"


class Grids(NamedTuple):
    values: Array  # (n, rows, cols)
    captions: list[str]  # the text above each
    undivided: bool = False  # whether only the shape showed where one ends


class GridRow:
    """A row that stays in Arrow's memory. Lists of its cells would take ten times as much."""

    def __init__(self, line: int, comment: bool, text: Text, values: Array, kinds: Array) -> None:
        self.line = line
        self.comment = comment
        self.text = text
        self.values = values  # NaN for gaps and words
        self.words = {i: text[i].as_py() for i in np.flatnonzero(kinds == WORD).tolist()}
        filled = np.flatnonzero(kinds).tolist()
        self.filled = len(filled)
        self.start = filled[0] if filled else len(kinds)
        self.stop = filled[-1] + 1 if filled else 0

    def __len__(self) -> int:
        return len(self.values)

    @property
    def cells(self) -> list[str]:
        return list(self.text.to_pylist())

    @property
    def readings(self) -> int:
        """The cells with a number, or with a word such as #DIV/0! that stands in place of one."""
        others = sum(not FAILURE.match(word) for word in self.words.values())
        return 0 if self.comment else self.filled - others

    def cell(self, column: int) -> str:
        return str(self.text[column]) if column < len(self) else ""


class Run(NamedTuple):
    caption: str
    rows: list[GridRow]


def parse_grid(body: bytes, shape: tuple[int, int]) -> Array:
    """One grid, from a request's body."""
    if len(body) > MAX_TITLE_BYTES + MAX_BYTES_A_CELL * shape[0] * shape[1]:
        raise TooLargeError(f"the table is far too large for one {dimensions(shape)} grid")
    grids = find_grids(decoded_lines([body], None), None, shape).values
    if len(grids) > 1:
        raise InputError(f"the table holds {len(grids)} grids of {dimensions(shape)}; send one")
    return grids.reshape(shape)


def find_grids(
    source: Iterable[Lines], separator: str | None, shape: tuple[int, ...] | None
) -> Grids:
    """One grid or many. Text or blank lines divide them; where nothing does, the shape must."""
    blocks = list(source)
    if shape and not separator and (plain := _plain_grid(blocks, shape)) is not None:
        return Grids(plain[None], [""])
    separator = separator or find_separator("".join(lines.text for lines in blocks[-3:]))
    rows = [row for lines in blocks for row in _rows(lines, separator)]
    if not any(row.filled for row in rows):
        raise InputError("the table is empty")
    height = shape[0] if shape else 0
    runs = _runs(rows, height)
    if not runs:
        raise InputError("the table has only a header of numbers, several times over")
    if not _are_several([len(run.rows) for run in runs], height):
        return Grids(_grid(_span(rows, runs, height), separator, shape)[None], [runs[0].caption])
    grids, captions = [], []
    for caption, run in runs:
        count = len(run) // shape[0] if shape and len(run) % shape[0] == 0 else 1
        try:
            found = _grid(run, separator, shape and (count * shape[0], shape[1]))
        except InputError as error:
            raise InputError(f"the grid from line {run[0].line}: {error}") from error
        shape = shape or found.shape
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


def _plain_grid(blocks: list[Lines], shape: tuple[int, ...]) -> Array | None:
    """Most programs send one grid's numbers between commas, which needs no search."""
    text = "".join(lines.text for lines in blocks)
    if text.count(",") != shape[0] * (shape[1] - 1) or '"' in text or "#" in text:
        return None
    rows = split_rows(Lines(1, text), ",")
    rows = rows[rows.widths > 0]
    values, _ = numbers_and_words(rows.columns(range(shape[1])))
    plain = rows.widths.tolist() == [shape[1]] * shape[0] and np.isfinite(values).all()
    return values.reshape(shape[::-1]).T.copy() if plain else None


def _rows(lines: Lines, separator: str) -> Iterator[GridRow]:
    rows = split_rows(lines, separator)
    cells = trimmed(rows.cells)
    values, worded = numbers_and_words(cells)
    kinds = as_mask(pc.not_equal(cells, "")).astype(np.int8) + worded
    for line, start, width in zip(rows.lines.tolist(), rows.starts, rows.widths, strict=True):
        part = slice(start, start + width)
        yield GridRow(line, line in rows.comments, cells[part], values[part], kinds[part])


def _runs(rows: list[GridRow], height: int) -> list[Run]:
    """Each stretch of rows that are about as full of numbers as the usual one, with its caption."""
    counts = [row.readings for row in rows]
    if not any(counts):
        raise InputError("the table has no row of numbers")
    ranked = np.sort(counts)
    usual = int(ranked[np.searchsorted(ranked.cumsum(), ranked.sum() / 2)])  # the weighted median

    # A header of 0, 1, 2, ... looks like readings, until it comes again.
    top = next(row for row, count in zip(rows, counts, strict=True) if 2 * count > usual)
    titles = [cell for cell in top.cells if cell]
    numbered = is_index(titles) and titles[0] in ("0", "1")
    header = top.text if numbered and sum(row.text.equals(top.text) for row in rows) > 1 else None

    def in_grid(index: int) -> bool:
        row = rows[index]
        only_gaps_between = len(row) >= usual and not row.words
        repeat = header is not None and row.text.equals(header)
        return not repeat and counts[index] > (0 if only_gaps_between else usual / 2)

    # Some cameras label a frame beside its first row, and leave that column empty below.
    labels = {a.line: a.words[0] for a, b in pairwise(rows) if 0 in a.words and b.start == 1}
    frames = list(accumulate(row.line in labels for row in rows))
    runs: list[Run] = []
    caption = ""
    for (inside, _), indices in groupby(range(len(rows)), lambda i: (in_grid(i), frames[i])):
        part = [rows[index] for index in indices]
        if inside:
            caption = labels.get(part[0].line, caption)
            if runs and not caption and len(runs[-1].rows) + len(part) <= height:
                runs[-1].rows.extend(part)  # a blank line inside a grid
            else:
                runs.append(Run(caption, part))
            continue
        for row in part:
            check_order(row.cells, f"on line {row.line}")
        caption = next((" ".join(row.cells).strip() for row in reversed(part) if row.filled), "")
    return runs


def _are_several(heights: list[int], height: int) -> bool:
    if height:  # one grid may have a row more, as its index, and the last of two may lack one
        return sum(heights) > height + 1 and sum(heights) >= 2 * height - 1
    alike = len(heights) > 2 or heights[:1] == heights[1:]
    return alike and statistics.median_low(heights) >= SHORTEST_SIDE


def _span(rows: list[GridRow], runs: list[Run], height: int) -> list[GridRow]:
    """The rows of a single grid, which blank lines or rows of gaps may have cut into runs."""
    found = [row for run in runs for row in run.rows]
    # If rows are lacking, the lines below are no footer, and bare separators are missing sensors.
    short = len(found) - is_index(_heading(found)) < height
    first, last = found[0].line, (rows if short else found)[-1].line
    span = (row for row in rows if first <= row.line <= last and not row.comment)
    return [row for row in span if row.filled or (short and len(row) > 1)]


def _grid(rows: list[GridRow], separator: str, shape: tuple[int, ...] | None) -> Array:
    height, width = shape or (0, 0)
    framed = _is_framed(rows)
    below = (row.values for row in rows[1:])
    if framed or _is_extra_index("row", _heading(rows), below, len(rows), height):
        rows = rows[1:]
    columns = _columns(rows, width, framed)
    grid = _numbers(rows, columns, separator)
    if shape is None:
        _refuse_doubtful_edges(grid, rows[0], columns)
    elif grid.shape != shape:
        hint = "; an extra first row or column is dropped only if it is text or a consecutive index"
        raise InputError(
            f"the table is {dimensions(grid.shape)}, and the model needs {dimensions(shape)}"
            + (hint if len(rows) == height + 1 or grid.shape[1] == width + 1 else "")
        )
    return grid


def _heading(rows: list[GridRow]) -> list[str]:
    """The first row without its corner or its padding."""
    cells = [cell for cell in rows[0].cells if cell]
    return cells[1:] if is_text(cells[0]) else cells


def _is_framed(rows: list[GridRow]) -> bool:
    """An index along both edges, around a corner with no number, is no accident of the data."""
    corner, *edge = [row.cell(0) for row in rows]
    return (not corner or is_text(corner)) and is_index(_heading(rows)) and is_index(edge)


def _columns(rows: list[GridRow], wanted: int, framed: bool) -> slice:
    """The columns of readings: without empty margins, or a first column of names or an index."""
    start, stop = min(row.start for row in rows if row.filled), max(row.stop for row in rows)
    usual = statistics.median_low(map(len, rows))
    for row in rows:
        if len(row) < min(stop, usual) or row.stop > usual:
            raise InputError(
                f"ragged rows: line {row.line} has {len(row)} cells, and most have {usual}"
                + "; give each missing sensor an empty cell or NaN" * (len(row) < usual)
            )
    end = min(map(len, rows))
    edge = [row.cell(start) for row in rows]
    beside = (row.values[start + 1 :] for row in rows)
    labelled = (
        framed
        or all(is_text(cell) and not FAILURE.match(cell) for cell in edge if cell)
        or _is_extra_index("column", edge, beside, stop - start, wanted)
    )
    if not labelled and is_index(edge) and stop - start == wanted == end - start - 1:
        raise InputError(
            "the first column counts upwards and the last is empty: either could be the extra "
            "one; remove it, or write NaN for missing sensors"
        )
    first = start + 1 if labelled else 0
    if wanted and end - first == wanted:  # an empty margin is then missing sensors
        return slice(first, end)
    if start + labelled == stop:
        raise InputError("the table holds no readings beside its first column")
    return slice(start + labelled, stop)


def _is_extra_index(
    kind: str, edge: list[str], rest: Iterable[Array], size: int, wanted: int
) -> bool:
    if not is_index(edge) or not len(values := np.concatenate([[], *rest])):
        return False
    if wanted:
        return size == wanted + 1
    if number(edge[0]) not in (0, 1):
        return False
    if not (values > np.floor(values)).any():
        raise InputError(
            f"the first {kind} counts upwards among whole numbers: it could be an index or "
            f"readings; remove it, or {SHAPE_ADVICE}"
        )
    return True


def _numbers(rows: list[GridRow], columns: slice, separator: str) -> Array:
    width = columns.stop - columns.start

    def place(cell: int) -> str:
        return f"line {rows[cell // width].line}, column {columns.start + cell % width + 1}"

    for index, row in enumerate(rows):
        for column, word in row.words.items():
            if columns.start <= column < columns.stop:
                raise not_a_number(word, place(index * width + column - columns.start))
    cells = pa.concat_arrays([row.text[columns] for row in rows])
    mark = DecimalMark(separator)
    mark.see(cells, np.ones(len(cells), bool), place)
    mark.check()
    return np.stack([row.values[columns] for row in rows])


def _refuse_doubtful_edges(grid: Array, top: GridRow, columns: slice) -> None:
    """Where the grid's size is not known, details or coordinates would pass for sensors."""
    cells = top.cells[columns]
    if 2 * cells.count("") > len(cells) or (not cells[0] and np.isnan(grid).sum() == 1):
        raise InputError(
            f"the empty cells of line {top.line} could be missing sensors, or the line could hold "
            f"details or coordinates; remove it, or write NaN in them, or {SHAPE_ADVICE}"
        )
    for kind, edge in (("row", grid[0, 1:]), ("column", grid[1:, 0])):
        if len(edge) >= SHORTEST_SIDE - 1 and np.isfinite(edge).all():
            step = (edge[-1] - edge[0]) / (len(edge) - 1)
            if step and np.allclose(np.diff(edge), step, rtol=tuning.UNEVEN_STEPS, atol=0):
                raise InputError(
                    f"the first {kind} runs in even steps to {edge[-1]:g}. If it holds "
                    f"coordinates, remove it; if it holds readings, {SHAPE_ADVICE}"
                )
