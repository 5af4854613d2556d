"""The recurrent network, which all sensors share, and its loss."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, linear

from fieldgate.decision import Fault
from fieldgate.gate.predictors.lagged import KNEE
from fieldgate.gate.state import KINDS, UNITS
from fieldgate_training.gate.recurrent.predictor import ERRORS, FEATURES

TRAITS = 25
GAINS = [KNEE] * (FEATURES - 3) + [KNEE**2] * 3  # to a size of about 1; the last are squares
ONSET_WEIGHT = 30.0  # of the first frame of a sudden fault, or spikes would be neglected
KEPT = 0.99  # of a cell each frame, or over months it would grow past all that training saw
SIDE_WEIGHT = 0.02  # of each loss but that of finding the fault


class Outputs(NamedTuple):
    """For each channel, along the last axis."""

    logit: Tensor  # of a fault
    kinds: Tensor  # the logits of its kind
    log_spread: Tensor  # of the estimated error
    carry: Tensor  # the logit of the share of the last error that remains
    mixture: Tensor  # the weights of this frame's ways to estimate the error

    @classmethod
    def of(cls, outputs: Tensor, axis: int) -> "Outputs":
        return cls(*outputs.split([1, len(KINDS), 1, 1, ERRORS], axis))


class Examples(NamedTuple):
    """Stretches of a few channels each: (frames, stretches, channels, ...)."""

    features: Tensor
    errors: Tensor  # in units of the channel's spread, as is the true error
    flags: Tensor  # the traits that change from frame to frame
    equation_slope: Tensor  # how far the equations break for each unit of error
    kind: Tensor  # of the fault, or −1
    weight: Tensor  # 0 for a gap, and 2 at a sudden fault's first frame
    true_error: Tensor

    @classmethod
    def of(cls, packed: Tensor) -> "Examples":
        flags = packed.shape[3] - FEATURES - ERRORS - 4
        return cls(*packed.split([FEATURES, ERRORS, flags, 1, 1, 1, 1], 3))


class RecurrentAutoencoder(nn.Module):
    """Channels see each other through a maximum, so that any number of them will do."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Linear(FEATURES, UNITS, bias=False)
        self.traits = nn.Linear(TRAITS, UNITS)
        self.encoder = nn.Linear(UNITS, UNITS)
        self.encoder_pool = nn.Linear(UNITS, UNITS, bias=False)
        self.memory = nn.LSTM(UNITS, UNITS)
        self.decoder = nn.Linear(UNITS, UNITS)
        self.decoder_pool = nn.Linear(UNITS, UNITS, bias=False)
        self.outputs = nn.Linear(UNITS, 3 + len(KINDS) + ERRORS)
        with torch.no_grad():
            self.outputs.weight[-ERRORS:] = 0
            self.outputs.bias[-ERRORS:] = 0

    def encode(self, features: Tensor, traits: Tensor) -> Tensor:
        weight = self.features.weight * features.new_tensor(GAINS)
        units = torch.relu(linear(features, weight) + self.traits(traits))
        return torch.relu(self.encoder(units) + self.encoder_pool(units.amax(-2, keepdim=True)))

    def recall(self, code: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        """One step of the memory, which ONNX Runtime runs faster than its own LSTM operator."""
        hidden, cell = state
        return torch.lstm_cell(code, (hidden, KEPT * cell), *self.memory.parameters())

    def decode(self, code: Tensor, recalled: Tensor) -> Tensor:
        pooled = self.decoder_pool(recalled.amax(-2, keepdim=True))
        outputs: Tensor = self.outputs(torch.relu(self.decoder(recalled) + pooled + code))
        return outputs

    def forward(self, features: Tensor, traits: Tensor) -> Outputs:
        """Of whole stretches."""
        code = self.encode(features, traits)
        recalled, _ = self.memory(code.flatten(1, 2))
        return Outputs.of(self.decode(code, recalled.view(code.shape)), -1)

    def loss(self, examples: Examples, traits: Tensor) -> Tensor:
        """`traits` are (stretches, channels, n)."""
        fixed = traits.expand(len(examples.flags), -1, -1, -1)
        outputs = self(examples.features, torch.cat([examples.flags, fixed], 3))
        present = examples.weight > 0
        faulty = (examples.kind >= 0) & present
        weight = torch.where(examples.weight > 1, ONSET_WEIGHT, examples.weight)
        found = binary_cross_entropy_with_logits(outputs.logit, faulty.float(), weight)
        found = found / present.float().mean()

        # The other outputs count only where there is a fault, and most channels have none.
        chosen = faulty.any(0).squeeze(-1)
        outputs = Outputs(*(part[:, chosen] for part in outputs))
        examples = Examples(*(part[:, chosen] for part in examples))
        faulty = faulty[:, chosen].squeeze(-1)
        if not faulty.any():
            return found
        # At its first frame, any sudden fault is a jump.
        kind = torch.where(examples.weight > 1, KINDS.index(Fault.JUMP), examples.kind)
        kinds = cross_entropy(outputs.kinds[faulty], kind[faulty].long().squeeze(-1))
        error = _errors(outputs, examples.errors)[faulty]
        log_spread = outputs.log_spread[faulty].clamp(-3, 4)
        miss = (error - examples.true_error[faulty]).abs()
        reconstruction = 2 * torch.log1p(miss * torch.exp(-log_spread)) + log_spread
        residual = (examples.errors[faulty][:, -1:] - error) * examples.equation_slope[faulty]
        physics = torch.log1p(residual.abs())
        return found + SIDE_WEIGHT * (kinds + reconstruction.mean() + physics.mean())


def _errors(outputs: Outputs, errors: Tensor) -> Tensor:
    added = (outputs.mixture * errors).sum(-1, keepdim=True)
    estimates = [torch.zeros_like(added[0])]
    for carry, new in zip(outputs.carry.sigmoid(), added, strict=True):
        estimates.append(torch.addcmul(new, carry, estimates[-1]))
    return torch.stack(estimates[1:])
