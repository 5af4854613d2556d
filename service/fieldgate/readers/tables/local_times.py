"""Dates that name no zone, and the hour that they repeat when daylight saving ends."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from fieldgate.errors import note
from fieldgate.readers.numbers import Array
from fieldgate.readers.tables.columns import Columns, joined
from fieldgate.readers.times import SECONDS, Times, from_local

HOUR = SECONDS["hours"]


def localized(chunks: Iterable[Columns], zone: str | None, title: str) -> Iterator[Columns]:
    """Rows in the repeated hour wait until it is over, since only their order dates them."""
    held: list[Columns] = []
    before = np.empty(0)  # the earliest time so far, and the last
    for chunk in chunks:
        if not chunk.time or not chunk.time.dated:
            yield chunk
        elif not zone:
            if chunk.time.zone is None:
                before = _note_repeated_hour(chunk, before, title)
            yield chunk
        else:
            rows = joined([*held, chunk])
            first, second = _moments(rows.time or chunk.time, zone)
            done = 1 + int(np.flatnonzero(~(first < second)).max(initial=-1))
            held = [rows[done:]] if done < len(rows) else []
            if done:
                yield _in_zone(rows[:done], zone)
    yield from (_in_zone(rows, str(zone)) for rows in held)


def in_zone(times: Times, zone: str | None) -> Times:
    if not zone or not times.dated:
        return times
    values, second = _moments(times, zone)
    direction = -1 if np.nansum(np.sign(np.diff(times.values))) < 0 else 1
    repeated = np.flatnonzero(values < second)
    for spell in np.split(repeated, 1 + np.flatnonzero(np.diff(repeated) > 1)):
        spell = spell[::direction]
        steps = np.diff(times.values[spell])
        if not steps.any():  # an hourly log has the same time twice
            again = spell[(len(spell) + 1) // 2 :]
        else:
            again = spell[steps.argmin() + 1 :] if steps.min() < 0 else spell[:0]
        values[again] = second[again]
    return replace(times, values=values, zone=zone)


def _in_zone(rows: Columns, zone: str) -> Columns:
    return replace(rows, time=rows.time and in_zone(rows.time, zone))


def _moments(times: Times, zone: str) -> Array:
    """The first and the last moment that each may mean. Zones change on quarters of an hour."""
    if times.zone is not None:
        return np.stack([times.values] * 2)
    quarters, each = np.unique(np.nan_to_num(times.values) // 900 * 900, return_inverse=True)
    shifts = np.array([from_local(quarter, zone) for quarter in quarters]).T - quarters
    moments: Array = times.values + shifts[:, each]
    return moments


def _note_repeated_hour(chunk: Columns, before: Array, title: str) -> Array:
    times = np.append(before[1:], chunk.seconds)
    earliest = np.fmin.reduce(np.append(before, times))
    steps = np.diff(times)
    # A table that is sorted by tag or by run goes back too, but to where it began.
    back = np.flatnonzero(
        (steps >= -HOUR) & (steps <= -HOUR / 2) & (times[1:] > earliest + HOUR / 6)
    )
    if 0 < len(back) <= 1 + len(times) / 20:
        place = chunk.place(back[0] + 1 - len(before[1:]))
        note(
            f"{title}the time goes back by an hour at {place}, "
            "as local time does when daylight saving ends. To tell the hours apart, train "
            'with data.zone, such as zone = "Europe/Oslo", or export the times in UTC'
        )
    return np.array([earliest, times[-1]])
