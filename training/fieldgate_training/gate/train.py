"""From a gate's problem file to its bundle and report."""

from pathlib import Path

import numpy as np

from fieldgate.bundle import Bundle, seal
from fieldgate.gate.graphs import CLASSIFIER, Graphs
from fieldgate.gate.manifest import Calibration, GateManifest, OwnClassifier
from fieldgate.gate.model import Gate
from fieldgate.gate.reference import REFERENCE, make_reference
from fieldgate.runtime import Device
from fieldgate_training.export import export_graph
from fieldgate_training.gate.calibrate import calibrate, open_thresholds
from fieldgate_training.gate.classifier import fit_classifier
from fieldgate_training.gate.data import read_dataset
from fieldgate_training.gate.equation_check import check_physics
from fieldgate_training.gate.evaluation import evaluate
from fieldgate_training.gate.own_classifier import adopt_classifier
from fieldgate_training.gate.preparation import Prepared, prepare
from fieldgate_training.gate.report import report, summary
from fieldgate_training.gate.schema import GateProblem
from fieldgate_training.gate.stage_1 import export_stage_1, fit_stage_1, synthetic_fields
from fieldgate_training.problem import read_problem


def train(path: Path, device: Device, seed: int) -> tuple[Bundle[GateManifest], str]:
    problem = read_problem(path, GateProblem)
    prepared = prepare(problem, read_dataset(problem), device, np.random.default_rng(seed))
    findings = prepared.findings
    if prepared.physics:
        findings.append(check_physics(prepared.physics, prepared.train, prepared.noise))
    print(*findings, sep="\n", flush=True)

    bundle = fit_gate(problem, prepared)
    evaluation = evaluate(Gate(bundle), prepared.splits.test, prepared.faults)
    bundle = seal(
        bundle.manifest.model_copy(update={"held_out": evaluation.held_out()}), bundle.files
    )
    print(*summary(bundle.manifest), sep="\n")
    return bundle, report(bundle.manifest, evaluation, findings)


def fit_gate(problem: GateProblem, prepared: Prepared) -> Bundle[GateManifest]:
    """Train and export both stages, and calibrate the exported graphs."""
    files, own = _stage_2(problem, prepared)  # first: a fault in a user's model shows at once
    score, left_out = fit_stage_1(
        prepared.train, prepared.validation, prepared.splits.train.groups, prepared.physics
    )
    files |= export_stage_1(score, prepared.train, prepared.noise, prepared.absent)
    draft = _draft_manifest(problem, prepared, own)
    reference = synthetic_fields(score, prepared.train)
    files[REFERENCE] = make_reference(reference, Graphs(draft, files, "cpu"))
    manifest = calibrate(
        seal(draft, files), prepared.splits.calibration, problem.decision, left_out, prepared.faults
    )
    return seal(manifest, files)


def _stage_2(
    problem: GateProblem, prepared: Prepared
) -> tuple[dict[str, bytes], OwnClassifier | None]:
    example = prepared.train.fields[:: len(prepared.train) // 8].cpu()
    if problem.classifier:
        fields = example.numpy() + prepared.offset[:, None, None]
        content, own = adopt_classifier(problem.classifier, fields)
        return {CLASSIFIER: content}, own
    if not (labels := prepared.splits.train.labels):
        return {}, None
    corrupt = prepared.corrupt if problem.decision.policy == "min-risk" else None
    network = fit_classifier(
        prepared.train, prepared.validation, len(labels), prepared.physics, corrupt
    )
    return {CLASSIFIER: export_graph(network, example, "field", ["probabilities"])}, None


def _draft_manifest(
    problem: GateProblem, prepared: Prepared, own: OwnClassifier | None
) -> GateManifest:
    """All that is known before calibration."""
    data, physics = prepared.splits.train, prepared.physics
    return GateManifest(
        name=problem.name,
        grid=data.grid,
        unit=problem.sensor.unit,
        offset=prepared.offset.tolist(),
        range=problem.sensor.range,
        labels=data.labels,
        own_classifier=own,
        equation=physics.spec.equation if physics else None,
        tests_possibility=bool(
            physics and (physics.spec.maximum_principle or physics.is_known(physics.equation))
        ),
        thresholds=open_thresholds(problem.decision, len(data.labels)),
        calibration=Calibration(
            policy=problem.decision.policy,
            false_alarm=0,
            fields=0,
            dropped=prepared.dropped.tolist(),
            max_error=None,
            error_bound=None,
            score_median=0,
            uncertainty_rate=0,
        ),
        held_out=None,
    )
