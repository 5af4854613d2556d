"""The routes that run no model: descriptions, probes, metrics, the page and the API's docs."""

from importlib import metadata
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

from fieldgate.engine.batching import Batcher
from fieldgate.engine.limits import HttpError
from fieldgate.engine.repository import Repository
from fieldgate.server import schemas, v2
from fieldgate.server.encoding import json_items
from fieldgate.server.page.samples import samples
from fieldgate.server.schemas import ModelName, ModelVersion, errors
from fieldgate.server.v1 import as_gate

STATIC = Path(__file__).parent / "page" / "static"


def descriptions(repository: Repository) -> APIRouter:
    router = APIRouter(tags=["Models"], responses=errors(401))

    @router.get("/v1/models", response_model=schemas.Models)
    async def list_models() -> Any:
        """Every model being served."""
        return {"models": repository.manifests()}

    @router.get("/v1/models/{name}", responses=errors(404), response_model=schemas.Description)
    async def describe_model(name: ModelName) -> Any:
        """A model's manifest: its grid or coordinates, equation, thresholds and figures."""
        return repository.find(name).manifest

    return router


def open_inference(repository: Repository, batcher: Batcher) -> APIRouter:
    router = APIRouter(tags=["Open Inference Protocol"], responses=errors(401))
    of_model, probe = errors(404), errors(404, 503)

    @router.get("/v2")
    @router.get("/v2/", include_in_schema=False)
    async def server_metadata() -> schemas.ServerMetadata:
        version = metadata.version("fieldgate")
        return {"name": "fieldgate", "version": version, "extensions": ["binary_tensor_data"]}

    @router.get("/v2/models")
    async def model_names() -> schemas.ModelNames:
        return {"models": list(repository.models)}

    @router.get("/v2/models/{name}", responses=of_model, response_model=schemas.ModelMetadata)
    async def model_metadata(name: ModelName) -> Any:
        return v2.metadata(repository.find(name))

    @router.get(
        "/v2/models/{name}/versions/{version}",
        responses=of_model,
        response_model=schemas.ModelMetadata,
    )
    async def version_metadata(name: ModelName, version: ModelVersion) -> Any:
        return v2.metadata(repository.find(name, version))

    @router.get("/v2/models/{name}/ready", responses=probe)
    async def model_ready(name: ModelName) -> schemas.ModelReady:
        repository.find(name)
        if not batcher.healthy:
            raise HttpError(503, "inference has stopped on this server")
        return {"name": name, "ready": True}

    @router.get("/v2/models/{name}/versions/{version}/ready", responses=probe)
    async def version_ready(name: ModelName, version: ModelVersion) -> schemas.ModelReady:
        repository.find(name, version)
        return await model_ready(name)

    return router


def probes(repository: Repository, batcher: Batcher) -> APIRouter:
    router = APIRouter(tags=["Probes"])

    def probe(name: str, passed: bool) -> Response:
        return JSONResponse({name: passed}, 200 if passed else 503)

    @router.get("/v2/health/live", responses=schemas.probe("live"))
    async def live() -> Response:
        """Fails once inference has died or hung, which only a restart mends."""
        return probe("live", batcher.healthy)

    @router.get("/v2/health/ready", responses=schemas.probe("ready"))
    async def ready(request: Request) -> Response:
        """Fails also with no model to serve, and while the server drains."""
        draining = request.state.connection.server_state.lame_duck
        return probe("ready", batcher.healthy and bool(repository.models) and not draining)

    return router


def monitoring(registry: CollectorRegistry) -> APIRouter:
    router = APIRouter(tags=["Monitoring"], responses=errors(401))

    @router.get("/metrics", response_class=Response, responses={200: schemas.METRICS})
    def metrics() -> Response:
        """Prometheus metrics, summed over the workers."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @router.get("/v1/stats")
    def stats() -> schemas.Stats:
        """Decisions since the server started, by model, source and decision."""
        counts: list[schemas.Count] = [
            {**sample.labels, "count": int(sample.value)}  # type: ignore[typeddict-item]
            for family in registry.collect()
            if family.name == "fieldgate_decisions"
            for sample in family.samples
        ]
        return {"counts": counts}

    return router


def add_pages(app: FastAPI, repository: Repository) -> None:
    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(STATIC / "index.html")

    @app.get("/static/plotly.min.js", include_in_schema=False)
    def plotly() -> FileResponse:
        file = metadata.distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
        return FileResponse(str(file))

    @app.get("/v1/models/{name}/samples", include_in_schema=False)
    def list_samples(name: str) -> Response:
        listed = json_items(samples(as_gate(repository.find(name))))
        return Response(b'{"samples":[%b]}' % listed, media_type="application/json")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return get_swagger_ui_html(
            openapi_url="openapi.json",
            title="fieldgate API",
            swagger_js_url="docs/swagger-ui-bundle.js",
            swagger_css_url="docs/swagger-ui.css",
            swagger_favicon_url="docs/favicon-32x32.png",
            swagger_ui_parameters={"validatorUrl": None},
        )

    app.mount("/static", StaticFiles(directory=STATIC, check_dir=False))
    app.mount("/docs", StaticFiles(packages=[("fastapi_swagger", "resources")]))
