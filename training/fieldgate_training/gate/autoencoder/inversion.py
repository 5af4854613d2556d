"""The graph that gives a field's hidden coefficients, each with its standard error."""

from functools import partial

import torch
from torch import Tensor, nn

from fieldgate_training.gate.autoencoder.decoder import LEAST_ERROR, Decoding, PhysicsDecoder
from fieldgate_training.gate.autoencoder.network import Autoencoder
from fieldgate_training.gate.cosines import SmoothPlanes, cosines
from fieldgate_training.gate.data.examples import Examples
from fieldgate_training.gate.data.sampling import FEW_READINGS, in_chunks

ERROR_MODES = 8  # cosines along each axis
STEP = 0.01  # of a finite difference, in a coefficient's code


class Inversion(nn.Module):
    """Gives the value and then the error of each coefficient in turn, in the user's units."""

    def __init__(
        self, autoencoder: Autoencoder, decoder: PhysicsDecoder, train: Examples, held: Examples
    ) -> None:
        super().__init__()
        self.autoencoder = autoencoder
        self.decoder = decoder
        # To linearise the equation costs a residual for each mode of each field.
        readings = FEW_READINGS // 16 if decoder.physics.unobserved else FEW_READINGS
        parts = [each.at_most(readings, 8) for each in (train, held)]
        with torch.no_grad():
            decoded = [self._decode(each.fields) for each in parts]
            self.usual_residual = float(self._residual(decoded[1]).median())
            features = [each.features for each in decoded]
            excess = [self._excess(each) for each in decoded]
            errors = list(map(self._square_errors, parts, decoded))
        self.errors = nn.ModuleList(
            ErrorMap(features, [e[name] / x**2 for e, x in zip(errors, excess, strict=True)])
            for name in decoded[0].codes
        )

    def forward(self, fields: Tensor) -> tuple[Tensor, ...]:
        decoded = self._decode(fields)
        outputs = []
        for coefficient, error_map in zip(self.decoder.physics.inferred, self.errors, strict=True):
            value = coefficient.decode(decoded.codes[coefficient.name])
            error = coefficient.spread * error_map(decoded.features) * self._excess(decoded)
            outputs += (
                [value.exp(), value.exp() * error] if coefficient.positive else [value, error]
            )
        return tuple(outputs)

    def _decode(self, fields: Tensor) -> Decoding:
        decoded: Decoding = self.decoder(fields, self.autoencoder(fields))
        return decoded

    def _residual(self, decoded: Decoding) -> Tensor:
        return torch.cat(self.decoder.residuals(decoded), 1).amax(1, keepdim=True)

    def _excess(self, decoded: Decoding) -> Tensor:
        """Errors grow with the residual, which also widens them for an unfamiliar field."""
        return (self._residual(decoded) / self.usual_residual).clamp(min=1)[..., None]

    def _square_errors(self, examples: Examples, decoded: Decoding) -> dict[str, Tensor]:
        errors = {
            name: (code - examples.codes[name]).square()
            for name, code in decoded.codes.items()
            if name in examples.codes
        }
        if self.decoder.physics.unobserved:
            each = [self._linearised(decoded, row) for row in range(len(examples))]
            errors |= {name: torch.stack([row[name] for row in each]) for name in each[0]}
        return errors

    def _linearised(self, decoded: Decoding, row: int) -> dict[str, Tensor]:
        """Where the truth is unknown: the square errors of Laplace's approximation.

        Each mode has a unit prior, and all are free to move until the residual has doubled.
        """
        physics = self.decoder.physics
        field = decoded.field[row : row + 1]
        codes = {name: code[row : row + 1] for name, code in decoded.codes.items()}
        modes = {
            each.name: planes.modes()
            for each, planes in zip(physics.inferred, self.decoder.planes, strict=True)
            if not each.observed and isinstance(planes, SmoothPlanes)
        }

        def imbalance(name: str, steps: Tensor) -> Tensor:
            fields = field.expand(len(steps), -1, -1, -1)
            return physics.imbalance(fields, codes | {name: codes[name] + steps})

        residual = physics.imbalance(field, codes)
        moved = [in_chunks(partial(imbalance, name), STEP * modes[name]) for name in modes]
        slopes = (torch.cat(moved) - residual).double() / STEP
        noise = (residual.square().sum() + LEAST_ERROR) / len(slopes)
        covariance = torch.linalg.inv(slopes @ slopes.T / noise + torch.eye(len(slopes)).to(slopes))
        roots = torch.linalg.cholesky(covariance).float().split([len(m) for m in modes.values()])
        return {
            name: torch.tensordot(root.T, modes[name], 1).square().sum(0)
            for name, root in zip(modes, roots, strict=True)
        }


class ErrorMap(nn.Module):
    """A standard error at each point: a fixed map, times a smooth one that the features give."""

    down: Tensor
    across: Tensor
    usual: Tensor

    def __init__(self, features: list[Tensor], square_errors: list[Tensor]) -> None:
        """Both lists hold training fields, which give the shape, and then unseen ones."""
        super().__init__()
        rows, cols = square_errors[0].shape[1:]
        self.register_buffer("down", cosines(rows, ERROR_MODES).T.to(features[0]))
        self.register_buffer("across", cosines(cols, ERROR_MODES).to(features[0]))
        logs = (square_errors[0] + square_errors[0].mean(0) / 10 + LEAST_ERROR).log() / 2
        amplitudes = (self.down.T @ logs @ self.across.T).flatten(1) / (rows * cols)
        centred = features[0] - features[0].mean(0)
        moments = centred.T @ centred
        ridge = moments.trace() / len(centred) * torch.eye(len(moments)).to(moments)
        self.layer = nn.Linear(len(moments), amplitudes.shape[1], bias=False)
        self.layer.weight.data = torch.linalg.solve(moments + ridge, centred.T @ amplitudes).T
        self.register_buffer("usual", torch.ones_like(logs[0]))
        with torch.no_grad():
            for known, errors, axes in zip(features, square_errors, (0, (0, 1, 2)), strict=True):
                self.usual *= ((errors + LEAST_ERROR) / self(known) ** 2).mean(axes).sqrt()

    def forward(self, features: Tensor) -> Tensor:
        amplitudes = self.layer(features).unflatten(1, (self.down.shape[1], -1))
        error: Tensor = (self.down @ amplitudes @ self.across).exp() * self.usual
        return error
