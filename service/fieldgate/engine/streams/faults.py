"""When a sensor's fault counts as lasting.

Its count rises by one with each rejection that names it, and falls by one with any other frame.
False alarms come in runs, but in runs that are shorter than LASTING_COUNT.
"""

from typing import Any

from fieldgate.decision import Decision, Fault
from fieldgate.gate.verdict import Verdict

LASTING_COUNT = 30
HIGHEST_COUNT = 40  # so a fault that has been mended clears after this many frames
MOST_COUNTED = 8  # sensors of one source


def count_suspects(counts: dict[str, list[Any]], verdict: Verdict) -> None:
    """Each entry is the count, then the fault and its start, which are fixed once it lasts."""
    rejected = verdict.decision is not Decision.ACCEPTED
    named = {s.sensor: s for s in verdict.suspects if rejected and s.fault is not Fault.UNFAMILIAR}
    for sensor in counts.keys() - named.keys():
        counts[sensor][0] -= 1
        if not counts[sensor][0]:
            del counts[sensor]
    for sensor, suspect in named.items():
        if sensor in counts or len(counts) < MOST_COUNTED:
            entry = counts.setdefault(sensor, [0])
            entry[0] = min(entry[0] + 1, HIGHEST_COUNT)
            if entry == [LASTING_COUNT]:
                entry += suspect.fault, suspect.since


def lasting_faults(summary: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"sensor": sensor, "fault": entry[1], "since": entry[2]}
        for sensor, entry in summary["suspects"].items()
        if len(entry) > 1
    ]
