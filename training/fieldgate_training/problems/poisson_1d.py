"""The E-PINN paper's first problem: λ u″ + κ tanh u = f on (−0.8, 0.7), with λ = 0.01.

κ = 0.7 is unknown, and the solution is u = sin³ 6x. The noise is ten times larger in two bands.
"""

from pathlib import Path

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.problems.point_readings import write_readings

KAPPA = 0.7
COUNT = 200
DATA_FILE = "readings.csv"
NOISY_BANDS = ((-0.5, -0.3), (0.2, 0.4))
PROBLEM = '''\
kind = "epinn"
name = "poisson-1d"

[data]
path = "readings.csv"
field = "u"

[physics]
solution = "u"
equation = """
lambda*diff(u, x, 2) + kappa*tanh(u)
  = lambda*(216*sin(6*x) - 324*sin(6*x)^3) + 0.7*tanh(sin(6*x)^3)"""
constants = { lambda = 0.01 }
coordinates = { x = { range = [-0.8, 0.7] } }
unknowns = { kappa = {} }
'''


def solution(points: Array) -> Array:
    return np.asarray(np.sin(6 * points[:, 0]) ** 3)


def noise(points: Array) -> Array:
    x = points[:, 0]
    return np.where(np.any([(low < x) & (x < high) for low, high in NOISY_BANDS], 0), 0.2, 0.02)


def sample(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    points = rng.uniform(-0.8, 0.7, (count, 1))
    return points, solution(points) + noise(points) * rng.normal(size=count)


def write_data(path: Path, count: int, seed: int) -> None:
    write_readings(path, *sample(count, np.random.default_rng(seed)))
