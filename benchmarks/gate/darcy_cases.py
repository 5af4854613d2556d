"""Fields for trying a Darcy gate that need the solver: leaks, and unfamiliar ground."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fieldgate_training.problems import darcy
from fieldgate_training.problems.darcy import CELLS, Sample
from fieldgate_training.problems.gaussian_fields import gaussian_field

Ground = Callable[[np.random.Generator], NDArray[np.float64]]


def solved(grounds: Iterable[NDArray[np.floating]], rng: np.random.Generator) -> Sample:
    return Sample(*map(np.array, zip(*(darcy.observe(a, rng) for a in grounds), strict=True)))


def leaking(clean: Sample, share: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """One cell, four or more from the edge, drains that share of the total source."""
    fields = []
    for a in clean.permeability:
        source = np.ones((CELLS, CELLS))
        source[tuple(rng.integers(4, CELLS - 4, 2))] -= share * CELLS**2
        fields.append(darcy.observe(a.astype(np.float64), rng, source)[0])
    return np.array(fields)


def log_normal(length: float, contrast: float) -> Ground:
    return lambda rng: np.exp(rng.normal(0, 0.5) + contrast * gaussian_field(CELLS, length, rng))


def two_valued(length: float, ratio: float) -> Ground:
    def ground(rng: np.random.Generator) -> NDArray[np.float64]:
        side = np.sign(gaussian_field(CELLS, length, rng))
        return np.exp(rng.normal(0, 0.5)) * ratio ** (side / 2)

    return ground


# The benchmark's own ground is log_normal(0.15, 0.5).
UNFAMILIAR = {
    "rougher, length 0.1": log_normal(0.1, 0.5),
    "rougher, length 0.05": log_normal(0.05, 0.5),
    "rougher, length 0.02": log_normal(0.02, 0.5),
    "contrast 0.75": log_normal(0.15, 0.75),
    "contrast 1": log_normal(0.15, 1.0),
    "contrast 2": log_normal(0.15, 2.0),
    "length 0.03, contrast 1.5": log_normal(0.03, 1.5),
    "two-valued, ratio 2": two_valued(0.15, 2),
    "two-valued, ratio 4": two_valued(0.15, 4),
    "two-valued, ratio 20": two_valued(0.15, 20),
    "two-valued, ratio 100": two_valued(0.08, 100),
}


def spe10_tiles(
    folder: Path, channelled: bool, count: int, rng: np.random.Generator
) -> Iterator[NDArray[np.float64]]:
    """Random 32×32 tiles of SPE10 model 2, with geometric means drawn as the benchmark's."""
    data = np.load(folder / "spe10_layers.npz")
    layers = data["permeability"][(data["layer"] >= 35) == channelled].astype(np.float64)
    for _ in range(count):
        layer = layers[rng.integers(len(layers))]
        row, col = rng.integers(np.subtract(layer.shape, CELLS - 1))
        logs = np.log(layer[row : row + CELLS, col : col + CELLS])
        yield np.exp(logs - logs.mean() + rng.normal(0, 0.5))
