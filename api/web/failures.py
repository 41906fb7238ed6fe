"""Errors as pages for people, everywhere but on the paths that programs call."""

from contextlib import suppress
from urllib.parse import quote, urlsplit

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from rowleak.api.errors import problem_response
from rowleak.api.web.access import identify
from rowleak.api.web.rendering import link, local_path, redirect, render
from rowleak.errors import AuthenticationError, NotFoundError, RowleakError

FOR_PROGRAMS = ("v1", "metrics", "healthz", "readyz", "openapi.json")


def install(app: FastAPI) -> None:
    """Put a page in place of each problem document."""
    for kind, handler in list(app.exception_handlers.items()):
        if handler is problem_response:
            app.add_exception_handler(kind, _respond)


def _respond(request: Request, error: Exception) -> Response:
    path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    if path.removeprefix("/").partition("/")[0] in FOR_PROGRAMS:
        return problem_response(request, error)
    if isinstance(error, AuthenticationError):
        asked = _with_query(quote(path), request.scope["query_string"].decode("latin-1"))
        target = asked if request.method == "GET" else _came_from(request)
        why = {"no_session": None, "expired": "expired"}.get(error.code, "revoked")
        return redirect(link("/sign-in", next=target if target != "/" else None, done=why))
    headers = getattr(error, "headers", None) or {}
    if isinstance(error, HTTPException) and error.status_code in (404, 405):
        # No route ran, so none has found out who is here, which the menu needs.
        with suppress(RowleakError):
            identify(request)
        if error.status_code == 404:
            error = NotFoundError("There is no page at this address.")
    response = render(request, "error.html", error=error, back=_came_from(request))
    response.headers.update(headers)
    return response


def _came_from(request: Request) -> str:
    with suppress(ValueError):
        page = urlsplit(request.headers.get("referer", ""))
        if page.netloc == request.headers.get("host"):
            return local_path(_with_query(page.path, page.query))
    return "/"


def _with_query(path: str, query: str) -> str:
    return f"{path}?{query}" if query else path
