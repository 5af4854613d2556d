"""One of the paper's problems by DeepXDE's usual recipe for inverse problems.

python with_deepxde.py READINGS.npy STEPS, with DDE_BACKEND=pytorch. The last line is JSON.
"""

import json
import sys
import time

import deepxde as dde
import numpy as np
import torch
from torch import Tensor, pi, sin, tanh

table, steps = np.load(sys.argv[1]), int(sys.argv[2])
started = time.process_time()
torch.set_num_threads(1)
dde.config.set_random_seed(0)
kappa = dde.Variable(0.5)


def poisson(x: Tensor, u: Tensor) -> Tensor:
    source = 0.01 * (216 * sin(6 * x) - 324 * sin(6 * x) ** 3) + 0.7 * tanh(sin(6 * x) ** 3)
    return 0.01 * dde.grad.hessian(u, x) + kappa * tanh(u) - source


def reaction(x: Tensor, u: Tensor) -> Tensor:
    exact = sin(pi * x[:, :1]) * sin(pi * x[:, 1:])
    laplacian = dde.grad.hessian(u, x, i=0, j=0) + dde.grad.hessian(u, x, i=1, j=1)
    return 0.01 * laplacian + kappa * u**2 - (exact**2 - 0.02 * pi**2 * exact)


readings = dde.icbc.PointSetBC(table[:, :-1], table[:, -1:])
if table.shape[1] == 2:
    data = dde.data.PDE(dde.geometry.Interval(-0.8, 0.7), poisson, [readings], num_domain=500)
else:
    square = dde.geometry.Rectangle([-1, -1], [1, 1])
    edge = dde.icbc.DirichletBC(square, lambda x: 0, lambda x, on_boundary: on_boundary)
    data = dde.data.PDE(square, reaction, [readings, edge], num_domain=500, num_boundary=200)
model = dde.Model(data, dde.nn.FNN([table.shape[1] - 1, 20, 20, 20, 1], "tanh", "Glorot uniform"))
model.compile("adam", lr=1e-3, external_trainable_variables=[kappa])
model.train(iterations=steps, display_every=steps)
seconds = time.process_time() - started
print(json.dumps({"seconds": seconds, "kappa": kappa.item()}))
