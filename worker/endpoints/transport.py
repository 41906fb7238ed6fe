"""One request to a model server, with its limits and retries.

No message here holds anything that the server or a library said: either can echo the rows or the
credential.
"""

import asyncio
import json
import os
import re
import ssl
import time
import zlib
from collections.abc import Collection
from contextlib import aclosing, suppress
from typing import Any

import httpx
import tenacity

from rowleak.errors import EndpointError, MismatchError
from rowleak.hosts import allowed_url
from rowleak.logs import causes
from rowleak.schemas.endpoints import Endpoint
from rowleak.worker.outgoing import http_client, retry_after_seconds

ATTEMPTS = 5
FIRST_BACKOFF_SECONDS = 0.5
LONGEST_RETRY_AFTER_SECONDS = 300
ADVICE = {
    401: "Check the credential.",
    403: "Check the credential.",
    404: "Check the URL, which must be the whole address that predictions are posted to.",
    405: "Check the URL, which must be the whole address that predictions are posted to.",
    413: "Register it with a smaller batch_size.",
    429: "Register it with a lower concurrency.",
}
# What servers answer to a request that their model cannot take.
REFUSALS = (400, 422, 500)
# How scikit-learn and XGBoost refuse columns that are misnamed or out of order.
WRONG_NAMES = re.compile(rb"feature names should match|feature_names mismatch")


class RefusedError(EndpointError):
    """The server could not use the request, and might take it in another form."""


class _TransientError(Exception):
    """Carries an error that another attempt may not meet."""

    def __init__(self, error: EndpointError) -> None:
        self.error = error


class Transport:
    """The connections to one endpoint. Use it inside `async with transport.client`."""

    def __init__(self, endpoint: Endpoint, allowed_hosts: Collection[str], reply_bytes: int):
        self.url = allowed_url(endpoint.url, allowed_hosts, secret=endpoint.credential)
        self.timeout_seconds = endpoint.timeout_seconds
        self.reply_bytes = reply_bytes
        # Retry-After holds back every batch, not just the one that was told.
        self.not_before = 0.0
        self.client = http_client(_headers(endpoint))

    async def get(self, path: str) -> Any:
        """The JSON at another path of the same host."""
        request = self.client.build_request("GET", self.url.copy_with(path=path))
        return await self._send(request, ATTEMPTS)

    async def post(self, body: object, *, attempts: int = ATTEMPTS) -> Any:
        """The JSON that the endpoint answers to this body."""
        content = json.dumps(body, separators=(",", ":")).encode()
        request = self.client.build_request("POST", self.url, content=content)
        return await self._send(request, attempts)

    async def _send(self, request: httpx.Request, attempts: int) -> Any:
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(_TransientError),
            stop=tenacity.stop_after_attempt(attempts),
            wait=tenacity.wait_exponential(FIRST_BACKOFF_SECONDS)
            + tenacity.wait_random(0, FIRST_BACKOFF_SECONDS),
            reraise=True,
        )
        try:
            return _parse(await retrying(self._attempt, request))
        except _TransientError as last:
            message = f"{last.error.message} Gave up after {attempts} attempts."
            raise type(last.error)(message) from None

    async def _attempt(self, request: httpx.Request) -> bytes:
        while (wait := self.not_before - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        try:
            async with (
                asyncio.timeout(self.timeout_seconds),
                aclosing(await self.client.send(request, stream=True)) as response,
            ):
                if not response.is_success:
                    raise await self._failure(response)
                return await self._read(response)
        except TimeoutError:
            problem = f"gave no whole reply within {self.timeout_seconds:g} s (timeout_seconds)"
        except (httpx.TransportError, OSError) as error:
            if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes(error)):
                raise EndpointError(
                    "The endpoint's TLS certificate is not trusted. For a private authority, set "
                    "SSL_CERT_FILE for the worker."
                ) from None
            reached = not isinstance(error, httpx.ConnectError)
            problem = "dropped the connection" if reached else "could not be reached"
        raise _TransientError(EndpointError(f"The endpoint {problem}."))

    async def _failure(self, response: httpx.Response) -> Exception:
        status = response.status_code
        with suppress(EndpointError):
            # Such a server would take the same rows bare, and score them in the wrong order.
            if status in REFUSALS and WRONG_NAMES.search(await self._read(response)):
                return MismatchError(
                    "The server's model refuses the columns' names or their order. List its "
                    "features in feature_columns, named and ordered as at training."
                )
        if 300 <= status < 400:
            advice = "Redirects are not followed: register the final URL."
        elif status in REFUSALS:
            advice = (
                "Check the protocol, that feature_columns are the model's inputs, and that it "
                "takes batch_size rows at once. The server's log has its reason."
            )
        else:
            advice = ADVICE.get(status, "The server's log has its reason.")
        kind = RefusedError if status in REFUSALS else EndpointError
        error = kind(f"The endpoint answered with HTTP {status}. {advice}")
        if status not in (408, 429) and status < 500:
            return error
        if (wait := retry_after_seconds(response)) > LONGEST_RETRY_AFTER_SECONDS:
            return EndpointError(
                f"{error.message} It asks for a wait of more than "
                f"{LONGEST_RETRY_AFTER_SECONDS} seconds."
            )
        self.not_before = max(self.not_before, time.monotonic() + wait)
        return _TransientError(error)

    async def _read(self, response: httpx.Response) -> bytes:
        """Unpack here, as httpx would unpack each chunk whole, however large it comes out."""
        packed = response.headers.get("Content-Encoding", "identity").lower() != "identity"
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
        content = bytearray()
        async for chunk in response.aiter_raw():
            room = self.reply_bytes + 1 - len(content)
            try:
                content += unpacker.decompress(chunk, room) if packed else chunk
            except zlib.error:
                raise EndpointError("The reply is compressed, but not as valid gzip.") from None
            if len(content) + len(unpacker.unused_data) > self.reply_bytes:
                raise EndpointError(
                    f"A reply is over {self.reply_bytes:,} bytes, far more than predictions for "
                    "one batch can fill."
                )
        return bytes(content)


def _headers(endpoint: Endpoint) -> dict[str, str]:
    headers = {"Content-Type": "application/json", "Accept-Encoding": "gzip"}
    if endpoint.credential is None:
        return headers
    secret = os.environ.get(endpoint.credential, "").strip()
    if not secret:
        raise EndpointError(f"{endpoint.credential} is not set in the worker's environment.")
    if not re.fullmatch(r"[\x20-\x7e]+", secret):
        raise EndpointError(f"{endpoint.credential} holds characters that a header cannot carry.")
    if endpoint.credential_header:
        return headers | {endpoint.credential_header: secret}
    return headers | {"Authorization": f"Bearer {secret}"}


def _parse(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        raise EndpointError("The reply is not valid JSON. Check the protocol and URL.") from None
