"""Requests to a server, and its problem documents as our own exceptions."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, BinaryIO, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from rowleak.errors import STATUSES, InputError, RowleakError, UnavailableError
from rowleak.hosts import tls_context
from rowleak.schemas.base import Problem, all_items

Schema = TypeVar("Schema", bound=BaseModel)

# Storing a large upload, or erasing many scores, takes a while before the first byte comes back.
TIMEOUT = httpx.Timeout(600, connect=10)
LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Connection:
    """One server, and the key for it."""

    def __init__(self, url: str, api_key: str) -> None:
        self.url, self._key = _parse(url), api_key.strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("The key holds a character that no key has.", code="unauthorized")

    @cached_property
    def _http(self) -> httpx.Client:
        return httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self._key}"},
            timeout=TIMEOUT,
            # Loading the roots takes longer than most requests. A bare context trusts none, and
            # plain HTTP, which follows no redirect here, needs none.
            verify=tls_context()
            if self.url.scheme == "https"
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            # A proxy from the environment has no business seeing a local server's key and rows.
            trust_env=self.url.host not in LOOPBACK,
        )

    def close(self) -> None:
        """A later request connects again, as when a result fetches its scores."""
        if http := vars(self).pop("_http", None):
            http.close()

    def send(self, method: str, path: str, **arguments: Any) -> bytes:
        """The body of the reply."""
        with self._stream(method, path, **arguments) as response:
            return response.read()

    def call(self, method: str, path: str, schema: type[Schema], **arguments: Any) -> Schema:
        """The reply, read as `schema`."""
        try:
            return schema.model_validate_json(self.send(method, path, **arguments))
        except ValidationError:
            raise RowleakError(
                f"{self.url.host} answered, but not as this version of rowleak does."
            ) from None

    def download(self, path: str, target: BinaryIO, **params: Any) -> None:
        """Stream the reply into `target`."""
        with self._stream("GET", path, params=given(params)) as response:
            target.writelines(response.iter_bytes())

    def each(self, path: str, page: Any, **params: Any) -> Iterator[Any]:
        """Every item of a list, fetched page by page as they are needed."""

        def fetch(cursor: str | None) -> Any:
            return self.call("GET", path, page, params=given(params) | given({"cursor": cursor}))

        return all_items(fetch)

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


def same_server(url: str, other: str) -> bool:
    """Whatever name each gives to this machine."""
    one, two = _parse(url), _parse(other)
    same_host = one.host == two.host or {one.host, two.host} <= set(LOOPBACK)
    return same_host and (one.scheme, one.port) == (two.scheme, two.port)


def _parse(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16:
            return parsed
    raise InputError(f"The server's URL must be like https://host:port, not {url!r}.")


def given(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def _as_error(response: httpx.Response) -> RowleakError:
    try:
        problem = Problem.model_validate_json(response.content)
    except ValidationError:
        # It came from a proxy or some other program, which may have problem documents of its own.
        kind = UnavailableError if response.is_server_error else RowleakError
        return kind(
            f"{response.url.host} answered {response.status_code}, and not as rowleak does."
        )
    kinds = {status: kind for kind, status in STATUSES.items()}
    return kinds.get(problem.status, RowleakError)(problem.detail, code=problem.code)
