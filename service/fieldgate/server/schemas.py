"""The shapes of the answers that have no class of their own."""

from typing import Annotated, Any, NotRequired

from fastapi import Path
from pydantic import Field
from typing_extensions import TypedDict  # pydantic cannot read Python 3.11's own

from fieldgate.decision import Decision
from fieldgate.epinn.manifest import EpinnManifest
from fieldgate.gate.manifest import GateManifest

ModelName = Annotated[str, Path(examples=["darcy"])]
ModelVersion = Annotated[str, Path(description="Only the version being served is known.")]
Description = Annotated[GateManifest | EpinnManifest, Field(discriminator="kind")]

METRICS = {"content": {"text/plain": {"schema": {"type": "string"}}}}
MEANINGS = {
    400: "Malformed input. The message says what is wrong and where.",
    401: "The server has keys, and none of them was sent.",
    404: "No such model or version.",
    408: "The request took too long to arrive.",
    413: "Past a limit on size.",
    415: "An unknown Content-Encoding.",
    429: "The queue is full. Retry-After says when to send it again.",
    503: "Inference has stopped on this server.",
}


class Error(TypedDict):
    error: str


class Models(TypedDict):
    models: list[Description]


class Count(TypedDict):
    model: str
    source: str
    decision: Decision
    count: int


class Stats(TypedDict):
    counts: list[Count]


class ServerMetadata(TypedDict):
    name: str
    version: str
    extensions: list[str]


class ModelNames(TypedDict):
    models: list[str]


class TensorMetadata(TypedDict):
    name: str
    datatype: str
    shape: list[int]


class ModelMetadata(TypedDict):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ModelReady(TypedDict):
    name: str
    ready: bool


class OutputTensor(TensorMetadata):
    data: NotRequired[list[str | float | bool | None]]
    parameters: NotRequired[dict[str, int]]


class InferenceResponse(TypedDict):
    model_name: str
    model_version: str
    id: str
    outputs: list[OutputTensor]


def errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Error, "description": MEANINGS[status]} for status in statuses}


def probe(name: str) -> dict[int | str, dict[str, Any]]:
    schema = {"type": "object", "properties": {name: {"type": "boolean"}}, "required": [name]}
    return {
        status: {"content": {"application/json": {"schema": schema, "example": {name: passed}}}}
        for status, passed in ((200, True), (503, False))
    }
