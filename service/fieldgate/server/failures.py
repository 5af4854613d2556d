"""Every failure as `{"error": ...}`."""

import asyncio

import orjson
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from fieldgate.engine.limits import ClientGone
from fieldgate.errors import FieldgateError
from fieldgate.observe import logs, metrics
from fieldgate.server.brake import RETRY_SECONDS, Brake
from fieldgate.server.call import Call
from fieldgate.server.connection import JSON

HEADERS = {
    401: {"www-authenticate": "Bearer"},
    429: {"retry-after": str(RETRY_SECONDS)},
    503: {"retry-after": str(RETRY_SECONDS)},
}


async def error_response(_: Request, error: Exception) -> Response:
    """For FastAPI's routes."""
    status, body, headers = _describe(error)
    return Response(body, status, headers, "application/json")


async def answer_error(call: Call, error: Exception, brake: Brake) -> None:
    """For the plain ASGI calls."""
    if isinstance(error, ClientGone):
        error.__traceback__ = None
        metrics.ABANDONED.inc()
        return
    status, body, headers = _describe(error)
    if status == 500:
        logs.error("request failed", str(error), error, request_id=call.id.decode())
    error.__traceback__ = None  # its frames hold the body, and may be in a cycle with it
    call.release()
    delay = brake.delay(call) if status == 429 else 0
    if delay and not call.connection.is_receiving:
        await asyncio.sleep(delay)
    encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
    await call.answer(status, [body], [*JSON, *encoded])
    if delay and call.connection.is_receiving:
        call.connection.rest(delay)


def _describe(error: Exception) -> tuple[int, bytes, dict[str, str]]:
    headers: dict[str, str] = {}
    if isinstance(error, HTTPException):
        status, headers = error.status_code, dict(error.headers or {})
        message = f"{error.detail.lower()}; /docs lists the calls"
    elif isinstance(error, FieldgateError):
        status, message = error.status, str(error)
    else:
        status, message = 500, "a fault in the server; its log has the cause"
    metrics.HTTP_ERRORS.labels(status).inc()
    return status, orjson.dumps({"error": message}), headers | HEADERS.get(status, {})
