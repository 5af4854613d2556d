"""From a table's rows to frames: one for each source and time, or for each source and bin."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from fieldgate.errors import InputError, TooLargeError
from fieldgate.readers import tuning
from fieldgate.readers.numbers import Array
from fieldgate.readers.tables.block import distinct
from fieldgate.readers.tables.columns import Columns, joined
from fieldgate.readers.times import time_bins
from fieldgate.stale import is_stale

MOST_READINGS = 2**28  # in the frames of a long table that is aligned whole


def merged(rows: Columns, group: str | None) -> Columns:
    """A source's successive rows in one bin become a frame, in the place of the last of them.

    It has each sensor's last reading. A long table's rows must be in order of time.
    """
    sources = _sources(rows, group)
    order = np.argsort(sources, kind="stable")
    ends = np.diff(_bins(rows)[order], append=np.inf) != 0
    ends |= np.diff(sources[order], append=-1) != 0
    if rows.tags is None and ends.all():
        return rows
    last = np.sort(order[ends])
    frame = np.empty(len(rows), np.intp)
    frame[order] = last.searchsorted(order[ends])[np.cumsum(ends) - ends]
    frames = rows[last]
    sent = ~np.isnan(rows.values) | is_stale(rows.values)
    if rows.tags is None:
        row, sensor = np.nonzero(sent & (np.bincount(frame) > 1)[frame, None])
        values = rows.values[row, sensor]
    else:
        if len(last) * len(rows.names) > MOST_READINGS:
            raise TooLargeError(
                f"{len(last):,} frames of {len(rows.names):,} sensors are too many; choose fewer "
                "sensors, or a longer data.step"
            )
        frames = replace(frames, values=np.full((len(last), len(rows.names)), np.nan), tags=None)
        row = np.flatnonzero(sent)
        sensor = rows.tags[row]
        values = rows.values[row]
    frames.values[frame[row], sensor] = values  # of repeated positions, NumPy keeps the last
    kept = frames.values[frame[row], sensor]
    replaced = (kept < values) | (kept > values)
    most = tuning.MOST_CONTRADICTED * max(sent.sum(), tuning.SAMPLED_ROWS)
    if replaced.sum() > most:
        times = np.empty(frames.values.shape)
        times[frame[row], sensor] = rows.seconds[row]
        contradicted = replaced & (times[frame[row], sensor] == rows.seconds[row])
        if contradicted.sum() > most:
            raise InputError(
                f"from {rows.place(row[contradicted.argmax()])} on, many rows have the time of "
                "another, with other readings. Name the column that tells their sources apart as "
                "data.group (for watch, with --source), or log the time more finely"
            )
    return frames


def wide_frames(chunks: Iterable[Columns], group: str | None) -> Iterator[Columns]:
    """A chunk's frames wait for the next chunk, whose rows may still belong to them."""
    held: list[Columns] = []
    for chunk in chunks:
        rows = joined([*held, chunk])
        frames = merged(replace(rows, rows=np.arange(len(rows))), group)
        done = int(frames.rows.searchsorted(len(rows) - len(chunk)))
        frames = replace(frames, rows=rows.rows[frames.rows])
        held = [frames[done:]]
        if done:
            yield frames[:done]
    yield from held


def long_frames(chunks: Iterable[Columns], group: str | None) -> Iterator[Columns]:
    for rows in _in_time_order(chunks):
        starts = np.flatnonzero(np.diff(_bins(rows), prepend=-np.inf))
        most = tuning.READINGS_A_CHUNK // len(rows.names) + 1
        for start, stop in pairwise([*starts[::most], len(rows)]):
            yield merged(rows[start:stop], group)


def by_time(rows: Columns) -> Columns:
    return rows[np.argsort(rows.seconds, kind="stable")]


def is_newest_first(times: Array) -> bool:
    steps = np.diff(times)
    return bool((steps < 0).sum() > max(1, 2 * (steps > 0).sum()))


def scan_step(rows: Columns, group: str | None) -> float:
    """The usual time between two readings of the quicker sensors, in a long table in time order.

    Slow sensors and deadbands only add longer intervals, and jitter evens out in the mean.
    """
    assert rows.tags is not None
    series = _sources(rows, group) * np.int64(len(rows.names)) + rows.tags
    order = np.argsort(series.astype(np.min_scalar_type(series.max())), kind="stable")
    intervals = np.diff(rows.seconds[order])[np.diff(series[order]) == 0]
    intervals = intervals[intervals > 0]
    if not len(intervals):
        raise InputError("no sensor has readings at two different times")
    step = float(np.quantile(intervals, tuning.QUICK_INTERVALS, method="lower"))
    for _ in range(4):
        step = float(intervals.mean(where=(intervals > step / 2) & (intervals < 1.5 * step)))
    unit = max((each for each in (60, 3600, 86400) if each < 2 * step), default=1)
    rounded = min(unit * round(step / unit), float(f"{step:.2g}"), key=lambda r: abs(r - step))
    return round(rounded if abs(rounded / step - 1) < 0.02 else step, 9)


def scan_offset(times: Array, step: float) -> float:
    """Where the bins' edges should be: at the multiples of the step, unless those cut scans."""
    times = times[:: len(times) // 100_000 + 1]
    middle = np.exp(2j * np.pi * (times % step) / step).mean()
    offset = step * float((np.angle(middle) / (2 * np.pi) + 0.5).round(2) % 1)
    moved = (time_bins(times, step) != time_bins(times, step, offset)).mean()
    in_scans = abs(middle) > tuning.LEAST_REGULARITY
    return offset if in_scans and min(moved, 1 - moved) > tuning.FEWEST_CUT else 0.0


def _in_time_order(chunks: Iterable[Columns]) -> Iterator[Columns]:
    """Whole bins at a time. Exports are often sorted by tag, so sorted pieces wait on the disk."""
    with tempfile.TemporaryFile() as file:
        pieces = []
        for rows in map(by_time, chunks):
            for start in range(0, len(rows), tuning.ROWS_A_PIECE):
                piece = rows[start : start + tuning.ROWS_A_PIECE]
                pieces.append((_bins(piece)[0], file.tell()))
                pickle.dump(piece, file)
        pieces.sort(reverse=True)
        opened: dict[int, Columns] = {}
        while pieces:
            for _ in range(min(len(pieces), tuning.PIECES_AT_ONCE)):
                place = file.seek(pieces.pop()[1])
                opened[place] = pickle.load(file)
            until = pieces[-1][0] if pieces else np.inf
            cuts = {place: _bins(opened[place]).searchsorted(until) for place in sorted(opened)}
            rows = joined(opened[place][:cut] for place, cut in cuts.items())
            opened = {p: opened[p][cut:] for p, cut in cuts.items() if cut < len(opened[p])}
            if len(rows):
                yield by_time(rows)


def _bins(rows: Columns) -> Array:
    assert rows.time
    return time_bins(rows.seconds, rows.time.step, rows.time.offset)


def _sources(rows: Columns, group: str | None) -> Array:
    return distinct(rows.text[group])[1] if group else np.zeros(len(rows), np.int8)
