"""The OpenAPI description. The inference calls are declared here and answered in v1 and v2."""

from dataclasses import fields
from importlib import metadata
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Body, FastAPI, Header, Path, Query
from fastapi.openapi.utils import get_openapi
from pydantic import Field, create_model

from fieldgate.engine import limits
from fieldgate.epinn.answers import Prediction, Reading
from fieldgate.gate.verdict import Verdict
from fieldgate.manifest import Strict
from fieldgate.server.access import OPEN_PATHS
from fieldgate.server.page.samples import EXAMPLES
from fieldgate.server.schemas import InferenceResponse, ModelName, ModelVersion, errors
from fieldgate.server.tensors import InferenceRequest

ABOUT = """A safety gate for sensor pipelines. Each field or reading is `accepted`, a
`physics violation` or `model uncertainty`. A rejection is a 200; a malformed request is a 4xx.
Bodies may be compressed with gzip."""

Grid = list[list[float | None]]
OneField = Annotated[
    Grid | list[Grid],
    Field(description="Rows of readings, or one such grid a component. null is a missing sensor."),
]
EpinnName = Annotated[str, Path(examples=["poisson-1d"])]
Source = Annotated[
    str, Query(max_length=limits.MAX_TAG_LENGTH, description="Tags the metrics and the audit.")
]
JsonLength = Annotated[
    int, Header(ge=0, description="With binary tensors: the length of the JSON before them.")
]


class Single(Strict):
    field: OneField


class Several(Strict):
    fields: list[OneField] = Field(min_length=1, max_length=limits.MAX_FIELDS)


class Verdicts(Strict):
    results: list[Verdict]


class Points(Strict):
    points: list[list[float]] | list[float] = Field(
        description="A row a point, in the order of the model's coordinates."
    )


class Readings(Points):
    values: list[float | None] | list[list[float | None]] = Field(description="One a point.")
    false_alarm: float | None = Field(None, gt=0, lt=1, description="Default: the model's.")


class Checked(Strict):
    results: list[Reading]


_columns: dict[str, Any] = {
    column.name: list[bool] if column.name == "extrapolated" else list[float]
    for column in fields(Prediction)
}
Predicted = create_model("Prediction", **_columns)

FIELD = orjson.loads((EXAMPLES / "accepted.json").read_bytes())["field"]
FAULTY = orjson.loads((EXAMPLES / "physics-violation.json").read_bytes())["field"]
POINTS = [[0.1], [0.4], [3.0]]
FIELD_TENSOR = {"name": "field", "shape": [1, 32, 32], "datatype": "FP32", "data": [FIELD]}
BINARY = {"schema": {"type": "string", "format": "binary"}}
OTHER_BODIES = {"application/x-npy": BINARY, "text/csv": {"schema": {"type": "string"}}}


def _examples(**bodies: Any) -> Any:
    examples: Any = {name: {"value": body} for name, body in bodies.items()}
    return Body(openapi_examples=examples)


declared = APIRouter(tags=["Inference"], responses=errors(400, 401, 404, 408, 413, 415, 429, 503))


@declared.post(
    "/v1/models/{name}/classify",
    response_model=Verdict | Verdicts,
    openapi_extra={"requestBody": {"content": OTHER_BODIES}},
)
def classify(
    name: ModelName,
    body: Annotated[Single | Several, _examples(clean={"field": FIELD}, faulty={"field": FAULTY})],
    explain: Annotated[bool, Query(description="Add suspects and the reconstruction.")] = False,
    source: Source = "",
) -> None:
    """A gate's verdict on one field, or on each of several: JSON, a .npy array or a CSV grid."""


@declared.post("/v1/models/{name}/predict", response_model=Predicted)
def predict(
    name: EpinnName,
    body: Annotated[Points, _examples(points={"points": POINTS})],
    source: Source = "",
) -> None:
    """An E-PINN's field at each point, with its standard deviations and its 95% band."""


@declared.post("/v1/models/{name}/check", response_model=Checked)
def check(
    name: EpinnName,
    body: Annotated[Readings, _examples(readings={"points": POINTS, "values": [0.0, 9.0, 0.0]})],
    source: Source = "",
) -> None:
    """An E-PINN's decision on a reading at each point."""


Tensors = Annotated[InferenceRequest, _examples(field={"inputs": [FIELD_TENSOR]})]
V2: dict[str, Any] = {
    "response_model": InferenceResponse,
    "responses": {200: {"content": {"application/octet-stream": BINARY}}},
    "openapi_extra": {"requestBody": {"content": {"application/octet-stream": BINARY}}},
}


@declared.post("/v2/models/{name}/infer", **V2)
def infer(
    name: ModelName,
    body: Tensors,
    inference_header_content_length: JsonLength = 0,
    source: Source = "",
) -> None:
    """The Open Inference Protocol. A gate takes `field`; an E-PINN `points`, and maybe `values`."""


@declared.post("/v2/models/{name}/versions/{version}/infer", **V2)
def infer_with_version(
    name: ModelName,
    version: ModelVersion,
    body: Tensors,
    inference_header_content_length: JsonLength = 0,
    source: Source = "",
) -> None:
    """The same, but refused unless this version is the one being served."""


def describe(app: FastAPI) -> dict[str, Any]:
    description = get_openapi(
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
