"""A gate's figures on the last part of a recording, clean and with faults of single sensors."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from fieldgate.decision import Decision
from fieldgate.gate.finding import Judgement
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.model import Gate
from fieldgate.gate.rule import Reason
from fieldgate.gate.verdict import Verdict
from fieldgate.readers.numbers import Array
from fieldgate.reports.faults import LASTING_FRAMES
from fieldgate.reports.gate import share
from fieldgate_training.gate.data.recording import Recording
from fieldgate_training.gate.evaluation import Evaluation, Outcome, outcome

LEAD = 8  # frames before a fault
LENGTH = LASTING_FRAMES
TRIALS = 20
TRIAL_READINGS = 2**19
SIZES = (0.03, 0.1, 0.3, 1, 3)
UNMET_FRAMES = 20  # of one long alarm, which a test may just miss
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


def outlook(evaluation: Evaluation, manifest: GateManifest) -> list[str]:
    """What to expect of later frames, and warnings of too many alarms or too few."""
    clean = evaluation.clean
    aim = manifest.calibration.false_alarm
    stopped = clean.stopped_at_stage_1
    # Alarms come in runs, so a short test says little; and a short file has met few conditions.
    most = min(1.0, 2 * max(stopped, aim) + UNMET_FRAMES / clean.fields)
    lines = [
        f"Expect between {share(min(stopped, aim) / 4)} and {share(most)} of later sound frames to "
        "be stopped. One test of a recording's last part allows no closer forecast."
    ]
    if stopped > DRIFTING * aim + UNMET_FRAMES / clean.fields:
        lines.append(
            f"Warning: the recording is drifting. A gate trained on its earlier part stopped "
            f"{stopped:.0%} of its last part. Train on a longer recording, which spans the "
            "conditions to come, or check its last part for faults."
        )
    largest = evaluation.faults.get(f"{'jump' if manifest.time else 'spike'} {SIZES[-1]:g}")
    if largest and largest.accepted > 0.5:
        lines.append(
            f"Warning: this gate can catch little. It passed {largest.accepted:.0%} of sudden "
            f"errors of {SIZES[-1]:g} standard deviations. Look for faults in the training file, "
            "or add sensors that are related to these."
        )
    return lines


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

    def scale(gain: float, readings: Array, sensor: int) -> None:
        readings[LEAD:] *= 1 + gain

    timed = gate.manifest.time is not None
    for size in SIZES:
        yield f"{'jump' if timed else 'spike'} {size:g}", partial(add, np.array([size])), 1
        if timed:
            yield f"bias {size:g}", partial(add, np.full(LENGTH, size)), LENGTH
    for gain in (0.01, 0.1):
        yield f"gain {gain:g}", partial(scale, gain), 1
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
