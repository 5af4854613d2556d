"""`fieldgate calibrate`: the same graphs, with a physics threshold from new clean fields."""

from collections.abc import Sequence

import numpy as np

from fieldgate.bundle import Bundle, seal
from fieldgate.errors import InputError
from fieldgate.gate.calibration import fields_needed, physics_threshold
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.model import Gate
from fieldgate.gate.rule import Floats
from fieldgate.readers.cleaning import distinct_fields
from fieldgate.reports.gate import calibration_report

TIME_SHARE = 0.3  # of a grid's false alarms, which go to its tests over time
HIGHEST_THRESHOLD = 3.5  # the clean training fields' tail scores 1
HIGHEST_MULTIPLE = 2.0  # of the trained limits, for named sensors and the tests over time
BOUND_HOLDS_UP_TO = 1.25  # times the threshold at which the bound was shown


def recalibrate(
    gate: Gate,
    fields: Floats,
    false_alarm: float | None = None,
    recordings: Sequence[tuple[Floats, Floats]] = (),
) -> tuple[Bundle[GateManifest], str]:
    """The new bundle and its report. Held-out figures go: they held for the old threshold.

    `recordings` holds each source's times and frames, from which the threshold of streams is set.
    """
    old = gate.manifest
    if false_alarm is None:
        false_alarm = old.calibration.false_alarm
    if not 0 < false_alarm < 1:
        raise InputError("the false-alarm rate is a share between 0 and 1, such as 0.01")
    if not len(batch := gate.batch(fields)):
        raise InputError(f"there are no fields; at least {fields_needed(false_alarm)} are needed")
    positions = distinct_fields(batch, fields_needed(false_alarm))
    judged = gate.judge(batch if len(positions) == len(batch) else batch[positions])
    time_share = TIME_SHARE if old.grid and recordings else 0
    threshold, dropped = physics_threshold(judged.score, (1 - time_share) * false_alarm)
    # Limits count from training, or small steps would add up. Held-out figures mark a trained gate.
    trained = old.thresholds.physics if old.held_out else old.calibration.trained_threshold
    highest = HIGHEST_THRESHOLD if old.grid else HIGHEST_MULTIPLE
    _check(old.thresholds.physics, threshold, max(highest, trained or old.thresholds.physics))
    timing = old.time
    if timing and recordings:
        in_streams = _stream_threshold(gate, recordings, (time_share or 1) * false_alarm)
        _check(timing.threshold, in_streams, HIGHEST_MULTIPLE)
        timing = timing.model_copy(update={"threshold": in_streams})
    calibration: dict[str, object] = {
        "false_alarm": false_alarm,
        "fields": int((~dropped).sum()),
        "dropped": positions[dropped].tolist(),
        "score_median": float(np.median(judged.score[~dropped])),
        "trained_threshold": trained,
    }
    if (
        trained is None
        or threshold > BOUND_HOLDS_UP_TO * trained
        or (timing and timing.threshold > BOUND_HOLDS_UP_TO)
    ):
        calibration["error_bound"] = None  # fields will pass that are unlike those behind it
    manifest = old.model_copy(
        update={
            "thresholds": old.thresholds.model_copy(update={"physics": threshold}),
            "calibration": old.calibration.model_copy(update=calibration),
            "held_out": None,
            "time": timing,
        }
    )
    bundle = seal(manifest, gate.bundle.files)
    return bundle, calibration_report(old, bundle.manifest, judged.score)


def _check(old: float, new: float, highest: float) -> None:
    if new > highest:
        raise InputError(
            f"these fields would raise the physics threshold from {old:.2f} to {new:.2f}, at "
            "which faults would pass. Check them for faults and for their unit; if they are "
            "sound, they differ from the training data, so train again"
        )


def _stream_threshold(
    gate: Gate, recordings: Sequence[tuple[Floats, Floats]], false_alarm: float
) -> float:
    """From the scores of a gate that raises no alarm, and so holds no sensor."""
    old = gate.manifest
    # A grid's score is the greater of two, and so this one must be made far greater.
    magnified = 1e6 if old.grid else 1
    quiet = {
        "time": gate.timing.model_copy(update={"threshold": 1e30}),
        "thresholds": old.thresholds.model_copy(update={"physics": 1e30 * magnified}),
    }
    gate = Gate(seal(old.model_copy(update=quiet), gate.bundle.files))
    verdicts = (verdict for recording in recordings for verdict in gate.run(None, *recording)[1])
    scores = np.array([verdict.physics.score for verdict in verdicts], float) / magnified
    return physics_threshold(scores, false_alarm)[0]
