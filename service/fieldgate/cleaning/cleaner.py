"""Cleaning a recording: read it all, then flag each source and estimate what is not good."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol, cast

import numpy as np

from fieldgate.cleaning.flags import Flag, Flagger, expected_of, record_fields
from fieldgate.cleaning.hindsight import reconsider
from fieldgate.cleaning.spool import Spool, Track
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.predictors.channels import Channels
from fieldgate.gate.verdict import Verdict
from fieldgate.readers.numbers import Array
from fieldgate.readers.times import Times, Zone
from fieldgate.stale import carried_forward, is_stale
from fieldgate.streams.log import Log
from fieldgate.streams.source import Source
from fieldgate.streams.stream import Streaming
from fieldgate.timing import Timing

KEPT_IN_MEMORY = 2**22  # bytes
READINGS_AT_ONCE = 2**16


class Judge(Protocol):
    """A gate. One that has `manifest.time` is also `Streaming`."""

    manifest: GateManifest
    channels: Channels | None

    def verdicts(self, batch: Array, explain: bool, repair: bool) -> list[Verdict]: ...


class Part(NamedTuple):
    """Of a recording."""

    frames: Array
    times: Times | None = None
    sources: Array | None = None
    rows: Array | int = 0  # of its table


@dataclass
class Cleaned:
    manifest: GateManifest
    spool: Spool
    timing: Timing | None  # None where frames are judged alone
    zone: Zone = None
    whole_times: bool = True
    rising_times: bool = True

    def __len__(self) -> int:
        return sum(map(len, self.spool.tracks.values()))

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        """Records and their sources, in the order of the recording."""
        for stored, sources in self.spool.chunks():
            flags = stored["flag"]
            unsent = np.isnan(stored["reading"])
            flags[np.isnan(stored["value"]) | (unsent & (flags >= Flag.SUSPECT))] = Flag.MISSING
            good = flags == Flag.GOOD
            estimates = np.where(good, stored["value"], stored["estimate"])
            estimates[~good.any(1) & (flags.shape[1] > 1)] = np.nan  # nothing is left to go by
            stored["estimate"] = estimates
            yield stored, sources


@contextmanager
def cleaning(
    gate: Judge, recordings: Iterable[Iterable[Part]], log: Log, timing: Timing | None
) -> Iterator[Cleaned]:
    layout = gate.manifest.layout
    sensors = {layout.sensor(index): index for index in range(math.prod(layout.shape))}
    with tempfile.SpooledTemporaryFile(KEPT_IN_MEMORY) as file:
        cleaned = Cleaned(gate.manifest, Spool(file, record_fields(len(sensors))), timing)
        _read(recordings, cleaned, 1 + READINGS_AT_ONCE // len(sensors))
        log.note_unmet(list(cleaned.spool.tracks))
        for source, track in cleaned.spool.tracks.items():
            _judge(gate, Flagger(gate.manifest, sensors, track), track, source, log, bool(timing))
            if gate.channels and timing:
                reconsider(track, gate.channels, timing.step)
                _complete(gate, gate.channels, track)
        yield cleaned


def _read(recordings: Iterable[Iterable[Part]], cleaned: Cleaned, most: int) -> None:
    last = -math.inf
    for number, recording in enumerate(recordings):
        for frames, times, sources, rows in recording:
            seconds = times.values if times else np.zeros(len(frames))
            cleaned.zone = times.zone if times and last == -math.inf else cleaned.zone
            cleaned.whole_times &= not (seconds % 1).any()
            cleaned.rising_times &= bool((np.diff(seconds, prepend=last) > 0).all())
            last = seconds[-1]
            for start in range(0, len(frames), most):
                part = slice(start, start + most)
                records = np.zeros(len(frames[part]), cleaned.spool.record)
                records["file"] = number
                records["row"] = np.broadcast_to(rows, len(frames))[part]
                records["time"] = seconds[part]
                records["reading"] = frames[part].reshape(len(records), -1)
                cleaned.spool.add(records, None if sources is None else sources[part])


def _judge(
    gate: Judge, flagger: Flagger, track: Track, name: str | None, log: Log, timed: bool
) -> None:
    manifest = gate.manifest
    grid = bool(manifest.grid)
    source = Source(cast(Streaming[Verdict], gate), log.of(name))
    held = np.full(len(flagger.sensors), np.nan)
    for start in range(0, len(track), track.block):
        records = track.read(start, start + track.block)
        readings = np.ascontiguousarray(records["reading"])
        records["value"] = readings
        if gate.channels and gate.channels.carried.any():
            unsent = np.isnan(readings) & ~is_stale(readings) & gate.channels.carried
            records["value"] = carried_forward(readings, unsent, held)
            held = records["value"][-1]
        muted = log.muted(name, records["time"], flagger.sensors)
        frames = readings.reshape(-1, *manifest.layout.shape)

        # Only a frame that lacks a reading needs what each sensor should have read.
        lacking = (np.isnan(records["value"]) | muted).any(1) | grid
        edges = np.flatnonzero(np.diff(lacking) | np.diff(records["file"]).astype(bool)) + 1
        verdicts = []
        for first, stop in pairwise([0, *edges, len(records)]):
            explain = bool(lacking[first])
            if timed:
                source.begin_file(int(records["file"][first]), records["time"][first])
                verdicts += source.run(
                    records["time"][first:stop], frames[first:stop], explain, grid
                )
            else:
                verdicts += gate.verdicts(frames[first:stop], explain, grid)
        flagger.flag(start, records, verdicts, muted)


def _complete(gate: Judge, channels: Channels, track: Track) -> None:
    """What hindsight flagged and could not estimate is estimated from its own frame.

    That knows no baseline and no accepted offset, so the values at its ends correct it.
    """
    for start in range(0, len(track), track.block):
        first = max(0, start - 1)
        records = track.read(first, start + track.block)
        good = (records["flag"] == Flag.GOOD) & ~np.isnan(records["value"])
        lacking = (records["flag"] >= Flag.SUSPECT) & np.isnan(records["estimate"])
        lacking &= good.any(1, keepdims=True)
        for sensor in np.flatnonzero(lacking.any(0)):
            rows = np.flatnonzero(np.convolve(lacking[:, sensor], np.ones(3))[1:-1])
            frames = np.where(good[rows], records["value"][rows], np.nan)
            frames[:, sensor] = np.nan
            verdicts = gate.verdicts(frames, True, False)
            for frame, verdict in zip(frames, verdicts, strict=True):
                frame[:] = expected_of(verdict)
            known = np.where(good[rows], records["value"][rows], records["estimate"][rows])
            errors = channels.difference(known, frames)[:, sensor]
            ends = ~np.isnan(errors)
            if ends.any():
                found = frames[:, sensor] + np.interp(rows, rows[ends], errors[ends])
                found = found % channels.periods[sensor] if channels.periods[sensor] else found
                wanted = lacking[rows, sensor]
                records["estimate"][rows[wanted], sensor] = found[wanted]
        track.write(first, records)
