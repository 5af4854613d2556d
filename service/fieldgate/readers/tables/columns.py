"""The columns that were read from a table."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fieldgate.readers.numbers import Array
from fieldgate.readers.times import Times


@dataclass(frozen=True)
class Columns:
    rows: Array  # each row's line in a text file, or else its position from 0
    row_words: Array  # what that number is called
    text: dict[str, Array]
    time: Times | None
    names: list[str] = field(default_factory=list)
    values: Array = field(default_factory=lambda: np.empty(0))  # (rows, names), with NaN for gaps
    units: dict[str, str] = field(default_factory=dict)  # where the table states them
    tags: Array | None = None  # of a long table: whose each row's one value is, among the names

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: Any) -> "Columns":
        return replace(
            self,
            rows=self.rows[part],
            row_words=self.row_words[part],
            text={name: cells[part] for name, cells in self.text.items()},
            time=self.time and self.time[part],
            values=self.values[part],
            tags=None if self.tags is None else self.tags[part],
        )

    @property
    def seconds(self) -> Array:
        assert self.time
        return self.time.values

    def place(self, row: int) -> str:
        return f"{self.row_words[row]} {self.rows[row]}"


def joined(chunks: Iterable[Columns]) -> Columns:
    parts = []
    values = np.empty(0)
    for chunk in chunks:  # grown in place, so that the readings are never in memory twice
        values.resize((len(values) + len(chunk), *chunk.values.shape[1:]), refcheck=False)
        values[len(values) - len(chunk) :] = chunk.values
        parts.append(replace(chunk, values=np.empty(0)))
    time = parts[0].time
    tags = [part.tags for part in parts if part.tags is not None]
    return replace(
        parts[-1],
        rows=np.concatenate([part.rows for part in parts]),
        row_words=np.concatenate([part.row_words for part in parts]),
        text={name: np.concatenate([part.text[name] for part in parts]) for name in parts[0].text},
        time=time and replace(time, values=np.concatenate([part.seconds for part in parts])),
        values=values,
        tags=np.concatenate(tags) if tags else None,
    )
