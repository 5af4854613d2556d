"""A gate's figures on the last part of a recording, clean and with faults of single sensors."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from fieldgate.decision import Decision
from fieldgate.gate.judging import Judgement
from fieldgate.gate.model import Gate
from fieldgate.gate.rule import Reason
from fieldgate.gate.verdict import Verdict
from fieldgate.reports.faults import LASTING_FRAMES
from fieldgate_training.gate.evaluation import Evaluation, Outcome, outcome
from fieldgate_training.gate.monitor.recording import Array, Recording

LEAD, LENGTH = 4, LASTING_FRAMES  # frames before a fault, and of it
TRIALS, TRIAL_READINGS = 20, 2**21
SIZES = (0.03, 0.1, 0.3, 1, 3)
DRIFTING = 3.0  # times the false-alarm rate that was asked for

# Takes the frames of a trial and a sensor, and changes them in place from LEAD on.
Damage = Callable[[Array, int], None]


def evaluate_recording(gate: Gate, test: Recording, rng: np.random.Generator) -> Evaluation:
    """Each fault is judged at its last frame, which for a jump or a gain is also its first."""
    judged = _judgement(gate, [v for part in test.stretches() for v in _judge(gate, test, part)])
    wrong = None if test.classes is None else judged.probabilities.argmax(1) != test.classes
    faults = dict(try_faults(gate, test, rng))
    return Evaluation(judged, wrong, outcome(judged, test.classes), faults)


def try_faults(
    gate: Gate, test: Recording, rng: np.random.Generator
) -> Iterator[tuple[str, Outcome]]:
    timed, span = test.times is not None, LEAD + LENGTH
    long = [range(part.start, part.stop - span + 1) for part in test.stretches()]
    starts = [start for part in long for start in part] if timed else list(range(len(test) - LEAD))
    count = int(np.clip(TRIAL_READINGS // (span * test.readings.shape[1] * 12), 2, TRIALS))
    spread, moving = _spreads(gate, test)
    for name, damage, frames in _trials(gate, spread) if starts and len(moving) else ():
        verdicts, ends = [], []
        for start in rng.choice(starts, count if timed else 10 * count).tolist():
            part = slice(start, start + LEAD + frames)
            readings = test.readings[part].copy()
            whole = [sensor for sensor in moving if not np.isnan(readings[-1, sensor])]
            damage(readings, int(rng.choice(whole or moving)))
            judged = (
                _judge(gate, test, part, readings)
                if timed
                else gate.verdicts(readings[-1:], False, False)
            )
            verdicts.append(judged[-1])
            ends.append(part.stop - 1)
        yield (
            name,
            outcome(
                _judgement(gate, verdicts), None if test.classes is None else test.classes[ends]
            ),
        )


def drift_warning(evaluation: Evaluation, false_alarm: float) -> list[str]:
    clean = evaluation.clean
    if clean.stopped_at_stage_1 <= DRIFTING * false_alarm + 3 / clean.fields:
        return []
    return [
        f"Warning: the recording is drifting. A gate trained on its earlier part stopped "
        f"{clean.stopped_at_stage_1:.0%} of its last part, so expect more false alarms than "
        f"{false_alarm:.2%} on later frames. Train on a longer recording, which spans the "
        "conditions to come, or check its last part for faults."
    ]


def _spreads(gate: Gate, test: Recording) -> tuple[Array, list[int]]:
    """Each sensor's standard deviation, and some sensors that move."""
    manifest, readings = gate.manifest, test.readings
    spread = np.repeat(manifest.spread, readings.shape[1] // len(manifest.spread))
    moving = np.fmax.reduce(readings) > np.fmin.reduce(readings)
    if sensors := manifest.sensors:
        moving &= ~np.isin(sensors.names, sensors.states)
    return spread, np.flatnonzero(moving)[:: 1 + moving.sum() // 500].tolist()


def _trials(gate: Gate, spread: Array) -> Iterator[tuple[str, Damage, int]]:
    def add(shape: Array, readings: Array, sensor: int) -> None:
        readings[LEAD:, sensor] += spread[sensor] * shape

    def freeze(readings: Array, sensor: int) -> None:
        readings[LEAD:, sensor] = readings[LEAD - 1, sensor]

    def scale(share: float, readings: Array, sensor: int) -> None:
        readings[LEAD:] *= 1 + share

    timed = gate.manifest.time is not None
    for size in SIZES:
        yield f"{'jump' if timed else 'spike'} {size:g}", partial(add, np.array([size])), 1
        if timed:
            yield f"bias {size:g}", partial(add, np.full(LENGTH, size)), LENGTH
    for share in (0.01, 0.1):
        yield f"gain {share:g}", partial(scale, share), 1
    if timed:
        yield "frozen", freeze, LENGTH


def _judge(
    gate: Gate, test: Recording, part: slice, readings: Array | None = None
) -> list[Verdict]:
    frames = (test.readings[part] if readings is None else readings).reshape(
        -1, *gate.manifest.layout.shape
    )
    if test.times is None:
        return gate.verdicts(frames, False, False)
    return gate.run(None, test.times[part], frames)[1]


def _judgement(gate: Gate, verdicts: list[Verdict]) -> Judgement:
    unknown = [np.nan] * len(gate.manifest.labels)
    doubts = [verdict.uncertainty for verdict in verdicts]
    return Judgement(
        np.array(list(map(_reason, verdicts)), np.int8),
        np.array([verdict.physics.score for verdict in verdicts], float),
        np.array([doubt.entropy if doubt else np.nan for doubt in doubts]),
        np.array([list(doubt.probabilities.values()) if doubt else unknown for doubt in doubts]),
    )


def _reason(verdict: Verdict) -> Reason:
    if verdict.decision is Decision.MODEL_UNCERTAINTY:
        return Reason.UNLIKE_TRAINING if verdict.suspects else Reason.UNSURE
    return Reason.ACCEPTED if verdict.decision is Decision.ACCEPTED else Reason.FEW_DISAGREE
