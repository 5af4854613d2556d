"""A system or an unknown field, by the recipe of DeepXDE's own example of that problem.

python systems_with_deepxde.py NAME READINGS.npy STEPS, with DDE_BACKEND=pytorch. The last line is
JSON: the CPU time, and the largest relative error of a constant or the L2 error of the field.
"""

import json
import sys
import time
from collections.abc import Callable

import deepxde as dde
import numpy as np
import torch
from torch import Tensor, pi, sin

name, table, steps = sys.argv[1], np.load(sys.argv[2]), int(sys.argv[3])
started = time.process_time()
torch.set_num_threads(1)
dde.config.set_random_seed(0)
a, b, c = constants = [dde.Variable(1.0) for _ in range(3)]
readings = [
    dde.icbc.PointSetBC(table[:, :1], column[:, None], component=number)
    for number, column in enumerate(table[:, 1:].T)
]


def constant(value: float) -> Callable[[np.ndarray], float]:
    return lambda _: value


def lorenz(t: Tensor, u: Tensor) -> list[Tensor]:
    (x, y, z), rates = u.split(1, dim=1), [dde.grad.jacobian(u, t, i=i) for i in range(3)]
    return [rates[0] - a * (y - x), rates[1] - x * (b - z) + y, rates[2] - x * y + c * z]


def source(x: Tensor, u: Tensor) -> Tensor:
    return dde.grad.hessian(u, x, component=0) - u[:, 1:]


def reaction_rate(x: Tensor, u: Tensor) -> Tensor:
    return 0.01 * dde.grad.hessian(u, x, component=0) - u[:, 1:] * u[:, :1] - sin(2 * pi * x)


if name == "lorenz":
    domain = dde.geometry.TimeDomain(0, 3)
    start = [
        dde.icbc.IC(domain, constant(value), lambda _, on: on, component=number)
        for number, value in enumerate((-8, 7, 27))
    ]
    data = dde.data.PDE(domain, lorenz, start + readings, 400, 2, anchors=table[:, :1])
    network, weights = dde.nn.FNN([1, 40, 40, 40, 3], "tanh", "Glorot uniform"), None
else:
    domain = dde.geometry.Interval(table[0, 0], table[-1, 0])
    edge = dde.icbc.DirichletBC(domain, lambda _: 0, lambda _, on: on, component=0)
    equation = source if name == "source" else reaction_rate
    data = dde.data.PDE(domain, equation, [edge, *readings], 200, 2, anchors=table[:, :1])
    network = dde.nn.PFNN([1, *[[20, 20]] * 3, 2], "tanh", "Glorot uniform")
    weights = [1, 100, 1000] if name == "source" else None
model = dde.Model(data, network)
model.compile("adam", lr=1e-3, loss_weights=weights, external_trainable_variables=constants)
model.train(iterations=steps, display_every=steps)
seconds = time.process_time() - started

if name == "lorenz":
    error = np.abs(np.array([each.item() for each in constants]) / [10, 15, 8 / 3] - 1).max()
else:
    x = np.linspace(table[0, 0], table[-1, 0], 2000)
    true = -(np.pi**2) * np.sin(np.pi * x)
    if name == "reaction_rate":
        true = 0.1 + np.exp(-0.5 * (x - 0.5) ** 2 / 0.15**2)
    error = np.linalg.norm(model.predict(x[:, None])[:, 1] - true) / np.linalg.norm(true)
print(json.dumps({"seconds": seconds, "error": float(error)}))
