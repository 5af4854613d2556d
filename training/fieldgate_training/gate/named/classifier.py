"""Stage 2 for named sensors: the Bayesian head on a dense layer, or the user's own model."""

import numpy as np
import torch
from torch import Tensor, nn

from fieldgate.gate.manifest import OwnClassifier
from fieldgate.gate.parameters import CLASSIFIER
from fieldgate.readers.numbers import Array
from fieldgate_training.export import export_graph
from fieldgate_training.gate.classifier.bayesian_cnn import FEATURES, BayesianCnn
from fieldgate_training.gate.classifier.own_classifier import adopt_classifier
from fieldgate_training.gate.classifier.training import fit_and_temper
from fieldgate_training.gate.data.examples import Examples
from fieldgate_training.gate.named.data import SensorData
from fieldgate_training.gate.named.schema import SensorsProblem
from fieldgate_training.gate.sensors.gaussians import impute

EXAMPLES = 8
BOUND = 8.0  # standard deviations, of its inputs


class DenseView(nn.Module):
    used: Tensor  # 0 for a counter or a constant, whose later values training cannot have seen

    def __init__(self, used: Array) -> None:
        super().__init__()
        self.layer = nn.Sequential(nn.Linear(len(used), FEATURES), nn.SiLU())
        self.register_buffer("used", torch.tensor(used, dtype=torch.float32))

    def forward(self, readings: Tensor) -> tuple[Tensor, Tensor]:
        features = self.layer(readings.clamp(-BOUND, BOUND) * self.used)
        return features, torch.zeros_like(features[:, :1])


def make_classifier(
    problem: SensorsProblem,
    data: SensorData,
    offset: Array,
    spread: Array,
    ignored: Array,
    used: Array,
    device: str,
) -> tuple[dict[str, bytes], OwnClassifier | None]:
    """Trained on the `used` rows, less every fifth block of each class, which validates it."""
    if not data.labels:
        return {}, None
    recording = data.recording[used]
    standard = impute(
        (recording.readings - offset) / spread, (data.resolution / spread) ** 2 / 12 + 1e-5
    )
    example = standard[:: len(standard) // EXAMPLES]
    if problem.classifier:
        content, own = adopt_classifier(problem.classifier, offset + spread * example)
        return {CLASSIFIER: content}, own
    assert recording.classes is not None
    held = np.zeros(len(standard), bool)
    for kind in np.unique(recording.classes):
        rows = np.flatnonzero(recording.classes == kind)
        held[rows] = np.arange(len(rows)) * 50 // len(rows) % 5 == 2
    readings = torch.tensor(standard, dtype=torch.float32, device=device)
    examples = Examples(readings, torch.tensor(recording.classes, device=device), {}, [])
    network = BayesianCnn(DenseView(~ignored), readings[:1], len(data.labels), 0).to(device)
    train, validation = examples[torch.tensor(~held)], examples[torch.tensor(held)]
    tempered, _ = fit_and_temper(network, train, validation, None, steps=1200, batch=128)
    graph = export_graph(tempered, {"readings": torch.tensor(example).float()}, ["probabilities"])
    return {CLASSIFIER: graph}, None
