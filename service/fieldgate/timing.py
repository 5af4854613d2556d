"""How a model's frames are timed: the checks of a time, its bin, and how it is shown."""

import math
from typing import Any, Self

from fieldgate.errors import InputError
from fieldgate.manifest import Strict
from fieldgate.readers.numbers import Array
from fieldgate.readers.times import (
    SECONDS,
    Times,
    Zone,
    epoch_unit,
    format_time,
    parse_time,
    repeated_hour,
    time_bins,
)

DATES = (-6e10, 2.53e11)  # seconds since 1970, from about the year 69 to the year 9987
LARGEST_NUMBER = 2.0**64  # no clock counts further, even in nanoseconds


class Timing(Strict):
    """How the training frames were timed."""

    column: list[str]  # the time column, or a date and a time of day
    group: str | None  # the column that tells recordings apart
    dated: bool  # whether times are dates, and so count in seconds
    zone: Zone = None  # data.zone, or else the seconds east of UTC that the dates named
    step: float  # the usual time from one frame to the next
    threshold: float  # of the physics score in a stream; on a grid, of the tests over time
    stride: int = 1  # of a large grid, only one row and column in so many is followed over time
    aligned: bool = False  # whether a frame gathers the readings of one bin, a step long
    offset: float = 0  # of the bins' edges from the multiples of the step, to keep scans whole
    start: float | None = None  # the first time, which shows the unit of plain numbers

    @classmethod
    def of(cls, times: Times, step: float, **others: Any) -> Self:
        """Of a training file's times. Where they were aligned, their bins give the step."""
        return cls(
            dated=times.dated,
            zone=times.zone,
            step=times.step or step,
            aligned=times.step is not None,
            offset=times.offset,
            start=float(times.values[0]),
            **others,
        )

    @property
    def zone_name(self) -> str | None:
        """The zone of dates that name none."""
        return self.zone if isinstance(self.zone, str) else None

    def bins(self, seconds: Array) -> Array:
        """Equal for the times that belong to one frame."""
        return time_bins(seconds, self.step if self.aligned else None, self.offset)

    def seconds(self, time: Any) -> float:
        """A date as seconds since 1970, or a number as it is."""
        seconds, dated = parse_time(time, self.zone_name)
        self._check(seconds, dated)
        return seconds

    def check(self, seconds: Array, dated: bool = False) -> None:
        """Refuse times of another kind or unit than those of training."""
        if len(seconds):
            self._check(float(seconds.min()), dated)
            self._check(float(seconds.max()), dated)

    def unfolded(self, seconds: float, last: float) -> float:
        """A local time that comes twice is read as its first. This gives the one nearer `last`."""
        if not self.zone_name:
            return seconds
        again = seconds + repeated_hour(seconds, self.zone_name)
        return again if abs(again - last) < abs(seconds - last) else seconds

    def _check(self, seconds: float, dated: bool) -> None:
        if not math.isfinite(seconds):
            raise InputError("a frame's time is missing or infinite")
        if dated and not self.dated:
            raise InputError(
                "the time is a date, but the model was trained on plain numbers in "
                f"{self.column[0]!r}, about {self.step:g} apart; give such numbers"
            )
        unit = epoch_unit(seconds)
        trained = "seconds" if self.dated else epoch_unit(self.start or 0)
        if unit and trained and unit != trained:
            ratio = SECONDS[trained] / SECONDS[unit]
            change = "divide" if ratio > 1 else "multiply"
            raise InputError(
                f"the time {seconds:.19g} is not in {trained} since 1970, as the model's times "
                f"are; {change} {unit} by {max(ratio, 1 / ratio):.0f}"
            )
        low, high = DATES if self.dated else (-LARGEST_NUMBER, LARGEST_NUMBER)
        if not low < seconds < high:
            kind = (
                "not in seconds since 1970"
                if abs(seconds) < LARGEST_NUMBER
                else "beyond what any clock counts"
            )
            raise InputError(f"the time {seconds:.15g} is {kind}")


def shown_time(seconds: float, timing: Timing) -> str | float:
    """A date in ISO 8601, in the zone of the training file if it had one; or else the number."""
    if timing.dated and DATES[0] < seconds < DATES[1]:
        return format_time(seconds, timing.zone)
    return seconds


def in_words(time: str | float) -> str:
    return time.replace("T", " ") if isinstance(time, str) else f"{time:.15g}"
