"""From a block's stored columns to numbers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fieldgate.errors import InputError
from fieldgate.readers.numbers import Array, as_numbers
from fieldgate.readers.tables.block import Block, Source, is_numeric
from fieldgate.readers.text.cells import DecimalMark, Text, not_a_number, numbers_and_words


class Cells(NamedTuple):
    """Of one column after those of another."""

    values: Array  # with NaN for the words
    worded: Array  # where those are
    words: Text
    place: Callable[[int], str]


class Numbers:
    """Turns some columns into numbers, a block at a time."""

    def __init__(self, source: Source, columns: Sequence[int]) -> None:
        self._source = source
        self.columns = list(columns)
        self.mark = DecimalMark(source.separator)

    def __call__(self, block: Block) -> Array:
        """A word is an error."""
        values, worded, words, place = self.cells(block)
        if len(worded):
            raise not_a_number(words[0].as_py(), place(worded[0]))
        self.mark.check()
        return values.reshape(-1, len(block.rows)).T

    def cells(self, block: Block, counted: Array | bool = True) -> Cells:
        """Only the cells that are `counted` must agree in their decimal mark."""
        count = len(block.rows)

        def place(cell: int, start: int = 0) -> str:
            cell += start
            column = self.columns[cell // count]
            title = column + 1 if self._source.separator else repr(self._source.names[column])
            return f"{block.place(cell % count)}, column {title}"

        values = np.empty(count * len(self.columns))
        worded = np.zeros(len(values), bool)
        words = [pa.array([], pa.string())]
        start = 0
        for piece in block.read(self.columns):
            part = slice(start, start + len(piece))
            if isinstance(piece, np.ndarray) and piece.dtype.kind == "b":
                piece = pa.array(piece).cast(pa.string())
            if is_numeric(piece):
                values[part] = as_numbers(piece)
            elif isinstance(piece, pa.StringArray):
                values[part], worded[part] = numbers_and_words(piece)
                numbers = ~worded[part] & np.broadcast_to(counted, len(values))[part]
                self.mark.see(piece, numbers, partial(place, start=start))
                words.append(piece.filter(worded[part]))
            else:
                raise InputError(f"{place(start)} holds dates or records; expected real numbers")
            start = part.stop
        return Cells(values, np.flatnonzero(worded), pa.concat_arrays(words), place)
