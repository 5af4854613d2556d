"""/docs, and FastAPI's description of the routes, with examples for the models being served."""

import copy
import math
from functools import cache
from typing import Any

import numpy as np
from fastapi import FastAPI, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from fieldgate.engine.models import Models
from fieldgate.epinn.model import Epinn
from fieldgate.gate.model import Gate
from fieldgate.loading import Model
from fieldgate.server.access import OPEN_PATHS, Access
from fieldgate.server.call import ThisCall
from fieldgate.server.page.routes import STATIC
from fieldgate.server.page.samples import example_frames

EXAMPLE_SOURCE = "example"
EXAMPLE_DATE = "2027-01-01T00:00:00Z"
LOCKED = "\n\n**Press Authorize and give a key. Each call then has an example for your models.**"
UNSERVED = "\n\n**This server has no model that takes this call.**"


def add_docs(app: FastAPI, models: Models, access: Access) -> None:
    @app.get("/openapi.json", include_in_schema=False)
    def describe(call: ThisCall) -> Response:
        description = copy.deepcopy(app.openapi())
        _add_access(description)
        if access.refusal(call.headers):  # it needs no key, and then says nothing of the models
            description["info"]["description"] += LOCKED
        else:
            _add_examples(description, list(models.served.values()))
        return JSONResponse(description)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> FileResponse:
        return FileResponse(STATIC / "docs.html")

    app.mount("/docs", StaticFiles(packages=[("fastapi_swagger", "resources")]))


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


def _add_examples(description: dict[str, Any], models: list[Model]) -> None:
    frames_of = cache(example_frames)
    for path, operations in description["paths"].items():
        model = _model_for(path, models)
        for operation in operations.values() if "{name}" in path else ():
            if model is None:
                operation["description"] = operation.get("description", "") + UNSERVED
                continue
            manifest = model.manifest
            values = {"name": manifest.name, "version": manifest.version, "source": EXAMPLE_SOURCE}
            for parameter in operation["parameters"]:
                if parameter["in"] == "path":
                    parameter["example"] = values[parameter["name"]]
                    parameter["schema"]["examples"] = [parameter["example"]]
            if "requestBody" in operation:
                takes_frames = isinstance(model, Gate) or "/streams" in path
                frames = frames_of(model) if takes_frames else {}
                _add_bodies(operation["requestBody"]["content"], path, model, frames)


def _model_for(path: str, models: list[Model]) -> Model | None:
    """The model with the shortest example, among those that have this call."""
    gates = [each for each in models if isinstance(each, Gate)]
    gates.sort(key=lambda gate: math.prod(gate.manifest.layout.shape))
    epinns = [each for each in models if isinstance(each, Epinn)]
    epinns.sort(key=lambda epinn: (len(epinn.manifest.outputs), len(epinn.manifest.coordinates)))
    fitting: list[Model] = [*gates, *epinns]
    if "/streams" in path:
        fitting = [gate for gate in gates if gate.manifest.time]
        fitting += [epinn for epinn in epinns if epinn.manifest.live]
    elif path.endswith("/classify"):  # a plain grid can also be sent as CSV
        fitting = [*sorted(gates, key=lambda gate: len(gate.manifest.layout.shape) != 2)]
    elif path.endswith(("/predict", "/check")):
        fitting = [*epinns]
    return next(iter(fitting), None)


def _add_bodies(content: dict[str, Any], path: str, model: Model, frames: dict[str, Any]) -> None:
    rows: Any = next(iter(frames.values()), np.empty(0))
    if "text/csv" in content and rows.ndim == 2:
        content["text/csv"]["example"] = "\n".join(",".join(map(str, row)) for row in rows.tolist())
    else:
        content.pop("text/csv", None)
    if isinstance(model, Epinn) and not frames:
        bodies = _point_bodies(path, model)
    else:
        bodies = _frame_bodies(path, model, frames)
    content["application/json"]["examples"] = {k: {"value": v} for k, v in bodies.items()}


def _point_bodies(path: str, epinn: Epinn) -> dict[str, Any]:
    manifest = epinn.manifest
    ends = np.array([axis.readings for axis in manifest.coordinates.values()])
    points = [np.quantile(ends, share, axis=1).tolist() for share in (0.3, 0.6)]
    body: dict[str, Any] = {"points": points}
    if path.endswith("/check"):
        predicted = epinn.predict_each(points)
        means = [predicted[name].mean for name in manifest.measured]
        body["values"] = np.transpose(means).squeeze().tolist()
    return {"points": _tensors(body) if path.endswith("/infer") else body}


def _frame_bodies(path: str, model: Model, frames: dict[str, Any]) -> dict[str, Any]:
    sensors = model.manifest.sensors
    bodies = {
        title: {"readings": dict(zip(sensors.names, frame.tolist(), strict=True))}
        if sensors
        else {"field": frame.tolist()}
        for title, frame in frames.items()
    }
    (clean, *_) = bodies.values()
    if path.endswith("/classify"):
        return bodies
    if path.endswith("/infer"):
        return {"frame": _tensors({k: [each] for k, each in clean.get("readings", clean).items()})}
    if path.endswith("/actions"):
        return {"accept": {"action": "accept", "note": "The readings were checked on site."}}
    timed = {"time": EXAMPLE_DATE if model.timing.dated else model.timing.start or 0} | clean
    if path.endswith("/streams"):
        return {"fleet": {"frames": [{"source": f"{EXAMPLE_SOURCE}-{n}"} | timed for n in (1, 2)]}}
    return {"frame": timed}


def _tensors(arrays: dict[str, Any]) -> dict[str, Any]:
    return {
        "inputs": [
            {"name": name, "shape": list(np.shape(data)), "datatype": "FP64", "data": data}
            for name, data in arrays.items()
        ]
    }
