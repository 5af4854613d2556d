"""The columns that were read from a table, and which of them are sensors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from fieldgate.errors import InputError
from fieldgate.readers.numbers import Array
from fieldgate.readers.times import Times

MOST_WORDS_A_NUMBER = 4  # in a column of readings; with more, it is a column of text
FEWEST_IN_A_LINE = 10  # readings that rise evenly, before that is no coincidence


@dataclass(frozen=True)
class Columns:
    names: list[str]
    values: Array  # (rows, names) of float64, with NaN for gaps
    text: dict[str, Array]
    time: Times | None
    units: dict[str, str]  # the units attribute, where the format has one
    switches: list[str]  # the names that were read from on/off or true/false
    rows: Array  # each row's line in a text file, or else its position from 0
    row_words: dict[int, str]  # what they are called, from each of these rows on

    def __len__(self) -> int:
        return len(self.rows)

    def place(self, row: int) -> str:
        word = self.row_words[max(start for start in self.row_words if start <= row)]
        return f"{word} {self.rows[row]}"


def joined(chunks: Iterator[Columns]) -> Columns:
    parts, values = [], np.empty((0, 0))
    for chunk in chunks:  # grown in place, so that the readings are never in memory twice
        values.resize((len(values) + len(chunk), len(chunk.names)), refcheck=False)
        values[len(values) - len(chunk) :] = chunk.values
        parts.append(replace(chunk, values=np.empty(0)))
    last, time = parts[-1], parts[0].time
    if time:
        time = replace(time, values=np.concatenate([p.time.values for p in parts if p.time]))
    rows = np.concatenate([part.rows for part in parts])
    text = {name: np.concatenate([part.text[name] for part in parts]) for name in last.text}
    starts = accumulate(map(len, parts), initial=0)
    words = {start: part.row_words[0] for start, part in zip(starts, parts, strict=False)}
    return replace(last, values=values, text=text, time=time, rows=rows, row_words=words)


def why_no_sensor(values: Array, words: int, time: Times | None) -> str | None:
    """For a column that only a pattern matched, in which this many words became gaps."""
    if words and words > MOST_WORDS_A_NUMBER * np.count_nonzero(~np.isnan(values)):
        return "hold text"
    if np.isnan(values).all():
        return "are empty"
    if len(values) < 3 or not values[0] < values[1] < values[2]:
        return None
    if (np.diff(values) == 1).all():
        return "count the rows"
    if time and len(values) >= FEWEST_IN_A_LINE and (elapsed := time.values - time.values[0])[-1]:
        line = values[0] + elapsed * ((values[-1] - values[0]) / elapsed[-1])
        if np.abs(values - line).max() <= 1e-3 * (values[1] - values[0]):
            return "count the time"
    return None


def one_reading_a_row(column: str) -> InputError:
    """A row for each tag and time would pass for one sensor that jumps about."""
    return InputError(
        f"each row seems to be one reading of the sensor that {column!r} names; export the table "
        "with a column for each sensor. If that column tells recordings apart, name it as the group"
    )
