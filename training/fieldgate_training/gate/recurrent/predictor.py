"""The residuals of one frame, from its past and from its other sensors. Rows come second."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softsign

from fieldgate.gate.predictors.lagged import Row, View
from fieldgate.gate.predictors.level import Relations

LEAST_PRECISION = 0.02  # of a small network's estimate, against its greatest
FEATURES = 24
ERRORS = 9


class Plant(NamedTuple):
    """`Lagged.constants`, without the small networks."""

    diagonal: Tensor
    left: Tensor
    right: Tensor
    own: Tensor
    basis: Tensor
    cross: Tensor
    anchors: Tensor


class Residuals(NamedTuple):
    memory: Tensor  # after this frame, but for its last row
    features: Tensor  # (batch, FEATURES, channels), between −1 and 1
    errors: Tensor  # (batch, ERRORS, channels): ways to estimate a reading's error
    implied: Tensor  # by the other sensors and the baseline
    spread: Tensor  # of that estimate
    signed: Tensor  # the statistics that are held against limits: those of either sign,
    noise: Tensor  # and how much noisier than of late each channel is


def relate(readings: Tensor, relations: Relations[Tensor]) -> tuple[Tensor, Tensor]:
    """Each channel's estimate from its neighbours, and its spread. All are (batch, 1, channels)."""
    neighbours = relations.neighbours
    near = readings.index_select(2, neighbours.flatten()).view(-1, *neighbours.shape)
    hidden = torch.relu(near @ relations.first_weight + relations.first_bias)
    outputs = hidden @ relations.last_weight + relations.last_bias
    estimate, logit = (outputs.squeeze(2).mT @ relations.owners).split(1, 1)
    return estimate, relations.least_spread / (LEAST_PRECISION + logit.sigmoid())


def predict(
    inputs: Tensor, memory: Tensor, view: View[Tensor], plant: Plant, relations: Relations[Tensor]
) -> Residuals:
    """The inputs' rows are the readings, their repeats, and the equations' misfits and errors.

    A reading that is set aside must hold its forecast.
    """
    readings, repeats, equation_misfit, equation_error = inputs.split(1, 1)
    references, past_misfits, network_baseline, averages, _ = memory.split([6, 3, 1, 4, 1], 1)
    forecast_share, level_share, present, linear_spread, trust = view.rows.split(1, 1)

    innovation, level_error = _given_the_others(readings - references[:, 1:3], view, plant)
    estimate, network_spread = relate(readings, relations)
    network_error = readings - estimate - network_baseline
    level_error = torch.where(view.nonlinear, network_error, level_error)
    spread = torch.where(view.nonlinear, network_spread, linear_spread)
    clean = readings - forecast_share * innovation - level_share * level_error

    misfit = level_error / spread * present
    departures = clean - references
    misfit_changes = misfit - past_misfits
    own_innovation = departures[:, :1]
    fine = [departures, innovation, misfit_changes, misfit, equation_misfit]
    coarse = [own_innovation, innovation, misfit]
    rest = [clean - plant.anchors, repeats, repeats]
    features = softsign(torch.cat([*fine, *coarse, *rest], 1) * view.scales)

    own, _, change, _, level, _ = features.split([1, 5, 1, 3, 1, 9], 1)
    energy = change * change
    recent = torch.cat([level, energy, own * own, energy], 1)
    lags = departures[:, Row.BASELINE :]
    pull = network_error.clamp(-relations.reach, relations.reach)
    steps = torch.cat([lags, misfit_changes, pull, recent - averages], 1)
    moved = memory[:, Row.BASELINE : Row.ERROR] + view.rates * steps
    _, bias, noise, _, activity = moved.split([8, 1, 1, 1, 1], 1)
    return Residuals(
        torch.cat([_forecasts(clean, lags, plant), moved], 1),
        torch.cat([features, averages], 1),
        torch.cat([departures, innovation, level_error, equation_error], 1),
        readings - level_error,
        spread,
        torch.cat([level, change, own, bias * trust], 1),
        (noise - activity) * trust,
    )


def _given_the_others(departures: Tensor, view: View[Tensor], plant: Plant) -> list[Tensor]:
    rows = departures.unsqueeze(2)
    pulls = rows * plant.diagonal + rows @ plant.left @ plant.right
    errors = pulls * view.weights - pulls @ view.directions @ view.corrections
    return list(errors.squeeze(2).split(1, 1))


def _forecasts(clean: Tensor, lags: Tensor, plant: Plant) -> Tensor:
    """From departures and not from levels, so that they hold in any season."""
    own = (lags.unsqueeze(1) * plant.own).sum(2)
    cross = (lags @ plant.basis).reshape(-1, 1, plant.cross.shape[0]) @ plant.cross
    return clean + own + cross * cross.new_tensor([[0.0], [1.0]])
