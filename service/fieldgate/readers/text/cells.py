"""From delimited text to rows of cells, and from cells to numbers."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from fieldgate.errors import InputError
from fieldgate.readers.numbers import Array
from fieldgate.readers.text.lines import Lines
from fieldgate.readers.times import looks_like_time

MISSING = {"", "na", "n/a", "#n/a", "#nv", "<na>", "nat", "null", "none"}
SWITCHES = {
    **dict.fromkeys(("on", "true", "yes", "open", "opened", "running", "run", "active"), 1.0),
    **dict.fromkeys(("off", "false", "no", "closed", "close", "stopped", "stop", "inactive"), 0.0),
}
# What spreadsheets, loggers and historians write where a reading failed. Such a cell is no title.
FAILURE = re.compile(
    r"#[A-Z/0]+[!?]|#+$|[-?*]{2,}$|\?$|"
    r"(?i:(bad( .*)?|err(or)?\W*\d*|(\w+ )?fail(ed)?|invalid|missing|no data|over(flow|range)?|ovf"
    r"|(i/o )?timeout|shutdown|offline)$)"
)
SAMPLED_LINES = 25
COMMENT = re.compile(
    r"#(?!N/A|NV\b|[A-Z/0]+[!?]|#+([,;\t]|$))\s*"
)  # not a spreadsheet's #N/A or ####
QUOTED = re.compile(r'"[^"]*"')
PADDED_COMMAS = re.compile(r"(?=.*\s,)[^\s,;|]++(\s*+,\s*+[^\s,;|]*+)++")
GROUPED = re.compile(r"[-+−]?\d{1,3}([,.'’\s]\d{3})+([,.]\d+)?")
DECORATED = re.compile(r"[(<>]?\s*[-+]?\d+([,.]\d+)?\s*[-)%]?")  # as in (2.5), 2.5- and <0.1
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class Row(NamedTuple):
    line: int
    cells: list[str]
    comment: str = ""  # the mark that was taken from its start


def plain_numbers(body: bytes) -> Array | None:
    """The quick way, for rows of numbers between commas and nothing else."""
    if b"," in body and body.isascii():
        with suppress(ValueError):
            return np.loadtxt(io.BytesIO(body), delimiter=",", comments=None, ndmin=2)
    return None


def split_rows(lines: Lines, separator: str) -> list[Row]:
    """Every line cut into cells. A blank line has none."""
    texts, comments = [], {}
    for number, line in enumerate(lines.text.split("\n")[:-1], lines.first):
        line = line.replace("\t", " ").strip() if separator == " " else line.strip(" ")
        if mark := COMMENT.match(line):
            comments[number] = mark[0]
            line = line[mark.end() :].replace('"', "")  # a lone quote would swallow the rows below
        texts.append(line + "\n")
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    rows, number = [], lines.first
    try:
        for cells in reader:
            if (after := lines.first + reader.line_num) > number + 1:
                # A cell may hold line breaks, but not what are plainly rows of their own.
                own, inner = (texts[number - lines.first + i].count(separator) for i in (0, 1))
                if any(cell.endswith("\n") for cell in cells) or inner >= own >= len(cells) - 1:
                    raise csv.Error
            rows.append(Row(number, list(map(str.strip, cells)), comments.get(number, "")))
            number = after
    except csv.Error as error:
        raise InputError(f"line {number} has an unclosed quote or a huge cell") from error
    return rows


def number(cell: str) -> float | None:
    """A cell's value with either decimal mark: NaN if it is missing, None if it is text."""
    if "_" in cell or cell.endswith(","):  # float() would take 1_000
        return None
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan if cell.casefold() in MISSING else None


def is_text(cell: str) -> bool:
    return number(cell) is None


def is_word(cell: str) -> bool:
    """Whether a cell is text, and not just a number in a form that is refused."""
    return is_text(cell) and not (GROUPED.fullmatch(cell) or DECORATED.fullmatch(cell))


def is_value(cell: str) -> bool:
    """Whether a cell is something that a reading holds and a title does not."""
    if not is_word(cell):
        return bool(cell)
    return cell.casefold() in SWITCHES or bool(FAILURE.match(cell)) or looks_like_time(cell)


def is_index(cells: Sequence[str]) -> bool:
    first = number(cells[0]) if len(cells) > 1 else None
    if first is None or not first.is_integer() or not 0 <= first < 2**53:
        return False
    return all(number(cell) == first + step for step, cell in enumerate(cells))


def not_a_number(cell: str, place: str) -> InputError:
    if GROUPED.fullmatch(cell):
        return InputError(f"{place} has a thousands separator; save it without")
    return InputError(f"{place} is not a number: {cell[:40]!r}")


class DecimalMark:
    """One decimal mark must serve for a whole table, and it must not be a thousands separator."""

    def __init__(self, separator: str) -> None:
        self._places: dict[str, str] = {}
        # Semicolons are what spreadsheets write when the comma is the decimal mark.
        self._comma_is_decimal = separator == ";"

    def see(self, numbers: Iterable[str], place: Callable[[str], str]) -> None:
        for cell in numbers:
            if mark := "," if "," in cell else "." if "." in cell else "":
                if mark not in self._places:
                    self._places[mark] = place(cell)
                if mark == "," and not self._comma_is_decimal:
                    self._comma_is_decimal = not THOUSANDS.fullmatch(cell)

    def check(self) -> None:
        if len(self._places) > 1:
            raise InputError(
                f"{self._places[',']} has a comma and {self._places['.']} a point; "
                "use one decimal mark, and no thousands separators"
            )
        if "," in self._places and not self._comma_is_decimal:
            raise InputError(
                f"the comma at {self._places[',']} could mark decimals or thousands; "
                "use decimal points, or semicolons between the cells"
            )


def to_numbers(rows: Sequence[Row], columns: Sequence[int], separator: str) -> Array:
    """The values in these columns."""
    cells = [row.cells[column] for row in rows for column in columns]

    def place(cell: str) -> str:
        row, column = divmod(cells.index(cell), len(columns))
        return f"line {rows[row].line}, column {columns[column] + 1}"

    values = [number(cell) for cell in cells]
    if None in values:
        cell = cells[values.index(None)]
        raise not_a_number(cell, place(cell))
    mark = DecimalMark(separator)
    mark.see(cells, place)
    mark.check()
    return np.array(values, dtype=np.float64).reshape(len(rows), len(columns))


def find_separator(text: str) -> str:
    """What most of the last lines are divided by. The first ones may be a title."""
    lines = (line.strip(" ") for line in reversed(text.split("\n")))
    filled = islice((s for s in lines if s.strip() and not COMMENT.match(s)), SAMPLED_LINES)
    sample = [QUOTED.sub("0", line) for line in filled]
    sample = [line for line in sample if re.search(r"\d", line)] or sample

    def most(found: list[bool]) -> bool:
        return 2 * sum(found) >= len(found)

    def holds_value(cells: list[str]) -> bool:
        return any(not cell.strip() or is_value(cell.strip()) for cell in cells)

    if most([bool(PADDED_COMMAS.fullmatch(line.rstrip())) for line in sample]):
        return ","  # and not `864 ,672` for 864 and 0.672
    for separator in ";|\t":
        parts = [line.replace(",\t", ",").split(separator) for line in sample]
        if most([len(line) > 1 and holds_value(line) for line in parts]):
            return separator
    if most(
        [
            "," in line and any(looks_like_time(c.strip()) for c in line.split(",")[:4] if ":" in c)
            for line in sample
        ]
    ):
        return ","  # the spaces are inside dates
    words = [line.split() for line in sample]
    if most(
        [len(w) > 1 and sum(not is_text(c) or looks_like_time(c) for c in w) > 1 for w in words]
    ):
        return " "  # any commas are decimal marks
    return "," if most(["," in line for line in sample]) else " "
