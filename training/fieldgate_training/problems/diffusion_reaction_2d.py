"""The E-PINN paper's second problem: λ ∇²u + κ u² = f on (−1, 1)², with λ = 0.01.

κ = 1 is unknown, u = 0 on the boundary, and the solution is u = sin πx sin πy. The noise is
largest at the centre and vanishes at the boundary (the paper's eq. 10). Its problem file
chooses the paper's own method.
"""

from pathlib import Path

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.problems.point_readings import write_readings

KAPPA = 1.0
COUNT = 200
DATA_FILE = "readings.csv"
PROBLEM = '''\
kind = "epinn"
name = "diffusion-reaction-2d"
method = "joint"

[data]
path = "readings.csv"
field = "u"

[physics]
solution = "u"
equation = """
lambda*laplacian(u) + kappa*u^2
  = -2*pi^2*lambda*sin(pi*x)*sin(pi*y) + (sin(pi*x)*sin(pi*y))^2"""
constants = { lambda = 0.01 }
coordinates = { x = { range = [-1, 1] }, y = { range = [-1, 1] } }
conditions = [{ at = "boundary", equation = "u = 0" }]
unknowns = { kappa = {} }
'''


def solution(points: Array) -> Array:
    return np.asarray(np.sin(np.pi * points).prod(axis=1))


def noise(points: Array) -> Array:
    return np.asarray(0.1 * (np.cos(np.pi * points / 2) * np.exp(-(points**2))).prod(axis=1))


def sample(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    points = rng.uniform(-1, 1, (count, 2))
    return points, solution(points) + noise(points) * rng.normal(size=count)


def write_data(path: Path, count: int, seed: int) -> None:
    write_readings(path, *sample(count, np.random.default_rng(seed)))
