"""Exported graphs against torch itself. `export_graph` raises where the two differ."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sympy
import torch
from torch import nn

from fieldgate.errors import ProblemError
from fieldgate.runtime import Graph, onnxruntime
from fieldgate_training.equations.in_torch import evaluate
from fieldgate_training.export import export_graph
from tests.gate.problems import share, trained


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return (self.function(*inputs),)


def exported(function, **inputs):
    return export_graph(Calling(function), inputs, ["result"], 1e-5)


def test_several_inputs_share_a_batch_of_any_size_and_tiny_constants_are_kept():
    def function(x, state):
        return (x + 1e-9).view(x.shape[0], -1).amax(1, keepdim=True) * state

    content = exported(function, x=1e-9 * torch.randn(3, 2, 4), state=torch.randn(3, 5))
    assert b".py" not in content
    for rows in (1, 7):
        x, state = 1e-9 * torch.randn(rows, 2, 4), torch.randn(rows, 5)
        feed = {"x": x.numpy(), "state": state.numpy()}
        (result,) = onnxruntime.InferenceSession(content).run(None, feed)
        assert result == pytest.approx(function(x, state).numpy(), rel=1e-5, abs=0)


def test_lone_rows_from_many_threads_keep_their_own_results():
    layers = nn.Sequential(nn.Conv2d(2, 3, 3, 2, 1), nn.SiLU(), nn.Flatten(), nn.Linear(18, 4))
    graph = Graph(exported(layers, x=torch.randn(5, 2, 4, 6)))
    rows = torch.randn(400, 1, 2, 4, 6).numpy()
    with ThreadPoolExecutor(8) as pool:
        alone = [outputs[0] for outputs in pool.map(graph, rows)]
    assert np.concatenate(alone) == pytest.approx(graph(rows[:, 0])[0], abs=1e-6)
    with pytest.raises(Exception, match="Unexpected input data type"):
        graph(rows[0].astype(float))


def test_a_graph_that_differs_from_torch_is_refused():
    with pytest.raises(ProblemError, match="differs"):
        exported(lambda x: x + torch.rand_like(x), x=torch.randn(5, 3))


def test_an_exported_angle_is_right_on_each_axis_and_keeps_a_gap():
    y, x = sympy.symbols("y x")

    def angle(points):
        return evaluate(sympy.atan2(y, x), {y: points[:, 0], x: points[:, 1]}.get)

    steps = [-2, -1, 0, 1, 2, np.nan]
    points = np.float32([(a, b) for a in steps for b in steps])
    (angles,) = Graph(exported(angle, points=torch.randn(5, 2)))(points)
    assert angles == pytest.approx(np.arctan2(*points.T), abs=1e-6, nan_ok=True)


def test_a_calm_wind_is_no_violation(tmp_path):
    """The wind drops to nothing in a wake, where a vane's direction is atan2(0, 0)."""
    rng = np.random.default_rng(0)
    shelter = np.clip(np.linspace(-0.5, 1, 12), 0, None) * np.ones((8, 1))
    u, v = shelter * (rng.uniform(1, 3, (2, 900, 1, 1)) + rng.normal(0, 0.02, (2, 900, 8, 12)))
    direction = np.arctan2(v, u) + rng.normal(0, 0.002, u.shape)
    text = """field = ["u", "v", "direction"]
[physics]
solution = ["u", "v", "direction"]
equation = "direction = atan2(v, u)"
coordinates = { y = { range = [0, 1] }, x = { range = [0, 1] } }
"""
    gate = trained(tmp_path, text, u=u[:700], v=v[:700], direction=direction[:700])
    fresh = np.stack([u, v, direction], 1)[700:]
    assert share(gate.classify(fresh), "accepted") >= 0.95
    fresh[:, 2, 4, 2] += 0.3
    assert share(gate.classify(fresh), "physics violation") == 1
