"""A recording's frames with their times and sources, a chunk at a time."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from fieldgate.errors import InputError, note
from fieldgate.gate.manifest import GateManifest
from fieldgate.readers.fields import frame_chunks, model_fields
from fieldgate.readers.files import reading
from fieldgate.readers.jsons import parse_json
from fieldgate.readers.numbers import Array
from fieldgate.readers.sensors.records import Records
from fieldgate.readers.stored import DEFAULTS, Options
from fieldgate.readers.tables.table import open_table
from fieldgate.readers.times import Times
from fieldgate.timing import Timing

EXCEL_DAYS = range(25569, 73051)  # from 1970 to 2100


def timing_of(manifest: GateManifest) -> Timing:
    if manifest.time is None:
        raise InputError(
            f"{manifest.name} cannot judge a stream, since it was trained without data.time. "
            "Add that to its problem file and train again, or use classify"
        )
    return manifest.time


def timed_frames(
    manifest: GateManifest,
    path: Any,
    time: Sequence[str] | None = None,
    source: str | None = None,
    field: Sequence[str] | None = None,
    options: Options = DEFAULTS,
) -> Iterator[tuple[Array, Array, Array | None]]:
    """The time and the source are by default in the columns that training used for them."""
    timing = timing_of(manifest)
    if not manifest.sensors:
        names, start = _grid_sources(manifest, path, source, field, options), 0
        for frames, times in frame_chunks(path, manifest, field, time or timing.column, options):
            part, start = slice(start, start + len(frames)), start + len(frames)
            yield frames, _seconds(timing, times), None if names is None else names[part]
        return
    table = open_table(path, manifest.sensors.names, options)
    if not time and not all(map(table.find, timing.column)):
        time = [found] if (found := table.find("time") or table.time_column()) else None
    source = source or (timing.group if timing.group and table.find(timing.group) else None)
    text = [source] if source else []
    chunks = Records(manifest).chunks(path, text, time or timing.column, options)
    parts = (
        (c.values, _seconds(timing, c.time), c.text[source] if source else None) for c in chunks
    )
    first = next(parts)
    steps = np.diff(first[1])
    if (steps < 0).sum() <= max(1, 2 * (steps > 0).sum()):
        yield from chain([first], parts)
        return
    note(f"{path}: its newest row comes first, so it is read whole and judged from its end")
    for frames, times, names in reversed([first, *parts]):
        yield frames[::-1].copy(), times[::-1].copy(), None if names is None else names[::-1]


def by_source(names: Array | None, count: int) -> Iterator[tuple[str | None, Array]]:
    """Each source's name and rows, however the sources are interleaved."""
    if names is None:
        yield None, np.arange(count)
        return
    order = np.argsort(names, kind="stable")
    for rows in np.split(order, 1 + np.flatnonzero(names[order][1:] != names[order][:-1])):
        yield str(names[rows[0]]), rows


def whole_recordings(
    manifest: GateManifest, path: Path, field: Sequence[str] | None, options: Options
) -> list[tuple[Array, Array]]:
    """Each source's times and frames."""
    frames, times, names = zip(
        *timed_frames(manifest, path, None, None, field, options), strict=True
    )
    every, when = np.concatenate(frames), np.concatenate(times)
    sources = by_source(None if names[0] is None else np.concatenate(names), len(when))
    return [(when[rows], every[rows]) for _, rows in sources]


def sensor_frames(
    manifest: GateManifest, path: Path, options: Options = DEFAULTS
) -> Iterator[Array]:
    """Named sensors' frames without their times. A file of JSON may be a request's body."""
    if path.suffix.lower() == ".json" and path.is_file():
        with reading(path):
            body = parse_json(path.read_bytes())
            readings = body.get("readings", body) if isinstance(body, dict) else body
            yield np.atleast_2d(Records(manifest)(readings))
    else:
        yield from (chunk.values for chunk in Records(manifest).chunks(path, options=options))


def _grid_sources(
    manifest: GateManifest,
    path: Path,
    source: str | None,
    field: Sequence[str] | None,
    options: Options,
) -> Array | None:
    if not (name := source or timing_of(manifest).group):
        return None
    try:
        return np.ravel(model_fields(path, manifest, field, options).beside(name)).astype(str)
    except InputError:
        if source:
            raise
        return None  # a file of one recording need not name it


def _seconds(timing: Timing, times: Times | None) -> Array:
    assert times is not None
    timing.check(times.values, times.dated)
    steps = np.abs(np.diff(times.values))
    hurried = len(steps) and 0 < np.median(steps) < timing.step / 1000
    if timing.dated and not times.dated and hurried and int(times.values[0]) in EXCEL_DAYS:
        raise InputError(
            f"the model was trained on dates, and the time {times.values[0]:.15g} is not in "
            "seconds since 1970. For Excel's dates give --dates excel"
        )
    return times.values
