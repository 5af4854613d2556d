"""Stage 2: a trained Bayesian CNN, a user's own model or, without labels, none."""

from dataclasses import dataclass

from fieldgate.gate.grids.graphs import CLASSIFIER
from fieldgate.gate.manifest import OwnClassifier
from fieldgate_training.gate.classifier.bayesian_cnn import Ensemble, MonteCarlo
from fieldgate_training.gate.classifier.choice import fit_classifier
from fieldgate_training.gate.classifier.own_classifier import adopt_classifier
from fieldgate_training.gate.data.preparation import Prepared
from fieldgate_training.gate.schema import GateProblem


@dataclass(frozen=True)
class Stage2:
    files: dict[str, bytes]
    network: MonteCarlo | Ensemble | None = None
    own: OwnClassifier | None = None


def make_stage_2(problem: GateProblem, prepared: Prepared, brief: int | None = None) -> Stage2:
    if problem.classifier:
        example = prepared.train.fields[:: len(prepared.train) // 8].cpu()
        fields = example.numpy() + prepared.offset[:, None, None]
        content, own = adopt_classifier(problem.classifier, fields)
        return Stage2({CLASSIFIER: content}, own=own)
    if not prepared.splits.train.labels:
        return Stage2({})
    network = fit_classifier(prepared, problem.decision.policy == "min-risk", brief=brief)
    return Stage2({}, network)
