"""Which of a source's present faults count as lasting, and so raise an alert."""

from collections.abc import Sequence
from typing import Any

from fieldgate.decision import Fault
from fieldgate.streams.status import SensorStatus

# Frames in which a fault must have shown. False alarms come in shorter runs, and are seldom held.
HELD_FRAMES = 10
SLIGHT_FRAMES = 30
# A slight fault shows only now and then, and as one kind or another. Its alert must not flicker.
LINGERING_FRAMES = 20
CERTAIN = (Fault.FROZEN, Fault.SILENT)  # once they are held
MOST_LISTED = 16  # sensors of one source

Faults = list[dict[str, Any]]


def lasting_faults(earlier: Faults, news: Sequence[SensorStatus], frames: int) -> Faults:
    """`frames` counts the source's, and each fault's `shown` is that count when it last showed."""
    lasting = {
        each["sensor"]: each for each in earlier if frames - each["shown"] < LINGERING_FRAMES
    }
    for status in news:
        if status.sensor in lasting:
            is_same = status.fault == lasting[status.sensor]["fault"]
            shows = is_same or (status.held and status.fault in CERTAIN)
        else:
            shows = _lasts(status)
        if shows:
            lasting[status.sensor] = {
                "sensor": status.sensor,
                "fault": status.fault,
                "since": status.since,
                "shown": frames,
            }
    return list(lasting.values())[:MOST_LISTED]


def _lasts(status: SensorStatus) -> bool:
    if status.fault in (None, Fault.UNFAMILIAR):
        return False
    return status.sensor is None or status.frames >= (HELD_FRAMES if status.held else SLIGHT_FRAMES)
