"""fieldgate's own calls for frames and points that are judged alone."""

from typing import Annotated, Any

import numpy as np
import orjson
from fastapi import Body, Query, Response

from fieldgate.engine import limits
from fieldgate.engine.engine import Columns
from fieldgate.engine.models import as_epinn, as_gate
from fieldgate.epinn.model import Epinn
from fieldgate.errors import InputError
from fieldgate.gate.model import Gate
from fieldgate.gate.verdict import Verdict
from fieldgate.readers.npy import parse_npy
from fieldgate.readers.numbers import as_numbers
from fieldgate.server import requests, schemas
from fieldgate.server.bodies import json_items, results, with_commas
from fieldgate.server.call import Call, ThisCall
from fieldgate.server.frames import Array, read_array, read_frames
from fieldgate.server.model_route import answer, described_as, model_router

NPY_MAGIC = b"\x93NUMPY"
OTHER_BODIES = {"application/x-npy": schemas.BINARY, "text/csv": {"schema": {"type": "string"}}}

router = model_router()


@router.post(
    "/v1/models/{name}/classify",
    response_model=Verdict | schemas.Verdicts,
    openapi_extra={"requestBody": {"content": OTHER_BODIES}},
)
async def classify(
    call: ThisCall,
    query: Annotated[requests.FrameQuery, Query()],
    body: Annotated[bytes, described_as(requests.Frames), Body()],
    name: str,
) -> Response:
    """A gate's verdict on one frame alone, or on each of several: JSON, .npy or a CSV grid."""
    gate = as_gate(call.engine.models.find(name))
    frames, is_single = await _frames(call, body, gate)
    parts = await call.engine.classify(
        gate, frames, call.context, query.explain, query.repair, json_items
    )
    return answer(parts if is_single else results(parts))


@router.post("/v1/models/{name}/predict", response_model=schemas.Prediction | schemas.Predictions)
async def predict(
    call: ThisCall,
    query: Annotated[requests.PointQuery, Query()],
    body: Annotated[bytes, described_as(requests.Points), Body()],
    name: str,
) -> Response:
    """An E-PINN's solution at each point, with its standard deviations and its 95% band."""
    epinn = as_epinn(call.engine.models.find(name))
    points = await call.parser.json(call.context, body, _read_points, epinn)
    parts = await call.engine.predict(epinn, points, call.context, _encode_columns)
    solutions: dict[str, list[list[bytes]]] = {}
    for solution, key in parts[0]:
        column = with_commas(part[solution, key] for part in parts)
        solutions.setdefault(solution, []).append([b'"%b":[' % key.encode(), *column, b"]"])
    if not epinn.manifest.several:
        return answer(_object(*solutions.values()))
    members = [[orjson.dumps(key), b":", *_object(each)] for key, each in solutions.items()]
    return answer([b'{"solutions":', *_object(members), b"}"])


@router.post("/v1/models/{name}/check", response_model=schemas.Checked)
async def check(
    call: ThisCall,
    query: Annotated[requests.PointQuery, Query()],
    body: Annotated[bytes, described_as(requests.PointReadings), Body()],
    name: str,
) -> Response:
    """An E-PINN's decision on the readings at each point."""
    epinn = as_epinn(call.engine.models.find(name))
    readings = await call.parser.json(call.context, body, _read_point_readings, epinn)
    return answer(results(await call.engine.check(epinn, *readings, call.context, json_items)))


async def _frames(call: Call, body: bytes, gate: Gate) -> tuple[Array, bool]:
    media_type = call.headers.get(b"content-type", b"").lower()
    if body.startswith(NPY_MAGIC) or media_type.startswith(b"application/x-npy"):
        return read_array(parse_npy(body, limits.check_readings), gate)
    if not media_type.startswith(b"text/csv"):
        return await call.parser.json(call.context, body, read_frames, gate)
    shape = gate.manifest.layout.shape
    if len(shape) != 2:
        raise InputError(f"a CSV grid cannot hold a frame of shape {shape}; use JSON or .npy")
    return read_array(await call.parser.grid(call.context, body, (shape[0], shape[1])), gate)


def _read_points(document: Any, epinn: Epinn) -> Array:
    return epinn.points(as_numbers(requests.Points.read(document).points, "points"))


def _read_point_readings(document: Any, epinn: Epinn) -> tuple[Array, Any, float | None]:
    request = requests.PointReadings.read(document)
    values: Any = request.values
    if isinstance(values, dict):
        values = {name[:60]: as_numbers(each, "values") for name, each in values.items()}
    else:
        values = as_numbers(values, "values")
    return epinn.points(as_numbers(request.points, "points")), values, request.false_alarm


def _encode_columns(columns: Columns) -> dict[tuple[str, str], bytes]:
    return {name: json_items(np.ascontiguousarray(each)) for name, each in columns.by_name.items()}


def _object(members: list[list[bytes]]) -> list[bytes]:
    return [b"{", *[piece for member in members for piece in (b",", *member)][1:], b"}"]
