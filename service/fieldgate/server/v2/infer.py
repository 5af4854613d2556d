"""The Open Inference Protocol's inference call."""

import asyncio
import re
import zlib
from functools import lru_cache
from typing import Annotated, Any

import orjson
from fastapi import Body, Query, Response

from fieldgate.errors import InputError
from fieldgate.gate.model import Gate
from fieldgate.loading import Model
from fieldgate.readers.jsons import parse_json
from fieldgate.server import requests, schemas
from fieldgate.server.call import Call, ThisCall
from fieldgate.server.model_route import answer, described_as, model_router
from fieldgate.server.v2 import signatures
from fieldgate.server.v2.outputs import select
from fieldgate.server.v2.tensors import Header, InferenceRequest, read_header, read_inputs

BINARY = "application/octet-stream"
JSON_LENGTH = "inference-header-content-length"
WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
SHORT_JSON_BYTES = 4096
COMPRESSED_AT_ONCE_BYTES = 4096
DESCRIPTION: dict[str, Any] = {
    "response_model": schemas.InferenceResponse,
    "responses": {200: {"content": {BINARY: schemas.BINARY}}},
    "openapi_extra": {
        "requestBody": {"content": {BINARY: schemas.BINARY}},
        "parameters": [
            {
                "name": JSON_LENGTH,
                "in": "header",
                "description": "With binary tensors: the length of the JSON before them.",
                "schema": {"type": "integer", "minimum": 0},
            }
        ],
    },
}

FrameQuery = Annotated[requests.FrameQuery, Query()]
Tensors = Annotated[bytes, described_as(InferenceRequest), Body()]

router = model_router()


@router.post("/v2/models/{name}/infer", **DESCRIPTION)
async def infer(call: ThisCall, query: FrameQuery, body: Tensors, name: str) -> Response:
    """The Open Inference Protocol. The model's metadata names its tensors."""
    return await _infer(call, query, body, call.engine.models.find(name))


@router.post("/v2/models/{name}/versions/{version}/infer", **DESCRIPTION)
async def infer_with_version(
    call: ThisCall, query: FrameQuery, body: Tensors, name: str, version: schemas.ModelVersion
) -> Response:
    """The same, but refused unless this version is the one being served."""
    return await _infer(call, query, body, call.engine.models.find(name, version))


async def _infer(call: Call, query: requests.FrameQuery, body: bytes, model: Model) -> Response:
    engine = call.engine
    context = call.context
    length = _json_length(call, len(body))
    if length < len(body) and length < SHORT_JSON_BYTES:
        header = _read_short_header(body[:length])
    else:
        header = await call.parser.json(context, body[:length], read_header)
    inputs = read_inputs(header, body, length)
    parameters = header.parameters
    context.source = parameters.source or context.source
    if header.id:
        call.adopt_id(header.id.encode())
    if isinstance(model, Gate):
        explain = query.explain or parameters.explain
        repair = query.repair or parameters.repair
        outputs = select(signatures.classified(model.manifest, explain, repair), header.wanted)
        explain = not outputs.kinds.isdisjoint(signatures.EXPLAINED)
        repair = not outputs.kinds.isdisjoint(signatures.REPAIRED)
        items = signatures.frames(model, inputs)
        parts = await engine.classify(model, items, context, explain, repair, outputs.encode)
    else:
        items, values = signatures.points_and_values(model, inputs)
        if values is None:
            outputs = select(signatures.predicted(model.manifest), header.wanted)
            parts = await engine.predict(model, items, context, outputs.encode)
        else:
            outputs = select(signatures.checked(model.manifest), header.wanted)
            rate = parameters.false_alarm
            parts = await engine.check(model, items, values, rate, context, outputs.encode)
    keys = {
        "model_name": model.manifest.name,
        "model_version": model.manifest.version,
        "id": context.request_id if header.id is None else header.id,
    }
    return await _answer(call, keys, *outputs.assemble(parts, len(items)))


@lru_cache(maxsize=256)  # a client that sends binary tensors describes them the same way each time
def _read_short_header(text: bytes) -> Header:
    return read_header(parse_json(text))


def _json_length(call: Call, whole: int) -> int:
    text = call.headers.get(JSON_LENGTH.encode(), b"0")
    if not (text.isdigit() and len(text) < 12 and int(text) <= whole):
        raise InputError(f"Inference-Header-Content-Length must be a number up to {whole}")
    return int(text) or whole


async def _answer(
    call: Call, keys: dict[str, str], outputs: list[bytes], data: list[bytes]
) -> Response:
    text = [orjson.dumps(keys)[:-1], b',"outputs":[', *outputs, b"]}"]
    headers = {JSON_LENGTH: str(sum(map(len, text)))} if data else {}
    pieces = text + data
    offered = call.headers.get(b"accept-encoding", b"").lower()
    if offer := re.search(rb"\b(gzip|deflate)\b(?!\s*;\s*q=0(\.0*)?\s*(,|$))", offered):
        headers["content-encoding"] = offer[1].decode()
        pieces = await _compress(pieces, offer[1].decode())
    return answer(pieces, headers, BINARY if data else "application/json")


async def _compress(pieces: list[bytes], encoding: str) -> list[bytes]:
    deflater = zlib.compressobj(1, wbits=WINDOW_BITS[encoding])
    packed = []
    for piece in pieces:
        packed.append(deflater.compress(piece))
        if len(piece) > COMPRESSED_AT_ONCE_BYTES:
            await asyncio.sleep(0)
    return [*packed, deflater.flush()]
