"""What every call passes through: the checks of its head, and each failure as `{"error": ...}`."""

import asyncio
import time
from contextlib import suppress

import orjson
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

from fieldgate.engine.engine import Engine
from fieldgate.engine.limits import Unwanted
from fieldgate.errors import FieldgateError
from fieldgate.observe import logs, metrics
from fieldgate.server.access import Access
from fieldgate.server.bodies import Parser
from fieldgate.server.call import TRANSPORT, Call
from fieldgate.server.settings import Settings

METHODS = ("GET", "HEAD", "POST", "DELETE")
HEADERS = {
    401: {"www-authenticate": "Bearer"},
    408: {"connection": "close"},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}
# What a refusal costs, and the share of a core that all of them may take.
SECONDS_A_REFUSAL = 1e-4
SECONDS_A_REFUSED_BYTE = 1e-9
REFUSALS_SHARE = 0.05


class Front:
    def __init__(self, app: ASGIApp, engine: Engine, settings: Settings) -> None:
        self._app = app
        self._engine = engine
        self._access = Access(settings)
        self._parser = Parser(settings.queue_seconds)
        self._read_seconds = settings.read_seconds
        self._queue_seconds = settings.queue_seconds
        self._paused = 0  # connections
        self._line = asyncio.Lock()  # in which they wait

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began = time.monotonic()
        call = Call(scope, receive, send, self._engine, self._parser, self._read_seconds)
        context = call.context
        scope["call"] = call
        try:
            call.check_head(scope)
            self._access.check(scope["path"], call.headers)
            await self._app(scope, receive, call.send)
            if call.model and context.recorded:
                metrics.LATENCY.observe(time.monotonic() - began, (call.model, context.route))
            return
        except Exception as error:
            response = None if isinstance(error, Unwanted) else self._describe(call, scope, error)
            # Their frames hold the body, and may be in a cycle with it.
            error.__traceback__ = error.__cause__ = error.__context__ = None
        finally:
            context.release()
            del scope["call"]  # a cycle would wait for a garbage collection
        if response is None:
            metrics.ABANDONED.add()
        elif not call.has_begun_answer:  # an answer that is left unfinished ends its connection
            await self._refuse(call, scope, response)

    def _describe(self, call: Call, scope: Scope, error: Exception) -> Response:
        headers: dict[str, str] = {}
        status = 500
        message = "a fault in the server; its log has the cause"
        if isinstance(error, HTTPException):
            status = error.status_code
            message = f"{error.detail.lower()}; /docs lists the calls"
            if status == 405:  # FastAPI's own header names only the first route of the path
                headers["allow"] = ", ".join(m for m in METHODS if _has_route(scope, m))
        elif isinstance(error, RequestValidationError):
            fault = error.errors()[0]
            status = 400
            message = f"{fault['loc'][-1]!s:.60}: {fault['msg']}"
        elif isinstance(error, FieldgateError):
            status = error.status
            message = str(error)
        context = call.context
        if status == 500:
            logs.error("request failed", str(error), error, request_id=context.request_id)
        metrics.HTTP_ERRORS.add(str(status))
        if call.model and context.recorded:
            series = self._engine.sources.series(call.model, context.source)
            metrics.SOURCE_ERRORS.add(*series.labels, str(status))
        if b"expect" in call.headers and not call.has_whole_body:
            headers["connection"] = "close"  # the client may or may not send its body now
        # A message may quote half of a surrogate pair, which is not UTF-8.
        body = orjson.dumps({"error": message.encode(errors="replace").decode()})
        return Response(body, status, headers | HEADERS.get(status, {}), "application/json")

    async def _refuse(self, call: Call, scope: Scope, response: Response) -> None:
        """A connection's last answer waits for the body, as a close on unread data destroys it."""
        options = call.headers.get(b"connection", b"").lower()
        is_last = (
            b"close" in options
            or "connection" in response.headers
            or scope["http_version"] == "1.0"
        )
        status = response.status_code
        start = {"type": "http.response.start", "status": status, "headers": response.raw_headers}
        await call.send(start)
        await call.send({"type": "http.response.body", "body": response.body, "more_body": True})
        with suppress(Unwanted, TimeoutError):
            async with asyncio.timeout(0 if status == 408 else self._read_seconds):
                if not call.has_whole_body:
                    await call.chunk()  # so that a paused connection holds none of it
                if status == 429 and TRANSPORT in scope.get("extensions", ()):
                    await self._pause(call, scope["extensions"][TRANSPORT]["transport"])
                while is_last and not call.has_whole_body:
                    await call.chunk()
        await call.send({"type": "http.response.body"})

    async def _pause(self, call: Call, transport: asyncio.Transport) -> None:
        """Or a flood of refused bodies, which must still be read, would crowd out accepted work.

        The pause grows with the number that are paused, and ends early if the queue has room.
        """
        share = (SECONDS_A_REFUSAL + SECONDS_A_REFUSED_BYTE * call.declared_size) / REFUSALS_SHARE
        longest = min(share * (1 + self._paused), self._read_seconds / 2)
        self._paused += 1
        transport.pause_reading()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(longest), self._line:
                    await asyncio.sleep(share * max(self._load(), REFUSALS_SHARE))
                    while self._load() > 1:
                        await asyncio.sleep(share)
        finally:
            self._paused -= 1
            if not transport.is_closing():
                transport.resume_reading()

    def _load(self) -> float:
        """The waiting work, as a multiple of half the queue."""
        return 2 * (self._engine.work_seconds() + self._parser.work_seconds()) / self._queue_seconds


def _has_route(scope: Scope, method: str) -> bool:
    request = {"type": "http", "method": method, "path": scope["path"]}
    return any(route.matches(request)[0] is Match.FULL for route in scope["app"].routes)


async def pass_on(_: Request, error: Exception) -> Response:
    """Keeps FastAPI from answering a failure itself, so that the front does."""
    raise error
