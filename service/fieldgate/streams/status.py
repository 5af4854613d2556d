"""A source's present state, for people and for alerts."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from fieldgate.decision import Fault
from fieldgate.readers.numbers import Array
from fieldgate.streams.holds import FAULTS
from fieldgate.timing import Timing, shown_time


class Condition(StrEnum):
    SOUND = "sound"
    FAULTY = "faulty"
    MUTED = "muted"
    SILENT = "silent"  # it had no reading in the last frame


@dataclass
class SensorStatus:
    sensor: str | None  # None for a fault of all sensors together
    state: Condition
    fault: Fault | None = None
    since: str | float | None = None
    frames: int = 0  # in which the fault has shown
    held: bool = False  # whether it stands until the readings or an operator end it
    offset: float = 0.0  # that was accepted; for all sensors together, a factor


def status_of(
    state: Array, names: Sequence[str], timing: Timing, sound: bool
) -> list[SensorStatus]:
    """`state` is one record. A step in every gain comes first."""
    gain = state["source"]["gain"]
    listed = []
    if gain["size"]:
        since = shown_time(float(gain["since"]), timing)
        listed.append(SensorStatus(None, Condition.FAULTY, Fault.GAIN, since, held=True))
    elif gain["factor"] != 1:
        listed.append(SensorStatus(None, Condition.SOUND, offset=float(gain["factor"])))
    sensors = state["sensors"]
    notable = (sensors["fault"] > 0) | sensors["muted"] | (sensors["offset"] != 0)
    for index in np.flatnonzero(notable | sound).tolist():
        sensor = sensors[index]
        status = SensorStatus(names[index], Condition.SOUND, offset=float(sensor["offset"]))
        if sensor["muted"]:
            status.state = Condition.MUTED
        elif sensor["fault"] and (sensor["held"] or not sensor["calm"]):
            status.fault = FAULTS[sensor["fault"]]
            status.state = Condition.SILENT if status.fault is Fault.SILENT else Condition.FAULTY
            status.since = shown_time(float(sensor["since"]), timing)
            status.frames = int(sensor["frames"])
            status.held = bool(sensor["held"])
        elif sensor["absent"]:
            status.state = Condition.SILENT
        listed.append(status)
    return listed
