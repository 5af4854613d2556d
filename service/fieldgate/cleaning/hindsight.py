"""What a file shows and a stream cannot: a fault's whole extent, and what lay beneath it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fieldgate.cleaning.flags import Flag
from fieldgate.cleaning.local_model import (
    MEMORY,
    LocalModel,
    beneath,
    extent,
    interpolated,
    neighbours,
)
from fieldgate.cleaning.spool import Track
from fieldgate.gate.predictors.channels import Channels
from fieldgate.readers.numbers import Array

CONTEXT = 512  # frames on each side of a block, from which its models learn too
FEWEST_GOOD = 200  # readings there; with fewer, the gate's own estimates stand
REACH = 64  # frames on each side of a spell, to which its fault may extend
LONGEST = 128  # frames; in a longer spell, the gate's own estimates stand
WILD = 30.0  # standard deviations, beyond which a reading tells nothing
PAUSE = 5  # good readings, across which a spell goes on


class Spell(NamedTuple):
    """A run of readings that are not good."""

    rows: Array  # its own, and those nearby
    inside: Array
    seen: Array  # which have a reading to go by
    is_long: bool


def reconsider(track: Track, channels: Channels, step: float) -> None:
    """Angles, counters and settings keep the gate's own flags and estimates."""
    plain = ~(channels.unlearned | channels.settings | channels.counters) & (channels.periods == 0)
    for start in range(0, len(track), track.block):
        first = max(0, start - CONTEXT)
        records = track.read(first, start + track.block + CONTEXT)
        block = range(start - first, min(len(records), start - first + track.block))
        ticks = np.diff(records["time"] / step, prepend=0).round().clip(1, MEMORY).cumsum()
        for sensor, model in _models(records, plain, block, ticks.astype(int)):
            _extend(records, sensor, model, block)
        for sensor, model in _models(records, plain, block, ticks.astype(int)):
            _estimate(records, sensor, model, block, channels)
        track.write(first, records)


def _good(records: Array, sensors: int | slice = slice(None)) -> Array:
    flags = records["flag"][:, sensors]
    good: Array = (flags == Flag.GOOD) & np.isfinite(records["value"][:, sensors])
    return good


def _models(
    records: Array, plain: Array, block: range, ticks: Array
) -> Iterator[tuple[int, LocalModel]]:
    """Of each sensor that has a spell in the block."""
    good = _good(records)
    usable = np.flatnonzero(plain & (good.sum(0) >= FEWEST_GOOD))
    filled = np.array([interpolated(records["value"][:, k], good[:, k]) for k in usable]).T
    for place, sensor in enumerate(usable.tolist()):
        if not good[block, sensor].all():
            others = filled[:, neighbours(filled, place)]
            yield sensor, LocalModel(records["value"][:, sensor], others, good[:, sensor], ticks)


def _spells(records: Array, sensor: int, model: LocalModel, block: range) -> Iterator[Spell]:
    """Those that begin in the block, unless they are of the whole frame."""
    good = _good(records, sensor)
    telling = np.abs(model.residuals) < WILD
    edges = np.flatnonzero(np.diff(~good, prepend=False, append=False))
    pauses = 1 + 2 * np.flatnonzero(edges[2::2] - edges[1:-1:2] <= PAUSE)
    for start, stop in np.delete(edges, [*pauses, *(pauses + 1)]).reshape(-1, 2).tolist():
        flags = records["flag"][start:stop]
        if start not in block or (flags.shape[1] > 1 and (flags != Flag.GOOD).all()):
            continue
        is_long = stop - start > LONGEST
        end = start + LONGEST if is_long else min(stop + REACH, len(records))
        rows = np.arange(max(0, start - REACH), end)
        inside = (rows >= start) & (rows < stop)
        told = records["value"][rows[inside & telling[rows]], sensor]
        is_frozen = len(told) > 1 and told.min() == told.max()
        yield Spell(
            rows, inside, telling[rows] & np.where(inside, not is_frozen, good[rows]), is_long
        )


def _extend(records: Array, sensor: int, model: LocalModel, block: range) -> None:
    flags = records["flag"][:, sensor]
    for rows, inside, seen, _ in _spells(records, sensor, model, block):
        if (flags[rows[inside & seen]] == Flag.BAD).any():
            rows = rows[seen]
            rows = rows[extent(model.residuals[rows], model.covariance(rows), inside[seen])]
            added = rows[flags[rows] == Flag.GOOD]
            flags[added] = Flag.SUSPECT
            records["label"][added] = -1


def _estimate(
    records: Array, sensor: int, model: LocalModel, block: range, channels: Channels
) -> None:
    estimates = records["estimate"][:, sensor]
    least = min(channels.seen[0, sensor], records["value"][_good(records, sensor), sensor].min())
    low = max(channels.low[sensor], 0 if least >= 0 else -np.inf)  # as for rain or a flow
    for rows, inside, seen, is_long in _spells(records, sensor, model, block):
        if (seen & ~inside).any():
            residuals = beneath(model.residuals[rows], model.covariance(rows), inside, seen)
            rows = rows[inside]
            found = (model.mean[rows] + model.spread * residuals).clip(low, channels.high[sensor])
            kept = np.isfinite(estimates[rows]) & is_long
            estimates[rows] = np.where(kept, estimates[rows], found)
