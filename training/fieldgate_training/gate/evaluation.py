"""A finished gate's figures on its test split."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fieldgate.gate.judging import Judgement
from fieldgate.gate.manifest import HeldOut
from fieldgate.gate.model import Gate
from fieldgate.gate.rule import STOPPED_AT_STAGE_1, VIOLATIONS
from fieldgate_training.gate.data.dataset import Array, Dataset
from fieldgate_training.gate.data.faults import SEVERITIES, Faults

FAULT_READINGS, LEAST_TRIED = 2**20, 8  # for each fault; fields


@dataclass(frozen=True)
class Outcome:
    """Shares of one set of fields."""

    fields: int
    accepted: float
    stopped_at_stage_1: float
    violations: float
    wrong: float | None
    scores: Array


@dataclass(frozen=True)
class Evaluation:
    judged: Judgement  # the clean test fields
    wrong: Array | None  # whether the likeliest label of each is wrong
    clean: Outcome
    faults: dict[str, Outcome]

    def held_out(self) -> HeldOut:
        clean = self.clean
        return HeldOut(
            fields=clean.fields,
            accepted=clean.accepted,
            stopped_at_stage_1=clean.stopped_at_stage_1,
            accuracy=1 - clean.wrong / clean.accepted
            if clean.wrong is not None and clean.accepted
            else None,
            faults_rejected={name: 1 - fault.accepted for name, fault in self.faults.items()},
        )


def evaluate(gate: Gate, test: Dataset, faults: Faults) -> Evaluation:
    judged = gate.judge(test.readings)
    few = test[:: max(1, min(1 + test.readings.size // FAULT_READINGS, len(test) // LEAST_TRIED))]
    return Evaluation(
        judged,
        None if test.classes is None else judged.probabilities.argmax(1) != test.classes,
        outcome(judged, test.classes),
        {
            name: outcome(gate.judge(damage(few.readings)), few.classes)
            for name, damage in _trials(faults).items()
        },
    )


def outcome(judged: Judgement, classes: Array | None) -> Outcome:
    wrong = None
    if classes is not None:
        wrong = float((judged.accepted & (judged.probabilities.argmax(1) != classes)).mean())
    return Outcome(
        fields=len(judged.reason),
        accepted=float(judged.accepted.mean()),
        stopped_at_stage_1=float(np.isin(judged.reason, STOPPED_AT_STAGE_1).mean()),
        violations=float(np.isin(judged.reason, VIOLATIONS).mean()),
        wrong=wrong,
        scores=judged.score,
    )


def _trials(faults: Faults) -> dict[str, Callable[[Array], Array]]:
    """Each kind of fault, from sizes that may well be missed to sizes that should not be."""
    sized = {name: (damage, SEVERITIES) for name, damage in faults.corruptions.items()} | {
        "gaussian": (faults.gaussian, (0.01, 0.03, *SEVERITIES)),
        "spike": (faults.spike, (0.03, 0.1, 0.3, 1, 3)),
        "offset": (faults.offset, (0.01, 0.03, 0.1, 0.3, 1)),
        "tilt": (faults.tilt, (0.01, 0.03, 0.1, 0.3, 1)),
    }
    return {
        **{
            f"{name} {size:g}": partial(_damage, damage, size)
            for name, (damage, sizes) in sized.items()
            for size in sizes
        },
        "dead": faults.dead,
        "swap": faults.swap,
        "shift": faults.shift,
    }


def _damage(damage: Callable[[Array, float], Array], size: float, fields: Array) -> Array:
    return damage(fields, size)
