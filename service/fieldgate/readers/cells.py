"""From delimited text to rows of cells, and from cells to numbers."""

import csv
import io
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fieldgate.errors import InputError
from fieldgate.readers.numbers import Array

MISSING = {"", "na", "n/a", "#n/a", "<na>", "null", "none"}
SAMPLED_LINES = 25
COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])\s*")  # not a spreadsheet's #N/A or #DIV/0!
QUOTED = re.compile(r'"[^"]*"')
PADDED_COMMAS = re.compile(r"(?=.*\s,)[^\s,;|]++(\s*+,\s*+[^\s,;|]*+)++")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class Row(NamedTuple):
    line: int
    cells: list[str]
    comment: str = ""  # the mark that was taken from its start


class Table(NamedTuple):
    rows: list[Row]
    separator: str


def plain_numbers(body: bytes) -> Array | None:
    """The quick way, for rows of numbers between commas and nothing else."""
    if b"," in body and body.isascii():
        with suppress(ValueError):
            return np.loadtxt(io.BytesIO(body), delimiter=",", comments=None, ndmin=2)
    return None


def split_table(body: bytes, separator: str | None = None) -> Table:
    """Every line that holds anything, cut into cells."""
    text = body.decode("utf-8-sig", errors="replace")  # a title's stray byte costs no number
    if "\0" in text:
        raise InputError("this is not UTF-8 text; save the table as CSV in UTF-8")
    lines = [line.strip(" \n") for line in io.StringIO(text, newline=None)]
    separator = separator or _separator(lines)
    comments = {}
    for number, line in enumerate(lines, 1):
        if mark := COMMENT.match(line):
            comments[number] = mark[0]
            line = line[mark.end() :].replace('"', "")  # a lone quote would swallow the rows below
        lines[number - 1] = line.replace("\t", " ").strip() if separator == " " else line
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        for cells in reader:
            if cells:
                stripped = [cell.strip() for cell in cells]
                rows.append(Row(reader.line_num, stripped, comments.get(reader.line_num, "")))
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} has an unclosed quote or a huge cell") from error
    if not any(any(row.cells) for row in rows):
        raise InputError("the table is empty")
    return Table(rows, separator)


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


def is_index(cells: Sequence[str]) -> bool:
    first = number(cells[0]) if len(cells) > 1 else None
    if first is None or not first.is_integer() or not 0 <= first < 2**53:
        return False
    return all(number(cell) == first + step for step, cell in enumerate(cells))


def to_numbers(rows: Sequence[Row], columns: Sequence[int], separator: str) -> Array:
    """The values in these columns. One decimal mark must serve for them all."""
    cells = [row.cells[column] for row in rows for column in columns]

    def place(index: int) -> str:
        row, column = divmod(index, len(columns))
        return f"line {rows[row].line}, column {columns[column] + 1}"

    values = [number(cell) for cell in cells]
    if None in values:
        index = values.index(None)
        grouped = re.fullmatch(r"[-+]?\d{1,3}([,.'\s]\d{3})+([,.]\d+)?", cells[index])
        cause = "has a thousands separator; save it without" if grouped else "is not a number"
        raise InputError(f"{place(index)} {cause}")
    if commas := [index for index, cell in enumerate(cells) if "," in cell]:
        point = next((index for index, cell in enumerate(cells) if "." in cell), None)
        if point is not None:
            raise InputError(
                f"{place(commas[0])} has a comma and {place(point)} a point; "
                "use one decimal mark, and no thousands separators"
            )
        # Semicolons are what spreadsheets write when the comma is the decimal mark.
        if separator != ";" and all(THOUSANDS.fullmatch(cells[index]) for index in commas):
            raise InputError(
                f"the comma at {place(commas[0])} could mark decimals or thousands; "
                "use decimal points, or semicolons between the cells"
            )
    return np.array(values, dtype=np.float64).reshape(len(rows), len(columns))


def _separator(lines: list[str]) -> str:
    """What most of the last lines are divided by. The first ones may be a title."""
    filled = [line for line in lines if line.strip() and not COMMENT.match(line)]
    sample = [QUOTED.sub("0", line) for line in filled[-SAMPLED_LINES:]]
    sample = [line for line in sample if re.search(r"\d", line)] or sample

    def most(found: list[bool]) -> bool:
        return 2 * sum(found) >= len(found)

    if most([bool(PADDED_COMMAS.fullmatch(line.rstrip())) for line in sample]):
        return ","  # and not `864 ,672` for 864 and 0.672
    for separator in ";|\t":
        parts = [line.replace(",\t", ",").split(separator) for line in sample]
        if most([len(line) > 1 and not all(map(is_text, line)) for line in parts]):
            return separator
    words = [line.split() for line in sample]
    if most([len(line) > 1 and sum(not is_text(word) for word in line) > 1 for line in words]):
        return " "  # any commas are decimal marks
    return "," if most(["," in line for line in sample]) else " "
