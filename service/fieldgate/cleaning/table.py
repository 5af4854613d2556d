"""A cleaned recording of named sensors, as Arrow's batches and as a DataFrame."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from fieldgate.cleaning.cleaner import Cleaned, Judge, Part, cleaning
from fieldgate.cleaning.flags import DECISIONS
from fieldgate.errors import InputError
from fieldgate.readers.numbers import Array
from fieldgate.readers.recordings import named_frames, sources_of
from fieldgate.readers.tables.columns import Columns
from fieldgate.readers.tables.table import time_names
from fieldgate.streams.log import log_for

OWN_COLUMNS = ("time", "source", "decision", "label")
ENDINGS = {"reading": "", "flag": "_flag", "estimate": "_estimate"}


def cleaned_frame(gate: Judge, table: Any, source: str | None, time: str | None, log: Any) -> Any:
    manifest = gate.manifest
    if not manifest.sensors:
        raise InputError("a grid's fields fit no DataFrame; use fieldgate clean with --out NAME.nc")
    is_frame = hasattr(table, "iloc")
    frames = named_frames(manifest, table, time_names(time), source)
    parts = [] if is_frame and not len(table) else parts_of(frames)
    with cleaning(gate, [parts], log_for(gate, log), manifest.time) as cleaned:
        nothing = np.zeros(0, cleaned.spool.record), np.zeros(0, object)
        chunks = list(cleaned) or [nothing]
        frame = pa.Table.from_batches([batch(cleaned, *chunk) for chunk in chunks]).to_pandas()
    if is_frame:
        frame.index = table.index[np.concatenate([records["row"] for records, _ in chunks])]
        frame.index.names = [None if name in frame else name for name in frame.index.names]
    return frame


def parts_of(chunks: Iterable[Columns]) -> Iterator[Part]:
    return (Part(each.values, each.time, sources_of(each), each.rows) for each in chunks)


def titles(sensors: Sequence[str]) -> list[str]:
    """Our own columns, and then each sensor's three. One that a sensor has taken gets a "_"."""
    taken = set[str]()
    listed = []
    for name, ending in [*product(OWN_COLUMNS, [None]), *product(sensors, ENDINGS.values())]:
        title = name + (ending or "")
        while title in taken or (ending != "" and title in sensors):
            title += "_"
        taken.add(title)
        listed.append(title)
    return listed


def batch(cleaned: Cleaned, records: Array, sources: Array, coarse: bool = False) -> Any:
    """With `coarse`, dates are in seconds if that loses nothing."""
    manifest = cleaned.manifest
    labels = pa.array(records["label"], mask=records["label"] < 0)
    columns = [
        _times(cleaned, records["time"], coarse),
        pa.array(sources, pa.string()),
        pa.array(map(str, DECISIONS), pa.string()).take(pa.array(records["decision"])),
        pa.array(manifest.labels, pa.string()).take(labels),
    ]
    for sensor, field in product(range(records["flag"].shape[1]), ENDINGS):
        columns.append(pa.array(records[field][:, sensor], from_pandas=True))
    start = 0 if manifest.time else 1
    return pa.record_batch(columns[start:], titles(manifest.layout.names or [])[start:])


def _times(cleaned: Cleaned, seconds: Array, coarse: bool) -> Any:
    timing = cleaned.timing
    if not (timing and timing.dated):
        is_whole = cleaned.whole_times and abs((timing and timing.start) or 0) < 2**62
        return pa.array(seconds.astype(np.int64) if is_whole else seconds)
    zone = cleaned.zone if cleaned.spool.tracks else timing.zone
    if isinstance(zone, float | int):
        hours, minutes = divmod(round(abs(zone) / 60), 60)
        zone = f"{'-' if zone < 0 else '+'}{hours:02}:{minutes:02}" if zone else "UTC"
    dates = pa.array((seconds * 1e6).round().astype(np.int64), pa.timestamp("us", zone))
    return dates.cast(pa.timestamp("s", zone)) if coarse and cleaned.whole_times else dates
