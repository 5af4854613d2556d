"""`fieldgate calibrate`: the same graphs, with a physics threshold from new clean fields."""

import numpy as np

from fieldgate.bundle import Bundle, seal
from fieldgate.errors import InputError
from fieldgate.gate.calibration import fields_needed, physics_threshold
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.model import Gate
from fieldgate.gate.rule import Floats
from fieldgate.readers.cleaning import distinct_fields
from fieldgate.reports.gate import calibration_report

HIGHEST_THRESHOLD = 3.5  # the clean training fields' tail scores 1
BOUND_HOLDS_UP_TO = 1.25  # times the threshold at which the bound was shown


def recalibrate(
    gate: Gate, fields: Floats, false_alarm: float | None = None
) -> tuple[Bundle[GateManifest], str]:
    """The new bundle and its report. Held-out figures go: they held for the old threshold."""
    old = gate.manifest
    if false_alarm is None:
        false_alarm = old.calibration.false_alarm
    if not 0 < false_alarm < 1:
        raise InputError("the false-alarm rate is a share between 0 and 1, such as 0.01")
    if not len(batch := gate.batch(fields)):
        raise InputError(f"there are no fields; at least {fields_needed(false_alarm)} are needed")
    positions = distinct_fields(batch, fields_needed(false_alarm))
    judged = gate.judge(batch if len(positions) == len(batch) else batch[positions])
    threshold, dropped = physics_threshold(judged.score, false_alarm)
    # Limits count from training, or small steps would add up. Held-out figures mark a trained gate.
    trained = old.thresholds.physics if old.held_out else old.calibration.trained_threshold
    if threshold > max(HIGHEST_THRESHOLD, trained or old.thresholds.physics):
        raise InputError(
            f"these fields would raise the physics threshold from {old.thresholds.physics:.2f} to "
            f"{threshold:.2f}, at which faults would pass. Check them for faults and for their "
            "unit; if they are sound, they differ from the training data, so train again"
        )
    calibration: dict[str, object] = {
        "false_alarm": false_alarm,
        "fields": int((~dropped).sum()),
        "dropped": positions[dropped].tolist(),
        "score_median": float(np.median(judged.score[~dropped])),
        "trained_threshold": trained,
    }
    if trained is None or threshold > BOUND_HOLDS_UP_TO * trained:
        calibration["error_bound"] = None  # fields will pass that are unlike those behind it
    manifest = old.model_copy(
        update={
            "thresholds": old.thresholds.model_copy(update={"physics": threshold}),
            "calibration": old.calibration.model_copy(update=calibration),
            "held_out": None,
        }
    )
    bundle = seal(manifest, gate.bundle.files)
    return bundle, calibration_report(old, bundle.manifest, judged.score)
