"""A masked autoencoder: a small network for each sensor, which sees only the other sensors.

It corrects the linear estimate where sensors are related nonlinearly, and predicts its own error.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from fieldgate.gate.monitor.gaussian import Gaussian
from fieldgate.gate.monitor.tuning import DEGREES
from fieldgate_training.gate.monitor import tuning
from fieldgate_training.gate.monitor.recording import Array
from fieldgate_training.gate.optimise import optimise

BOUND = 5.0  # standard deviations, so that a wild reading gives a wrong estimate and no overflow
VALIDATION_BLOCKS = 40
MOST_VALIDATED = 2000


class Layer(nn.Module):
    """A linear layer with weights of its own for each sensor."""

    def __init__(self, sensors: int, inputs: int, outputs: int, gain: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(gain * torch.randn(sensors, inputs, outputs) / inputs**0.5)
        self.bias = nn.Parameter(gain * 0.3 * torch.randn(sensors, 1, outputs))

    def forward(self, features: Tensor) -> Tensor:
        return features @ self.weight + self.bias


class MaskedAutoencoder(nn.Module):
    """From the readings and their linear estimates, to (n, sensors, 2): a shift and a spread."""

    columns: Tensor
    spread: Tensor
    least: Tensor

    def __init__(self, chosen: Array, neighbours: Array, spread: Array, floor: Array) -> None:
        super().__init__()
        columns = np.column_stack([neighbours, len(spread) + chosen])
        self.register_buffer("columns", torch.tensor(columns))
        self.register_buffer("spread", torch.tensor(spread[chosen, None], dtype=torch.float32))
        self.register_buffer(
            "least", torch.tensor(np.sqrt(floor[chosen, None]), dtype=torch.float32)
        )
        self.first = Layer(len(chosen), columns.shape[1], tuning.WIDTH, 1.0)
        self.second = Layer(len(chosen), tuning.WIDTH, tuning.WIDTH, 1.0)
        self.last = Layer(len(chosen), tuning.WIDTH, 2, 0.0)

    def forward(self, inputs: Tensor) -> tuple[Tensor]:
        seen = inputs.clamp(-BOUND, BOUND).index_select(1, self.columns.flatten())
        features = seen.unflatten(1, self.columns.shape).transpose(0, 1)
        hidden = silu(self.second(silu(self.first(features))))
        shift, size = self.last(hidden).transpose(0, 1).split(1, 2)
        spread = self.spread * size.clamp(-BOUND, BOUND).exp() + self.least
        return (torch.cat([self.spread * shift, spread], 2),)

    def only(self, kept: Array) -> "MaskedAutoencoder":
        """Drop the networks of all but these sensors."""
        for tensor in (*self.parameters(), *self.buffers()):
            tensor.data = tensor.data[torch.as_tensor(kept)]
        return self

    @torch.no_grad()
    def run(self, inputs: Array) -> list[Array]:
        """As its exported graph is called."""
        outputs = self(torch.as_tensor(inputs, dtype=torch.float32, device=self.spread.device))
        return [output.cpu().numpy() for output in outputs]


def choose_neighbours(gaussian: Gaussian, chosen: Array, usable: Array) -> Array:
    """For each chosen sensor, those of the greatest correlation or partial correlation with it."""
    covariance = gaussian.loadings.T @ gaussian.loadings + np.diag(gaussian.variance)
    closeness = np.zeros((len(chosen), len(usable)))
    for matrix, weight in ((np.linalg.inv(covariance), 1.0), (covariance, 0.3)):
        size = np.sqrt(np.diag(matrix))
        closeness += weight * np.abs(matrix / size / size[:, None])[chosen]
    closeness[:, ~usable] = closeness[np.arange(len(chosen)), chosen] = -1
    return np.argsort(-closeness, 1)[:, : min(tuning.NEIGHBOURS, usable.sum() - 1)]


def steps_for(frames: int, sensors: int) -> int:
    affordable = max(tuning.LEAST_OF_MANY, tuning.SENSOR_STEPS // sensors)
    return int(np.clip(min(frames // tuning.FRAMES_A_STEP, affordable), *tuning.STEPS))


def fit_network(
    network: MaskedAutoencoder,
    inputs: Array,
    errors: Array,
    present: Array,
    steps: int,
    device: str,
) -> MaskedAutoencoder:
    """`errors` are the linear estimates', of the chosen sensors. The loss is Student's t."""
    network.to(device)
    data = [
        torch.as_tensor(a, dtype=torch.float32, device=device) for a in (inputs, errors, present)
    ]
    held = torch.arange(len(inputs)) * VALIDATION_BLOCKS // len(inputs) % 10 == 5
    train, validation = torch.where(~held)[0], torch.where(held)[0]
    validation = validation[:: 1 + len(validation) // MOST_VALIDATED]

    def loss(rows: Tensor) -> Tensor:
        shift, spread = network(data[0][rows])[0].unbind(2)
        misfit = ((data[1][rows] - shift) / spread).square() / DEGREES
        each: Tensor = (DEGREES + 1) / 2 * misfit.log1p() + spread.log()
        return (each * data[2][rows]).mean()

    optimise(
        network,
        lambda: loss(train[torch.randint(len(train), (tuning.BATCH,))]),
        lambda: float(loss(validation)),
        steps,
        "Stage 1",
        tuning.LEARNING_RATE,
    )
    return network
