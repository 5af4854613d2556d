"""The frames that were found in a file, and what stands beside them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from fieldgate.errors import InputError
from fieldgate.manifest import Dimension
from fieldgate.readers.cleaning import without_sentinels
from fieldgate.readers.files import reading
from fieldgate.readers.numbers import Array, as_numbers
from fieldgate.readers.stored import Options
from fieldgate.readers.tables.local_times import in_zone
from fieldgate.readers.times import DATE_TIME, Times, day_order, text_times
from fieldgate.readers.tuning import COUNTED_SHARE

# A date as file names have it, which cannot hold colons: 20240325_140500 or 25.03.2024 14-05-00.
STAMP = re.compile(
    r"(?<!\d)(?:((?:19|20)\d\d)[-_]?([01]\d)[-_]?([0-3]\d)|(\d\d)[-_.](\d\d)[-_.](20\d\d))"
    r"(?:[-_T ]?([0-2]\d)[-_h:.]?([0-5]\d)(?:[-_m:.]?([0-5]\d)(?:[._]?(\d{3,6}))?)?)?(?!\d)"
)


@dataclass(frozen=True)
class Fields:
    """A file's fields, as an (n, *shape) array of floats that is read a slice at a time."""

    path: Path
    shape: tuple[int, ...]
    read: Callable[[slice], Array]
    read_beside: Callable[[str], Array]
    read_times: Callable[[str | Sequence[str]], Times]
    dimensions: Sequence[Dimension] = ()
    units: Sequence[str | None] = ()  # of each component's array
    missing: Sequence[float] = field(default=())

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, part: slice) -> Array:
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise TypeError("fields are read by plain slices; [:] reads them all")
        with reading(self.path):
            values = as_numbers(self.read(part), "the array").reshape(-1, *self.shape[1:])
        return without_sentinels(values, self.missing)

    def beside(self, name: str) -> Array:
        """Labels, groups or coefficients. A grid of them is turned as the fields are."""
        with reading(self.path):
            return self.read_beside(name)

    def times(self, name: str | Sequence[str]) -> Times:
        with reading(self.path):
            times = self.read_times(name)
            if len(times.values) != len(self):
                raise InputError(f"there are {len(times.values)} times for {len(self)} fields")
            return times


def times_in(titles: Sequence[str], options: Options) -> Times:
    """The date in each file name or caption, or else its last number.

    Where that repeats, as a date does at 30 frames a second, a number that counts them is taken.
    """
    numbers = [re.findall(r"\d+(?:\.\d+)?", title)[::-1] for title in titles]
    if not all(numbers):
        raise InputError(
            f"{titles[numbers.index([])][:60]!r} holds no date or number to be its time"
        )
    choices = [Times(np.array(each, float), False) for each in zip(*numbers, strict=False)]
    if all(dates := list(map(_date_in, titles))):
        cells = pa.array(dates)
        dated = text_times(cells, options.dates or day_order(cells), lambda i: repr(titles[i]))
        choices.insert(0, in_zone(dated, options.zone))
    enough = COUNTED_SHARE * (len(titles) - 1)
    if np.count_nonzero(np.diff(choices[0].values)) >= enough:
        return choices[0]
    return next((c for c in choices if (np.diff(c.values) > 0).sum() >= enough), choices[0])


def _date_in(title: str) -> str:
    if (found := DATE_TIME.search(title)) and found["hour"]:
        return found[0].strip()
    if not (stamp := STAMP.search(title)):
        return ""
    day = "/".join(filter(None, stamp.groups()[:6]))
    return "{} {}:{}:{}.{}".format(day, *stamp.groups("00")[6:])
