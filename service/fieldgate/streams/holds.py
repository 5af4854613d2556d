"""What a stream remembers of each sensor: its standing fault, and what operators have done.

A grossly wrong sensor is held: the model leaves it out, until its readings show that the fault has
ended or an operator accepts them. Nothing else ends a hold. Errors are in the sensor's own unit.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fieldgate.decision import Fault
from fieldgate.readers.numbers import Array

FAULTS = (None, *Fault)  # by the code that a record holds
STILL = (Fault.FROZEN, Fault.SILENT)  # which a sensor's own readings prove
STANDING = [("fault", "u1"), ("held", "?"), ("since", "f8"), ("size", "f4"), ("offset", "f8")]
SENSOR = np.dtype(
    [
        ("name", "u4"),  # a checksum of it
        ("muted", "?"),
        *STANDING,  # `size` is the error that began the hold, and `offset` what was accepted
        ("former", STANDING),  # as it was before its last `accept`,
        ("accepted", "u4"),  # and that action's number, or 0 where there is none to undo
        ("spread", "f4"),  # of its estimate, when it was last a suspect or its hold began
        ("error", "f4"),  # a running mean, while it is held
        ("lasting", "f4"),  # a slower one
        ("frames", "i4"),  # in which it has been a suspect
        ("calm", "i4"),  # frames since it last was one
        ("relapsed", "?"),
        ("tie", "i4"),  # the number, from 1, of a sensor whose fault would look the same
        ("absent", "?"),  # from the last frame
        ("reading", "f8"),  # in the last frame, as it came
        ("latest", "f8"),  # however long ago
        ("changed", "f8"),  # when that reading first came
        ("repeats", "f4"),
        ("baseline", "f8"),  # for a new version of the model to go on from
    ],
    align=True,
)

RELEASE = 0.4  # of the error that began a hold
QUIET_FRAMES = 5  # without its fault, after which a suspect is cleared
LASTING_FRAMES = 40  # a fault that stood so long is watched for a relapse,
WATCH_FRAMES = 100  # for so long

Sensor = Any  # one record


class Estimate(NamedTuple):
    """Of a held sensor, made without it."""

    error: float
    spread: float
    limit: float  # beyond which an error is gross
    change: float  # of the reading, since the one before


def hold(sensor: Sensor, error: float, spread: float) -> None:
    sensor["relapsed"] = relapses(sensor, error)
    if not sensor["relapsed"]:
        sensor["size"] = error
        sensor["spread"] = spread
    sensor["held"] = True
    sensor["error"] = error
    sensor["lasting"] = sensor["size"]
    sensor["calm"] = 0


def relapses(sensor: Sensor, error: float) -> bool:
    return bool(sensor["size"] and error / sensor["size"] > 1 - RELEASE / 2)


def review(sensor: Sensor, estimate: Estimate) -> None:
    """Release a held sensor if its fault has ended."""
    size = abs(sensor["size"])
    recent = sensor["error"]
    if estimate.spread > max(1.5 * sensor["spread"], size / 5):
        # With its neighbours away, the estimate is too loose to show anything.
        ended = abs(estimate.change + recent) < RELEASE * abs(recent)
    else:
        # A long fault that fades, or one that comes and goes, may be only pausing.
        memory = sensor["frames"] / (2 if sensor["relapsed"] else 10)
        error = np.clip(estimate.error, -size, size)
        sensor["lasting"] += (error - sensor["lasting"]) / min(1 + memory, LASTING_FRAMES)
        sensor["error"] += (estimate.error - recent) / min(1 + sensor["frames"], 10)
        stepped_back = abs(estimate.change) > abs(recent) / 2 and not sensor["relapsed"]
        faded = abs(sensor["lasting"]) < RELEASE * size
        ended = (stepped_back or faded) and abs(estimate.error) < min(
            RELEASE * size, estimate.limit
        )
    if ended:
        release(sensor)


def release(sensor: Sensor) -> None:
    sensor["held"] = False
    sensor["tie"] = 0
    if sensor["frames"] < LASTING_FRAMES:
        sensor["size"] = 0


def note_suspects(sensors: Array, faults: Mapping[int, Fault], judged: Array, time: float) -> None:
    """Record this frame's suspects, and clear those that have long been judged sound."""
    for index, fault in faults.items():
        sensor = sensors[index]
        if not sensor["fault"]:
            sensor["since"] = time
        if fault in STILL:
            sensor["since"] = min(sensor["since"], sensor["changed"])
        sensor["fault"] = FAULTS.index(fault)
        sensor["frames"] += 1
        sensor["calm"] = 0
    for index in np.flatnonzero((sensors["frames"] > 0) & judged & ~sensors["held"]).tolist():
        if index not in faults:
            _calm(sensors[index])


def _calm(sensor: Sensor) -> None:
    sensor["calm"] += 1
    if sensor["calm"] > QUIET_FRAMES:
        sensor["fault"] = 0
    if sensor["calm"] > (WATCH_FRAMES if sensor["size"] else QUIET_FRAMES):
        clear(sensor)


def clear(sensors: Array | Sensor) -> None:
    for name in ("fault", "held", "size", "frames", "calm", "tie"):
        sensors[name] = 0


def accept(sensors: Array, chosen: Array, errors: Array) -> None:
    """The errors become offsets, which are taken from later readings."""
    for name, _ in STANDING:
        sensors["former"][name][chosen] = sensors[name][chosen]
    sensors["accepted"][chosen] = sensors["accepted"].max() + 1
    sensors["offset"][chosen] += errors[chosen]
    for index in np.flatnonzero(chosen):
        clear(sensors[index])


def undo(sensors: Array, chosen: Array) -> None:
    for name, _ in STANDING:
        sensors[name][chosen] = sensors["former"][name][chosen]
    sensors["accepted"][chosen] = 0
    sensors["error"][chosen] = sensors["size"][chosen]
    sensors["lasting"][chosen] = sensors["size"][chosen]
    sensors["frames"][chosen] = LASTING_FRAMES * (sensors["fault"][chosen] > 0)


def is_settled(sensors: Array) -> bool:
    """Whether nothing stands that the next frame must heed."""
    fields = ("frames", "held", "muted", "offset")
    return not any(np.count_nonzero(sensors[name]) for name in fields)
