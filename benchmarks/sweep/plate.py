"""A large grid for the sweep: a plate's temperatures at 96×160 nodes, where ∇²T = 0."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

PROBLEM = """\
kind = "gate"
name = "plate"
data = { path = "fields.npz", field = "T", label = "hot_side" }

[physics]
solution = "T"
equation = "laplacian(T) = 0"
coordinates = { y = { range = [0, 0.6] }, x = { range = [0, 1] } }
layout = "nodes"
"""


def sample(count: int, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Harmonic polynomials with sensor noise, and the side to which each slopes."""
    z = np.linspace(-0.8, 0.8, 160) + 1j * np.linspace(-0.48, 0.48, 96)[:, None]
    weights = rng.normal(size=(count, 7, 2)) @ [1, 1j]
    fields = 40 + 5 * np.tensordot(weights, z ** np.arange(7)[:, None, None], 1).real
    noisy = np.float32(fields + rng.normal(0, 0.02, fields.shape))
    return noisy, np.where(weights[:, 1].real > 0, "east", "west")


def write_problem(folder: Path, count: int) -> Path:
    fields, sides = sample(count, np.random.default_rng(0))
    folder.mkdir()
    np.savez(folder / "fields.npz", T=fields, hot_side=sides)
    (folder / "problem.toml").write_text(PROBLEM)
    return folder / "problem.toml"
