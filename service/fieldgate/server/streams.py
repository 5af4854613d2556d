"""The calls of streams: sources' frames, their present state, and operators' actions."""

import asyncio
import time
from typing import Annotated, Any, NamedTuple

import orjson
from fastapi import APIRouter, Body, Query, Response
from starlette.convertors import PathConvertor, register_url_convertor

from fieldgate.engine.engine import check_frames
from fieldgate.engine.limits import MAX_STREAM_FRAMES
from fieldgate.engine.models import with_streams
from fieldgate.errors import InputError
from fieldgate.loading import Model
from fieldgate.observe import logs
from fieldgate.observe.audit import Act
from fieldgate.readers.messages import Message
from fieldgate.server import requests, schemas
from fieldgate.server.bodies import results
from fieldgate.server.call import Call, ThisCall
from fieldgate.server.frames import Array, stack_frames
from fieldgate.server.model_route import answer, described_as, model_router
from fieldgate.server.schemas import SourceName, errors

StreamQuery = Annotated[requests.StreamQuery, Query()]


class AnyText(PathConvertor):
    regex = r"[\s\S]+"  # a path's own stops at a line break


class SourceText(PathConvertor):
    regex = rf"(?!{AnyText.regex}{requests.ACTIONS}$){AnyText.regex}"


class Timed(NamedTuple):
    sources: list[str]
    seconds: list[float]
    frames: Array
    is_single: bool = False


register_url_convertor("text", AnyText())
register_url_convertor("source", SourceText())
judging = model_router()
router = APIRouter(tags=["Streams"], responses=errors(400, 401, 403, 404, 503))


@judging.post(
    "/v1/models/{name}/streams/{source:source}", response_model=schemas.Step | schemas.Steps
)
async def streams(
    call: ThisCall,
    query: StreamQuery,
    body: Annotated[bytes, described_as(requests.TimedFrame | requests.TimedFrames), Body()],
    name: str,
    source: SourceName,
) -> Response:
    """The verdicts on a source's next frames, each judged with those before it."""
    return await _judge(call, query, body, name, source)


@judging.post("/v1/models/{name}/streams", response_model=schemas.FleetVerdicts)
async def fleet(
    call: ThisCall,
    query: StreamQuery,
    body: Annotated[bytes, described_as(requests.FleetFrames), Body()],
    name: str,
) -> Response:
    """The verdicts on the next frames of many sources, as separate requests would get them."""
    return await _judge(call, query, body, name, None)


@judging.post(
    "/v1/models/{name}/streams/{source:text}/actions", response_model=schemas.StreamDetails
)
async def actions(
    call: ThisCall,
    query: Annotated[requests.NoQuery, Query()],
    body: Annotated[bytes, described_as(requests.OperatorAction), Body()],
    name: str,
    source: SourceName,
) -> Response:
    """Accept a sensor's readings as they now are, undo that, or mute or unmute the sensor."""
    model = with_streams(call.engine.models.find(name))
    asked = await call.parser.json(call.context, body, requests.OperatorAction.read)
    now = logs.timestamp(time.time())
    act = Act(now, call.context.request_id, source, asked.action, asked.sensor, asked.note)
    await call.engine.act(model, act)
    return await asyncio.to_thread(describe_stream, call, name, source)


@router.get("/v1/models/{name}/streams", response_model=schemas.Streams)
def list_streams(
    call: ThisCall, name: str, query: Annotated[requests.ListQuery, Query()]
) -> Response:
    """The sources that have a history, each with its present state."""
    with_streams(call.engine.models.find(name))
    troubled_first = query.order == "trouble"
    streams = call.engine.streams
    listed = streams.listing(name, query.contains, query.after, query.limit, troubled_first)
    return answer([orjson.dumps(listed, option=orjson.OPT_NON_STR_KEYS)])


@router.get("/v1/models/{name}/streams/{source:source}", response_model=schemas.StreamDetails)
def describe_stream(call: ThisCall, name: str, source: SourceName) -> Response:
    """Each of a source's sensors as it now is, and what operators have done."""
    model = with_streams(call.engine.models.find(name))
    return answer([orjson.dumps(call.engine.streams.describe(model, source))])


@router.delete("/v1/models/{name}/streams/{source:source}")
def forget_stream(call: ThisCall, name: str, source: SourceName) -> schemas.Forgotten:
    """Forget a source, with its faults and actions. Its next frame starts a new history."""
    call.engine.models.find(name)
    forgotten = call.engine.streams.forget(name, source)
    if forgotten:
        logs.info("stream deleted", f"{name}/{source} was deleted", model=name, source=source)
    return {"source": source, "forgotten": forgotten}


async def _judge(
    call: Call, query: requests.StreamQuery, body: bytes, name: str, source: str | None
) -> Response:
    model = with_streams(call.engine.models.find(name))
    timed = await call.parser.json(call.context, body, _read_body, model, source)
    parts = await call.engine.stream(
        model, timed.sources, timed.seconds, timed.frames, call.context, query.explain, query.repair
    )
    return answer(parts if timed.is_single else results(parts))


def _read_body(document: Any, model: Model, source: str | None) -> Timed:
    """Without a source, each frame names its own."""
    if source and not (isinstance(document, dict) and "frames" in document):
        return _read_timed([document], model, source, is_single=True)
    kind = requests.TimedFrames if source else requests.FleetFrames
    listed: Any = kind.read(document).frames
    if not isinstance(listed, list) or not listed:
        raise InputError(kind.expected)
    check_frames(model, len(listed), MAX_STREAM_FRAMES)
    try:
        return _read_timed(listed, model, source)
    except InputError:
        for index, each in enumerate(listed):
            try:
                _read_timed([each], model, source)
            except InputError as error:
                raise InputError(f"frames[{index}]: {error}") from error
        raise


def _read_timed(
    documents: list[Any], model: Model, source: str | None, is_single: bool = False
) -> Timed:
    kind = requests.TimedFrame if source else requests.FleetFrame
    documents = [_plain(each, kind, model) for each in documents]
    for each in documents:
        if type(each["time"]) not in (str, int, float):
            raise InputError("time must be an ISO 8601 date or a number")
    sources = [source or requests.read_source(each["source"]) for each in documents]
    times = [each["time"] for each in documents]
    seconds = {time: model.seconds(time) for time in set(times)}  # a fleet's are mostly the same
    frames = stack_frames(documents, model)
    return Timed(sources, [seconds[time] for time in times], frames, is_single)


def _plain(document: Any, kind: type[requests.TimedFrame], model: Model) -> Any:
    """Named sensors may come in any form that a line of `fieldgate watch` has."""
    kind.check_keys(document)
    if document.keys() in kind.plain_keys:
        return document
    is_named = "field" not in document and isinstance(document.get("readings", {}), dict)
    if not (is_named and model.manifest.sensors):
        raise InputError(kind.expected)
    entries = dict(document)
    try:
        source = entries.pop("source") if kind is requests.FleetFrame else None
        message = Message(entries)
        time = message.time(model.timing.column)
    except (KeyError, InputError) as error:
        raise InputError(kind.expected) from error
    return {"source": source, "time": time, "readings": message.readings()}
