"""The Darcy benchmark: −∇·(a∇u) = 1 on the unit square, with u = 0 on its boundary.

log a = m + 0.5 g, where m ~ N(0, 0.5²) and g is a unit Gaussian field of length 0.15. A field is
`high` where the mean of a is above 1.12.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solveh_banded
from tqdm import tqdm

from fieldgate_training.problems.gaussian_fields import gaussian_field

CELLS = 32
MEAN = 0.0398  # of u
SPREAD = 0.0367  # of u; faults are sized in this unit
NOISE = 0.01 * SPREAD  # each field's noise is uniform between none and this
HIGH = 1.12
FINE_SHARE = 0.15  # of the training data, so that one grid's own error is not learned as physics
# So that a gate can judge streams, some fields come in short runs in which the rock slowly changes.
# They are few, since a run counts as one field towards the bound on wrong labels.
RUN_LENGTH = 8
RUN_SHARE = 0.02
LEAST_IN_RUNS = 1000  # fields, or half of a smaller file
MEMORY = 0.9999  # the correlation of log a between frames; the pressure then moves by about 0.7%

DATA_FILE = "fields.npz"
COUNT = 200_000
PROBLEM = """\
kind = "gate"
name = "darcy"

[data]
path = "fields.npz"
field = "pressure"
label = "rock"
label_name = "permeability"
time = "t"
group = "run"
variables = { a = "permeability" }

[physics]
solution = "u"
equation = "-div(a*grad(u)) = 1"
coordinates = { y = { range = [0, 1] }, x = { range = [0, 1] } }
layout = "cells"
conditions = [{ at = "boundary", equation = "u = 0" }]
unknowns = { a = { positive = true, varies = true } }
maximum_principle = true
symmetries = ["flip-x", "flip-y", "transpose"]

[sensor]
noise = 3.7e-4

[decision]
false_alarm = 0.014  # 1% for a field alone, and the rest for the tests over time
max_error = 0.00015
"""


class Sample(NamedTuple):
    pressure: NDArray[np.float32]
    permeability: NDArray[np.float32]
    label: NDArray[np.str_]


def solve(
    a: NDArray[np.floating], source: NDArray[np.floating] | float = 1.0
) -> NDArray[np.float64]:
    """u at the cell centres."""
    load = np.broadcast_to(source, a.shape).ravel() / a.size
    u: NDArray[np.float64] = solveh_banded(stiffness(a), load, lower=True, check_finite=False)
    return u.reshape(a.shape)


def stiffness(a: NDArray[np.floating]) -> NDArray[np.float64]:
    """The lower bands of five-point finite volumes, with harmonic means at the faces."""
    cells = len(a)
    down = 2 / (1 / a[:-1] + 1 / a[1:])
    right = 2 / (1 / a[:, :-1] + 1 / a[:, 1:])
    # A wall is half a cell away.
    across_rows = np.vstack([2 * a[:1], down, 2 * a[-1:]])
    across_cols = np.hstack([2 * a[:, :1], right, 2 * a[:, -1:]])
    bands = np.zeros((cells + 1, cells, cells))
    bands[0] = across_rows[:-1] + across_rows[1:] + across_cols[:, :-1] + across_cols[:, 1:]
    bands[1, :, :-1] = -right
    bands[cells, :-1] = -down
    return bands.reshape(cells + 1, -1)


def permeability(rng: np.random.Generator, cells: int = CELLS) -> NDArray[np.float64]:
    a: NDArray[np.float64] = np.exp(rng.normal(0, 0.5) + 0.5 * gaussian_field(cells, 0.15, rng))
    return a


def observe(
    a: NDArray[np.floating], rng: np.random.Generator, source: NDArray[np.floating] | float = 1.0
) -> tuple[NDArray[np.float64], NDArray[np.floating], str]:
    """The noisy pressure and the permeability at the 32×32 sensors, and the label."""
    step = len(a) // CELLS
    sensors = np.s_[step // 2 :: step, step // 2 :: step]
    noise = rng.normal(0, rng.uniform(0, NOISE), (CELLS, CELLS))
    return solve(a, source)[sensors] + noise, a[sensors], "high" if a.mean() > HIGH else "low"


def sample(count: int, rng: np.random.Generator, fine_share: float = 0.0) -> Sample:
    """Clean fields, of which `fine_share` are solved on a 96×96 grid."""
    shape = (count, CELLS, CELLS)
    u = np.empty(shape, np.float32)
    a = np.empty(shape, np.float32)
    label = np.empty(count, "<U4")
    for i in tqdm(range(count), "Solving", unit="field", disable=None, leave=False, delay=1):
        cells = 3 * CELLS if rng.random() < fine_share else CELLS
        u[i], a[i], label[i] = observe(permeability(rng, cells), rng)
    return Sample(u, a, label)


def slow_run(count: int, rng: np.random.Generator, memory: float = MEMORY) -> Sample:
    """Fields one after another, from rock that changes slowly and keeps its distribution."""
    log_a = np.log(permeability(rng))
    observed = []
    for _ in range(count):
        log_a = memory * log_a + (1 - memory**2) ** 0.5 * np.log(permeability(rng))
        observed.append(observe(np.exp(log_a), rng))
    u, a, label = map(np.array, zip(*observed, strict=True))
    return Sample(u.astype(np.float32), a.astype(np.float32), label)


def write_data(path: Path, count: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    runs = min(max(int(RUN_SHARE * count), LEAST_IN_RUNS), count // 2) // RUN_LENGTH
    alone = count - runs * RUN_LENGTH
    parts = [sample(alone, rng, FINE_SHARE), *(slow_run(RUN_LENGTH, rng) for _ in range(runs))]
    u, a, label = map(np.concatenate, zip(*parts, strict=True))
    run = np.repeat(np.arange(alone + runs), [1] * alone + [RUN_LENGTH] * runs)
    t = np.arange(count, dtype=float)
    np.savez(path, pressure=u, permeability=a, rock=label, t=t, run=run)
