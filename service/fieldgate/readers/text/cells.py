"""What a cell of text holds, and what divides the cells."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fieldgate.errors import InputError
from fieldgate.readers.numbers import Array
from fieldgate.readers.times import looks_like_time
from fieldgate.readers.tuning import SAMPLED_LINES
from fieldgate.stale import STALE

Text = Any  # an Arrow array of strings

NULL = "<null>"  # stands for JSON's null among text
MISSING = {NULL, "", "na", "n/a", "#n/a", "#nv", "<na>", "nat", "null", "none"}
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
# A spreadsheet's #N/A or #### starts no comment.
COMMENT = re.compile(r"#(?!N/A|NV\b|[A-Z/0]+[!?]|#+([,;\t]|$))\s*")
QUOTED = re.compile(r'"[^"]*"')
PADDED_COMMAS = re.compile(r"(?=.*\s,)[^\s,;|]++(\s*+,\s*+[^\s,;|]*+)++")
GROUPED = re.compile(r"[-+−]?\d{1,3}([,.'’\s]\d{3})+([,.]\d+)?")
DECORATED = re.compile(r"[(<>]?\s*[-+]?\d+([,.]\d+)?\s*[-)%]?")  # as in (2.5), 2.5- and <0.1
UNIT = re.compile(
    r".{1,3}|.*[][()/^°%].*|deg.*|celsius|kelvin|percent|\w*(met(er|re)|second|volt|amp|pascal)s?"
    r"|(minute|hour|day|year|count|inche|feet|unit|lit(er|re))s?|m?bar[ag]?|psi[ag]|(mm|in)hg|kvar",
    re.IGNORECASE,
)
WITH_UNIT = re.compile(
    r"(?!0x)(.*?\d)\s?((?:deg )?(?:[^\W\d_]|[°%‰])(?:[^\s\d,.#]|\d(?!\d)){0,11})"
)
THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"
PLAIN = r"^[-+]?\d*[.,]?\d+([eE][-+]?\d+)?$"


def as_mask(flags: Any) -> Array:
    mask: Array = flags.to_numpy(zero_copy_only=False).astype(bool, copy=False)  # null is false
    return mask


def trimmed(cells: Text) -> Text:
    characters = _characters(cells)
    spaced = b" " in characters or b"\t" in characters or not characters.isascii()
    return pc.utf8_trim_whitespace(cells) if spaced else cells


def number(cell: str) -> float | None:
    """A cell's value with either decimal mark: NaN if it is missing, None if it is text."""
    if "_" in cell or cell.endswith(","):  # float() would take 1_000
        return None
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return STALE if cell == NULL else math.nan if cell.casefold() in MISSING else None


def numbers_and_words(cells: Text) -> tuple[Array, Array]:
    """The same for many cells: their values, with NaN for text, and a mask of that text."""
    plain = pc.and_(pc.greater_equal(cells, "+"), pc.less(cells, ":"))  # they start as numbers do
    pointed = cells
    if b"," in _characters(cells):
        plain = pc.and_not(plain, pc.ends_with(cells, ","))
        pointed = _with_characters(cells, _characters(cells).replace(b",", b"."))
    try:
        numbers = pc.if_else(plain, pointed, None).cast(pa.float64())
    except pa.ArrowInvalid:
        plain = pc.match_substring_regex(cells, PLAIN)
        numbers = pc.if_else(plain, pointed, None).cast(pa.float64())
    values = numbers.to_numpy(zero_copy_only=False, writable=True)
    worded = ~as_mask(plain)
    if worded.any():
        others = cells.filter(worded).fill_null("").dictionary_encode()
        meant = list(map(number, others.dictionary.to_pylist()))
        each = others.indices.to_numpy()
        values[worded] = np.array(meant, np.float64)[each]
        worded[worded] = np.array([value is None for value in meant])[each]
    return values, worded


def _characters(cells: Text) -> bytes:
    """Of all the cells at once, which is many times quicker to search than each by itself."""
    return bytes(cells.buffers()[2] or b"")


def _with_characters(cells: Text, characters: bytes) -> Text:
    buffers = [*cells.buffers()[:2], pa.py_buffer(characters)]
    return pa.Array.from_buffers(cells.type, len(cells), buffers, offset=cells.offset)


def is_text(cell: str) -> bool:
    return number(cell) is None


def is_word(cell: str) -> bool:
    """Whether a cell is text, and not just a number in a form that is refused."""
    return is_text(cell) and not (GROUPED.fullmatch(cell) or DECORATED.fullmatch(cell))


def is_quantity(cell: str) -> bool:
    """Whether a cell is meant as a number or a gap, with or without a unit."""
    return not is_word(split_unit(cell)[0])


def split_unit(cell: str) -> tuple[str, str]:
    """Such as "12 mA" and "20.5°C". Any other cell is left whole."""
    found = WITH_UNIT.fullmatch(cell[:60])
    return (found[1], found[2]) if found and UNIT.fullmatch(found[2]) else (cell, "")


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

    def see(self, cells: Text, numbers: Array | bool, place: Callable[[int], str]) -> None:
        """`numbers` is a mask of the cells that count."""
        for mark in ",.":
            doubtful = mark == "," and not self._comma_is_decimal
            if (doubtful or mark not in self._places) and mark.encode() in _characters(cells):
                marked = numbers & as_mask(pc.match_substring(cells, mark))
                if marked.any():
                    self._places.setdefault(mark, place(int(marked.argmax())))
                if doubtful:
                    grouped = as_mask(pc.match_substring_regex(cells, THOUSANDS))
                    self._comma_is_decimal = bool((marked & ~grouped).any())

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

    def holds_date(line: str) -> bool:
        cells = line.split(",", 4)[:4]
        return len(cells) > 1 and any(":" in c and looks_like_time(c.strip()) for c in cells)

    def holds_numbers(cells: list[str]) -> bool:
        found = (cell for cell in cells if not is_text(cell) or looks_like_time(cell))
        return len([*islice(found, 2)]) == 2

    if most([bool(PADDED_COMMAS.fullmatch(line.rstrip())) for line in sample]):
        return ","  # and not `864 ,672` for 864 and 0.672
    for separator in ";|\t":
        parts = [line.replace(",\t", ",").split(separator) for line in sample]
        if most([len(line) > 1 and holds_value(line) for line in parts]):
            return separator
    if most([holds_date(line) for line in sample]):
        return ","  # the spaces are inside dates
    if most([holds_numbers(line.split()) for line in sample]):
        return " "  # any commas are decimal marks
    return "," if most(["," in line for line in sample]) else " "
