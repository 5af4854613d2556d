"""From a gate's problem file to its bundle and report."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from fieldgate.bundle import Bundle, seal
from fieldgate.gate.manifest import Calibration, GateManifest, OwnClassifier
from fieldgate.gate.model import Gate
from fieldgate.gate.reference import REFERENCE
from fieldgate.reports.gate import left_out
from fieldgate.runtime import Device, usable_cpus
from fieldgate_training.gate.autoencoder.fit import Stage1, make_stage_1
from fieldgate_training.gate.calibrate import calibrate, open_thresholds
from fieldgate_training.gate.classifier.fit import Stage2, make_stage_2
from fieldgate_training.gate.data.dataset import in_data_order, read_dataset
from fieldgate_training.gate.data.preparation import Prepared, prepare
from fieldgate_training.gate.data.sampling import MANY_READINGS
from fieldgate_training.gate.data.splits import Splits
from fieldgate_training.gate.evaluation import Evaluation, evaluate
from fieldgate_training.gate.export import export_files, reference_file
from fieldgate_training.gate.physics.equation_check import check_physics
from fieldgate_training.gate.physics.grid_physics import in_words
from fieldgate_training.gate.physics.reasons import Reasons
from fieldgate_training.gate.report import report, summary
from fieldgate_training.gate.schema import GateProblem
from fieldgate_training.gate.sensors.grid import add_time, for_single_fields
from fieldgate_training.problem import read_problem

READINGS_A_THREAD = 8192  # in one field


def train(path: Path, device: Device, seed: int) -> tuple[Bundle[GateManifest], str]:
    torch.manual_seed(seed)
    problem = read_problem(path, GateProblem)
    data = read_dataset(problem)
    problem = in_data_order(problem, data)
    # Threads gain little on a small grid, and spin for each other when a core is busy elsewhere.
    worthwhile = 1 + math.prod(data.grid.shape) // READINGS_A_THREAD
    threads = min(usable_cpus(), torch.get_num_threads(), worthwhile)
    with threadpool_limits(threads):
        torch.set_num_threads(threads)
        return _train(
            problem, prepare(for_single_fields(problem), data, device, np.random.default_rng(seed))
        )


def _train(problem: GateProblem, prepared: Prepared) -> tuple[Bundle[GateManifest], str]:
    findings = prepared.findings
    if prepared.physics:
        findings.append(
            check_physics(prepared.physics, prepared.train, prepared.noise, prepared.exists)
        )
    print(*findings, sep="\n", flush=True)

    stage_2 = make_stage_2(problem, prepared)  # first: a fault in a user's model shows at once
    bundle = assemble(for_single_fields(problem), prepared, make_stage_1(prepared), stage_2)
    evaluation = evaluate(Gate(bundle), prepared.splits.test, prepared.faults)
    if problem.data.time:
        bundle, evaluation = _with_time(problem, prepared, bundle, evaluation)
    bundle = seal(
        bundle.manifest.model_copy(update={"held_out": evaluation.held_out()}), bundle.files
    )
    print(left_out(bundle.manifest), *summary(bundle.manifest, evaluation), sep="\n")
    return bundle, report(bundle.manifest, evaluation, findings)


def _with_time(
    problem: GateProblem, prepared: Prepared, bundle: Bundle[GateManifest], alone: Evaluation
) -> tuple[Bundle[GateManifest], Evaluation]:
    """A group of one field says nothing about time."""
    parts = list(vars(prepared.splits).values())
    if problem.data.group:
        runs = [part[np.bincount(part.groups)[part.groups] > 1] for part in parts]
        if all(map(len, runs)) and sum(map(len, runs)) < sum(map(len, parts)):
            bundle, timed = add_time(
                problem, replace(prepared, splits=Splits(*runs)), bundle, alone
            )
            return bundle, replace(alone, faults=timed.faults)
    return add_time(problem, prepared, bundle, alone)


def assemble(
    problem: GateProblem, prepared: Prepared, stage_1: Stage1, stage_2: Stage2
) -> Bundle[GateManifest]:
    """Export the two stages, and calibrate them."""
    terms = stage_1.score.terms
    clean = prepared.train.at_most(MANY_READINGS).fields
    reasons = Reasons(terms.possibility, clean, prepared.noise)
    draft = _draft_manifest(problem, prepared, stage_2.own, reasons, stage_1.coefficients)
    files = export_files(stage_1, stage_2, reasons, prepared)
    manifest = calibrate(
        seal(draft, files), prepared.splits, problem.decision, stage_1.left_out, prepared.faults
    )
    files[REFERENCE] = reference_file(manifest, files, terms.autoencoder, prepared.train)
    return seal(manifest, files)


def _draft_manifest(
    problem: GateProblem,
    prepared: Prepared,
    own: OwnClassifier | None,
    reasons: Reasons,
    coefficients: list[str],
) -> GateManifest:
    """All that is known before calibration."""
    data = prepared.splits.train
    physics = prepared.physics
    return GateManifest(
        name=problem.name,
        grid=data.grid,
        unit=problem.sensor.unit,
        offset=prepared.offset.tolist(),
        spread=prepared.spread.tolist(),
        range=problem.sensor.range,
        labels=data.labels,
        missing=problem.sensor.missing,
        units=data.units,
        dimensions=data.dimensions,
        own_classifier=own,
        equation="\n".join(physics.spec.equation) if physics else None,
        tests_possibility=reasons.tests_possibility,
        tests=reasons.tests,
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
        coefficients=coefficients,
        label_name=problem.data.label_name or problem.data.label,
        conditions=list(map(in_words, physics.spec.conditions)) if physics else [],
        axes=physics.spec.grid_axes(data.grid.rows, data.grid.cols) if physics else [],
    )
