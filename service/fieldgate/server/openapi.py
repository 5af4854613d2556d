"""The OpenAPI description. The inference calls are declared here and answered in v1 and v2.

Its examples are made for the models being served, so that each call in /docs works as it stands.
"""

import copy
import math
from functools import cache
from importlib import metadata
from typing import Annotated, Any

import numpy as np
import orjson
from fastapi import APIRouter, FastAPI, Header, Query
from fastapi.openapi.utils import get_openapi

from fieldgate.bundle import SHIPPED, bundle_folders, read_bundle
from fieldgate.epinn.manifest import EpinnManifest
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.verdict import Verdict
from fieldgate.manifest import Manifest
from fieldgate.server import requests, schemas
from fieldgate.server.access import OPEN_PATHS
from fieldgate.server.page.samples import EXAMPLES
from fieldgate.server.schemas import ModelVersion, SourceName, errors
from fieldgate.server.v2.tensors import InferenceRequest

ABOUT = """A safety gate for sensor pipelines. Each frame or reading is `accepted`, a
`physics violation` or `model uncertainty`. A rejection is a 200; a malformed request is a 4xx.
Bodies may be compressed with gzip."""
BINARY = {"schema": {"type": "string", "format": "binary"}}
OTHER_BODIES = {"application/x-npy": BINARY, "text/csv": {"schema": {"type": "string"}}}
DARCY_EXAMPLES = {"clean": "accepted.json", "faulty": "physics-violation.json"}
EXAMPLE_SOURCE = "example"
EXAMPLE_DATE = "2027-01-01T00:00:00Z"

FrameQuery = Annotated[requests.FrameQuery, Query()]
PointQuery = Annotated[requests.PointQuery, Query()]
JsonLength = Annotated[
    int, Header(ge=0, description="With binary tensors: the length of the JSON before them.")
]
V2: dict[str, Any] = {
    "response_model": schemas.InferenceResponse,
    "responses": {200: {"content": {"application/octet-stream": BINARY}}},
    "openapi_extra": {"requestBody": {"content": {"application/octet-stream": BINARY}}},
}

declared = APIRouter(
    tags=["Inference"], responses=errors(400, 401, 403, 404, 408, 413, 415, 429, 503)
)


@declared.post(
    "/v1/models/{name}/classify",
    response_model=Verdict | schemas.Verdicts,
    openapi_extra={"requestBody": {"content": OTHER_BODIES}},
)
def classify(name: str, body: requests.Frames, query: FrameQuery) -> None:
    """A gate's verdict on one frame alone, or on each of several: JSON, .npy or a CSV grid."""


@declared.post("/v1/models/{name}/streams/{source}", response_model=Verdict | schemas.Verdicts)
def stream(
    name: str,
    source: SourceName,
    body: requests.TimedFrame | requests.TimedFrames,
    query: Annotated[requests.StreamQuery, Query()],
) -> None:
    """A gate's verdict on a source's next frames, each judged with those before it."""


@declared.post("/v1/models/{name}/predict", response_model=schemas.Prediction | schemas.Predictions)
def predict(name: str, body: requests.Points, query: PointQuery) -> None:
    """An E-PINN's solution at each point, with its standard deviations and its 95% band."""


@declared.post("/v1/models/{name}/check", response_model=schemas.Checked)
def check(name: str, body: requests.PointReadings, query: PointQuery) -> None:
    """An E-PINN's decision on the readings at each point."""


@declared.post("/v2/models/{name}/infer", **V2)
def infer(
    name: str,
    body: InferenceRequest,
    query: FrameQuery,
    inference_header_content_length: JsonLength = 0,
) -> None:
    """The Open Inference Protocol. The model's metadata names its tensors."""


@declared.post("/v2/models/{name}/versions/{version}/infer", **V2)
def infer_with_version(
    name: str,
    version: ModelVersion,
    body: InferenceRequest,
    query: FrameQuery,
    inference_header_content_length: JsonLength = 0,
) -> None:
    """The same, but refused unless this version is the one being served."""


def describe(app: FastAPI, served: list[Manifest] | None) -> dict[str, Any]:
    """The examples are for the shipped models, unless those being served are given."""
    description = copy.deepcopy(app.openapi_schema or _describe_calls(app))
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


def _describe_calls(app: FastAPI) -> dict[str, Any]:
    app.openapi_schema = description = get_openapi(
        title="fieldgate",
        version=metadata.version("fieldgate"),
        description=ABOUT,
        routes=[*declared.routes, *app.routes],
    )
    components = description["components"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for unused in ("HTTPValidationError", "ValidationError"):
        del components["schemas"][unused]
    for path, operations in description["paths"].items():
        for operation in operations.values():
            operation["responses"].pop("422", None)  # FastAPI's own, which no call gives
            if path not in OPEN_PATHS:
                operation["security"] = [{"key": []}, {}]
    return description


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
        return {title: {"time": time} | frame for title, frame in frames.items()}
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
