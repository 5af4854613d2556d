"""A finished gate's figures on its test split."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from fieldgate.gate.finding import Judgement
from fieldgate.gate.manifest import HeldOut
from fieldgate.gate.model import Gate
from fieldgate.gate.rule import STOPPED_AT_STAGE_1, VIOLATIONS
from fieldgate_training.gate.data.dataset import Array, Dataset
from fieldgate_training.gate.data.faults import SEVERITIES, Faults
from fieldgate_training.gate.data.sampling import sample_of

FAULT_READINGS = 2**20  # on which each fault is tried


@dataclass(frozen=True)
class Outcome:
    """Shares of one set of frames."""

    fields: int
    accepted: float
    stopped_at_stage_1: float
    violations: float
    wrong: float | None
    scores: Array
    error: float | None = None  # of a faulty frame's worst reading, in standard deviations


@dataclass(frozen=True)
class Evaluation:
    judged: Judgement  # the clean test frames
    wrong: Array | None  # whether the likeliest label of each is wrong
    clean: Outcome
    faults: dict[str, Outcome]

    def held_out(self) -> HeldOut:
        clean = self.clean
        accuracy = None
        if clean.wrong is not None and clean.accepted:
            accuracy = 1 - clean.wrong / clean.accepted
        return HeldOut(
            fields=clean.fields,
            accepted=clean.accepted,
            stopped_at_stage_1=clean.stopped_at_stage_1,
            accuracy=accuracy,
            faults_rejected={name: 1 - fault.accepted for name, fault in self.faults.items()},
            faults_mislabelled={name: f.wrong for name, f in self.faults.items() if f.wrong},
        )


def evaluate(gate: Gate, test: Dataset, faults: Faults) -> Evaluation:
    judged = gate.judge(test.readings)
    wrong = None if test.classes is None else judged.probabilities.argmax(1) != test.classes
    few = test[sample_of(test.readings, FAULT_READINGS, 8)]
    tried = try_miscalibrations(gate, few.readings, few.classes, faults)
    for name, damaged in _damaged(few.readings, faults):
        tried[name] = _tried(gate, few.readings, damaged, few.classes, faults)
    return Evaluation(judged, wrong, outcome(judged, test.classes), tried)


def try_miscalibrations(
    gate: Gate, frames: Array, classes: Array | None, faults: Faults
) -> dict[str, Outcome]:
    """Gain, offset and saturation, on a gate of any layout. Each frame is judged alone.

    These can turn one sound frame into another, and so cause most wrong labels. Named sensors are
    separate instruments, so there each fault is also tried on one sensor at a time.
    """
    scopes: dict[str, Array] = {"": np.array(True)}
    sensors = gate.manifest.sensors
    if sensors:
        measured = ~np.isin(sensors.names, sensors.states)
        draws = faults.rng.random(frames.shape) * measured
        scopes = {"": measured, "one ": measured & (draws == draws.max(1, keepdims=True))}
    kinds: dict[str, tuple[Callable[[Array, float], Array], tuple[float, ...]]] = {
        "low gain": (lambda u, size: (1 - size) * u, (0.05, 0.2, 0.5, 0.75)),
        "high gain": (lambda u, size: (1 + size) * u, (0.05, 0.2, 1, 3)),
        "offset": (faults.offset, (0.01, 0.03, 0.1, 0.3, 1, 3)),
        "low offset": (lambda u, size: faults.offset(u, -size), (0.03, 0.1, 0.3, 1, 3)),
        "saturation": (faults.saturation, (0.5, 1, 2, 4)),
    }
    return {
        f"{scope}{name} {size:g}": _tried(
            gate, frames, np.where(chosen, damage(frames, size), frames), classes, faults
        )
        for scope, chosen in scopes.items()
        for name, (damage, sizes) in kinds.items()
        for size in sizes
    }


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


def _tried(gate: Gate, clean: Array, damaged: Array, classes: Array | None, of: Faults) -> Outcome:
    errors = np.abs(damaged - clean) / np.where(of.spread, of.spread, np.inf)
    worst = np.nan_to_num(errors).reshape(len(clean), -1).max(1)
    return replace(outcome(gate.judge(damaged), classes), error=float(np.median(worst)))


def _damaged(fields: Array, faults: Faults) -> Iterator[tuple[str, Array]]:
    """A grid's faults, from sizes that may well be missed to sizes that should not be."""
    sized = {name: (damage, SEVERITIES) for name, damage in faults.corruptions.items()} | {
        "gaussian": (faults.gaussian, (0.01, 0.03, *SEVERITIES)),
        "spike": (faults.spike, (0.03, 0.1, 0.3, 1, 3)),
        "tilt": (faults.tilt, (0.01, 0.03, 0.1, 0.3, 1)),
    }
    for name, (damage, sizes) in sized.items():
        for size in sizes:
            yield f"{name} {size:g}", damage(fields, size)
    for fault in (faults.dead, faults.swap, faults.shift):
        yield fault.__name__, fault(fields)
