"""Which columns of a table with a column for each sensor are sensors."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from fieldgate.errors import InputError, note
from fieldgate.readers import tuning
from fieldgate.readers.names import listing, plain_name
from fieldgate.readers.numbers import Array
from fieldgate.readers.sensors import flags
from fieldgate.readers.tables.table import Table
from fieldgate.readers.text.cells import SWITCHES, is_index, is_text
from fieldgate.readers.text.lines import UNDECODED, not_decoded
from fieldgate.readers.times import Times

UNTITLED = re.compile(r"|Unnamed: \d+")
DATE_PART = re.compile(r"year|month|day|hour|minute|second", re.IGNORECASE)
WILDCARD = re.compile(r"[*?[]")


def matching(table: Table, patterns: Sequence[str], used: list[int]) -> tuple[list[int], set[int]]:
    """The columns that the patterns mean, and those among them that were named in full."""
    columns = []
    named = set()
    dated: set[int] = set()
    for pattern in patterns:
        if table.find(pattern) or not WILDCARD.search(pattern):
            columns += table.locate([pattern])
            named.add(columns[-1])
            continue
        found = [c for c, n in enumerate(table.names) if fnmatchcase(n, pattern) and c not in used]
        untitled = [column for column in found if UNTITLED.fullmatch(table.names[column])]
        found = [column for column in found if column not in untitled]
        if not found:
            table.locate([pattern])  # raises, and lists the names
        for column in untitled:
            cells = table.sample(column)
            if any(cells) and not is_index(cells) and table.holds_numbers(column):
                note(f"column {column + 1} is not taken for a sensor, as it has no name")
        dated |= {c for c in found if table.holds_times(c) or DATE_PART.fullmatch(table.names[c])}
        columns += [column for column in found if column not in dated]
    if any(UNDECODED in table.names[column] for column in columns):
        raise not_decoded(f"line {table.source.header_line}")
    if dated:
        others = listing(table.names[column] for column in sorted(dated))
        note(f"not taken for sensors, as they hold times: {others}")
    if flagged := _flags_among(table, columns, named):
        note(f"taken for quality flags: {listing(table.names[column] for column in flagged)}")
    return [column for column in dict.fromkeys(columns) if column not in flagged], named


def _flags_among(table: Table, columns: list[int], named: set[int]) -> list[int]:
    """A status of on and off, or of numbers other than OPC's, is a sensor, such as a pump's."""
    titles = {column: plain_name(table.names[column]) for column in columns if column not in named}
    described = {column for column in titles if "flag_meanings" in table.source.attributes(column)}
    maybe = described | {column for column in titles if flags.FLAG.fullmatch(titles[column])}
    found = [column for column in flags.table_flags(table, {*columns} - maybe) if column in maybe]
    statuses = [c for c in found if c not in described and re.search(r"status(\.\d+)?$", titles[c])]
    cells = {column: set[str]() for column in statuses}
    for seen, _ in table.cells_seen(statuses):
        cells = seen

    def holds_flags(cells: set[str]) -> bool:
        codes = [code for code in map(flags.code_of, cells) if code]
        if 192 in codes or any(abs(code) >= 2**30 for code in codes):
            return True
        return all(is_text(cell) and cell.casefold() not in SWITCHES for cell in cells if cell)

    return [column for column in found if column not in cells or holds_flags(cells[column])]


def what_it_counts(values: Array, time: Times | None) -> str | None:
    if len(values) < 3 or not values[0] < values[1] < values[2]:
        return None
    if np.mean(np.diff(values) == 1) >= tuning.COUNTED_SHARE:
        return "count the rows"
    if time and len(values) >= tuning.FEWEST_IN_A_LINE and time.values[-1] != time.values[0]:
        elapsed = time.values - time.values[0]
        line = values[0] + elapsed * ((values[-1] - values[0]) / elapsed[-1])
        if np.abs(values - line).max() <= tuning.OFF_THE_LINE * (values[1] - values[0]):
            return "count the time"
    return None


def refuse_own_times(table: Table, time: Times, between: set[int]) -> None:
    """Some exports give each sensor a column of times, and then a row is no single moment."""
    for column in filter(table.holds_times, sorted(between)):
        own = table.times([column]).values
        changes = np.count_nonzero(np.diff(own)) > len(own) / 2  # unlike a date of calibration
        if changes and (np.abs(own - time.values) >= np.median(np.abs(np.diff(time.values)))).any():
            raise InputError(
                f"the sensors seem to have times of their own, since {table.names[column]!r} "
                "differs from the time column; export them all at the same times, or with a row "
                "for each sensor and time"
            )
