"""Recognising a table that has a row for each sensor and time."""

from collections.abc import Collection
from typing import NamedTuple

from fieldgate.errors import InputError
from fieldgate.readers.names import listing, plain_name
from fieldgate.readers.sensors.flags import FLAG
from fieldgate.readers.sensors.naming import TAG, VALUE, titled
from fieldgate.readers.tables.table import Table
from fieldgate.readers.text.cells import is_index, is_quantity, is_value

MOST_TAGS = 100_000


class LongColumns(NamedTuple):
    tag: int
    value: int


def long_columns(
    table: Table, used: Collection[int], tag: str | None, value: str | None
) -> LongColumns | None:
    """Those that are named, or else the only ones that can be meant. None for a wide table."""
    tags = table.locate([tag]) if tag else titled(table.names, TAG)
    free = [
        column
        for column, name in enumerate(table.names)
        if column not in used
        and not (FLAG.fullmatch(plain_name(name)) or table.holds_times(column))
        and (column in tags or not is_index(table.sample(column)))
    ]
    numeric = [c for c in free if c not in tags and any(table.sample(c)) and table.holds_numbers(c)]
    # Among other numbers, a "state" is one more sensor.
    named = [c for c in titled(table.names, VALUE) if c not in used]
    named = [c for c in named if plain_name(table.names[c]) != "state" or {*numeric} <= {c}]
    values = table.locate([value]) if value else named or numeric
    tags = [column for column in tags if column not in used]
    if not tag and len(values) == 1:
        worded = [c for c in free if c not in values and all(map(_is_name, table.sample(c)))]
        tags = _varying(table, tags) or _varying(
            table, worded * (bool(value) or {*numeric} <= {*values})
        )
    if len(tags) == len(values) == 1:
        return LongColumns(tags[0], values[0])
    if tag or value or (tags and len(values) == 1):
        key, found = ("tag", tags) if len(values) == 1 else ("value", values)
        names = listing(table.names[column] for column in found or free)
        raise InputError(
            "the table seems to have a row for each sensor and time, and the column of the "
            f"{key}s could be {names}; name it as data.{key}"
        )
    return None


def _is_name(cell: str) -> bool:
    return bool(cell) and not is_value(cell) and not is_quantity(cell)


def _varying(table: Table, columns: list[int]) -> list[int]:
    """Those that hold several names, each in many rows. A table may be sorted by them."""
    found: list[int] = []
    for seen, rows in table.cells_seen(columns):
        found = [column for column in columns if 1 < len(seen[column]) <= rows / 2]
        if all(column in found or len(seen[column]) > MOST_TAGS for column in columns):
            break
    return found
