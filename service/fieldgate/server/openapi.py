"""FastAPI's description of the routes, with examples that work on the models being served."""

import copy
import math
from functools import cache
from typing import Any

import numpy as np
import orjson
from fastapi import FastAPI

from fieldgate.bundle import SHIPPED, bundle_folders, read_bundle
from fieldgate.epinn.manifest import EpinnManifest
from fieldgate.gate.manifest import GateManifest
from fieldgate.manifest import Manifest
from fieldgate.server.access import OPEN_PATHS
from fieldgate.server.page.samples import EXAMPLES

DARCY_EXAMPLES = {"clean": "accepted.json", "faulty": "physics-violation.json"}
EXAMPLE_SOURCE = "example"
EXAMPLE_DATE = "2027-01-01T00:00:00Z"


def describe(app: FastAPI, served: list[Manifest] | None) -> dict[str, Any]:
    """The examples are for the shipped models, unless those being served are given."""
    description = copy.deepcopy(app.openapi())
    _add_access(description)
    manifests = _shipped() if served is None else served
    for path, operations in description["paths"].items():
        if "{name}" in path and (manifest := _model_for(path, manifests)):
            values = {"name": manifest.name, "version": manifest.version, "source": EXAMPLE_SOURCE}
            for operation in operations.values():
                for parameter in operation["parameters"]:
                    if parameter["in"] == "path":
                        parameter["example"] = value = values[parameter["name"]]
                        parameter["schema"]["examples"] = [value]
                if "requestBody" in operation:
                    examples = {k: {"value": v} for k, v in _bodies(path, manifest).items()}
                    operation["requestBody"]["content"]["application/json"]["examples"] = examples
    return description


def _add_access(description: dict[str, Any]) -> None:
    components = description["components"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for unused in ("HTTPValidationError", "ValidationError"):
        del components["schemas"][unused]
    for path, operations in description["paths"].items():
        for operation in operations.values():
            operation["responses"].pop("422", None)  # FastAPI's own, which no call gives
            if path not in OPEN_PATHS:
                operation["security"] = [{"key": []}, {}]


@cache
def _shipped() -> list[Manifest]:
    return [read_bundle(folder).manifest for folder in bundle_folders(SHIPPED)]


def _model_for(path: str, manifests: list[Manifest]) -> Manifest | None:
    """The model with the shortest example, among those that have this call."""
    gates = [each for each in manifests if isinstance(each, GateManifest)]
    gates.sort(key=lambda gate: (not _is_darcy(gate), math.prod(gate.layout.shape)))
    epinns = [each for each in manifests if isinstance(each, EpinnManifest)]
    epinns.sort(key=lambda epinn: (len(epinn.outputs), len(epinn.coordinates)))
    fitting: list[Any] = [*gates, *epinns]
    if "/streams" in path:
        fitting = [gate for gate in gates if gate.time] or gates
    elif path.endswith("/classify"):
        fitting = gates
    elif path.endswith(("/predict", "/check")):
        fitting = epinns
    return next(iter(fitting), None)


def _is_darcy(manifest: Manifest) -> bool:
    return manifest.name == "darcy" and manifest in _shipped()


def _bodies(path: str, manifest: Manifest) -> dict[str, Any]:
    if path.endswith("/actions"):
        return {"accept": {"action": "accept", "note": "Recalibrated during the outage."}}
    if isinstance(manifest, EpinnManifest):
        axes = [axis.readings for axis in manifest.coordinates.values()]
        points = [
            [round(low + share * (high - low), 6) for low, high in axes] for share in (0.3, 2)
        ]
        values = np.zeros((len(points), len(manifest.measured))).squeeze().tolist()
        body = {"points": points} | ({"values": values} if path.endswith("/check") else {})
        return {"points": _tensors(body) if path.endswith("/infer") else body}
    assert isinstance(manifest, GateManifest)
    frames = _frames(manifest)
    if "/streams" in path:
        time = EXAMPLE_DATE if manifest.time and manifest.time.dated else 0
        timed = {title: {"time": time} | frame for title, frame in frames.items()}
        if not path.endswith("/streams"):
            return timed
        (frame, *_) = timed.values()
        return {"fleet": {"frames": [{"source": f"{EXAMPLE_SOURCE}-{n}"} | frame for n in (1, 2)]}}
    if path.endswith("/infer"):
        (frame, *_) = frames.values()
        return {
            "frame": _tensors({key: [each] for key, each in frame.get("readings", frame).items()})
        }
    return frames


def _frames(manifest: GateManifest) -> dict[str, dict[str, Any]]:
    if _is_darcy(manifest):
        return {k: orjson.loads((EXAMPLES / v).read_bytes()) for k, v in DARCY_EXAMPLES.items()}
    means = [float(f"{mean:.5g}") for mean in manifest.offset]
    if manifest.sensors:
        return {"means": {"readings": dict(zip(manifest.sensors.names, means, strict=True))}}
    shape = manifest.layout.shape
    return {"means": {"field": np.repeat(means, math.prod(shape[-2:])).reshape(shape).tolist()}}


def _tensors(arrays: dict[str, Any]) -> dict[str, Any]:
    return {
        "inputs": [
            {"name": name, "shape": list(np.shape(data)), "datatype": "FP64", "data": data}
            for name, data in arrays.items()
        ]
    }
