"""From delimited text to rows of cells, which Arrow parses."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fieldgate.errors import InputError
from fieldgate.readers.numbers import Array
from fieldgate.readers.text.cells import COMMENT, Text, as_mask, trimmed
from fieldgate.readers.text.lines import Lines

END = "\0"  # a cell that ends a row. No table holds this character


class Row(NamedTuple):
    line: int
    cells: list[str]
    comment: str = ""  # the mark that was taken from its start


@dataclass(frozen=True)
class Rows:
    cells: Text  # of all rows, after an empty one
    starts: Array
    widths: Array  # a blank line has no cells
    lines: Array
    comments: dict[int, str]  # by line

    def __getitem__(self, part: Any) -> "Rows":
        starts = self.starts[part]
        return replace(self, starts=starts, widths=self.widths[part], lines=self.lines[part])

    def __iter__(self) -> Iterator[Row]:
        places = zip(self.starts.tolist(), self.widths.tolist(), self.lines.tolist(), strict=True)
        for start, width, line in places:
            cells = self.cells[start : start + width].to_pylist()
            yield Row(line, [cell.strip() for cell in cells], self.comments.get(line, ""))

    def columns(self, positions: Sequence[int]) -> Text:
        """The cells of one column after those of another. A short row has empty ones."""
        columns = np.array(positions, int)[:, None]
        places = (self.starts + columns) * (columns < self.widths)
        return trimmed(self.cells.take(places.ravel()))


def split_rows(lines: Lines, separator: str) -> Rows:
    """Titles and grids differ in width, which Arrow forbids, so it is given a cell on each line."""
    text, comments = _tidied(lines, separator)
    listed = b"\n" + text.encode().replace(b"\n", b"\n\0\n").replace(separator.encode(), b"\n")
    if '"' in text:
        listed = re.sub(rb'\n +"', b'\n"', listed)
    cells = csv.read_csv(
        pa.BufferReader(listed),
        csv.ReadOptions(column_names=["cell"], use_threads=False, block_size=len(listed) + 1),
        csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(column_types={"cell": pa.string()}, check_utf8=False),
    )[0].chunk(0)
    ends = np.flatnonzero(as_mask(pc.equal(cells, END)))
    starts = np.append(1, ends + 1)
    widths = ends - starts[:-1]
    numbers = np.arange(len(starts))
    quoted = '"' in text and len(cells) < listed.count(b"\n")  # separators or line breaks are
    texts = text.split("\n") if quoted or (widths == 1).any() else []
    if quoted:
        cells = pc.replace_substring(pc.replace_substring(cells, "\n\0\n", END), "\n", separator)
        numbers = np.cumsum(pc.count_substring(cells, END).to_numpy())[starts - 1]
        cells = pc.replace_substring(cells, END, "\n")
        for row in np.flatnonzero(np.diff(numbers, append=len(texts)) > 1):
            # A cell may hold line breaks, but not what are plainly rows of their own.
            own, inner = (texts[numbers[row] + below].count(separator) for below in (0, 1))
            if row == len(widths) or inner >= own >= widths[row] - 1:
                raise InputError(f"line {lines.first + numbers[row]} has an unclosed quote")
    widths[widths == 1] = [bool(texts[line].strip()) for line in numbers[:-1][widths == 1]]
    return Rows(cells, starts[:-1], widths, lines.first + numbers[:-1], comments)


def _tidied(lines: Lines, separator: str) -> tuple[str, dict[int, str]]:
    """The text without runs of separating spaces or the marks of comments, and those marks."""
    if separator != " " and "#" not in lines.text:
        return lines.text, {}
    texts = []
    comments = {}
    for number, line in enumerate(lines.text.split("\n"), lines.first):
        line = " ".join(line.split()) if separator == " " else line.lstrip(" ")
        if mark := COMMENT.match(line):
            comments[number] = mark[0]
            line = line[mark.end() :].replace('"', "")  # a lone quote would swallow the rows below
        texts.append(line)
    return "\n".join(texts), comments
