"""The rows below a header, as blocks of columns. What is no reading is left out, and noted."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fieldgate.errors import InputError
from fieldgate.readers.names import plain_name
from fieldgate.readers.numbers import Array
from fieldgate.readers.tables.block import Block, Remarks, distinct
from fieldgate.readers.text.cells import as_mask, is_index, is_text, is_value
from fieldgate.readers.text.header import Header
from fieldgate.readers.text.lines import Lines
from fieldgate.readers.text.rows import Row, Rows, split_rows
from fieldgate.readers.times import looks_like_time

TOTAL = re.compile(
    r"((grand |sub-?)?totals?|sum(me)?|gesamt)(:|\s*\(.*\)|(?P<more>\s.*))?", re.IGNORECASE
)
STATISTIC = re.compile(
    r"(mean|average|avg|median|min(imum)?|max(imum)?|std?\.? ?dev|std|count|mittelwert)\.?:?",
    re.IGNORECASE,
)


class Body:
    """One pass over the rows, for some of their columns."""

    def __init__(
        self, header: Header, columns: Sequence[int], as_text: Collection[int], remarks: Remarks
    ) -> None:
        self._header = header
        self._remarks = remarks
        self._labels = set(as_text)
        self._last = max(columns, default=0)
        named = (i + 1 for i, name in enumerate(header.names) if name)
        self._width = max([self._last + 1, *named])
        self._texts = [i for i, kind in enumerate(header.kinds) if kind == "text"]
        # An index or dates at the left, where they are not read: a word there labels no reading.
        edge = [row.cells[0] for row in header.readings if not is_text(row.cells[0])]
        counts = header.kinds[:1] == ["time"] or is_index(edge)
        self._counters = {0} - set(columns) if counts else set()
        self._above = {tuple(row.cells) for row in header.above}
        self._openers = {next(filter(None, row.cells)) for row in header.above}
        self._names = {plain_name(name) for name in header.names if name}
        self._lead = next((i for i, cell in enumerate(header.readings[0].cells) if cell), 0)
        self._seen = Counter(c for r in header.readings for c in r.cells if STATISTIC.fullmatch(c))

    def blocks(self, source: Iterable[Lines]) -> Iterator[Block]:
        header = self._header
        for row in header.above:
            if row.line > header.line > 0:
                self._remarks.add("taken for part of the header", f"line {row.line}")
        for lines in source:
            rows = split_rows(lines, header.separator)
            rows = rows[rows.lines >= header.readings[0].line]
            doubtful = self._doubtful(rows)
            kept = ~doubtful
            cut = rows.lines[-1:] if lines.unfinished else ()
            kept[doubtful] = [self._is_kept(row, row.line in cut) for row in rows[doubtful]]
            if kept.any():
                yield _block(rows[kept])

    def _doubtful(self, rows: Rows) -> Array:
        """The rows that may be no readings, or faulty ones. Only they are looked at one by one."""
        named = len(self._header.names)
        doubtful: Array = (rows.widths < self._width) | (rows.widths > named + 1)
        doubtful |= np.isin(rows.lines, list(rows.comments))
        for column in {named, *range(self._lead)}:  # which are empty as a rule
            doubtful |= as_mask(pc.not_equal(rows.columns([column]), ""))
        lead = rows.columns([self._lead])
        doubtful |= as_mask(pc.is_in(lead, pa.array(["", *self._openers])))
        for column in {self._lead, *self._texts}:
            cells = lead if column == self._lead else rows.columns([column])
            worded = as_mask(pc.or_(pc.less(cells, "0"), pc.greater_equal(cells, ":")))
            words, each = distinct(cells.filter(worded))
            odd = np.array([self._is_odd(word, column) for word in words], bool)
            doubtful[worded] |= odd[each]
        return doubtful

    def _is_odd(self, word: str, column: int) -> bool:
        if column not in self._texts:
            return not is_value(word)
        heading = plain_name(word) in self._names
        return heading or bool(TOTAL.fullmatch(word) or STATISTIC.fullmatch(word))

    def _is_kept(self, row: Row, unfinished: bool) -> bool:
        if not self._is_reading(row):
            return False
        header = self._header
        count = len(row.cells)
        if unfinished and count < self._width - 1:
            self._remarks.add("left out, as the file is cut off there", f"line {row.line}")
            return False
        # Between spaces, nothing shows which cell is the empty one.
        if any(row.cells[len(header.names) :]) or (count < self._width and header.separator == " "):
            where = f"the header on line {header.line} has" if header.line else "others have"
            raise InputError(
                f"line {row.line} has {count} cells, and {where} "
                f"{self._width if header.line else len(header.names)}"
            )
        if count <= self._last:
            self._remarks.add("short, so the last cells count as empty", f"line {row.line}")
        return True

    def _is_reading(self, row: Row) -> bool:
        cells = row.cells
        header = self._header
        if row.comment == "#" and len(cells) == len(header.names) > 1:
            if tuple(cells) not in self._above:
                raise InputError(
                    f"line {row.line} starts with #: it could be a comment or a reading; "
                    "put a space after the # of a comment, or quotes around a name"
                )
            return False
        first = next(filter(None, cells), None)
        if row.comment or first is None:
            return not row.comment and len(cells) == len(header.names) == 1
        if first in self._openers and tuple(cells) in self._above:
            why = "left out as a repeat of the header"
        elif self._is_summary(cells, cells.index(first)):
            why = "left out as a summary of the other rows"
        elif not first[0].isdigit() and not is_value(first) and self._is_remark(row, first):
            why = "left out as a remark"
        else:
            return True
        self._remarks.add(why, f"line {row.line}")
        return False

    def _is_summary(self, cells: list[str], first: int) -> bool:
        # Where a row has a date, a tag or a label may be called "Total".
        dated = any(looks_like_time(cell) for cell in cells if is_text(cell))
        for column in {first, *self._texts} - (self._labels if dated else set()):
            cell = cells[column] if column < len(cells) else ""
            if not cell[:1].isalpha():
                continue
            # In a column of names, "max" may be one of them.
            named = column in self._texts and (column in self._labels or self._seen[cell] > 1)
            if STATISTIC.fullmatch(cell) and not named:
                return True
            if (total := TOTAL.fullmatch(cell)) and not (named and total["more"]):
                return True
            if column in self._counters and not is_value(cell) and any(map(is_value, cells)):
                return True  # in any language
        return False

    def _is_remark(self, row: Row, first: str) -> bool:
        header = self._header
        filled = [cell for cell in row.cells if cell]
        if 2 * len(self._names & set(map(plain_name, filled))) > len(self._names) > 0:
            if list(map(plain_name, filled)) == [plain_name(n) for n in header.names if n]:
                return True
            raise InputError(
                f"line {row.line} names other columns than the header on line {header.line}, or "
                "the same in another order; split the file there"
            )
        if row.cells.index(first) in self._texts:
            return len(row.cells) == 1 and self._width > 2
        short = len(filled) < self._width or (header.separator == " " and self._width > 1)
        return first in self._openers or (short and not any(map(is_value, filled)))


def _block(rows: Rows) -> Block:
    return Block(lambda columns: [rows.columns(columns)], rows.lines, "line")
