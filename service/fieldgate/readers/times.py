"""Times: dates as seconds since 1970, and numbers as given. A date with no zone counts as UTC."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta, timezone
from functools import lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fieldgate.errors import InputError, note
from fieldgate.readers.numbers import Array

Zone = float | str | None  # seconds east of UTC, or a name such as Europe/Oslo

SECONDS = {
    "nanoseconds": 1e-9,
    "microseconds": 1e-6,
    "milliseconds": 1e-3,
    "seconds": 1.0,
    "minutes": 60.0,
    "hours": 3600.0,
    "days": 86400.0,
    "weeks": 604800.0,
}
SHORT_UNITS = {
    **{"ns": "nanoseconds", "us": "microseconds", "ms": "milliseconds", "s": "seconds"},
    **{"sec": "seconds", "min": "minutes", "h": "hours", "hr": "hours", "d": "days"},
}
EPOCH = datetime(1970, 1, 1)
EXCEL_EPOCH = -25569 * SECONDS["days"]
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
DAY = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
    r"(?P<day>\d{1,4}(?P<mark>[-/.])\d\d?(?P=mark)\d{1,4}"
    r"|\d{1,4}\.?[-/ ]?[a-z]{3,9}\.?[-/ ]?\d{2,4}|[a-z]{3,9}\.? \d\d?,? \d{4})"
)
CLOCK = (
    r"(?P<hour>\d{1,4}):(?P<minute>[0-5]?\d)(?::(?P<second>[0-6]?\d)(?:[.,:](?P<part>\d+))?)?"
    r"\s{0,2}(?P<half>[ap]m)?"
)
ZONE = r"\s{0,2}(?P<utc>z|utc|gmt)?\s?(?:(?P<east>[-+]\d\d?):?(?P<east_minutes>\d\d)?)?"
DATE_TIME = re.compile(rf"{DAY}(?:(?:t|_|,?\s{{1,4}}){CLOCK})?{ZONE}", re.IGNORECASE)
CLOCK_ALONE = re.compile(CLOCK, re.IGNORECASE)
PAST_THE_HOUR = (
    r"^(?P<hour>(?:[^:]*[ T_])?\d+):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?(?P<rest>(?:[^\d.,:].*)?)$"
)
NUMBERED_DAY = r"^\D*(?P<day>\d\d?[-/.]\d\d?[-/.]\d{2,4})"
ORDERS = ("day-first", "month-first")
COMPACT = re.compile(
    r"((?:19|20)\d{6})(?:[T_ ]?(\d{4}(?:\d\d)?(?:\.\d+)?(?:Z|[-+]\d\d(?::?\d\d)?)?))?"
)
DECIMAL_MINUTES = re.compile(
    r"(\d{4}-\d\d-\d\d[T ](?:\d\d:?\d\d|(?P<hours>\d\d)))([.,]\d+)(?P<zone>[-+Z].*)?"
)


@dataclass(frozen=True)
class Times:
    values: Array
    dated: bool  # whether the values are seconds since 1970
    zone: Zone = None  # of the first date
    unit: str | None = None  # of durations; of dates, the unit that a CF file counts them in
    origin: float | None = None  # the date that a CF file counts from
    step: float | None = None  # of the bins, where rows were aligned into frames
    offset: float = 0  # of the bins' edges

    def __getitem__(self, part: Any) -> "Times":
        return replace(self, values=self.values[part])


class Moment(NamedTuple):
    seconds: float
    zone: float | None


def parse_time(value: Any, zone: str | None = None) -> tuple[float, bool]:
    """One time as a number, and whether it is a date, which is given in seconds since 1970."""
    moment = None
    seconds = math.nan
    if isinstance(value, np.datetime64):
        moment = Moment(float(numpy_times(np.asarray(value)).values), None)
    elif isinstance(value, np.timedelta64 | timedelta):
        seconds = float(np.timedelta64(value) / np.timedelta64(1, "s"))
    elif isinstance(value, date):
        moment = parse_date(value.isoformat())
    elif isinstance(value, str | int | float | np.number) and not isinstance(value, bool):
        try:
            seconds = float(value)
        except (ValueError, OverflowError):
            moment = parse_date(str(value).strip())
        if 1.9e13 < seconds < 2.1e13:  # such as 20240305140500
            moment = parse_date(str(value).strip())
    if moment:
        local = zone and moment.zone is None and math.isfinite(moment.seconds)
        seconds = from_local(moment.seconds, str(zone))[0] if local else moment.seconds
    if not math.isfinite(seconds):
        raise InputError(
            f"the time {str(value)[:40]!r} is neither a finite number nor a date, "
            "such as 2024-03-05T14:05:00Z"
        )
    return seconds, moment is not None


def format_time(seconds: float, zone: Zone = None) -> str:
    """Seconds since 1970 as an ISO date and time."""
    if zone is None:
        return (EPOCH + timedelta(seconds=seconds)).isoformat()
    local = ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(seconds=zone))
    return datetime.fromtimestamp(seconds, local).isoformat()


def from_local(seconds: float, zone: str) -> tuple[float, float]:
    """The first and the last moment at which a zone's clocks show this time."""
    try:
        local = (EPOCH + timedelta(seconds=seconds)).replace(tzinfo=ZoneInfo(zone))
    except OverflowError as error:
        raise InputError(f"the time {seconds:.15g} is not a date") from error
    first = local.timestamp()
    last = local.replace(fold=1).timestamp()
    if last < first:
        raise InputError(
            f"clocks in {zone} skip {local:%Y-%m-%d %H:%M} for daylight saving, so the times are "
            "not in that zone; correct data.zone"
        )
    return first, last


def repeated_hour(seconds: float, zone: str) -> float:
    """How much later the zone's clocks show this time again, which is nearly always 0."""
    local = datetime.fromtimestamp(seconds, ZoneInfo(zone))
    return local.replace(fold=1).timestamp() - local.timestamp()


def epoch_unit(number: float) -> str | None:
    """The unit in which a number is a date from 2001 to 2096, if there is one."""
    units = ("seconds", "milliseconds", "microseconds", "nanoseconds")
    return next((unit for unit in units if 1e9 <= number * SECONDS[unit] < 4e9), None)


def time_bins(times: Array, step: float | None, offset: float = 0) -> Array:
    """The bin of each time. Without a step, each time is a bin of its own."""
    if step is None:
        return times
    bins: Array = np.floor((times - offset) / step + 1e-4)  # 0.3 / 0.1 is just under 3
    return bins


def step_in_unit(step: str | float, times: Times) -> float:
    """A duration such as "1min" in the unit of these times. A bare number is in that already."""
    if not isinstance(step, str):
        return step
    unit = "seconds" if times.dated else times.unit or epoch_unit(times.values[0])
    if not unit:
        raise InputError("data.step: the times are plain numbers, so give a number in their unit")
    return round(duration(step) / SECONDS[unit], 9)


def duration(text: str) -> float:
    found = re.fullmatch(r"\s*(\d*\.?\d+)?\s*([a-zA-Z]+)\s*", text)
    unit = found and time_unit({"m": "min"}.get(found[2], found[2]))
    if not found or not unit or not float(found[1] or 1):
        raise InputError(f'{text[:40]!r} is not a duration such as "500ms", "10s", "1min" or "2h"')
    return float(found[1] or 1) * SECONDS[unit]


def is_dated(units: str | None) -> bool:
    return counted_times(np.empty(0), units).dated


def time_unit(text: str | None) -> str | None:
    """The key of SECONDS for any usual spelling of a unit of time."""
    stem = (text or "").strip().lower()
    spellings = (stem, stem + "s", SHORT_UNITS.get(stem), SHORT_UNITS.get(stem.removesuffix("s")))
    return next((unit for unit in spellings if unit in SECONDS), None)


def looks_like_time(cell: str) -> bool:
    if match := DATE_TIME.fullmatch(cell):
        return any(_days(match["day"], order) is not None for order in ORDERS)
    return any(form.fullmatch(cell) for form in (CLOCK_ALONE, COMPACT, DECIMAL_MINUTES))


def parse_date(text: str, order: str | None = None) -> Moment | None:
    """A date, with or without a time of day and a zone; None for any other text."""
    if text[4:5] != "-" and (compact := COMPACT.fullmatch(text)):
        text = "{}-{}-{}T{}".format(text[:4], text[4:6], text[6:8], compact[2] or "00")
    if decimal := DECIMAL_MINUTES.fullmatch(text):
        # As ISO 8601 has it, 14:05.5 is 14:05:30. Python takes it for half a second.
        whole = parse_date(decimal[1] + (decimal["zone"] or ""))
        part = float(decimal[3].replace(",", ".")) * (3600 if decimal["hours"] else 60)
        return whole and Moment(round(whole.seconds + part, 6), whole.zone)
    if text[4:5] == "-":
        try:
            when = datetime.fromisoformat(text)
        except ValueError:
            pass
        else:
            if (east := when.utcoffset()) is None:
                return Moment((when - EPOCH).total_seconds(), None)
            return Moment(when.timestamp(), east.total_seconds())
    match = DATE_TIME.fullmatch(text)
    if not match or (days := _days(match["day"], order)) is None:
        return None
    clock = _clock(match) if match["hour"] else 0.0
    zone = 0.0 if match["utc"] else None
    if match["east"]:
        minutes = abs(int(match["east"])) * 60 + int(match["east_minutes"] or 0)
        zone = minutes * (-60.0 if match["east"][0] == "-" else 60.0)
    if not clock <= SECONDS["days"]:
        return None
    return Moment(days * SECONDS["days"] + clock - (zone or 0), zone)


def day_order(cells: Any) -> str | None:
    """Whether day or month comes first, from the first date that can be read in one way only."""
    days = pc.extract_regex(cells, NUMBERED_DAY).drop_null().field(0).unique()
    for day in days.to_pylist():
        orders = [order for order in ORDERS if _days(day, order) is not None]
        if len(orders) == 1:
            return orders[0]
    return None


def text_times(cells: Any, order: str | None, place: Callable[[int], str]) -> Times:
    """From Arrow's strings: dates, or else times of day in seconds. An empty cell is NaN."""
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    first = "".join(cells.drop_null()[:1].to_pylist())
    clocks = bool(CLOCK_ALONE.fullmatch(first))
    if first[4:5] == "-" and (moment := parse_date(first)):
        with suppress(pa.ArrowInvalid):
            dates = cells.cast(pa.timestamp("ns", None if moment.zone is None else "UTC"))
            values = numpy_times(dates.to_numpy(zero_copy_only=False)).values
            return Times(values, True, moment.zone)
    hours, values = _hours(cells)
    starts = []
    zones: dict[float | None, int] = {}
    for index, hour in enumerate(hours.dictionary.to_pylist()):
        try:
            moment = _time_of_day(hour) if clocks else parse_date(hour, order)
        except InputError as error:
            raise InputError(f"{place(hours.indices.index(index).as_py())}: {error}") from error
        if not moment:
            row = hours.indices.index(index).as_py()
            kind = "time of day" if clocks else "date"
            raise InputError(
                f"{place(row)} holds {cells[row].as_py()[:40]!r}, which is not a {kind}"
            )
        starts.append(moment.seconds)
        zones.setdefault(moment.zone, index)
    if None in zones and len(zones) > 1:
        row = hours.indices.index(zones[None]).as_py()
        raise InputError(f"{place(row)} has no time zone, and other dates have one")
    values += pa.array(starts, pa.float64()).take(hours.indices).to_numpy(zero_copy_only=False)
    if not clocks:
        return Times(values, True, next(iter(zones), None))
    if len(back := np.flatnonzero(np.diff(values) < -SECONDS["days"] / 2)):
        raise InputError(f"{place(back[0] + 1)} passes midnight; the table needs a column of dates")
    return Times(values, False, unit="seconds")


def numpy_times(values: Array) -> Times:
    if values.dtype.kind == "m":
        return Times(values / np.timedelta64(1, "s"), False, unit="seconds")
    since = values.astype("M8[us]") - np.datetime64(0, "s")  # to round as Python's dates do
    return Times(since / np.timedelta64(1, "s"), True)


def counted_times(values: Array, units: str | None) -> Times:
    """Numbers, which are dates where their CF units read like "hours since 2024-03-05"."""
    step, _, since = (units or "").partition(" since ")
    unit, origin = time_unit(step), parse_date(since.strip())
    if unit and origin:
        return Times(origin.seconds + values * SECONDS[unit], True, 0.0, unit, origin.seconds)
    if " since " in (units or ""):
        note(f"times in {units!r} cannot be read as dates, and are taken as stored")
    return Times(values, False, unit=time_unit(units))


def _hours(cells: Any) -> tuple[Any, Array]:
    """The cells at their full hours, which are few enough to parse, and the seconds past those."""
    hour, minute, second, rest = pc.extract_regex(cells, PAST_THE_HOUR).flatten()
    hours = pc.coalesce(pc.binary_join_element_wise(hour, rest, ":00"), cells)
    minutes, seconds = (
        pc.utf8_lpad(part.fill_null(""), 1, "0").cast(pa.float64()).to_numpy()
        for part in (minute, pc.replace_substring(second, ",", "."))
    )
    return hours.dictionary_encode(), 60 * minutes + seconds


def _time_of_day(text: str) -> Moment | None:
    match = CLOCK_ALONE.fullmatch(text)
    seconds = _clock(match) if match else math.nan
    return None if math.isnan(seconds) else Moment(seconds, None)


def _clock(match: re.Match[str]) -> float:
    hour = int(match["hour"])
    if match["half"]:
        if hour > 12:
            return math.nan
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    seconds = float(f"{match['second'] or 0}.{match['part'] or 0}")
    return 3600 * hour + 60 * int(match["minute"]) + seconds


@lru_cache(maxsize=1024)
def _days(text: str, order: str | None) -> int | None:
    """Days since 1970, or None if the text is no date in that order."""
    parts = re.findall(r"\d+|[a-z]+", text.lower())
    if named := [part for part in parts if part.isalpha()]:
        if named[0][:3] not in MONTHS:
            return None
        day, year = (part for part in parts if part.isdigit())
        day, year = (year, day) if len(day) == 4 else (day, year)
        month = str(MONTHS.index(named[0][:3]) + 1)
    elif len(parts[0]) == 4:
        year, month, day = parts
    elif order == "month-first":
        month, day, year = parts
    elif order == "day-first":
        day, month, year = parts
    else:
        ways = {_days(text, each) for each in ORDERS} - {None}
        if len(ways) > 1 or (ways and "-" in text and len(parts[2]) == 2):
            raise InputError(
                f"in {text}, the day and the month could be either way round; say which comes "
                'first with --dates day-first or month-first (in a problem file, dates = "..." '
                "under [data]), or write dates as 2024-03-05"
            )
        return ways.pop() if ways else None
    if len(year) in (2, 4):
        century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
        with suppress(ValueError):
            return (date(century + int(year), int(month), int(day)) - EPOCH.date()).days
    return None
