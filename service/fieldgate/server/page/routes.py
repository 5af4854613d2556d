"""The page's files, and the calls that only it makes. None of them is counted or audited."""

import asyncio
import base64
import math
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles

from fieldgate.bundle import MANIFEST, REPORT, Bundle, bundle_folders
from fieldgate.engine.engine import Engine, check_frames
from fieldgate.engine.limits import NotFoundError, OverloadedError
from fieldgate.engine.models import as_epinn, as_gate
from fieldgate.errors import InputError
from fieldgate.gate.model import Gate
from fieldgate.readers.stored import Dates, Options
from fieldgate.server.call import ThisCall
from fieldgate.server.page.rates import ranked
from fieldgate.server.page.rejections import Rejections
from fieldgate.server.page.samples import samples, training_readings
from fieldgate.server.page.uploads import Upload, read_upload

STATIC = Path(__file__).with_name("static")
REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"
MOST_REPLAYED = 1000  # frames in one call
MOST_UPLOADS = 2  # being read at once


def add_page(
    app: FastAPI, engine: Engine, recent: Callable[[], dict[str, Any]], bundles: Path
) -> None:
    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(STATIC / "index.html")

    @app.get("/static/plotly.min.js", include_in_schema=False)
    def plotly() -> FileResponse:
        file = metadata.distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
        return FileResponse(str(file))

    @app.get("/v1/rates", include_in_schema=False)
    def rates() -> Response:
        found = recent()
        return _json(found | {"sources": ranked(found["sources"], engine.models.manifests())})

    @app.get("/v1/models/{name}/report", include_in_schema=False)
    def report(name: str) -> Response:
        text = _report(bundles, engine.models.find(name).bundle)
        return HTMLResponse(text, headers={"content-security-policy": REPORT_POLICY})

    for router in (_experiments(engine), _rejections(engine)):
        app.include_router(router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=STATIC, check_dir=False))


def _experiments(engine: Engine) -> APIRouter:
    router = APIRouter(prefix="/v1/models/{name}")
    # These run beside the engine's queue, and must not crowd it out.
    reading, replaying = asyncio.Semaphore(MOST_UPLOADS), asyncio.Lock()

    @router.get("/samples")
    def list_samples(name: str) -> Response:
        return _json({"samples": samples(as_gate(engine.models.find(name)))})

    @router.get("/readings")
    def list_readings(name: str) -> Response:
        return _json(training_readings(as_epinn(engine.models.find(name))))

    @router.post("/read")
    async def read(
        call: ThisCall,
        name: str,
        file: str,
        field: str | None = None,
        encoding: str | None = None,
        dates: Dates | None = None,
        sheet: str | None = None,
    ) -> Response:
        gate = as_gate(engine.models.find(name))
        content = await call.body()
        if reading.locked():
            raise OverloadedError("the server is reading other files; try again in a moment")
        arrays = [each.strip() for each in field.split(",")] if field else None
        options = Options(encoding, dates, sheet)
        async with reading:
            frames = await read_upload(Upload(file, content, arrays, options), gate)
        return Response(frames, media_type="application/octet-stream")

    @router.post("/replay")
    async def replay(call: ThisCall, name: str, frames: int, explain: bool = False) -> Response:
        gate = as_gate(engine.models.find(name))
        if frames < 1:
            raise InputError("frames must be at least 1")
        check_frames(gate, frames, MOST_REPLAYED, explained=True)
        body = await call.body()
        async with replaying:
            return await asyncio.to_thread(_replay, gate, body, frames, explain)

    return router


def _rejections(engine: Engine) -> APIRouter:
    router = APIRouter(prefix="/v1/rejections")
    kept = Rejections(engine.audit_folder, engine.models) if engine.audit_folder else None

    def rejections() -> Rejections:
        if kept is None:
            raise NotFoundError("this server keeps no rejections; start it with --audit")
        return kept

    @router.get("")
    def list_episodes(
        model: str | None = None, source: str | None = None, sensor: str | None = None
    ) -> Response:
        return _json(rejections().listing(model, source, sensor))

    @router.get("/{id}")
    def rejection(id: str, sensor: str | None = None) -> Response:
        return Response(rejections().one(id, sensor), media_type="application/octet-stream")

    return router


def _report(bundles: Path, served: Bundle[Any]) -> bytes:
    """A bundle in memory has no report, and its folder may hold another version by now."""
    for folder in bundle_folders(bundles):
        with suppress(OSError):
            if (folder / MANIFEST).read_bytes() == served.stored_manifest:
                return (folder / REPORT).read_bytes()
    raise NotFoundError(f"the folder of {served.manifest.name} holds no {REPORT} of this version")


def _replay(gate: Gate, body: bytes, count: int, explain: bool) -> Response:
    """The body is the times and then the readings as float64, and then a history in base64."""
    shape = gate.manifest.layout.shape
    numbers = count * (1 + math.prod(shape))
    try:
        times, frames = np.split(np.frombuffer(body, "<f8", numbers), [count])
        history = base64.b64decode(body[8 * numbers :], validate=True)
    except ValueError as error:
        raise InputError(f"the body is not {count} times, their frames and a history") from error
    history, verdicts = gate.run(history, times, frames.reshape(-1, *shape), explain, explain)
    return _json({"results": verdicts, "history": base64.b64encode(history).decode()})


def _json(content: Any) -> Response:
    text = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    return Response(text, media_type="application/json")
