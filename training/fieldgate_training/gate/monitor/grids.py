"""The tests over time, added to a gate that judges a grid's fields one at a time."""

import math
from dataclasses import replace

import numpy as np

from fieldgate.bundle import Bundle, seal
from fieldgate.errors import ProblemError
from fieldgate.gate.judging import FARTHEST_READING
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.model import Gate
from fieldgate.gate.monitor.parameters import EQUATIONS, PARAMETERS
from fieldgate.gate.monitor.tuning import TIME_SHARE
from fieldgate.gate.streams.grid import watched_cells
from fieldgate_training.export import export_graph
from fieldgate_training.gate.assess.streams import drift_warning, evaluate_recording
from fieldgate_training.gate.data.dataset import Array
from fieldgate_training.gate.data.preparation import Prepared
from fieldgate_training.gate.evaluation import Evaluation
from fieldgate_training.gate.monitor import tuning
from fieldgate_training.gate.monitor.fit import TIME_TERMS, Fit, Model, Task
from fieldgate_training.gate.monitor.recording import Recording
from fieldgate_training.gate.monitor.states import resolutions
from fieldgate_training.gate.physics.transient import TransientModel
from fieldgate_training.gate.schema import GateProblem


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
    manifest, data, rng = bundle.manifest, prepared.splits.train, prepared.faults.rng
    shape, timeline = data.readings.shape[1:], data.timeline
    assert timeline
    stride = math.ceil((math.prod(shape) / tuning.MOST_CELLS) ** 0.5)
    transient = None
    if prepared.physics and prepared.physics.transient:
        if stride > 1:
            raise ProblemError(
                f"{prepared.physics.transient[0].key}: an equation with diff(u, t) takes a grid of "
                f"up to {tuning.MOST_CELLS:,} readings"
            )
        transient = TransientModel(prepared.physics, shape, prepared.offset)
    cells = watched_cells(data.grid, stride)
    recording = _recording(prepared, cells)
    tested = np.isin(timeline.originals[recording.positions], prepared.splits.test.positions)
    kept = recording.sample(tuning.MOST_GRID_READINGS)
    offset, reach = (
        np.repeat(v, math.prod(shape[1:]))[cells] for v in (prepared.offset, prepared.spread)
    )
    low, high = problem.sensor.range or (-np.inf, np.inf)
    resolution = max(
        float(np.median(resolutions(recording.readings[kept])[0])), problem.sensor.resolution or 0
    )
    task = Task(
        recording[kept],
        np.full(len(cells), resolution),
        np.zeros(len(cells), bool),
        np.maximum(low, offset - FARTHEST_READING * reach),
        np.minimum(high, offset + FARTHEST_READING * reach),
        TIME_SHARE * problem.decision.false_alarm,
        terms=["equation", *TIME_TERMS],
        balances=transient,
        network=False,
        may_wander=False,
        one_kind=True,
        widening=tuning.GRID_WIDENING,
        held_back=tested[kept],
    )
    fitted = Fit(task).finish()

    def with_time(model: Model) -> Bundle[GateManifest]:
        files = {**bundle.files, PARAMETERS: model.parameters.to_bytes()}
        if transient:
            example = transient.inputs(recording)[:6]
            files[EQUATIONS] = export_graph(transient, {"fields": example}, ["residuals"], 0.05)
        timing = model.timing(timeline.times, problem.data.time, problem.data.group, stride)
        calibration = manifest.calibration.model_copy(update={"false_alarm": false_alarm})
        return seal(manifest.model_copy(update={"time": timing, "calibration": calibration}), files)

    false_alarm = manifest.calibration.false_alarm / (1 - TIME_SHARE)
    test = _recording(prepared, slice(None), only_test=True)
    stream = evaluate_recording(Gate(with_time(fitted.earlier)), test, rng)
    findings = [*(transient.findings if transient else []), *drift_warning(stream, false_alarm)]
    if stride > 1:
        findings.append(f"Over time, one sensor in each {stride}×{stride} is followed.")
    prepared.findings.extend(findings)
    print(*findings, sep="\n", end="\n" * bool(findings))
    return with_time(fitted.served), replace(stream, faults=alone.faults | stream.faults)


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
