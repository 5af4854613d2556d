"""The routes that run no model: descriptions, probes, metrics and the API's docs."""

from importlib import metadata
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from fieldgate.engine.engine import Engine
from fieldgate.engine.limits import UnavailableError
from fieldgate.observe import metrics
from fieldgate.observe.exposition import exposition
from fieldgate.server import schemas
from fieldgate.server.schemas import ModelVersion, errors
from fieldgate.server.v2 import signatures
from fieldgate.server.workers.shared import Shared


def descriptions(engine: Engine) -> APIRouter:
    router = APIRouter(tags=["Models"], responses=errors(401, 403))

    @router.get("/v1/models", response_model=schemas.Models)
    async def list_models() -> Any:
        """Every model being served."""
        return {"models": engine.models.manifests()}

    @router.get("/v1/models/{name}", responses=errors(404), response_model=schemas.Description)
    async def describe_model(name: str) -> Any:
        """A model's manifest: its grid or coordinates, equation, thresholds and figures."""
        return engine.models.find(name).manifest

    return router


def open_inference(engine: Engine) -> APIRouter:
    router = APIRouter(tags=["Open Inference Protocol"], responses=errors(401, 403))
    of_model, probe = errors(404), errors(404, 503)

    @router.get("/v2")
    @router.get("/v2/", include_in_schema=False)
    async def server_metadata() -> schemas.ServerMetadata:
        version = metadata.version("fieldgate")
        return {"name": "fieldgate", "version": version, "extensions": ["binary_tensor_data"]}

    @router.get("/v2/models")
    async def model_names() -> schemas.ModelNames:
        return {"models": list(engine.models.served)}

    @router.get("/v2/models/{name}", responses=of_model, response_model=schemas.ModelMetadata)
    async def model_metadata(name: str) -> Any:
        return signatures.metadata(engine.models.find(name))

    @router.get(
        "/v2/models/{name}/versions/{version}",
        responses=of_model,
        response_model=schemas.ModelMetadata,
    )
    async def version_metadata(name: str, version: ModelVersion) -> Any:
        return signatures.metadata(engine.models.find(name, version))

    @router.get("/v2/models/{name}/ready", responses=probe)
    async def model_ready(name: str) -> schemas.ModelReady:
        engine.models.find(name)
        if not engine.healthy:
            raise UnavailableError("inference has stopped on this server")
        return {"name": name, "ready": True}

    @router.get("/v2/models/{name}/versions/{version}/ready", responses=probe)
    async def version_ready(name: str, version: ModelVersion) -> schemas.ModelReady:
        engine.models.find(name, version)
        return await model_ready(name)

    return router


def probes(engine: Engine) -> APIRouter:
    router = APIRouter(tags=["Probes"])

    def probe(name: str, passed: bool) -> Response:
        return JSONResponse({name: passed}, 200 if passed else 503)

    @router.get("/v2/health/live", responses=schemas.probe("live"))
    async def live() -> Response:
        """Fails once inference has died or hung, which only a restart mends."""
        return probe("live", engine.healthy)

    @router.get("/v2/health/ready", responses=schemas.probe("ready"))
    async def ready(request: Request) -> Response:
        """Fails also with no model to serve, and while the server drains."""
        draining = request.app.state.is_draining()
        return probe("ready", engine.healthy and bool(engine.models.served) and not draining)

    return router


def monitoring(engine: Engine, shared: Shared) -> APIRouter:
    router = APIRouter(tags=["Monitoring"], responses=errors(401, 403))

    @router.get("/metrics", response_class=Response, responses={200: schemas.METRICS})
    def prometheus_metrics() -> Response:
        """Prometheus metrics, summed over the workers."""
        text = exposition(shared.measure(), engine.models.manifests(), engine.streams.status())
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @router.get("/v1/stats", response_model=schemas.Stats)
    def stats() -> Any:
        """Decisions and failed requests since the server started, by model and source."""
        numbers = shared.measure()
        counts = [
            {"model": model, "source": source, "decision": decision, "count": count}
            for (model, decision, source), (count,) in numbers[metrics.DECISIONS.name].items()
        ]
        failed = [
            {"model": model, "source": source, "status": status, "count": count}
            for (model, source, status), (count,) in numbers[metrics.SOURCE_ERRORS.name].items()
        ]
        return {"started": shared.started, "counts": counts, "errors": failed}

    return router
