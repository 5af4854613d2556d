"""One seed of UA-PBR's tables: every method, trained and tried on one data set.

Every baseline but the Standard CNN gets what the min-risk gate gets: training on corruptions, a
fitted temperature, and thresholds by exact search on the calibration split.
"""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.gate import cones
from fieldgate.gate import rule
from fieldgate.gate.model import Gate
from fieldgate_training.gate.autoencoder.fit import make_stage_1
from fieldgate_training.gate.autoencoder.score import DUAL
from fieldgate_training.gate.calibrate import open_thresholds
from fieldgate_training.gate.classifier.bayesian_cnn import MonteCarlo
from fieldgate_training.gate.classifier.choice import fit_classifier
from fieldgate_training.gate.classifier.fit import make_stage_2
from fieldgate_training.gate.data.dataset import Array, read_dataset
from fieldgate_training.gate.data.faults import SEVERITIES
from fieldgate_training.gate.data.preparation import Prepared, prepare
from fieldgate_training.gate.data.sampling import in_chunks
from fieldgate_training.gate.schema import Decision, GateProblem
from fieldgate_training.gate.thresholds import least_risk_thresholds
from fieldgate_training.gate.train import assemble
from fieldgate_training.problem import read_problem
from fieldgate_training.problems import darcy

DATA_SETS = {"cones": cones, "darcy": darcy}
MIN_RISK = Decision(policy="min-risk")
MEMBERS = 3

Measure = Callable[[Array], Array]
Method = Callable[[Array], Array]  # a class for each field, or −1 for a rejection


def run_seed(data_set: str, count: int, steps: int, seed: int) -> dict:
    torch.manual_seed(seed)
    problem, prepared = _prepare(data_set, count, seed)
    stage_1 = make_stage_1(prepared)
    gates, networks = {}, {}
    for decision in (Decision(), MIN_RISK):
        variant = problem.model_copy(update={"decision": decision})
        stage_2 = make_stage_2(variant, prepared, brief=steps)
        gates[decision.policy] = Gate(assemble(variant, prepared, stage_1, stage_2), threads=1)
        networks[decision.policy] = stage_2.network
    robust, view = networks["min-risk"], type(networks["min-risk"].network.view)
    members = [
        robust,
        *(fit_classifier(prepared, True, view, brief=steps) for _ in range(MEMBERS - 1)),
    ]

    score = stage_1.score
    dual = score.terms.names.index(DUAL)
    residual = _on_arrays(lambda fields: score.terms(fields)[0][:, dual])
    bayesian = _on_arrays(lambda fields: robust(fields)[0])
    plain = [_without_dropout(member) for member in members]
    standard = _without_dropout(networks["strict"])
    methods: dict[str, Method] = {
        "Standard CNN": lambda fields: standard(fields).argmax(1),
        "MaxProb": _tuned(prepared, plain[0]),
        "Deep Ensemble": _tuned(prepared, lambda fields: np.mean([p(fields) for p in plain], 0)),
        "Physics only": _tuned(prepared, bayesian, _on_arrays(lambda fields: score(fields)[0])),
        "Paper's score only": _tuned(prepared, bayesian, residual),
        "Uncertainty only": _tuned(prepared, bayesian),
        **{f"Gate, {policy}": _gate_method(gate) for policy, gate in gates.items()},
    }

    test = prepared.splits.test
    conditions = {"clean": test.readings} | {
        f"{name} {severity}": corrupt(test.readings, severity)
        for name, corrupt in prepared.faults.corruptions.items()
        for severity in SEVERITIES
    }
    return {
        "figures": {
            name: {key: _figures(method(u), test.classes) for key, u in conditions.items()}
            for name, method in methods.items()
        },
        "theorem 5": _theorem_5(gates["min-risk"], robust, prepared),
    }


def _prepare(data_set: str, count: int, seed: int) -> tuple[GateProblem, Prepared]:
    """As `fieldgate train` does, without its check of the equation, which the cones would fail."""
    source = DATA_SETS[data_set]
    with tempfile.TemporaryDirectory() as scratch:
        source.write_data(Path(scratch, "fields.npz"), count, seed)
        Path(scratch, "problem.toml").write_text(source.PROBLEM)
        problem = read_problem(Path(scratch, "problem.toml"), GateProblem)
        prepared = prepare(problem, read_dataset(problem), "cpu", np.random.default_rng(seed))
    if source is cones:
        prepared = replace(prepared, faults=cones.ConeFaults(**vars(prepared.faults)))
    return problem, prepared


def _on_arrays(function: Callable[[torch.Tensor], torch.Tensor]) -> Measure:
    return lambda fields: in_chunks(function, torch.tensor(fields).float()).double().numpy()


def _without_dropout(tempered: MonteCarlo) -> Measure:
    network = tempered.network

    def probabilities(fields: torch.Tensor) -> torch.Tensor:
        return (network(network.features(fields), drop=False) / tempered.temperature).softmax(1)

    return _on_arrays(probabilities)


def _tuned(prepared: Prepared, classify: Measure, score: Measure | None = None) -> Method:
    """Rejection by the score alone, or without one, by the classifier's doubt alone.

    With two classes, a threshold on entropy is a threshold on the top probability.
    """

    def measure(fields: Array) -> tuple[Array, Array, Array]:
        probabilities, none = classify(fields), np.zeros(len(fields))
        if score:
            return probabilities, score(fields), none
        return probabilities, none, rule.predictive_entropy(probabilities)

    data = prepared.splits.calibration
    mixed = np.concatenate([data.readings, prepared.faults.any_corruption(data.readings)])
    probabilities, scores, entropy = measure(mixed)
    wrong = probabilities.argmax(1) != np.tile(data.classes, 2)
    physics, doubt = least_risk_thresholds(scores, entropy, wrong, MIN_RISK.reject_cost, np.log(2))
    limits = {"physics": physics, "entropy": doubt, "probability": 0}
    thresholds = open_thresholds(MIN_RISK, 2).model_copy(update=limits)

    def method(fields: Array) -> Array:
        probabilities, scores, entropy = measure(fields)
        sure = rule.stage_2_reasons(probabilities, entropy, thresholds) == rule.Reason.ACCEPTED
        return np.where(rule.passes_stage_1(scores, thresholds) & sure, probabilities.argmax(1), -1)

    return method


def _gate_method(gate: Gate) -> Method:
    def method(fields: Array) -> Array:
        judged = gate.judge(fields)
        return np.where(judged.accepted, judged.probabilities.argmax(1), -1)

    return method


def _figures(given: Array, truth: Array) -> dict[str, float]:
    accepted = given >= 0
    wrong, hits = (accepted & (given != truth)).sum(), ((given == 0) & (truth == 0)).sum()
    return {
        "risk": np.where(accepted, given != truth, MIN_RISK.reject_cost).mean(),
        "accepted": accepted.mean(),
        "accuracy": 1 - wrong / accepted.sum() if accepted.any() else np.nan,
        "F1": 2 * hits / (2 * hits + wrong) if hits + wrong else np.nan,
    }


def _theorem_5(gate: Gate, network: MonteCarlo, prepared: Prepared) -> dict[str, float]:
    """On the clean test fields, in standard deviations of the data.

    L is the steepest gradient met, and so a lower bound on the Lipschitz constant. δ is the
    largest distance of an accepted field from its reconstruction.
    """
    test, spread = prepared.splits.test, float(prepared.spread[0])
    fields = torch.tensor(test.readings, dtype=torch.float32, requires_grad=True)
    (probabilities,) = network(fields)
    (gradient,) = torch.autograd.grad(probabilities[:, 0].sum(), fields)
    distances = [
        np.linalg.norm(field - verdict.reconstruction)
        for field, verdict in zip(test.readings, gate.verdicts(test.readings, True), strict=True)
        if verdict.label
    ]
    return {
        "L": float(gradient.flatten(1).norm(dim=1).max()) * spread,
        "δ": float(max(distances)) / spread,
        "ε₀": float((probabilities.argmax(1).numpy() != test.classes).mean()),
    }
