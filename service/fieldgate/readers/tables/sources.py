"""A file or a folder as a Source, whatever its format."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fieldgate.errors import InputError
from fieldgate.readers import jsons
from fieldgate.readers.files import (
    LABELLED,
    PARQUET,
    SHEETS,
    TEXT,
    check_readable,
    files_in,
    is_many,
    open_file,
    reading,
)
from fieldgate.readers.stored import Options, library
from fieldgate.readers.tables.arrays import (
    array_source,
    by_station,
    is_one_row,
    joined_source,
    record_source,
)
from fieldgate.readers.tables.block import (
    Block,
    Column,
    EmptyTableError,
    Remarks,
    Source,
    as_column,
)
from fieldgate.readers.text.body import Body
from fieldgate.readers.text.header import Header, find_header
from fieldgate.readers.text.lines import Lines, file_lines, sheet_lines, which_sheet
from fieldgate.readers.tuning import CELLS_A_BLOCK, SAMPLED_ROWS

LONGEST_HEAD = 2**22  # characters in which the header is looked for


def file_source(path: Path, expected: Sequence[str], options: Options) -> Source:
    if is_many(path):
        return _folder_source(path, expected, options)
    check_readable(path)
    suffix = path.suffix.lower()
    if suffix in TEXT:
        return _text_source(lambda: file_lines(path, options.encoding), expected)
    if suffix in SHEETS:
        return _sheet_source(sheet_lines(path, options.sheet), expected)
    if suffix in PARQUET:
        return _parquet_source(path)
    if records := jsons.records_in(path):
        return record_source(records)
    if suffix == ".json" and (listed := _listed_records(path)):
        return record_source(lambda: enumerate(listed), "entry")
    contents = open_file(path)
    return array_source(by_station(contents) if suffix in LABELLED else contents)


def _listed_records(path: Path) -> list[dict[str, Any]]:
    text = path.read_bytes()
    records = jsons.parse_json(text) if re.match(rb"\W{0,3}\s*\[\s*\{", text) else []
    return records if all(map(is_one_row, records)) else []


def _text_source(
    lines: Callable[[], Iterable[Lines]], expected: Sequence[str], separator: str | None = None
) -> Source:
    header = _text_header(lines(), expected, separator)

    def blocks(wanted: Sequence[int], text: Collection[int], remarks: Remarks) -> Iterator[Block]:
        if not header.readings:
            raise EmptyTableError(f"there are no readings below the header on line {header.line}")
        return Body(header, wanted, text, remarks).blocks(lines())

    def first_values(column: int) -> Column:
        rows = [row.cells for row in header.readings[:SAMPLED_ROWS] if not row.comment]
        return [cells[column] for cells in rows if column < len(cells)]

    return Source(
        header.names, blocks, first_values, separator=header.separator, header_line=header.line
    )


def _folder_source(path: Path, expected: Sequence[str], options: Options) -> Source:
    def opened(file: Path) -> Source:
        with reading(file):
            return file_source(file, expected, options)

    files = files_in(path)
    folder = os.path.commonpath([file.parent for file in files])
    return joined_source({str(file.relative_to(folder)): file for file in files}, opened)


def _text_header(source: Iterable[Lines], expected: Sequence[str], separator: str | None) -> Header:
    """Read on until the expected names and some rows below them are in sight."""
    text = ""
    header = None
    for lines in source:
        text += lines.text
        text = text[: text.find("\n", LONGEST_HEAD) + 1 or None]
        if text.strip():
            header = find_header(Lines(1, text), expected, separator)
            settled = (header.found or not expected) and len(header.readings) >= SAMPLED_ROWS
            if settled or len(text) > LONGEST_HEAD:
                break
    if header is None:
        raise InputError("the table is empty")
    return header


def _sheet_source(sheets: dict[str, Lines], expected: Sequence[str]) -> Source:
    if len(sheets) > 1:
        headers = {name: _text_header([lines], expected, ",") for name, lines in sheets.items()}
        scores = {name: (header.found, bool(header.readings)) for name, header in headers.items()}
        sheets = {name: sheets[name] for name in sheets if scores[name] == max(scores.values())}
    if len(sheets) > 1:
        raise which_sheet(sheets)
    return _text_source(sheets.values, expected, ",")


def _parquet_source(path: Path) -> Source:
    file = library("pyarrow.parquet").ParquetFile(path)
    stored = file.schema_arrow.names
    names = ["index" if name == "__index_level_0__" else name for name in stored]

    def blocks(wanted: Sequence[int], *_: Any) -> Iterator[Block]:
        start = 0
        size = CELLS_A_BLOCK // max(1, len(wanted)) + 1
        for batch in file.iter_batches(size, columns=[stored[i] for i in wanted]):
            yield Block.of({i: batch[stored[i]] for i in wanted}, start + np.arange(len(batch)))
            start += len(batch)

    def first_values(column: int) -> Column:
        batches = file.iter_batches(SAMPLED_ROWS, columns=[stored[column]])
        return next((as_column(batch[0]) for batch in batches), [])

    return Source(names, blocks, first_values)
