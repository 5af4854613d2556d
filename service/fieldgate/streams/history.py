"""A source's history as bytes: its state after the last frame, and before it.

The earlier state answers a retry, takes a frame's later parts, and undoes a wild time. Each state
begins with what any version of a model can go on from.
"""

import math
import struct
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fieldgate.readers.numbers import Array
from fieldgate.streams.holds import SENSOR

MAGIC = b"FG3\0"
HEADER = struct.Struct("<4sIqqd")
CLOCK = struct.Struct("<dqq")
GAIN = [("factor", "f8"), ("size", "f8"), ("since", "f8")]
SOURCE = np.dtype(
    [
        ("unsettled", "i8"),  # whether the next frame needs more than the graph
        ("gain", GAIN),  # of all sensors: it is divided out, and `size` is its logarithm unaccepted
        ("former_gain", GAIN),
    ]
)


class Header(NamedTuple):
    magic: bytes
    key: int  # of the model that wrote it
    sensors: int
    late_count: int  # frames in a row that were far behind the clock
    late_time: float


class Clock(NamedTuple):
    time: float = -math.inf  # of the last frame
    count_since_outage: int = 0
    age: int = 0  # in frames


class Moment(NamedTuple):
    clock: Clock
    state: bytes | memoryview


def state_type(sensors: int, own: Sequence[tuple[Any, ...]] = ()) -> np.dtype[Any]:
    return np.dtype([("source", SOURCE), ("sensors", SENSOR, (sensors,)), *own], align=True)


def blank_state(names: Sequence[str], own: Sequence[tuple[Any, ...]] = ()) -> Array:
    """An array of one state."""
    states = np.zeros(1, state_type(len(names), own))
    states["source"]["gain"]["factor"] = 1
    states["source"]["former_gain"]["factor"] = 1
    states["sensors"]["name"] = [zlib.crc32(name.encode()) for name in names]
    for field in ("reading", "latest", "baseline"):
        states["sensors"][field] = np.nan
    return states


def pack(header: bytes, after: Moment, before: Moment) -> bytes:
    clocks = CLOCK.pack(*after.clock), CLOCK.pack(*before.clock)
    return b"".join([header, clocks[0], after.state, clocks[1], before.state])


def moment(history: bytes, earlier: bool = False) -> Moment:
    size = (len(history) - HEADER.size) // 2
    start = HEADER.size + size * earlier
    state = memoryview(history)[start + CLOCK.size : start + size]
    return Moment(Clock._make(CLOCK.unpack_from(history, start)), state)


def is_unsettled(state: bytes | memoryview) -> bool:
    return bool(np.frombuffer(state, SOURCE, 1)["unsettled"].item())


def lasting_part(history: bytes) -> tuple[Clock, Array] | None:
    """Of any model's history, unless it is damaged."""
    if not history.startswith(MAGIC) or len(history) < HEADER.size + 2 * CLOCK.size:
        return None
    count = Header(*HEADER.unpack_from(history)).sensors
    clock, state = moment(history)
    if not 0 < count * SENSOR.itemsize <= len(state) - SOURCE.itemsize:
        return None
    return clock, np.frombuffer(state, state_type(count), 1)
