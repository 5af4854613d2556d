"""A monitor's finding as suspects, a reason and a sentence that an operator can act on."""

import math
from collections.abc import Callable

from fieldgate.gate.judging import finite
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.monitor.finding import Cause, Finding
from fieldgate.gate.monitor.gaussian import Floats
from fieldgate.gate.rule import Reason
from fieldgate.gate.verdict import Fault, Suspect
from fieldgate.timing import in_words, shown_time

FROZEN_FEED = "Every reading has been frozen"
FAULTS = {
    Fault.RANGE: "{sensor} reads {observed}{since}, which is impossible{range}.",
    Fault.FROZEN: "{sensor} has been frozen{since}, at {observed}.",
    Fault.JUMP: "{sensor} jumped to {observed}, where {expected} was expected.",
    Fault.BIAS: "{sensor} reads {observed}, where {expected} was expected{off}.",
    Fault.NOISE: "{sensor} has been erratic{since}: it reads {observed}, against {expected}.",
}
CAUSES = {
    Cause.SENSORS: "{fault} Check that sensor{others}.{ties}",
    Cause.EQUATION: (
        "{fault} The readings break {equation}. Check {sensor}{others}, and then the plant.{ties}"
    ),
    Cause.FROZEN_FRAME: FROZEN_FEED + "{since}. Check the feed.",
    Cause.GAIN: (
        "Every reading changed at once by a factor of {gain:.4g}{when}. Check the supply or the "
        "reference that the sensors share, and their units. If they are right, start the stream "
        "again."
    ),
    Cause.UNFAMILIAR: (
        "The readings are unlike the training frames as a whole, and no few sensors explain it; "
        "{sensor} stands out most. If the plant is sound, train on frames like these."
    ),
}
MOST_NAMED = 3


def reason_for(finding: Finding, tests_possibility: bool) -> Reason:
    if finding.cause is Cause.UNFAMILIAR:
        return Reason.UNFAMILIAR if tests_possibility else Reason.UNLIKE_TRAINING
    if finding.cause is Cause.EQUATION and finding.faults[0].fault is not Fault.RANGE:
        return Reason.BREAKS_EQUATION
    impossible = finding.faults[0].fault is Fault.RANGE
    return Reason.IMPOSSIBLE_READING if impossible else Reason.FEW_DISAGREE


def suspects_of(
    finding: Finding, frame: Floats, manifest: GateManifest, timed: bool
) -> list[Suspect]:
    layout, timing = manifest.layout, manifest.time if timed else None
    place: Callable[[int], tuple[int | None, int | None, str | None]] = layout.place
    return [
        Suspect(
            *place(index),
            finite(frame[index]),
            finite(finding.expected[index]),
            layout.sensor(index),
            fault,
            shown_time(since, timing) if timing else None,
        )
        for index, fault, since in finding.faults
    ]


def detail_of(finding: Finding, suspects: list[Suspect], manifest: GateManifest) -> str:
    assert finding.cause
    first, more = suspects[0], len(suspects) - 1 - MOST_NAMED
    names = [each.sensor for each in suspects[1 : 1 + MOST_NAMED]] + [f"{more} more"] * (more > 0)
    ties = " or ".join(each.sensor for each in suspects[len(suspects) - finding.ties :])
    equations = (manifest.equation or "").split("\n")
    return (
        CAUSES[finding.cause]
        .format(
            fault=fault_of(first, manifest) if first.fault in FAULTS else "",
            sensor=first.sensor if manifest.sensors else f"the sensor at {first.sensor}",
            since=_since(first),
            when="" if first.since is None else f" at {in_words(first.since)}",
            ties=ties and f" A fault in {ties} would look the same.",
            others=f" (and {'; '.join(names)})" if names else "",
            gain=finding.gain,
            equation=equations[finding.equation or 0],
        )
        .lstrip()
    )


def fault_of(suspect: Suspect, manifest: GateManifest) -> str:
    """One sensor's fault, as a sentence."""
    sensor, unit, ends = f"The sensor at {suspect.sensor}", manifest.unit, manifest.range
    if sensors := manifest.sensors:
        index = sensors.names.index(sensor := suspect.sensor)
        unit, ends = sensors.units[index], sensors.ranges[index]
    observed, expected = told_apart(suspect.observed, suspect.expected)
    return FAULTS[suspect.fault].format(
        sensor=sensor,
        observed=f"{observed} {unit}" if unit else observed,
        expected=f"{expected} {unit}" if unit else expected,
        since=_since(suspect),
        off=_since(suspect) and f", and has been off{_since(suspect)}",
        range=": its range is {:g} to {:g}".format(*ends) if ends else "",
    )


def _since(suspect: Suspect) -> str:
    return "" if suspect.since is None else f" since {in_words(suspect.since)}"


def told_apart(observed: float | None, expected: float | None) -> tuple[str, str]:
    """Both, with enough digits to show how they differ."""
    if observed is None or expected is None:
        return "infinity" if observed is None else f"{observed:.6g}", "a number"
    size, gap = max(abs(observed), abs(expected)), abs(observed - expected)
    digits = min(12, max(4, math.ceil(math.log10(size / gap)) + 1)) if gap else 6
    digits = max(digits, len(f"{size:.0f}")) if size < 1e9 else digits  # 29904, not 2.99e+04
    return f"{observed:.{digits}g}", f"{expected:.{digits}g}"
