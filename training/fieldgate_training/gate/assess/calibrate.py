"""Thresholds for a gate's exported graphs, under either policy."""

import math

import numpy as np

from fieldgate.bundle import Bundle
from fieldgate.errors import InputError, ProblemError
from fieldgate.gate import rule
from fieldgate.gate.calibration import gross_scores, physics_threshold
from fieldgate.gate.manifest import Calibration, GateManifest, Thresholds
from fieldgate.gate.model import Gate
from fieldgate_training.gate import schema
from fieldgate_training.gate.assess.thresholds import (
    entropy_threshold,
    error_bound,
    least_risk_thresholds,
)
from fieldgate_training.gate.data.dataset import Array, Dataset
from fieldgate_training.gate.data.faults import Faults
from fieldgate_training.gate.data.screening import MOST_MISSING

MOST_OF_A_PATCH = 0.7
MOST_SEARCHED = 10_000  # fields; the exact search is quadratic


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
    data: Dataset,
    decision: schema.Decision,
    left_out: Array | None,
    faults: Faults,
) -> GateManifest:
    """`left_out` holds the scores of training groups that were left out in turn."""
    gate, wide = Gate(draft), draft.manifest.thresholds
    clean = gate.judge(data.readings)
    if decision.policy == "min-risk":
        thresholds, bound = _least_risk(gate, data[:MOST_SEARCHED], decision.reject_cost, faults)
        dropped = ~np.isfinite(clean.score)
        stopped = ~rule.passes_stage_1(clean.score[~dropped], thresholds)
        false_alarm = max(float(stopped.mean()), 1 / (len(stopped) + 1))
    else:
        false_alarm, bound = decision.false_alarm, None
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
            entropy, bound = entropy_threshold(
                clean.entropy[counted], wrong[counted], decision.max_error, wide.entropy
            )
            thresholds = thresholds.model_copy(update={"entropy": entropy})

    unsure = np.zeros(len(data), bool)
    if thresholds.entropy is not None:
        unsure = (
            rule.stage_2_reasons(clean.probabilities, clean.entropy, thresholds)
            != rule.Reason.ACCEPTED
        )
    strict_labels = decision.policy == "strict" and data.classes is not None
    calibration = Calibration(
        policy=decision.policy,
        false_alarm=false_alarm,
        fields=int((~dropped).sum()),
        dropped=sorted([*draft.manifest.calibration.dropped, *data.positions[dropped].tolist()]),
        max_error=decision.max_error if strict_labels else None,
        error_bound=bound,
        score_median=float(np.median(clean.score[~dropped])),
        uncertainty_rate=float((unsure & rule.passes_stage_1(clean.score, thresholds)).mean()),
    )
    return draft.manifest.model_copy(update={"thresholds": thresholds, "calibration": calibration})


def _least_risk(
    gate: Gate, data: Dataset, reject_cost: float, faults: Faults
) -> tuple[Thresholds, float]:
    wide = gate.manifest.thresholds
    assert data.classes is not None and wide.entropy is not None
    judged = gate.judge(np.concatenate([data.readings, faults.any_corruption(data.readings)]))
    wrong = (judged.probabilities.argmax(1) != np.tile(data.classes, 2))[judged.accepted]
    score, entropy = judged.score[judged.accepted], judged.entropy[judged.accepted]
    physics, unsure = least_risk_thresholds(score, entropy, wrong, reject_cost, wide.entropy)
    accepted = (score <= physics) & (entropy <= unsure)
    bound = float(error_bound(wrong[accepted].sum(), accepted.sum()))
    return wide.model_copy(update={"physics": physics, "entropy": unsure}), bound
