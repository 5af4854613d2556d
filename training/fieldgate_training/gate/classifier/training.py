"""Training a Bayesian CNN and its temperature, for frames of any layout."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional

from fieldgate_training.gate.classifier.bayesian_cnn import (
    BayesianCnn,
    MonteCarlo,
    mean_probabilities,
)
from fieldgate_training.gate.data.examples import Examples
from fieldgate_training.gate.data.sampling import in_chunks
from fieldgate_training.gate.optimise import optimise

SIDE_WEIGHT = 10.0  # of the Huber loss on the examples' codes
LEAST_ERRORS = 10  # on validation data, before the temperature may sharpen the probabilities

Augment = Callable[[Tensor], Tensor]


def fit_and_temper(
    network: BayesianCnn,
    train: Examples,
    validation: Examples,
    augment: Augment | None,
    steps: int,
    batch: int,
) -> tuple[MonteCarlo, float]:
    """The trained network's passes, and their log loss on the validation data."""

    def batch_loss() -> Tensor:
        drawn = train.draw(batch)
        assert drawn.classes is not None
        features = network.features(augment(drawn.fields) if augment else drawn.fields)
        loss = functional.cross_entropy(network(features), drawn.classes)
        if not drawn.codes:
            return loss
        targets = torch.cat(list(drawn.codes.values()), 1)[..., 0]
        side_loss = functional.smooth_l1_loss(network.side(features), targets, beta=0.04)
        return loss + SIDE_WEIGHT * side_loss

    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimise(network, batch_loss, lambda: _temper(network, validation)[1], steps, "Stage 2", 0.01)
    network.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    return _temper(network, validation)


def _temper(network: BayesianCnn, validation: Examples) -> tuple[MonteCarlo, float]:
    """The network's passes at the temperature of least log loss, and that loss."""
    tempered = MonteCarlo(network)
    passes = in_chunks(tempered.passes, validation.fields)
    classes = validation.classes
    assert classes is not None

    def log_loss(log_temperature: float) -> float:
        probabilities = mean_probabilities(passes / np.exp(log_temperature))
        return float(functional.nll_loss(probabilities.clamp(min=1e-6).log(), classes))

    errors = int((passes.mean(2).argmax(1) != classes).sum())
    bounds = (-2 if errors >= LEAST_ERRORS else 0, 3)
    best = minimize_scalar(log_loss, bounds=bounds, options={"xatol": 0.01})
    tempered.temperature = float(np.exp(best.x))
    return tempered, float(best.fun)
