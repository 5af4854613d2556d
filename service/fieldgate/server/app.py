"""The application: FastAPI, behind a thin front that checks keys and takes the inference calls.

FastAPI's routing costs more than a verdict does, so those calls are plain ASGI.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, lru_cache
from typing import Any

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from fieldgate.engine.batching import Batcher
from fieldgate.engine.inference import Inference
from fieldgate.engine.memory import Memory
from fieldgate.engine.repository import Repository
from fieldgate.errors import FieldgateError
from fieldgate.observe import logs, metrics
from fieldgate.observe.audit import Audit
from fieldgate.observe.audit_files import AuditFolder
from fieldgate.observe.model_metrics import ModelCollector
from fieldgate.server import routes
from fieldgate.server.access import Keys
from fieldgate.server.brake import Brake
from fieldgate.server.call import Call
from fieldgate.server.failures import answer_error, error_response
from fieldgate.server.parsing import Parser
from fieldgate.server.settings import Settings
from fieldgate.server.v1 import V1
from fieldgate.server.v2 import V2

INFERENCE_PATHS = (
    re.compile(r"/v1/models/(?P<name>[^/]+)/(?P<route>classify|read|predict|check)"),
    re.compile(r"/v2/models/(?P<name>[^/]+)(/versions/(?P<version>[^/]+))?/(?P<route>infer)"),
)


class App(FastAPI):
    def __init__(self, settings: Settings, repository: Repository) -> None:
        super().__init__(
            lifespan=self._lifespan,
            docs_url=None,
            redoc_url=None,
            redirect_slashes=False,
            telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        )
        self._settings = settings
        self._repository = repository
        self._keys = Keys(settings.api_keys)
        self._memory = Memory()
        self._brake = Brake()
        self._batcher = Batcher(settings.queue_seconds, repository.threads)
        self._audit = None
        if settings.audit:
            limit = settings.audit_megabytes * 10**6
            self._audit = Audit(AuditFolder(settings.audit, limit, settings.workers))
        parser = Parser(settings.queue_seconds)
        inference = Inference(self._batcher, parser, self._audit, settings.max_sources)
        v1, v2 = V1(inference, parser), V2(inference, parser)
        self._handlers = {
            handler.__name__: handler
            for handler in (v1.classify, v1.read, v1.predict, v1.check, v2.infer)
        }
        models = ModelCollector(repository.manifests)
        self.include_router(routes.descriptions(repository))
        self.include_router(routes.open_inference(repository, self._batcher))
        self.include_router(routes.probes(repository, self._batcher))
        self.include_router(routes.monitoring(metrics.registry(models)))
        routes.add_pages(self, repository)
        for kind in (HTTPException, FieldgateError, Exception):
            self.add_exception_handler(kind, error_response)

    def openapi(self) -> dict[str, Any]:
        from fieldgate.server.openapi import describe  # slow to import, and seldom wanted

        self.openapi_schema = self.openapi_schema or describe(self)
        return self.openapi_schema

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await super().__call__(scope, receive, send)
        call = Call(scope, receive, send, self._memory)
        began = call.connection.began
        try:
            self._keys.check(scope["path"], call.headers.get(b"authorization", b""))
            target = _inference_target(scope["path"])
            if target is None:
                return await super().__call__(scope, receive, send)
            if scope["method"] != "POST":
                raise HTTPException(405, headers={"allow": "POST"})
            route, name, version = target
            await self._handlers[route](call, self._repository.find(name, version))
            _latency(name, route).observe(time.monotonic() - began)
        except Exception as error:
            await answer_error(call, error, self._brake)
        finally:
            call.release()

    @asynccontextmanager
    async def _lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        self._batcher.start()
        chores = [asyncio.create_task(chore) for chore in (self._reload(), self._measure_queue())]
        yield
        for chore in chores:
            chore.cancel()
        if self._audit:
            await self._audit.close()

    async def _reload(self) -> None:
        while True:
            await asyncio.sleep(self._settings.reload_seconds)
            try:
                await asyncio.to_thread(self._repository.refresh)
            except OSError as error:
                metrics.RELOAD_FAILURES.inc()
                logs.error("reload failed", str(error), folder=self._settings.models)

    async def _measure_queue(self) -> None:
        while True:
            metrics.QUEUE_DEPTH.set(self._batcher.requests)
            metrics.QUEUE_SECONDS.set(self._batcher.work_seconds())
            await asyncio.sleep(0.1)


@lru_cache(maxsize=256)
def _inference_target(path: str) -> tuple[str, str, str | None] | None:
    for pattern in INFERENCE_PATHS:
        if match := pattern.fullmatch(path):
            return match["route"], match["name"], match.groupdict().get("version")
    return None


_latency = cache(metrics.LATENCY.labels)
