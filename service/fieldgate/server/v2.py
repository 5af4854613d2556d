"""The Open Inference Protocol: a model's tensors, and its inference call."""

from __future__ import annotations

import asyncio
import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from fieldgate.engine.inference import Columns, Inference, Job
from fieldgate.errors import InputError
from fieldgate.gate.model import Gate
from fieldgate.gate.verdict import Verdict
from fieldgate.loading import Model
from fieldgate.server.call import Call
from fieldgate.server.connection import JSON
from fieldgate.server.encoding import with_commas
from fieldgate.server.parsing import Parser
from fieldgate.server.tensors import (
    InferenceRequest,
    Output,
    RequestParameters,
    read_binary,
    read_request,
)

JSON_LENGTH = b"inference-header-content-length"
WINDOW_BITS = {b"gzip": 16 + zlib.MAX_WBITS, b"deflate": zlib.MAX_WBITS}

CLASSIFIED = {
    "decision": "BYTES",
    "label": "BYTES",
    "physics_score": "FP64",
    "entropy": "FP64",
    "detail": "BYTES",
}
PREDICTED = {
    **dict.fromkeys(["mean", "sigma_p", "aleatoric", "epistemic", "lower", "upper"], "FP64"),
    "extrapolated": "BOOL",
}
CHECKED = {
    "decision": "BYTES",
    **dict.fromkeys(["expected", "z_score", "sigma_p"], "FP64"),
    "detail": "BYTES",
}
OF_VERDICT: dict[str, Callable[[Verdict], Any]] = {
    "decision": lambda verdict: verdict.decision,
    "label": lambda verdict: verdict.label,
    "physics_score": lambda verdict: verdict.physics.score,
    "entropy": lambda verdict: verdict.uncertainty.entropy if verdict.uncertainty else None,
    "detail": lambda verdict: verdict.detail,
}


def metadata(model: Model) -> dict[str, Any]:
    if isinstance(model, Gate):
        name, shape, outputs = "field", model.manifest.grid.shape, CLASSIFIED
    else:
        name, shape, outputs = "points", (len(model.manifest.coordinates),), PREDICTED
    return {
        "name": model.manifest.name,
        "versions": [model.manifest.version],
        "platform": "fieldgate",
        "inputs": [{"name": name, "datatype": "FP32", "shape": [-1, *shape]}],
        "outputs": [
            {"name": key, "datatype": kind, "shape": [-1]} for key, kind in outputs.items()
        ],
    }


@dataclass
class V2:
    inference: Inference
    parser: Parser

    async def infer(self, call: Call, model: Model) -> None:
        job = Job(call, model, "infer", call.query("source").get("source"))
        body = await self.inference.receive(job)
        length = _json_length(call, len(body))
        request, inputs = await self.parser.json(call, body[:length], read_request)
        inputs |= read_binary(request, memoryview(body)[length:])
        del body
        parameters = request.parameters or RequestParameters()
        job.source = parameters.source or job.source
        if request.id:
            call.adopt_id(request.id.encode())

        def encode_verdicts(verdicts: list[Verdict]) -> list[bytes]:
            return [each.encode(list(map(OF_VERDICT[each.name], verdicts))) for each in outputs]

        def encode_columns(columns: Columns) -> list[bytes]:
            return [each.encode(columns.by_name[each.name]) for each in outputs]

        def encode_readings(readings: list[Any]) -> list[bytes]:
            return [each.encode([getattr(one, each.name) for one in readings]) for each in outputs]

        if isinstance(model, Gate):
            if inputs.keys() != {"field"}:
                raise InputError('inputs: a gate takes one, named "field"')
            outputs, items = _outputs(request, CLASSIFIED), model.batch(inputs["field"])
            parts = await self.inference.classify(job, model, items, encode_verdicts)
        elif inputs.keys() == {"points"}:
            outputs, items = _outputs(request, PREDICTED), model.points(inputs["points"])
            parts = await self.inference.predict(job, model, items, encode_columns)
        elif inputs.keys() == {"points", "values"}:
            job.name = "check"
            outputs, items = _outputs(request, CHECKED), model.points(inputs["points"])
            readings = (items, inputs["values"], parameters.false_alarm)
            parts = await self.inference.check(job, model, *readings, encode_readings)
        else:
            raise InputError('inputs: an E-PINN takes "points", and "values" to check readings')
        head = {"model_name": model.manifest.name, "model_version": model.manifest.version}
        head["id"] = call.id.decode() if request.id is None else request.id
        await _answer(
            call, head, dict(zip(outputs, zip(*parts, strict=True), strict=True)), len(items)
        )


def _json_length(call: Call, whole: int) -> int:
    text = call.headers.get(JSON_LENGTH, b"0")
    if not (text.isdigit() and len(text) < 12 and int(text) <= whole):
        raise InputError(f"Inference-Header-Content-Length must be a number up to {whole}")
    return int(text) or whole


def _outputs(request: InferenceRequest, offered: Mapping[str, str]) -> list[Output]:
    binary = bool(request.parameters and request.parameters.binary_data_output)
    if not request.outputs:
        return [Output(name, datatype, binary) for name, datatype in offered.items()]
    outputs = {}
    for index, wanted in enumerate(request.outputs):
        if wanted.name not in offered:
            raise InputError(f"outputs.{index}.name is not among {', '.join(offered)}")
        own = wanted.parameters.binary_data if wanted.parameters else None
        outputs[wanted.name] = Output(
            wanted.name, offered[wanted.name], binary if own is None else own
        )
    return list(outputs.values())


async def _answer(
    call: Call, head: dict[str, str], outputs: Mapping[Output, tuple[bytes, ...]], count: int
) -> None:
    text, binary = [orjson.dumps(head)[:-1] + b',"outputs":['], list[bytes]()
    for output, parts in outputs.items():
        names = (output.name.encode(), output.datatype.encode(), count)
        text.append(b'{"name":"%b","datatype":"%b","shape":[%d],' % names)
        if output.binary:
            text += [b'"parameters":{"binary_data_size":%d}}' % sum(map(len, parts)), b","]
            binary += parts
        else:
            text += [b'"data":[', *with_commas(parts), b"]}", b","]
    text[-1] = b"]}"
    headers = JSON
    if binary:
        length = b"%d" % sum(map(len, text))
        headers = [(b"content-type", b"application/octet-stream"), (JSON_LENGTH, length)]
    pieces = text + binary
    if encoding := _accepted_encoding(call.headers.get(b"accept-encoding", b"")):
        headers = [*headers, (b"content-encoding", encoding)]
        pieces = await _compress(pieces, encoding)
    await call.answer(200, pieces, headers)


def _accepted_encoding(header: bytes) -> bytes | None:
    offer = re.search(rb"\b(gzip|deflate)\b(?!\s*;\s*q=0(\.0*)?\s*(,|$))", header.lower())
    return offer[1] if offer else None


async def _compress(pieces: list[bytes], encoding: bytes) -> list[bytes]:
    deflater = zlib.compressobj(1, wbits=WINDOW_BITS[encoding])
    packed = []
    for piece in pieces:
        packed.append(deflater.compress(piece))
        if len(piece) > 4096:
            await asyncio.sleep(0)
    return [*packed, deflater.flush()]
