"""`make autoencoder`: the shipped recurrent autoencoder, trained on simulated plants alone."""

import numpy as np
import torch
import typer
from numpy.random import Generator
from tqdm import tqdm

from fieldgate.gate.checks.equations import Imbalances
from fieldgate.readers.numbers import Array
from fieldgate_training.gate.recurrent.adapt import train
from fieldgate_training.gate.recurrent.graphs import write_graphs
from fieldgate_training.gate.recurrent.network import RecurrentAutoencoder
from fieldgate_training.gate.recurrent.plants import MOST_SENSORS, Simulator, log_uniform
from fieldgate_training.gate.recurrent.stretches import LENGTH, examples
from fieldgate_training.gate.sensors.linear import LaggedFit, fit_levels
from fieldgate_training.gate.sensors.series import Series

STRETCHES = 24  # of each plant


def plant_examples(rng: Generator) -> tuple[Array, Array] | None:
    """From a plant's later frames, with predictors that were fitted on its first."""
    known = int(log_uniform(rng, 300, 8000))
    readings, balances = Simulator(rng, known + 6000).plant(
        int(log_uniform(rng, 1.7, MOST_SENSORS))
    )
    frames = np.flatnonzero(rng.random(len(readings)) < rng.choice([1, 0.7], p=[0.93, 0.07]))
    readings = readings[frames]
    moving = readings[:known].std(0) > 1e-6
    if not moving.any():
        return None
    mean = readings[:known, moving].mean(0)
    scale = readings[:known, moving].std(0)
    standard = (readings[:, moving] - mean) / scale
    gaps = np.diff(np.sort(standard[:known], 0), axis=0)
    resolution = np.where(gaps > 1e-9, gaps, np.inf).min(0).clip(max=0.3)
    standard[rng.random(standard.shape) < rng.choice([0, 0.05], p=[0.95, 0.05])] = np.nan
    steps = np.diff(frames, prepend=-np.inf)
    folds = np.arange(len(steps)) * 3 // known
    first = Series(standard[:known], steps[:known], folds[:known], -mean / scale, resolution)
    whole = Series(standard, steps, folds, -mean / scale, resolution)

    imbalances = None
    if len(balances) and moving.all():
        residuals = readings @ balances.T
        noise = residuals[:known].std(0)
        slopes = np.tile(scale[:, None] * balances.T / noise, (len(steps), 1, 1))
        imbalances = Imbalances(residuals / noise, slopes, 0 * slopes)
    levels = fit_levels(first)
    lagged = LaggedFit(first).models(levels)[-1]
    starts = rng.integers(known, min(len(whole), 5 * known) - LENGTH, STRETCHES)
    variation = rng.choice([0, 0.2])
    packed, channels = examples(whole, levels[-1], lagged, imbalances, starts, variation, rng)
    return packed, lagged.traits[channels].astype(np.float32)


def main(plants: int = 2500, steps: int = 30_000, seed: int = 0) -> None:
    torch.set_num_threads(1)  # its products are too small to share out
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    made = filter(None, (plant_examples(rng) for _ in tqdm(range(plants), "Simulating")))
    packed, traits = (torch.from_numpy(np.concatenate(part)) for part in zip(*made, strict=True))
    channels = torch.arange(traits.shape[:2].numel()).view(traits.shape[:2])
    network = RecurrentAutoencoder()
    train(network, packed, traits.flatten(0, 1), channels, steps, rate=0.01)
    write_graphs(network)


if __name__ == "__main__":
    typer.run(main)
