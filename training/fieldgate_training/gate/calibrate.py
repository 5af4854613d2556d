"""Thresholds for a gate's exported graphs, under either policy."""

import math
from typing import NamedTuple

import numpy as np

from fieldgate.bundle import Bundle
from fieldgate.errors import InputError, ProblemError
from fieldgate.gate import rule
from fieldgate.gate.calibration import gross_scores, physics_threshold
from fieldgate.gate.manifest import Calibration, GateManifest, Thresholds
from fieldgate.gate.model import Gate
from fieldgate_training.gate import schema
from fieldgate_training.gate.data.dataset import Array, Dataset
from fieldgate_training.gate.data.faults import Faults
from fieldgate_training.gate.data.screening import MOST_MISSING
from fieldgate_training.gate.data.splits import Splits, recordings
from fieldgate_training.gate.thresholds import (
    effective_counts,
    entropy_threshold,
    error_bound,
    least_risk_thresholds,
)

MOST_OF_A_PATCH = 0.7  # that may be missing
MOST_SEARCHED = 10_000  # fields; the exact search is quadratic


class _Evidence(NamedTuple):
    """Of each field behind the error bound."""

    classes: Array
    recordings: Array


def open_thresholds(decision: schema.Decision, classes: int) -> Thresholds:
    """Thresholds that stop nothing by its scores, so that calibration sees both stages' values."""
    return Thresholds(
        physics=1e30,
        entropy=math.log(classes) if classes else None,
        probability=1 - decision.reject_cost,
        missing=MOST_MISSING,
        hole=MOST_OF_A_PATCH,
    )


def calibrate(
    draft: Bundle[GateManifest],
    splits: Splits,
    decision: schema.Decision,
    left_out: Array | None,
    faults: Faults,
) -> GateManifest:
    """`left_out` holds the scores of training groups that were left out in turn."""
    gate = Gate(draft)
    wide = draft.manifest.thresholds
    data = splits.calibration
    clean = gate.judge(data.readings)
    bound: float | None = None
    behind: _Evidence | None = None
    if decision.policy == "min-risk":
        thresholds = _least_risk(gate, data[:MOST_SEARCHED], decision.reject_cost, faults)
        bound, behind = _bound_afresh(gate, thresholds, splits.test)
        dropped = ~np.isfinite(clean.score)
        stopped = ~rule.passes_stage_1(clean.score[~dropped], thresholds)
        false_alarm = max(float(stopped.mean()), 1 / (len(stopped) + 1))
    else:
        false_alarm = decision.false_alarm
        try:
            physics, dropped = physics_threshold(clean.score, false_alarm)
        except InputError as error:
            raise ProblemError(f"in the calibration split: {error}") from error
        if left_out is not None:
            physics = max(
                physics, float(np.quantile(left_out[~gross_scores(left_out)], 1 - false_alarm))
            )
        thresholds = wide.model_copy(update={"physics": physics})
        if data.classes is not None and wide.entropy is not None:
            counted = rule.passes_stage_1(clean.score, thresholds) & clean.accepted
            wrong = clean.probabilities.argmax(1) != data.classes
            units = recordings(data)[counted]
            entropy, bound = entropy_threshold(
                clean.entropy[counted], wrong[counted], decision.max_error, wide.entropy, units
            )
            behind = _Evidence(data.classes[counted], units)
            thresholds = thresholds.model_copy(update={"entropy": entropy})

    unsure = np.zeros(len(data), bool)
    if thresholds.entropy is not None:
        unsure = (
            rule.stage_2_reasons(clean.probabilities, clean.entropy, thresholds)
            != rule.Reason.ACCEPTED
        )
    uncovered = [] if behind is None else np.delete(data.labels, np.unique(behind.classes)).tolist()
    strict_labels = decision.policy == "strict" and data.classes is not None
    calibration = Calibration(
        policy=decision.policy,
        false_alarm=false_alarm,
        fields=int((~dropped).sum()),
        dropped=sorted([*draft.manifest.calibration.dropped, *data.positions[dropped].tolist()]),
        max_error=decision.max_error if strict_labels else None,
        error_bound=None if uncovered else bound,
        uncovered=uncovered,
        recordings=None if behind is None else len(np.unique(behind.recordings)),
        score_median=float(np.median(clean.score[~dropped])),
        uncertainty_rate=float((unsure & rule.passes_stage_1(clean.score, thresholds)).mean()),
    )
    return draft.manifest.model_copy(update={"thresholds": thresholds, "calibration": calibration})


def _least_risk(gate: Gate, data: Dataset, reject_cost: float, faults: Faults) -> Thresholds:
    wide = gate.manifest.thresholds
    assert data.classes is not None and wide.entropy is not None
    judged = gate.judge(np.concatenate([data.readings, faults.any_corruption(data.readings)]))
    wrong = (judged.probabilities.argmax(1) != np.tile(data.classes, 2))[judged.accepted]
    score = judged.score[judged.accepted]
    entropy = judged.entropy[judged.accepted]
    physics, unsure = least_risk_thresholds(score, entropy, wrong, reject_cost, wide.entropy)
    return wide.model_copy(update={"physics": physics, "entropy": unsure})


def _bound_afresh(gate: Gate, thresholds: Thresholds, data: Dataset) -> tuple[float, _Evidence]:
    """The error bound on clean fields that had no part in the choice of the thresholds."""
    judged = gate.judge(data.readings)
    sure = rule.stage_2_reasons(judged.probabilities, judged.entropy, thresholds) == 0
    accepted = rule.passes_stage_1(judged.score, thresholds) & sure
    assert data.classes is not None
    behind = _Evidence(data.classes[accepted], recordings(data)[accepted])
    if not accepted.any():
        return 1.0, behind
    rate = (judged.probabilities[accepted].argmax(1) != behind.classes).mean()
    worth = effective_counts(behind.recordings)[-1]
    return float(error_bound(rate * worth, worth)), behind
