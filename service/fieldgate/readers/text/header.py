"""Where a table's readings begin, and which row names them."""

import re
import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress, takewhile, zip_longest
from typing import Literal, NamedTuple

from fieldgate.errors import InputError
from fieldgate.readers.names import plain_name
from fieldgate.readers.text.cells import MISSING, UNIT, find_separator, is_index, is_text, is_value
from fieldgate.readers.text.lines import Lines
from fieldgate.readers.text.rows import Row, split_rows
from fieldgate.readers.times import looks_like_time
from fieldgate.readers.tuning import SAMPLED_ROWS

Kind = Literal["number", "time", "text"]
RULE = re.compile(r":?[-=_]{3,}:?")


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]  # one for each column; all empty where the table has no header
    line: int  # 0 where there is none
    kinds: list[Kind]
    above: list[Row]  # every row above the first reading
    readings: list[Row]  # the first few
    found: int  # how many of the expected names it has


class Likeness(NamedTuple):
    """How much a row is like a header. Each entry counts for more than those after it."""

    named: int = 0  # the expected names in it
    fits: int = 0  # 2 if it is as wide as the readings, and 1 if it nearly is
    only_words: bool = False
    different: int = 0  # cells, since a row of units repeats itself


def find_header(head: Lines, expected: Sequence[str], separator: str | None = None) -> Header:
    """The header is the row with most of the expected names, or else the fullest one of text."""
    if separator:
        return _header(head, expected, separator)
    header = _header(head, expected, find_separator(head.text))
    titles = next((len(row.cells) for row in header.above if row.line == header.line), 0)
    widest = max((len(row.cells) for row in header.readings), default=0)
    if (header.separator in ", " and titles == 1) or (header.separator == " " and widest == 1):
        # One column: its commas are decimal marks, and its spaces are in its name or its dates.
        single = _header(head, expected, "\t")
        if single.found >= header.found:
            return single
    if expected and not header.found:  # cells of several words can hide the separator
        others = (s for s in ",;\t" if s != header.separator and s in head.text)
        for other in others:
            with suppress(InputError):
                if (found := _header(head, expected, other)).found:
                    return found
    return header


def _header(head: Lines, expected: Sequence[str], separator: str) -> Header:
    lines = list(split_rows(head, separator))
    rows = [row for row in lines if any(row.cells)]
    if not rows:
        raise InputError("the table is empty")
    last = [row for row in rows if not row.comment][-SAMPLED_ROWS:] or rows
    width = statistics.median_high(map(_width, last))
    kinds = _kinds(last)
    readings = [_is_reading(row, kinds, width) for row in rows]
    # A long table's rows hold the sensors' names, and are no headers for that.
    tags = {cell for row in compress(rows, readings) for cell in row.cells if cell[:1] >= ":"}
    wanted = set(map(plain_name, expected)) - set(map(plain_name, tags))
    position = _header_position(rows, readings, wanted, width)
    if position is None:
        start = readings.index(True)
        body = [row for row in rows[start:] if not row.comment]
        return Header(separator, [""] * max(map(_width, body)), 0, kinds, rows[:start], body, 0)

    top = rows[position]
    single = len(top.cells) == 1  # then `""` is how a spreadsheet writes a missing reading
    below = [row for row in lines if row.line > top.line and (any(row.cells) or single)]
    below = [row for row in below if row.cells and row.comment in ("", "#")]
    kinds = _kinds(below[-SAMPLED_ROWS:])
    run = list(takewhile(lambda row: row.cells != top.cells, below))  # up to a restart
    start = next((i for i in range(len(run)) if not _is_subheading(run, i, kinds)), len(run))
    body = below[start:]
    above = [row for row in rows if not body or row.line < body[0].line]
    names = _aligned(_names(top, above), [row for row in body if not row.comment], kinds, separator)
    kinds = [kinds[i] if i < len(kinds) else "number" for i in range(len(names))]
    found = len(set(map(plain_name, expected)) & set(map(plain_name, names)))
    return Header(separator, names, top.line, kinds, above, body, found)


def _width(row: Row) -> int:
    return next((i + 1 for i in reversed(range(len(row.cells))) if row.cells[i]), 0)


def _kinds(rows: Sequence[Row]) -> list[Kind]:
    """What most cells of each column hold."""
    rows = [row for row in rows if any(map(is_value, row.cells))] or rows
    kinds: list[Kind] = []
    for cells in zip_longest(*(row.cells for row in rows), fillvalue=""):
        filled = [cell for cell in cells if cell.casefold() not in MISSING]
        words = list(filter(is_text, filled))
        times = sum(map(looks_like_time, words))
        others = sum(not is_value(word) for word in words)
        if times and times >= max(len(filled) - len(words), others):
            kinds.append("time")
        else:
            kinds.append("text" if 2 * others > len(filled) else "number")
    return kinds


def _is_reading(row: Row, kinds: list[Kind], width: int) -> bool:
    cells = [cell for cell, kind in zip(row.cells, kinds, strict=False) if cell and kind != "text"]
    if row.comment or not cells or 2 * len(row.cells) <= width:
        return False
    return all(map(is_value, cells))


def _header_position(
    rows: list[Row], readings: list[bool], wanted: set[str], width: int
) -> int | None:
    first = readings.index(True) if True in readings else len(rows)
    longest = max(len(row.cells) for row in rows[min(first, len(rows) - 1) :][-SAMPLED_ROWS:])

    def likeness(position: int) -> Likeness:
        cells = rows[position].cells
        filled = [cell for cell in cells if cell]
        named = len(wanted & set(map(plain_name, filled)))
        if not named and position >= first:
            return Likeness()
        near = _width(rows[position]) >= width - 1 and len(cells) <= longest + 1
        fits = (near and 2 * len(filled) >= width) * (1 + (width <= len(cells) <= longest))
        words = all(is_text(cell) and not looks_like_time(cell) for cell in filled)
        return Likeness(named, fits, words, len(set(filled)))

    scores = {i: likeness(i) for i in range(len(rows)) if not readings[i]}
    if first < len(rows) and not any(scores[i].fits for i in range(first)):
        scores = dict(sorted({**scores, first: likeness(first)}.items()))  # names may be numbers
    best = max(scores.values())
    if not best.named and first < len(rows):
        if _is_numbered(rows[first]):
            return first
        if not best.fits:
            return None
    position, *rivals = [i for i, score in scores.items() if score == best]
    for rival in rivals:
        # A title may mention the names too, but a row of units follows its header directly.
        if any(readings[position + 1 : rival]) or rows[rival].cells == rows[position].cells:
            break
        if best.named or rows[rival].line > rows[rival - 1].line + 1 or rows[position].comment:
            position = rival
    return position


def _is_numbered(row: Row) -> bool:
    """A header of 0, 1, 2, ..., as pandas gives an array's columns."""
    cells = [cell for cell in row.cells if cell]
    return len(cells) > 3 and cells[0] in ("0", "1") and is_index(cells)


def _is_subheading(below: list[Row], index: int, kinds: list[Kind]) -> bool:
    """Units and the like: a row with words where the others have dates, or with no value at all."""
    row = below[index]
    pairs = [(cell, kind) for cell, kind in zip(row.cells, kinds, strict=False) if cell]
    if any(kind == "time" and not is_value(cell) for cell, kind in pairs):
        return True
    if pairs and all(RULE.fullmatch(cell) for cell, _ in pairs):
        return True
    words = {cell for cell, kind in pairs if kind != "text" and is_text(cell)}
    if not words or any(is_value(cell) and cell.casefold() not in MISSING for cell, _ in pairs):
        return False
    after = below[index + 1 :]
    if index == 0 and len(words) == 1 and after and any(map(is_value, after[0].cells)):
        # One word alone is more likely a first reading that failed, unless it is spelled as a unit.
        return bool(UNIT.fullmatch(min(words))) and not any(words <= {*r.cells} for r in after)
    later = (cell for other in after if other.line > row.line + 1 for cell in other.cells)
    return not words.issubset(later)  # a word that comes again is a reading's status


def _names(top: Row, above: list[Row]) -> list[str]:
    """Where the header takes two rows, the one with more different names leads."""
    beside = [r.cells for r in above if abs(r.line - top.line) == 1 and not r.comment]
    beside = [cells for cells in beside if len(cells) == len(top.cells)]
    filled = [cell for cell in top.cells if cell]
    if len(set(filled)) < len(filled):
        for cells in beside:
            if len(titles := [*filter(None, cells)]) == len(set(titles)) >= len(filled) - 1:
                return [own or other for own, other in zip(cells, top.cells, strict=True)]
    for cells in beside:
        if not top.cells[0] and cells[0] and above[-1].cells is cells:
            return [cells[0], *top.cells[1:]]
    return top.cells


def _aligned(names: list[str], body: list[Row], kinds: list[Kind], separator: str) -> list[str]:
    """Where every row has one cell more than the header, the column that has no name."""
    if not body or not all(len(row.cells) == len(names) + 1 and row.cells[-1] for row in body):
        return names
    if separator == " " and kinds.count("time") == 2:  # a date and its time of day
        after = kinds.index("time") + 1
        return [*names[:after], "", *names[after:]]
    edge = [row.cells[0] for row in body]
    return ["", *names] if is_index(edge) or all(map(is_text, edge)) else names  # R's row names
