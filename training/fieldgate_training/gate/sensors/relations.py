"""A small network for each channel that depends on the others nonlinearly."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fieldgate.gate.predictors.level import Level, Relations
from fieldgate.gate.predictors.precision import DENSE_UP_TO
from fieldgate.readers.numbers import Array
from fieldgate_training.gate.recurrent.predictor import LEAST_PRECISION, relate
from fieldgate_training.gate.sensors.linear import held_out_errors, parts
from fieldgate_training.gate.sensors.series import Series

NEIGHBOURS = 12
UNITS = 32
WINS = 0.5  # its held-out errors against the linear ones, below which a network is used
LEAST_SPREAD = 0.005  # a tighter relation seldom lasts
ALWAYS_ON = 50.0  # the bias of the unit that carries the linear estimate through the rectifier


def with_relations(series: Series, levels: list[Level], device: str) -> list[Level]:
    rows = series.filled
    count = rows.shape[1]
    if not 1 < count <= DENSE_UP_TO or len(rows) < 600:
        return levels
    neighbours = _neighbours(rows, levels[-1])
    held = series.folds >= 3  # later frames, since a network may not survive the next season
    (trial,) = _trained(series, np.arange(count), neighbours, [~held], 300, device)
    errors = rows[held] - estimates(trial, rows[held])[0]
    linear = held_out_errors(series, [level.precision for level in levels], rows)[held]
    sizes = [series.usual_size(each, series.present[held]) for each in (errors, linear)]
    # A network that only predicts a sensor's rest wins on most frames, and loses on its events.
    nonlinear = (sizes[0] < WINS * sizes[1]) & (errors.std(0) < WINS**0.5 * linear.std(0))
    nonlinear &= ~series.resting
    if not nonlinear.any():
        return levels
    networks = _trained(series, np.flatnonzero(nonlinear), neighbours, parts(series), 600, device)
    levels = [replace(level, relations=each) for level, each in zip(levels, networks, strict=True)]
    # Their own spreads are those of frames that they have seen.
    inflation = series.usual_size(held_out_misfits(series, levels), series.present).astype(
        np.float32
    )
    return [
        replace(level, relations=_inflated(level.relations, inflation, rows)) for level in levels
    ]


def _inflated(relations: Relations[Array], inflation: Array, rows: Array) -> Relations[Array]:
    relations = relations._replace(least_spread=relations.least_spread * inflation)
    spreads = estimates(relations, rows[:: 1 + len(rows) // 500])[1]
    return relations._replace(reach=2 * np.quantile(spreads, 0.25, 0, keepdims=True))


def estimates(relations: Relations[Array], rows: Array) -> tuple[Array, Array]:
    """With their spreads."""
    weights = Relations(*map(torch.from_numpy, relations))
    chunks = torch.tensor(rows[:, None], dtype=torch.float32).split(512)
    parts = zip(*(relate(chunk, weights) for chunk in chunks), strict=True)
    values, spreads = (torch.cat(part)[:, 0].numpy() for part in parts)
    return values, spreads


def held_out_misfits(series: Series, levels: list[Level]) -> Array:
    misfits = np.zeros(series.filled.shape)
    for fold, level in enumerate(levels[:-1] if levels[0].nonlinear.any() else ()):
        rows = series.filled[series.folds == fold]
        values, spreads = estimates(level.relations, rows)
        misfits[series.folds == fold] = (rows - values) / spreads
    return misfits


def _neighbours(rows: Array, level: Level) -> Array:
    """By their partial correlation, and by how the linear error bends and swells with them."""
    precision = level.precision
    errors = precision.errors(rows)
    links = np.abs(precision(np.eye(rows.shape[1]))) / np.sqrt(
        np.outer(precision.own, precision.own)
    )
    links += _correlations(errors, rows**2) + _correlations(np.abs(errors), rows) / 2
    np.fill_diagonal(links, -1)
    return np.argsort(-links, 1)[:, : min(rows.shape[1] - 1, NEIGHBOURS)]


def _correlations(first: Array, second: Array) -> Array:
    first, second = ((each - each.mean(0)) / (each.std(0) + 1e-9) for each in (first, second))
    sizes: Array = np.abs(first.T @ second) / len(first)
    return sizes


def _trained(
    series: Series, chosen: Array, neighbours: Array, masks: list[Array], steps: int, device: str
) -> list[Relations[Array]]:
    """For each mask of rows. All networks train at once, on what a linear estimate leaves."""
    near = neighbours[chosen]
    lines, scales = map(
        _tensor, zip(*(_lines(series.filled[mask], chosen, near) for mask in masks), strict=True)
    )
    lines, scales = lines.to(device), scales.to(device)
    shape = (len(masks), len(chosen))
    first = torch.randn(*shape, near.shape[1] + 1, UNITS, device=device) / near.shape[1] ** 0.5
    last = torch.zeros(*shape, UNITS, 2, device=device)
    bias = torch.tensor([0.0, -2.0], device=device).repeat(*shape, 1, 1)
    log_least = torch.full((*shape, 1, 1), -2.0, device=device)
    weights = [each.requires_grad_() for each in (first, last, bias, log_least)]
    optimiser = torch.optim.Adam(weights, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.03, steps, pct_start=0.1)

    rows = _tensor(np.column_stack([series.filled, np.ones(len(series))])).to(device)
    present = _tensor(series.present[:, chosen]).to(device)
    floor = _tensor(series.floor[chosen, None, None] ** 0.5 + LEAST_SPREAD).to(device) / scales
    inputs = np.column_stack([near, np.full(len(near), -1)])
    pools = [torch.from_numpy(np.flatnonzero(mask)) for mask in masks]
    for batch in torch.stack([pool[torch.randint(len(pool), (steps, 96))] for pool in pools], 1):
        frames = rows[batch]
        given = frames[..., inputs].transpose(1, 2)
        left = (frames[..., chosen].mT[..., None] - given @ lines) / scales
        shift, logit = ((given @ first).relu() @ last + bias).split(1, -1)
        spread = (log_least.exp() + floor) / (LEAST_PRECISION + logit.sigmoid())
        losses = spread.log() + 2.5 * torch.log1p(((left - shift) / spread) ** 2 / 4)  # Student's t
        optimiser.zero_grad()
        (losses[..., 0] * present[batch].mT).mean(2).sum().backward()
        optimiser.step()
        schedule.step()

    with torch.no_grad():
        units = torch.cat([scales, torch.ones_like(scales)], 3)
        lines[:, :, -1] += ALWAYS_ON
        through = torch.tensor([1.0, 0.0], device=device).expand_as(bias)
        layer = torch.cat([first, lines], 3)
        least = (log_least.exp() + floor) * scales
        layers = layer[:, :, :-1], layer[:, :, -1:], torch.cat([last * units, through], 2)
        parts = [
            each.cpu().numpy() for each in (*layers, bias * units - ALWAYS_ON * through, least)
        ]
    owners = np.eye(len(neighbours), dtype=np.float32)[chosen]
    return [_packed(near, owners, [part[k] for part in parts]) for k in range(len(masks))]


def _lines(rows: Array, chosen: Array, near: Array) -> tuple[Array, Array]:
    """Each chosen channel's regression on its neighbours and a constant, and its error's size."""
    rows = np.column_stack([rows, np.ones(len(rows))])
    moments = rows.T @ rows / len(rows)
    inputs = np.column_stack([near, np.full(len(near), -1)])
    targets = moments[inputs, chosen[:, None]][..., None]
    grams = moments[inputs[:, :, None], inputs[:, None]] + 1e-4 * np.eye(inputs.shape[1])
    lines = np.linalg.solve(grams, targets)
    variances = moments[chosen, chosen][:, None, None] - lines.mT @ targets
    return lines, np.sqrt(variances.clip(1e-5))


def _packed(near: Array, owners: Array, parts: list[Array]) -> Relations[Array]:
    *layers, least = parts
    spreads = least.reshape(1, -1) @ owners + ~owners.any(0)
    return Relations._make([near[:, None], *layers, owners, spreads, spreads])


def _tensor(values: object) -> Tensor:
    return torch.tensor(np.array(values), dtype=torch.float32)
