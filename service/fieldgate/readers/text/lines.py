"""From a file to blocks of whole lines. A spreadsheet becomes comma-separated text."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain
from pathlib import Path
from typing import Any

import webencodings

from fieldgate.errors import InputError
from fieldgate.readers.names import listing, locate
from fieldgate.readers.stored import library
from fieldgate.readers.tuning import BLOCK_BYTES, FIRST_BLOCK_BYTES, MOST_LINES_IN_A_CELL

LONGEST_LINE = 2**26
UNDECODED = "\N{REPLACEMENT CHARACTER}"


@dataclass(frozen=True)
class Lines:
    first: int  # the number of the first line, from 1
    text: str  # each line ends in \n
    unfinished: bool = False  # whether the file ends in the last one, without a line break


def file_lines(path: Path, encoding: str | None) -> Iterator[Lines]:
    with path.open("rb") as file:
        rest = iter(lambda: file.read(BLOCK_BYTES), b"")
        yield from decoded_lines(chain([file.read(FIRST_BLOCK_BYTES)], rest), encoding)


def decoded_lines(pieces: Iterable[bytes], encoding: str | None) -> Iterator[Lines]:
    """A byte that does not decode becomes UNDECODED: in a title, it costs no reading."""
    if encoding and not webencodings.lookup(encoding):
        raise InputError(f"{encoding!r} is not an encoding that is known, as cp1252 and gbk are")
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    first = 1
    held = ""
    for piece in chain(webencodings.iter_decode(pieces, encoding or "utf-8")[0], [None]):
        text = held + newlines.decode(piece or "", piece is None)
        if "\0" in text:
            line = first + text.count("\n", 0, text.index("\0"))
            raise InputError(
                f"line {line} holds NUL bytes, as a logger leaves after a power cut: mend that "
                "line. If the file is not UTF-8 text but UTF-16, give the encoding utf-16le"
            )
        unfinished = piece is None and bool(text) and not text.endswith("\n")
        if unfinished:
            last = text.rpartition("\n")[2]
            inside_quotes = last.count('"') % 2 and re.search(r'(^|[,;\t |])"[^"]*$', last)
            text += '"\n' if inside_quotes else "\n"
        end = len(text) if piece is None else _last_row_end(text)
        held = text[end:]
        text = text[:end]
        if len(held) > LONGEST_LINE:
            raise InputError(f"line {first} is too long to be a row of a table")
        if text:
            yield Lines(first, text, unfinished)
            first += text.count("\n")


def sheet_lines(path: Path, sheet: str | None) -> dict[str, Lines]:
    """The named sheet, or else each one that holds anything."""
    with library("python_calamine").CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        if sheet is not None:
            names = [names[locate([sheet], names, "sheet")[0]]]
        opened = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        rows = {each.name: each.to_python(False, preserve_errors=True) for each in opened}
    sheets = {}
    for name in filter(rows.get, names):
        text = "".join(",".join(map(_sheet_cell, row)) + "\n" for row in rows[name])
        sheets[name] = Lines(1, text)
    if not sheets:
        raise InputError("the workbook is empty")
    return sheets


def not_decoded(place: str) -> InputError:
    return InputError(
        f"{place} is not UTF-8 text; save it in UTF-8, or name its encoding with --encoding cp1252 "
        '(in a problem file, encoding = "cp1252" under [data])'
    )


def which_sheet(names: Iterable[str]) -> InputError:
    return InputError(
        f"the readings could be on the sheets {listing(names)}; name one with --sheet "
        '(in a problem file, sheet = "..." under [data])'
    )


def _last_row_end(text: str) -> int:
    """After the last line break that is not inside quotes."""
    end = last = text.rfind("\n") + 1
    quotes = text.count('"', 0, end) if '"' in text else 0
    for _ in range(MOST_LINES_IN_A_CELL):
        if quotes % 2 == 0:
            return end
        start = text.rfind("\n", 0, end - 1) + 1
        quotes -= text.count('"', start, end)
        end = start
    return last


def _sheet_cell(value: Any) -> str:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    text = " ".join(str(getattr(value, "value", value)).splitlines())  # an error has a value
    return '"{}"'.format(text.replace('"', '""')) if "," in text or '"' in text else text
