"""The shapes of the answers that have no class of their own."""

from typing import Annotated, Any, NotRequired

from fastapi import Path
from pydantic import Field
from typing_extensions import TypedDict  # pydantic cannot read Python 3.11's own

from fieldgate.decision import Decision, Fault
from fieldgate.engine.limits import MAX_TAG_LENGTH
from fieldgate.engine.streams.listing import Health
from fieldgate.epinn.answers import LiveVerdict, Reading, Readings
from fieldgate.epinn.manifest import EpinnManifest
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.verdict import Verdict
from fieldgate.observe.audit import Act
from fieldgate.streams.status import SensorStatus

ModelVersion = Annotated[str, Path(description="Only the version being served is known.")]
SourceName = Annotated[str, Path(description=f"Any text of up to {MAX_TAG_LENGTH} characters.")]
Description = Annotated[GateManifest | EpinnManifest, Field(discriminator="kind")]
Step = Verdict | LiveVerdict  # of a gate's stream, or an E-PINN's

BINARY = {"schema": {"type": "string", "format": "binary"}}
METRICS = {"content": {"text/plain": {"schema": {"type": "string"}}}}
MEANINGS = {
    400: "Malformed input. The message says what is wrong and where.",
    401: "The server has keys, and none of them was sent.",
    403: "The server has no keys, and the call came from another site's page or to its name.",
    404: "No such model, version or source.",
    408: "The request took too long to arrive.",
    413: "Past a limit on size.",
    415: "An unknown Content-Encoding.",
    429: "The queue or the store of streams is full. Retry-After says when to send it again.",
    503: "Inference has stopped on this server, or the store of streams cannot be used.",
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


class ErrorCount(TypedDict):
    model: str
    source: str
    status: int
    count: int


class Stats(TypedDict):
    started: float  # when the counts began, in seconds since 1970
    counts: list[Count]
    errors: list[ErrorCount]


class Verdicts(TypedDict):
    results: list[Verdict]


class Steps(TypedDict):
    results: list[Step]


class FleetVerdicts(TypedDict):
    results: list[Step | Error]  # an error for a source that the store cannot hold


class Checked(TypedDict):
    results: list[Reading | Readings]


class Prediction(TypedDict):
    mean: list[float]
    sigma_p: list[float]
    aleatoric: list[float]
    epistemic: list[float]
    lower: list[float]
    upper: list[float]
    extrapolated: list[bool]


class Predictions(TypedDict):
    solutions: dict[str, Prediction]


class LastingFault(TypedDict):
    sensor: str | None  # None for a fault of all sensors together
    fault: Fault
    since: str | float | None


class Stream(TypedDict):
    source: str
    state: Health
    time: str | float | None  # of the last frame that was in order, as are the next three
    history: int | None
    decision: Decision | None
    version: str | None
    frames: int
    seen: str | None  # when its last frame came, by the server's clock
    silent: bool
    faults: list[LastingFault]
    muted: list[str]


class StreamDetails(Stream):
    sensors: list[SensorStatus]
    actions: list[Act]  # the newest first


class Streams(TypedDict):
    streams: list[Stream]
    count: int
    states: dict[Health, int]
    next: str | None  # to pass as `after`, if there are more


class Forgotten(TypedDict):
    source: str
    forgotten: bool  # false if nothing was known of it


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
    data: NotRequired[list[str | float | bool]]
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
