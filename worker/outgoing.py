"""What requests to endpoints and to webhooks have in common."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

import httpx

from rowleak.hosts import tls_context


def http_client(headers: Mapping[str, str]) -> httpx.AsyncClient:
    """A client whose requests go only where they are sent: no redirect, proxy or .netrc.

    It has no timeout, since a dripping reply puts off httpx's. Use `asyncio.timeout`.
    """
    return httpx.AsyncClient(
        headers=headers, follow_redirects=False, trust_env=False, verify=tls_context(), timeout=None
    )


def retry_after_seconds(response: httpx.Response) -> float:
    """The wait that a reply asks for, as a number or a date. Anything else asks for none."""
    header = response.headers.get("Retry-After", "")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header):
        return float(header)
    try:
        date = parsedate_tz(header)
        return max(0, mktime_tz(date) - time.time()) if date else 0
    except (ValueError, OverflowError):
        return 0
