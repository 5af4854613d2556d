"""The FastAPI route of a call that runs a model.

FastAPI describes it from the signature of its endpoint, as it does any other. But FastAPI's reading
of a query and a body costs more than a verdict does, so the endpoint gets the body's bytes.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, get_type_hints

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from fastapi.routing import APIRoute
from pydantic import GetPydanticSchema

from fieldgate.server.bodies import STEP_BYTES
from fieldgate.server.call import UNRESERVED_BYTES, Call
from fieldgate.server.requests import read_query, read_source
from fieldgate.server.schemas import errors

WATCH_AFTER_SECONDS = 0.02  # most requests end sooner, and so need no task to watch their client


class ModelRoute(APIRoute):
    """Its endpoint takes `call`, `query`, `body` and the parameters of its path."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        query_class = get_type_hints(self.endpoint)["query"]

        async def handle(request: Request) -> Response:
            call: Call = request.scope["call"]
            context = call.context
            path = request.scope["path_params"]
            model = call.engine.models.find(path["name"], path.get("version"))
            call.model = path["name"]
            context.route = self.endpoint.__name__.removesuffix("_with_version")
            if "source" in path:
                context.source = read_source(path["source"])
            query = read_query(query_class, request.scope["query_string"])
            context.source = context.source or getattr(query, "source", "") or None
            context.recorded = query.record
            if not 0 < call.declared_size <= UNRESERVED_BYTES:  # it may not be worth reading
                call.check_size()
                call.engine.admit(model, context, query.is_detailed)
                call.parser.admit(call.declared_size)
            body = await call.body()
            # Requests that pass each stage together find its code in the processor's caches.
            await asyncio.sleep(0)
            watch = asyncio.get_running_loop().call_later(WATCH_AFTER_SECONDS, call.watch_client)
            try:
                response: Response = await self.endpoint(call, query, body, **path)
            finally:
                watch.cancel()
            await asyncio.sleep(0)
            return response

        return handle


def model_router() -> APIRouter:
    failures = errors(400, 401, 403, 404, 408, 413, 415, 429, 503)
    return APIRouter(route_class=ModelRoute, tags=["Inference"], responses=failures)


def described_as(schema: Any) -> GetPydanticSchema:
    """Marks a body of bytes, which its endpoint validates with this schema."""
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(schema))


def answer(
    pieces: list[bytes], headers: dict[str, str] | None = None, media_type: str = "application/json"
) -> Response:
    """A long one goes piece by piece, so that a slow reader's stays counted and can time out."""
    size = sum(map(len, pieces))
    if size <= STEP_BYTES:
        return Response(b"".join(pieces), 200, headers, media_type)

    async def in_turn() -> AsyncIterator[bytes]:
        for piece in pieces:
            yield piece
            await asyncio.sleep(0)

    return StreamingResponse(
        in_turn(), 200, {"content-length": str(size), **(headers or {})}, media_type
    )
