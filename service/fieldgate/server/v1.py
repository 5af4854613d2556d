"""fieldgate's own inference calls: classify, predict and check."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from fieldgate.engine.inference import Columns, Inference, Job
from fieldgate.engine.limits import MAX_EXPLAINED_READINGS, check_readings
from fieldgate.epinn.model import Epinn
from fieldgate.errors import InputError, TooLargeError
from fieldgate.gate.model import Gate
from fieldgate.loading import Model
from fieldgate.readers.jsons import fields_from_json
from fieldgate.readers.npy import parse_npy
from fieldgate.readers.numbers import as_numbers
from fieldgate.server.call import STEP_BYTES, Call
from fieldgate.server.encoding import json_items, with_commas
from fieldgate.server.parsing import Parser

NPY_MAGIC = b"\x93NUMPY"
BOOLEANS = {"true": True, "1": True, "": True, "false": False, "0": False}


@dataclass
class V1:
    inference: Inference
    parser: Parser

    async def classify(self, call: Call, model: Model) -> None:
        gate = as_gate(model)
        query = call.query("source", "explain")
        job = Job(call, gate, "explain" if _explain(query) else "classify", query.get("source"))
        array = await self._receive_fields(job, gate)
        parts = await self.inference.classify(job, gate, array, json_items)
        single = array.ndim == len(gate.manifest.grid.shape)
        await call.answer(200, parts if single else _results(parts))

    async def read(self, call: Call, model: Model) -> None:
        """For the page: a file's readings as bare float64, as JSON would lose an infinite one."""
        gate = as_gate(model)
        fields = gate.batch(await self._receive_fields(Job(call, gate, "read", None), gate))
        if not len(fields):
            raise InputError("the file holds no field")
        if fields.size > MAX_EXPLAINED_READINGS:
            most = MAX_EXPLAINED_READINGS // fields[0].size
            raise TooLargeError(
                f"{len(fields)} fields are more than the {most} that the page takes"
            )
        call.hold(8 * fields.size)
        readings = fields.astype("<f8", copy=False).tobytes()
        pieces = [readings[at : at + STEP_BYTES] for at in range(0, len(readings), STEP_BYTES)]
        await call.answer(200, pieces, [(b"content-type", b"application/octet-stream")])

    async def predict(self, call: Call, model: Model) -> None:
        epinn = _as_epinn(model)
        job = Job(call, epinn, "predict", call.query("source").get("source"))
        points = await self.parser.json(call, await self.inference.receive(job), _read_points)
        parts = await self.inference.predict(job, epinn, points, _encode_columns)
        pieces = [b"{"]
        for name in parts[0]:
            column = with_commas(part[name] for part in parts)
            pieces += [b'"%b":[' % name.encode(), *column, b"]", b","]
        await call.answer(200, [*pieces[:-1], b"}"])

    async def check(self, call: Call, model: Model) -> None:
        epinn = _as_epinn(model)
        job = Job(call, epinn, "check", call.query("source").get("source"))
        readings = await self.parser.json(call, await self.inference.receive(job), _read_readings)
        parts = await self.inference.check(job, epinn, *readings, json_items)
        await call.answer(200, _results(parts))

    async def _receive_fields(self, job: Job, gate: Gate) -> NDArray[Any]:
        call = job.call
        body = await self.inference.receive(job)
        shape = gate.manifest.grid.shape
        media_type = call.headers.get(b"content-type", b"").lower()
        if body.startswith(NPY_MAGIC) or media_type.startswith(b"application/x-npy"):
            array = parse_npy(body, check_readings)
        elif not media_type.startswith(b"text/csv"):
            array = await self.parser.json(call, body, _read_fields, shape)
        elif len(shape) == 2:
            array = await self.parser.grid(call, body, shape)
        else:
            raise InputError(f"a CSV grid cannot hold a field of shape {shape}; use JSON or .npy")
        return array


def _explain(query: Mapping[str, str]) -> bool:
    explain = BOOLEANS.get(query.get("explain", "false").lower())
    if explain is None:
        raise InputError("explain must be true or false")
    return explain


def as_gate(model: Model) -> Gate:
    if not isinstance(model, Gate):
        raise InputError(f"{model.manifest.name} is an E-PINN: call predict or check")
    return model


def _as_epinn(model: Model) -> Epinn:
    if not isinstance(model, Epinn):
        raise InputError(f"{model.manifest.name} is a gate: call classify")
    return model


def _read_fields(document: dict[str, Any], shape: tuple[int, ...]) -> NDArray[Any]:
    if document.keys() != {"field"} and document.keys() != {"fields"}:
        raise InputError('expected {"field": grid} or {"fields": [grid, ...]}, and no other key')
    array = fields_from_json(document)
    # Otherwise two plain grids could pass for one field of two components.
    if "fields" in document and array.shape == shape:
        raise InputError(f'"fields" takes a list of fields of shape {shape}; one goes in "field"')
    if "field" in document and array.shape[1:] == shape:
        raise InputError(f'"field" has shape {array.shape}, not {shape}; several go in "fields"')
    return array


def _read_points(document: dict[str, Any]) -> NDArray[Any]:
    if document.keys() != {"points"}:
        raise InputError('expected {"points": [[x, ...], ...]}, and no other key')
    return as_numbers(document["points"], "points")


def _read_readings(document: dict[str, Any]) -> tuple[NDArray[Any], NDArray[Any], float | None]:
    if document.keys() - {"false_alarm"} != {"points", "values"}:
        raise InputError(
            'expected {"points": [[x, ...], ...], "values": [...]}, and at most "false_alarm" too'
        )
    points, values = (as_numbers(document[key], key) for key in ("points", "values"))
    rate = document.get("false_alarm")
    if rate is not None and not (isinstance(rate, float) and 0 < rate < 1):
        raise InputError("false_alarm must be a number between 0 and 1, such as 0.01")
    return points, values, rate


def _encode_columns(columns: Columns) -> dict[str, bytes]:
    return {name: json_items(column) for name, column in columns.by_name.items()}


def _results(parts: list[bytes]) -> list[bytes]:
    return [b'{"results":[', *with_commas(parts), b"]}"]
