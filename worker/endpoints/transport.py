"""One request to a model server, with its limits and retries.

No message here holds anything that the server or a library said: either can echo the rows or the
credential.
"""

import asyncio
import json
import os
import random
import re
import ssl
import time
import zlib
from collections.abc import Collection
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import httpx

from rowleak.errors import EndpointError
from rowleak.hosts import allowed_url
from rowleak.schemas.endpoints import Endpoint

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


class RefusedError(EndpointError):
    """The server could not use the request, and might take it in another form."""


class _PassingError(Exception):
    def __init__(self, error: EndpointError, retry_after: float = 0) -> None:
        self.error, self.retry_after = error, retry_after


class Transport:
    def __init__(self, endpoint: Endpoint, allowed_hosts: Collection[str], reply_bytes: int):
        self.url = allowed_url(endpoint.url, allowed_hosts)
        self.timeout_seconds = endpoint.timeout_seconds
        self.reply_bytes = reply_bytes
        # Retry-After holds back every batch, not just the one that was told.
        self.not_before = 0.0
        self.client = httpx.AsyncClient(
            headers=_headers(endpoint),
            follow_redirects=False,
            # No proxy and no .netrc, but the operator's SSL_CERT_FILE still counts.
            trust_env=False,
            verify=httpx.create_ssl_context(),
            timeout=None,
        )

    async def post(self, body: object, *, attempts: int = ATTEMPTS) -> Any:
        content = json.dumps(body, separators=(",", ":")).encode()
        attempt = 0
        while True:
            while (wait := self.not_before - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            try:
                return _parse(await self._attempt(content))
            except _PassingError as passing:
                error, retry_after = passing.error, passing.retry_after
            attempt += 1
            if retry_after > LONGEST_RETRY_AFTER_SECONDS:
                raise EndpointError(
                    f"{error.message} It asks for a wait of more than "
                    f"{LONGEST_RETRY_AFTER_SECONDS} seconds."
                )
            self.not_before = max(self.not_before, time.monotonic() + retry_after)
            if attempt == attempts:
                raise type(error)(f"{error.message} Gave up after {attempts} attempts.")
            await asyncio.sleep(FIRST_BACKOFF_SECONDS * 2 ** (attempt - 1) * random.uniform(1, 1.5))

    async def _attempt(self, content: bytes) -> bytes:
        try:
            # One deadline for the whole exchange, which a dripping reply cannot put off.
            async with (
                asyncio.timeout(self.timeout_seconds),
                self.client.stream("POST", self.url, content=content) as response,
            ):
                _check_status(response)
                return await self._read(response)
        except TimeoutError:
            problem = f"gave no whole reply within {self.timeout_seconds:g} s (timeout_seconds)"
        except (httpx.TransportError, OSError) as error:
            if _caused_by(error, ssl.SSLCertVerificationError):
                raise EndpointError(
                    "The endpoint's TLS certificate is not trusted. For a private authority, set "
                    "SSL_CERT_FILE for the worker."
                ) from None
            reached = not isinstance(error, httpx.ConnectError)
            problem = "dropped the connection" if reached else "could not be reached"
        raise _PassingError(EndpointError(f"The endpoint {problem}."))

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


def _check_status(response: httpx.Response) -> None:
    status = response.status_code
    if response.is_success:
        return
    if 300 <= status < 400:
        advice = "Redirects are not followed: register the final URL."
    elif status in REFUSALS:
        advice = (
            "Check the protocol, and that the table's features are the model's inputs "
            "(feature_columns). The server's log has its reason."
        )
    else:
        advice = ADVICE.get(status, "The server's log has its reason.")
    kind = RefusedError if status in REFUSALS else EndpointError
    error = kind(f"The endpoint answered with HTTP {status}. {advice}")
    if status in (408, 429) or status >= 500:
        raise _PassingError(error, _retry_after(response.headers.get("Retry-After", "")))
    raise error


def _retry_after(header: str) -> float:
    """Seconds to wait, from a number or a date. A header that is neither asks for nothing."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header):
        return float(header)
    try:
        date = parsedate_tz(header)
        return mktime_tz(date) - time.time() if date else 0
    except (ValueError, OverflowError):
        return 0


def _parse(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        raise EndpointError("The reply is not valid JSON. Check the protocol and URL.") from None


def _caused_by(error: BaseException | None, kind: type[BaseException]) -> bool:
    while error is not None and not isinstance(error, kind):
        error = error.__cause__ or error.__context__
    return error is not None
