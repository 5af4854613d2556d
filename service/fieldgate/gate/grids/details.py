"""Each reason for a rejection, as a sentence that an operator can act on."""

from collections.abc import Sequence

from fieldgate.decision import Fault
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.rule import Reason
from fieldgate.gate.verdict import Suspect

DETAILS: dict[int, str] = {
    Reason.IMPOSSIBLE_READING: (
        "The reading {sensor} is outside the sensor's range{range}, or is infinite or absurdly "
        "large. Check that sensor and its unit."
    ),
    Reason.NO_SCORE: (
        "The equation has no finite value on these readings. Check the sensors and their unit."
    ),
    Reason.BREAKS_EQUATION: (
        "The field does not satisfy its equation{test}. Check the sensors, first the one {sensor}."
    ),
    Reason.BREAKS_CONDITION: (
        "The field breaks a boundary condition{test}. Check the sensors for an offset or a drift, "
        "and the one {sensor}."
    ),
    Reason.HAS_MINIMUM: (
        "The field has an interior minimum, which the maximum principle rules out. Check for "
        "noise, a leak or a dead sensor, first {sensor}."
    ),
    Reason.NOISY: (
        "The readings are far noisier than clean ones, or are all the same. Check the sensors and "
        "their connection, first the one {sensor}."
    ),
    Reason.FEW_DISAGREE: (
        "The sensor {sensor}{others} with the rest of the field, which looks sound. Check that "
        "sensor first."
    ),
    Reason.FAULTY_OR_UNFAMILIAR: (
        "The field is unlike the clean training fields: it may be faulty or only unfamiliar. Check "
        "the sensor {sensor}; if it is sound, train on more fields like this one."
    ),
    Reason.UNLIKE_TRAINING: (
        "The field as a whole is unlike the training fields, and no few sensors account for that. "
        "It differs most {sensor}. If it is sound, train on more fields like this one."
    ),
    Reason.UNFAMILIAR: (
        "The field is physically possible but unlike the training fields: it may be unfamiliar or "
        "faulty. Check the sensor {sensor}; if it is sound, train on more fields like this one."
    ),
    Reason.TOO_MANY_MISSING: (
        "Too many sensors are missing to judge the field: the limit is {limits.missing:.0%} of "
        "all, and {limits.hole:.0%} of any one patch. Restore them."
    ),
    Reason.GAPS_HIDE_FAULTS: (
        "The missing sensors are those that would show an offset or a tilt of the others, so the "
        "field cannot be judged. Restore them."
    ),
}


def field_detail(
    reason: int, suspects: Sequence[Suspect], test: str, manifest: GateManifest
) -> str:
    sensor = ""
    if suspects:
        first = suspects[0]
        sensor = f"{'of' if len(manifest.offset) > 1 else 'at'} {first.sensor}"
        if reason == Reason.NOISY and first.fault == Fault.BIAS:
            reason = Reason.FEW_DISAGREE  # they alone make it seem noisy
    return DETAILS[reason].format(
        sensor=sensor,
        others=f" and {len(suspects) - 1} more disagree" if suspects[1:] else " disagrees",
        test=test and f", {test}",
        range=" of {:g} to {:g}".format(*manifest.range) if manifest.range else "",
        limits=manifest.thresholds,
    )
