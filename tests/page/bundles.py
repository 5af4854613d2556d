"""The shipped models, and others that differ from them in every way that the page must follow."""

import io
import shutil

import numpy as np
import onnx.parser

from fieldgate.bundle import SHIPPED, read_bundle, seal, write_bundle
from fieldgate.epinn.model import GRAPH, REFERENCE

MARKUP = '<a href="/x"><b>a</b></a><img src=x> &lt; %{z}'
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


def write_bundles(folder):
    shutil.copytree(SHIPPED, folder, dirs_exist_ok=True)

    def vary(original, name, files=None, **changes):
        bundle = read_bundle(SHIPPED / original)
        described = bundle.manifest.model_dump() | {"name": name, **changes}
        manifest = type(bundle.manifest).model_validate(described)
        write_bundle(seal(manifest, files or bundle.files), folder / name)

    darcy = read_bundle(SHIPPED / "darcy").manifest.model_dump()
    vary(
        "darcy",
        "pascals",
        unit="Pa",
        offset=[darcy["offset"][0] + 101325],
        range=None,
        labels=[],
        thresholds=darcy["thresholds"] | {"entropy": None},
    )
    vary(
        "darcy",
        "marked-up",
        unit=MARKUP,
        equation=MARKUP,
        labels=[MARKUP + label for label in darcy["labels"]],
        grid=darcy["grid"] | {"components": [MARKUP]},
    )

    reference = io.BytesIO()
    np.save(reference, [[1.0, 1, 1, 111, 1, 0, 10]])
    vary(
        "poisson-1d",
        "plane",
        {
            GRAPH: onnx.parser.parse_model(PLANE).SerializeToString(),
            REFERENCE: reference.getvalue(),
        },
        coordinates={
            "t": {"range": (0.01, 100), "scale": "log", "readings": (0.1, 100)},
            MARKUP: {"range": (0, 1), "scale": "linear", "readings": (0, 1)},
            "z": {"range": (0, 2), "scale": "linear", "readings": (0, 1.5)},
        },
        unit=MARKUP,
        parameters={MARKUP: {"mean": 101325.25, "std": 0.5, "lower": 101324.2, "upper": 101326.3}},
        warnings=[MARKUP],
    )
