"""The FastAPI application."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import metadata

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from fieldgate.engine.engine import Engine
from fieldgate.engine.models import Models
from fieldgate.engine.repository import Repository
from fieldgate.server import routes, streams, v1
from fieldgate.server.access import Access
from fieldgate.server.front import Front, pass_on
from fieldgate.server.openapi import add_docs
from fieldgate.server.page.rates import Rates
from fieldgate.server.page.routes import add_page
from fieldgate.server.settings import Settings
from fieldgate.server.v2 import infer
from fieldgate.server.workers.shared import Shared

ABOUT = """A safety gate for sensor pipelines. Each frame or reading is `accepted`, a
`physics violation` or `model uncertainty`. A rejection is a 200; a malformed request is a 4xx.
Bodies may be compressed with gzip."""


def create_app(settings: Settings, port: int | None = None) -> FastAPI:
    """An application for one process, which any ASGI server can run. Raises at a bad bundle."""
    models = Models(settings.device, settings.model_threads)
    repository = Repository(settings.models, models)
    repository.load_all()
    shared = Shared.create(settings, port)
    shared.announce()
    return assemble(settings, models, shared, repository)


def assemble(
    settings: Settings, models: Models, shared: Shared, repository: Repository | None = None
) -> FastAPI:
    """With several workers there is no repository. The supervisor has it, and keeps the rates."""
    audit = shared.audit(settings)
    sources = shared.streams(settings, audit)
    engine = Engine(models, sources, audit, settings.queue_seconds, settings.max_sources)
    rates = Rates(shared.measure)

    @asynccontextmanager
    async def running(_: FastAPI) -> AsyncIterator[None]:
        stop = threading.Event()
        if repository:
            repository.watch(settings.reload_seconds, stop)
            rates.watch(stop)
        with shared.held:
            async with engine.running():
                yield
                stop.set()

    app = FastAPI(
        title="fieldgate",
        version=metadata.version("fieldgate"),
        description=ABOUT,
        lifespan=running,
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={HTTPException: pass_on, RequestValidationError: pass_on},
        routes=[*v1.router.routes, *streams.judging.routes, *infer.router.routes],
    )
    app.state.engine = engine
    app.state.is_draining = lambda: False
    app.add_middleware(Front, engine, settings)
    app.include_router(streams.router)
    for router in (routes.probes, routes.descriptions, routes.open_inference):
        app.include_router(router(engine))
    app.include_router(routes.monitoring(engine, shared))
    add_page(app, engine, shared.recent or rates.read, settings.models)
    add_docs(app, models, Access(settings))
    return app
