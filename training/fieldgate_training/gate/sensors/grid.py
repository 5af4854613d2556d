"""The tests over time, added to a gate that judges a grid's fields one at a time."""

import math
from dataclasses import replace

import numpy as np

from fieldgate.bundle import Bundle, seal
from fieldgate.errors import ProblemError
from fieldgate.gate.finding import LARGEST_READING
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.model import Gate
from fieldgate.gate.parameters import EQUATIONS, arrays_of
from fieldgate.gate.recalibration import TIME_SHARE
from fieldgate.gate.reference import REFERENCE, make_reference
from fieldgate.readers.numbers import Array
from fieldgate.timing import Timing
from fieldgate_training.export import export_graph
from fieldgate_training.gate.data.preparation import Prepared
from fieldgate_training.gate.data.recording import Recording
from fieldgate_training.gate.evaluation import Evaluation
from fieldgate_training.gate.physics.transient import TransientModel
from fieldgate_training.gate.schema import GateProblem
from fieldgate_training.gate.sensors.evaluation import evaluate_recording, outlook
from fieldgate_training.gate.sensors.fit import Fit, Task
from fieldgate_training.gate.sensors.kinds import Kind, resolutions

MOST_CELLS = 2**15  # that are followed over time
MOST_READINGS = 2**21  # more would cost time and teach little


def for_single_fields(problem: GateProblem) -> GateProblem:
    """`false_alarm` covers all tests together, so those over time get a share of it."""
    if not problem.data.time:
        return problem
    false_alarm = (1 - TIME_SHARE) * problem.decision.false_alarm
    decision = problem.decision.model_copy(update={"false_alarm": false_alarm})
    return problem.model_copy(update={"decision": decision})


def add_time(
    problem: GateProblem, prepared: Prepared, bundle: Bundle[GateManifest], alone: Evaluation
) -> tuple[Bundle[GateManifest], Evaluation]:
    """The bundle for streams, and its figures on the test split, which is now judged as one."""
    manifest = bundle.manifest
    data = prepared.splits.train
    shape = data.readings.shape[1:]
    timeline = data.timeline
    assert timeline
    stride = math.ceil((math.prod(shape) / MOST_CELLS) ** 0.5)
    transient = None
    if prepared.physics and prepared.physics.transient:
        if stride > 1:
            raise ProblemError(
                f"{prepared.physics.transient[0].key}: an equation with diff(u, t) takes a grid of "
                f"up to {MOST_CELLS:,} readings"
            )
        transient = TransientModel(prepared.physics, shape, prepared.offset)
    cells = data.grid.followed(stride)
    recording = _recording(prepared, cells)
    recording = recording[recording.sample(MOST_READINGS)]
    tested = np.isin(timeline.originals[recording.positions], prepared.splits.test.positions)
    resolution = max(np.median(resolutions(recording.readings)[0]), problem.sensor.resolution or 0)
    every = np.ones(len(cells))
    task = Task(
        recording=recording,
        steps=recording.elapsed / recording.usual_step,
        folds=recording.folds(tested),
        kinds=[Kind()] * len(cells),
        resolution=resolution * every,
        states=every < 0,
        ends=np.outer(problem.sensor.range or (-LARGEST_READING, LARGEST_READING), every),
        false_alarm=TIME_SHARE * problem.decision.false_alarm,
        physics=transient,
        named=False,
        device="cpu",
    )
    fit = Fit(task, prepared.faults.rng)
    shared = dict(bundle.files)
    if transient:
        example = {"fields": transient.inputs(recording)[:6]}
        shared[EQUATIONS] = export_graph(transient, example, ["residuals"], 0.05)
    timing = Timing.of(
        timeline.times,
        recording.usual_step,
        column=problem.data.time,
        group=problem.data.group,
        threshold=1,
        stride=stride,
    )
    false_alarm = manifest.calibration.false_alarm / (1 - TIME_SHARE)
    calibration = manifest.calibration.model_copy(update={"false_alarm": false_alarm})
    manifest = manifest.model_copy(update={"time": timing, "calibration": calibration})

    test = _recording(prepared, slice(None), only_test=True)
    stream = evaluate_recording(
        Gate(seal(manifest, shared | fit.earlier)), test, prepared.faults.rng
    )
    findings = [*(transient.findings if transient else []), *outlook(stream, manifest)]
    if stride > 1:
        findings.append(f"Over time, one sensor in each {stride}×{stride} is followed.")
    prepared.findings.extend(findings)
    print(*findings, sep="\n")
    files = shared | fit.served
    fields = arrays_of(files[REFERENCE])["fields"]
    files[REFERENCE] = make_reference(fields, Gate(seal(manifest, files)).reference_results)
    return seal(manifest, files), replace(stream, faults=alone.faults | stream.faults)


def _recording(prepared: Prepared, cells: Array | slice, only_test: bool = False) -> Recording:
    """The screened fields in order, with the copies that a slow camera sends put back."""
    parts = [prepared.splits.test] if only_test else list(vars(prepared.splits).values())
    timeline, positions = parts[0].timeline, np.concatenate([part.positions for part in parts])
    assert timeline
    readings = np.concatenate(
        [p.readings.reshape(len(p), -1)[:, cells] for p in parts], dtype=float
    )
    sent = np.flatnonzero(np.isin(timeline.originals, positions))
    order = np.argsort(positions)
    rows = order[np.searchsorted(positions, timeline.originals[sent], sorter=order)]
    classes = None
    if only_test and parts[0].classes is not None:
        classes = parts[0].classes[rows]
    groups = None if timeline.groups is None else timeline.groups[sent]
    recording = Recording.ordered(readings[rows], timeline.times.values[sent], groups, classes)
    return replace(recording, positions=sent[recording.positions])
