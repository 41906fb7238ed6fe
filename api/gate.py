"""What every request passes first: authentication, a cap on its size, and the access log."""

import logging
import time

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rowleak.api.auth import Authenticator
from rowleak.api.errors import problem_response
from rowleak.errors import LimitError, RowleakError

PROTECTED = ("/v1/", "/metrics")
MAX_BODY_BYTES = 2**20
# Replies say who was in a training set, so nothing on the way may keep or embed them.
REPLY_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
}

log = logging.getLogger(__name__)


class RequestGuard:
    """Guards every request. It is middleware, as FastAPI reads a body before any dependency."""

    def __init__(self, app: ASGIApp, authenticator: Authenticator) -> None:
        self._app, self._authenticator = app, authenticator

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request, started = Request(scope), time.monotonic()
        request.state.max_body_bytes = MAX_BODY_BYTES

        async def send_and_log(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(REPLY_HEADERS)
                _log(request, message["status"], time.monotonic() - started)
            await send(message)

        app = self._app
        if scope["path"].removeprefix(scope.get("root_path", "")).startswith(PROTECTED):
            header = request.headers.get("authorization", "")
            try:
                request.state.caller = await run_in_threadpool(
                    self._authenticator.by_header, header
                )
            except RowleakError as error:
                app = problem_response(request, error)
        await app(scope, _capped(request, receive), send_and_log)


def _capped(request: Request, receive: Receive) -> Receive:
    """A route that takes uploads raises `request.state.max_body_bytes` before it reads."""
    declared = int(request.headers.get("content-length", 0))
    received = 0

    def check() -> None:
        limit = request.state.max_body_bytes
        if max(declared, received) <= limit:
            return
        if limit == MAX_BODY_BYTES:
            # FastAPI would report any other exception from here as a malformed body.
            raise HTTPException(413, f"The request is larger than {limit:,} bytes.")
        raise upload_too_large(request.app.state.backend.settings.max_upload_bytes)

    async def receive_capped() -> Message:
        nonlocal received
        check()
        message = await receive()
        received += len(message.get("body", b""))
        check()
        return message

    return receive_capped


def upload_too_large(limit: int) -> LimitError:
    """The refusal of a file above the limit."""
    return LimitError(f"The file is larger than {limit:,} bytes (ROWLEAK_MAX_UPLOAD_BYTES).")


def _log(request: Request, status: int, seconds: float) -> None:
    # The route's pattern, not the URL, whose query can hold a person's id.
    route = getattr(request.scope.get("route"), "path", None)
    caller = getattr(request.state, "caller", None)
    log.log(
        logging.DEBUG if route in ("/healthz", "/readyz") else logging.INFO,
        "request",
        extra={
            "method": request.method,
            "route": route,
            **{key: value for key, value in request.path_params.items() if key.endswith("id")},
            "status": status,
            "key_id": caller and caller.key_id,
            "seconds": round(seconds, 3),
        },
    )
