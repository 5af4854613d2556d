"""Each reason for a rejection, as a sentence that an operator can act on."""

from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.rule import Reason

DETAILS = {
    Reason.IMPOSSIBLE_READING: (
        "The reading {sensor} is outside the sensor's range{range}, or is infinite or absurdly "
        "large. Check that sensor and its unit."
    ),
    Reason.NO_SCORE: (
        "The equation has no finite value on these readings. Check the sensors and their unit."
    ),
    Reason.BREAKS_EQUATION: (
        "The field does not satisfy its equation. Check the sensors, first the one {sensor}."
    ),
    Reason.BREAKS_CONDITION: (
        "The field breaks a boundary condition. Check the sensors for an offset or a drift, and "
        "the one {sensor}."
    ),
    Reason.HAS_MINIMUM: (
        "The field has an interior minimum, which no solution has. Check for noise, a leak or a "
        "dead sensor, first {sensor}."
    ),
    Reason.FAULTY_OR_UNFAMILIAR: (
        "The field is unlike the clean training fields: it may be faulty or only unfamiliar. Check "
        "the sensor {sensor}; if it is sound, train on more fields like this one."
    ),
    Reason.UNFAMILIAR: (
        "The field is physically possible but unlike the training fields: it may be unfamiliar or "
        "faulty. Check the sensor {sensor}; if it is sound, train on more fields like this one."
    ),
    Reason.TOO_MANY_MISSING: (
        "Too many sensors are missing to judge the field: the limit is {missing:.0%} of all, and "
        "{hole:.0%} of any one patch. Restore them."
    ),
    Reason.UNSURE: (
        "The field looks sound, but the classifier is not sure of its label. Have it reviewed, or "
        "train on more fields like this one."
    ),
    Reason.NO_ANSWER: "The classifier gave no finite output for this field. Check the model.",
}


def detail(reason: Reason, worst: int, manifest: GateManifest) -> str:
    grid, thresholds = manifest.grid, manifest.thresholds
    assert grid is not None
    component, cell = divmod(worst, grid.rows * grid.cols)
    row, col = divmod(cell, grid.cols)
    name = f"of {grid.components[component]} " if len(grid.components) > 1 else ""
    return DETAILS[reason].format(
        sensor=f"{name}at row {row}, col {col}",
        range=" of {:g} to {:g}".format(*manifest.range) if manifest.range else "",
        missing=thresholds.missing,
        hole=thresholds.hole,
    )
