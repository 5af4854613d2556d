"""The shipped models, and others that differ from them in every way that the page must follow."""

import io
import shutil
from functools import partial

import numpy as np
import onnx.parser

import fieldgate
from fieldgate.bundle import SHIPPED, read_bundle, seal, write_bundle
from fieldgate.epinn.model import GRAPH, PLACES, REFERENCE
from fieldgate.gate import reference
from fieldgate.gate.grids.graphs import GATE
from tests.server.wire import npy

MARKUP = '<a href="/x"><b>a</b></a><img src=x> &lt; %{z}'
TIMES = np.geomspace(0.001, 1, 20)  # of the readings at each well
PLANE = """
<ir_version: 9, opset_import: ["" : 18]>
plane (double[n, 3] points) => (double[n] mean, double[n] noise, double[n] doubt, double[n] freedom)
<double[3] slopes = {1, 10, 100}, double[3] zeros = {0, 0, 0}, double one = {1}, double ten = {10}>
{
    mean = MatMul(points, slopes)
    doubt = MatMul(points, zeros)
    noise = Add(doubt, one)
    freedom = Add(doubt, ten)
}
"""
SYSTEM = """
<ir_version: 9, opset_import: ["" : 18]>
system (double[n, 1] x)
=> (double[n, 3] mean, double[n, 3] noise, double[n, 3] doubt, double[n, 3] df)
<double[1, 3] slopes = {1, 2, 3}, double[1, 3] zeros = {0, 0, 0}, double[3] noises = {1, 0, 0},
 double[3] doubts = {0.1, 0.2, 0.3}, double ten = {10}>
{
    mean = MatMul(x, slopes)
    nothing = MatMul(x, zeros)
    noise = Add(nothing, noises)
    doubt = Add(nothing, doubts)
    df = Add(nothing, ten)
}
"""


def write_variant(folder, original, name, files=None, **changes):
    bundle = read_bundle(SHIPPED / original)
    described = bundle.manifest.model_dump() | {"name": name, **changes}
    if "coordinates" in changes and "solutions" not in changes:
        del described["solutions"]
    manifest = type(bundle.manifest).model_validate(described)
    write_bundle(seal(manifest, files or bundle.files), folder / name)


def without_classifier():
    files = read_bundle(SHIPPED / "darcy").files
    model = onnx.load_from_string(files[GATE])
    del model.graph.output[-1]
    return {**files, GATE: model.SerializeToString()}


def with_noisy_reference():
    """The shipped gate's files, but with reference fields that it rejects."""
    gate = fieldgate.load("darcy")
    fields = np.load(io.BytesIO(gate.bundle.files[reference.REFERENCE]))["fields"]
    fields += np.random.default_rng(0).normal(0, 0.001, fields.shape).astype(fields.dtype)
    assert not gate.judge(fields[:, 0]).accepted.any()
    noisy = reference.make_reference(fields, gate.reference_results)
    return {**gate.bundle.files, reference.REFERENCE: noisy}


def write_bundles(folder):
    shutil.copytree(SHIPPED, folder, dirs_exist_ok=True)
    vary = partial(write_variant, folder)
    darcy = read_bundle(SHIPPED / "darcy").manifest.model_dump()
    vary(
        "darcy",
        "pascals",
        without_classifier(),
        units={"pressure": "Pa"},  # as from NetCDF
        axes=[
            {"name": "x", "first": 0, "last": 6.2, "unit": "m"},
            {"name": "y", "first": 10, "last": 13.1, "unit": "m"},
        ],
        offset=[darcy["offset"][0] + 101325],
        range=None,
        time=None,
        labels=[],
        thresholds=darcy["thresholds"] | {"entropy": None},
    )
    vary(
        "darcy",
        "marked-up",
        with_noisy_reference(),
        label_name=MARKUP,
        axes=[],
        unit=MARKUP,
        equation=MARKUP,
        labels=[MARKUP + label for label in darcy["labels"]],
        grid=darcy["grid"] | {"components": [MARKUP]},
    )

    timing = read_bundle(SHIPPED / "loop").manifest.time.model_dump()
    vary("loop", "oslo", time=timing | {"zone": "Europe/Oslo"})

    graph = {
        GRAPH: onnx.parser.parse_model(PLANE).SerializeToString(),
        REFERENCE: npy([[1.0, 1, 1, 111, 1, 0, 10]]),
    }
    vary(
        "poisson-1d",
        "wells",
        graph | {PLACES: npy([[r, t, 1, r + 10 * t + 100.5] for r in (30, 90) for t in TIMES])},
        coordinates={
            "r": {"range": (0.2, 700), "scale": "log", "readings": (30, 90), "unit": "m"},
            "t": {"range": (0.001, 1), "scale": "log", "readings": (0.001, 1)},
            "z": {"range": (0, 7), "scale": "linear", "readings": (1, 1)},
        },
    )
    vary(
        "poisson-1d",
        "plane",
        graph,
        coordinates={
            "t": {"range": (0.01, 100), "scale": "log", "readings": (0.1, 100)},
            MARKUP: {"range": (0, 1), "scale": "linear", "readings": (0, 1)},
            "z": {"range": (0, 2), "scale": "linear", "readings": (0, 1.5)},
        },
        unit=MARKUP,
        parameters={MARKUP: {"mean": 101325.25, "std": 0.5, "lower": 101324.2, "upper": 101326.3}},
        warnings=[MARKUP],
    )
    rate = {"mean": 2, "std": 1, "lower": 0, "upper": 4}
    vary(
        "poisson-1d",
        "runs",
        graph | {PLACES: npy([[1, t, run, 100 * run + t] for run in (0, 1) for t in TIMES])},
        coordinates={
            "z": {"range": (0, 7), "scale": "linear", "readings": (1, 1)},
            "t": {"range": (0, 1), "scale": "linear", "readings": (0.001, 1)},
        },
        groups={"cold": {"k": rate}, "warm": {"k": rate | {"mean": 3, "unbounded": ["above"]}}},
    )
    fit = read_bundle(SHIPPED / "poisson-1d").manifest.fit.model_dump()
    vary(
        "poisson-1d",
        "system",
        {
            GRAPH: onnx.parser.parse_model(SYSTEM).SerializeToString(),
            REFERENCE: npy([[1.0, 1, 2, 3, 1, 0, 0, 0.1, 0.2, 0.3, 10, 10, 10]]),
            PLACES: npy([[0.0], [0.1], [0.6]]),  # as an older bundle has them
        },
        coordinates={"x": {"range": (0, 1), "scale": "linear", "readings": (0, 0.6)}},
        solutions={
            "u": {"column": "u", "fit": fit},
            "v": {"unit": "m", "tolerance": 1},
            "k": {"varies": ["x"], "tolerance": 0.1},
        },
        derived={"twice": {"mean": 1.4, "std": 0.1, "lower": 1.2, "upper": 1.6}},
    )
