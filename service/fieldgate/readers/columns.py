"""Finding named columns of readings in a table."""

from collections.abc import Sequence

import numpy as np

from fieldgate.errors import InputError
from fieldgate.readers.cells import (
    Row,
    Table,
    is_index,
    is_text,
    plain_numbers,
    split_table,
    to_numbers,
)
from fieldgate.readers.numbers import Array
from fieldgate.readers.stored import listing, locate, matches

MAX_ROWS_ABOVE_HEADER = 200


def parse_columns(body: bytes, names: Sequence[str], labels: bool = False) -> dict[str, Array]:
    """The named columns. With `labels`, a column that holds no number is returned as text."""
    if plain := _plain_columns(body, names):
        return plain
    table = split_table(body)
    header, rows = _split_header(table, names)
    if table.separator == "," and len(header.cells) == 1:  # so its commas are decimal marks
        table = split_table(body, "\t")
        header, rows = _split_header(table, names)
    titles = _aligned(header, rows)
    places = dict(zip(names, locate(names, titles, "column"), strict=True))
    text = {
        name: _labels(rows, place)
        for name, place in places.items()
        if labels and all(is_text(row.cells[place]) for row in rows)
    }
    numeric = [name for name in places if name not in text]
    values = to_numbers(rows, [places[name] for name in numeric], table.separator)
    found = text | dict(zip(numeric, values.T.copy(), strict=True))
    return {name: found[name] for name in names}


def _plain_columns(body: bytes, names: Sequence[str]) -> dict[str, Array] | None:
    header, _, rows = body.partition(b"\n")
    titles = header.decode(errors="replace").strip().split(",")
    if not (all(map(str.isidentifier, titles)) and all(titles.count(n) == 1 for n in names)):
        return None
    values = plain_numbers(rows)
    if values is None or values.shape[1] != len(titles):
        return None
    return {name: values[:, titles.index(name)].copy() for name in names}


def _split_header(table: Table, names: Sequence[str]) -> tuple[Row, list[Row]]:
    rows = [row for row in table.rows if any(row.cells)]

    def likeness(position: int) -> tuple[int, int, int]:
        cells = rows[position].cells
        text = sum(map(is_text, cells)) if not any(c and not is_text(c) for c in cells) else 0
        named = sum(bool(matches(name, cells)) for name in names)
        # A title may mention the names too; of equal candidates, the lowest is the header.
        return named, bool(text) and len(cells) == len(rows[-1].cells), position if named else 0

    position = max(range(min(len(rows), MAX_ROWS_ABOVE_HEADER)), key=likeness)
    header = rows[position]
    if not any(map(is_text, header.cells)):
        raise InputError(f"the table has no header; its first line should name {listing(names)}")
    locate(names, header.cells, "column")
    if repeated := [row for row in rows[:position] if row.cells == header.cells]:
        raise InputError(f"line {header.line} repeats the header of line {repeated[0].line}")
    for row in rows[position + 1 :]:
        if row.comment == "#" and len(row.cells) == len(header.cells) > 1:
            raise InputError(
                f"line {row.line} starts with #: it could be a comment or a reading; "
                "put a space after the # of a comment, or quotes around a name"
            )
    below = [row for row in rows[position + 1 :] if not row.comment]
    if below[1:] and _is_units(below[0]) and not _is_units(below[1]):
        below = below[1:]
    if not below:
        raise InputError(f"there are no readings below the header on line {header.line}")
    return header, below


def _is_units(row: Row) -> bool:
    return all(is_text(cell) for cell in row.cells if cell)


def _aligned(header: Row, rows: list[Row]) -> list[str]:
    """The header's cells, checked to stand over the rows' cells."""
    titles = header.cells
    while not titles[-1]:
        titles = titles[:-1]
    if all(len(row.cells) == len(header.cells) + 1 and row.cells[-1] for row in rows):
        edge = [row.cells[0] for row in rows]
        if is_index(edge) or all(map(is_text, edge)):  # R gives its row names no title
            titles = ["", *titles]
    for row in rows:
        if len(row.cells) < len(titles) or any(row.cells[max(len(titles), len(header.cells)) :]):
            raise InputError(
                f"line {row.line} has {len(row.cells)} cells, "
                f"and the header on line {header.line} has {len(titles)}"
            )
    return titles


def _labels(rows: list[Row], place: int) -> Array:
    for row in rows:
        if "\N{REPLACEMENT CHARACTER}" in row.cells[place]:
            raise InputError(f"line {row.line} is not UTF-8 text; save the table as CSV in UTF-8")
    return np.array([row.cells[place] for row in rows])
