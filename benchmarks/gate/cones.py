"""The data of UA-PBR's own notebook: noisy cones, which satisfy no equation."""

from pathlib import Path

import numpy as np

from fieldgate_training.gate.data.faults import Faults, Fields

PROBLEM = """\
kind = "gate"
name = "cones"

[data]
path = "fields.npz"
field = "pressure"
label = "rock"
variables = { a = "permeability" }

[physics]
solution = "u"
equation = "-div(a*grad(u)) = 1"
coordinates = { y = { range = [0, 1] }, x = { range = [0, 1] } }
layout = "nodes"
symmetries = ["flip-x", "flip-y", "transpose"]
"""


class ConeFaults(Faults):
    """As the notebook has them."""

    def salt_and_pepper(self, fields: Fields, share: float) -> Fields:
        return np.where(self.rng.random(fields.shape) < share, 2 * np.sign(fields), fields)

    def blocks(self, severity: float) -> int:
        return int(5 * severity)


def write_data(path: Path, count: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    a = rng.lognormal(0, rng.choice([0.8, 0.4], (count, 1, 1)), (count, 32, 32))
    a -= a.min((1, 2), keepdims=True)
    a = 0.1 + 1.5 * a / a.max((1, 2), keepdims=True)
    k = a.mean((1, 2), keepdims=True)
    distance = np.hypot(*np.meshgrid(*2 * [np.linspace(-0.5, 0.5, 32)]))
    u = 1 - 1.2 * distance / (0.5 + 0.5 * k) + rng.normal(0, 0.03, a.shape)
    np.savez(
        path,
        pressure=np.float32((u - u.mean()) / u.std()),
        permeability=np.float32(a),
        rock=np.where(k.ravel() > np.median(k), "high", "low"),
    )
