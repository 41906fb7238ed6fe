"""Every error as an RFC 9457 problem document."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from rowleak import errors
from rowleak.schemas.base import Problem

HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "10"},
    503: {"Retry-After": "5"},
}
NOT_JSON = "Send the body as JSON, with the header 'Content-Type: application/json'."
MEDIA_TYPE = "application/problem+json"
DOCUMENTED: dict[int | str, dict[str, Any]] = {
    status: {"description": text, "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}}
    for status, text in (("4XX", "The request was refused."), ("5XX", "Try again later."))
}


def to_problem(error: Exception) -> Problem:
    """What to tell the caller. An error that we did not expect tells nothing of itself."""
    if isinstance(error, errors.RowleakError):
        status = next(
            (code for kind, code in errors.STATUSES.items() if isinstance(error, kind)), 500
        )
        return _problem(status, error.code, error.message)
    if isinstance(error, RequestValidationError):
        unread = isinstance(error.body, bytes)
        detail = NOT_JSON if unread else _describe(error.errors())
        return _problem(422, "invalid_request", detail)
    if isinstance(error, HTTPException):
        return _problem(error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail)
    return _problem(500, "internal_error", "Something went wrong. The server's log shows where.")


def problem_response(_request: Request, error: Exception) -> Response:
    """The reply to a request that raised this error."""
    problem = to_problem(error)
    headers = HEADERS.get(problem.status, getattr(error, "headers", None))
    return Response(problem.model_dump_json(), problem.status, headers, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    """Answer every error of the application with a problem document."""
    for kind in (errors.RowleakError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, problem_response)


def _describe(problems: Sequence[Mapping[str, Any]]) -> str:
    # The first part of a location says only "body" or "query".
    return errors.describe_invalid([{**problem, "loc": problem["loc"][1:]} for problem in problems])


def _problem(status: int, code: str, detail: str) -> Problem:
    # A request can hold half of a surrogate pair, which cannot be sent back as it is.
    detail = detail.encode(errors="replace").decode()
    return Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail)
