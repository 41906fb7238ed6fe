"""Requests to a server, and its problem documents as our own exceptions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, TypeVar

import httpx
from pydantic import BaseModel

from rowleak.errors import STATUSES, InputError, RowleakError, UnavailableError
from rowleak.schemas.base import Problem

Schema = TypeVar("Schema", bound=BaseModel)

# Storing a large upload, or erasing many scores, takes a while before the first byte comes back.
TIMEOUT = httpx.Timeout(600, connect=10)
LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Connection:
    def __init__(self, url: str, api_key: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError(f"The server's URL must start with http:// or https://, not {url!r}.")
        self.url = url
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {api_key}"},
            timeout=TIMEOUT,
            # A proxy from the environment has no business seeing a local server's key and rows.
            trust_env=httpx.URL(url).host not in LOOPBACK,
        )

    def close(self) -> None:
        self._http.close()

    def send(self, method: str, path: str, **arguments: Any) -> bytes:
        with self._stream(method, path, **arguments) as response:
            return response.read()

    def call(self, method: str, path: str, schema: type[Schema], **arguments: Any) -> Schema:
        return schema.model_validate_json(self.send(method, path, **arguments))

    def download(self, path: str, target: BinaryIO, **params: Any) -> None:
        with self._stream("GET", path, params=given(params)) as response:
            target.writelines(response.iter_bytes())

    def each(self, path: str, page: Any, **params: Any) -> Iterator[Any]:
        """Every item of a list, fetched page by page as they are needed."""
        while True:
            found = self.call("GET", path, page, params=given(params))
            yield from found.items
            if found.next_cursor is None:
                return
            params["cursor"] = found.next_cursor

    @contextmanager
    def _stream(self, method: str, path: str, **arguments: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **arguments) as response:
                if not response.is_success:
                    response.read()
                    raise _as_error(response)
                yield response
        except httpx.TransportError as error:
            raise UnavailableError(
                f"The server at {self.url} did not answer ({type(error).__name__}).",
                code="server_unreachable",
            ) from error


def given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _as_error(response: httpx.Response) -> RowleakError:
    if response.headers.get("content-type") != "application/problem+json":
        # It came from a proxy, or from some other program.
        kind = UnavailableError if response.is_server_error else RowleakError
        return kind(
            f"{response.url.host} answered {response.status_code}, and not as rowleak does."
        )
    problem = Problem.model_validate_json(response.content)
    kinds = {status: kind for kind, status in STATUSES.items()}
    return kinds.get(problem.status, RowleakError)(problem.detail, code=problem.code)
