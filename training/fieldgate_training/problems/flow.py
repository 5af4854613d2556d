"""Incompressible flow in a 2×1 window: ∂u/∂x + ∂v/∂y = 0, on 24×48 nodes, in m/s.

A steady drift carries two to five eddies. The velocity is the curl of their stream function, so
it has no divergence. A field is labelled by the way that its eddies turn.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

ROWS, COLS = 24, 48
NOISE = 0.005

DATA_FILE = "fields.npz"
COUNT = 4000
PROBLEM = """\
kind = "gate"
name = "flow"

[data]
path = "fields.npz"
field = ["u", "v"]
label = "turn"

[physics]
solution = ["u", "v"]
equation = "diff(u, x) + diff(v, y) = 0"
coordinates = { y = { range = [0, 1] }, x = { range = [0, 2] } }
layout = "nodes"

[sensor]
unit = "m/s"
noise = 0.005
range = [-20, 20]
"""


def velocity(sense: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """(2, rows, cols), with eddies that turn anticlockwise for a sense of 1."""
    y, x = np.meshgrid(np.linspace(0, 1, ROWS), np.linspace(0, 2, COLS), indexing="ij")
    field = np.zeros((2, ROWS, COLS)) + rng.normal([1, 0], 0.2)[:, None, None]
    for _ in range(rng.integers(2, 6)):
        radius = rng.uniform(0.18, 0.35)
        dx, dy = (x - rng.uniform(0, 2)) / radius, (y - rng.uniform(0, 1)) / radius
        field += sense * rng.uniform(0.5, 1.5) * np.exp(-(dx**2 + dy**2) / 2) * np.array([-dy, dx])
    return field + rng.normal(0, NOISE, field.shape)


def write_data(path: Path, count: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    senses = rng.choice([-1, 1], count)
    u, v = np.stack([velocity(sense, rng) for sense in senses], 1, dtype=np.float32)
    np.savez(path, u=u, v=v, turn=np.where(senses > 0, "anticlockwise", "clockwise"))
