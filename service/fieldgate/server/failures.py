"""Every failure as `{"error": ...}`, and the pacing of refusals."""

import asyncio
import time

import orjson
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from fieldgate.errors import FieldgateError
from fieldgate.server import logs, metrics
from fieldgate.server.call import Call
from fieldgate.server.connection import JSON
from fieldgate.server.limits import MIB, ClientGone

RETRY_SECONDS = 1
HEADERS = {
    401: {"www-authenticate": "Bearer"},
    429: {"retry-after": str(RETRY_SECONDS)},
    503: {"retry-after": str(RETRY_SECONDS)},
}


class Pace:
    """Spaces requests out in time, but delays none by more than it was asked to wait."""

    def __init__(self, requests_a_second: float, bytes_a_second: float) -> None:
        self._requests_a_second = requests_a_second
        self._bytes_a_second = bytes_a_second
        self._free_at = 0.0

    def delay(self, now: float, size: int) -> float:
        delay = max(self._free_at - now, 0)
        share = 1 / self._requests_a_second + size / self._bytes_a_second
        self._free_at = now + min(delay + share, RETRY_SECONDS)
        return delay


class Brake:
    """A refused body must still be read, and a flood of them would crowd out the accepted work."""

    def __init__(self) -> None:
        self._patient = Pace(10_000, 640 * MIB)  # about half a core
        self._impatient = Pace(2000, 256 * MIB)  # for clients that ignore Retry-After

    def delay(self, refused: Call) -> float:
        now, connection = time.monotonic(), refused.connection
        pace = self._patient if now - connection.refused_at >= RETRY_SECONDS else self._impatient
        delay = pace.delay(now, refused.declared_size())
        connection.refused_at = now + delay
        return delay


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
