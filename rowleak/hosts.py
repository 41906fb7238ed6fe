"""The one check that stands before every outgoing request."""

from collections.abc import Collection

import httpx

from rowleak.errors import InputError

DEFAULT_PORTS = {"http": 80, "https": 443}


def allowed_url(url: str, allowed_hosts: Collection[str]) -> httpx.URL:
    """Parse `url` as the HTTP client will, and refuse it unless its `host:port` is listed."""
    try:
        parsed = httpx.URL(url)
        host = parsed.host
    except (httpx.InvalidURL, UnicodeError) as error:
        raise InputError(f"The URL is not valid: {error}", code="invalid_url") from error
    if parsed.scheme not in DEFAULT_PORTS or not host:
        raise InputError("The URL must be http:// or https:// with a host.", code="invalid_url")
    if parsed.userinfo:
        raise InputError(
            "The URL holds a user name or password, which would be stored. Put the credential in "
            "a ROWLEAK_SECRET_* variable and give that variable's name.",
            code="invalid_url",
        )
    port = DEFAULT_PORTS[parsed.scheme] if parsed.port is None else parsed.port
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    if address not in {entry.lower() for entry in allowed_hosts}:
        raise InputError(
            f"{address} is not in ROWLEAK_ALLOWED_HOSTS. An operator can add it there.",
            code="host_not_allowed",
        )
    return parsed
