"""Who is at the browser, what they may do, and whether a form is really theirs."""

import hmac
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from starlette.concurrency import run_in_threadpool

from rowleak.api.auth import Caller
from rowleak.api.web.forms import Fields, read_form
from rowleak.errors import AuthenticationError, ForbiddenError
from rowleak.schemas.keys import Scope
from rowleak.store import keys

SESSION_COOKIE = "rowleak_session"
# Longer than a session, so that the page can tell someone who comes back that theirs has expired.
COOKIE_SECONDS = 30 * 86_400
FORGED = "This form is out of date, or came from another site. Open the page again and resend it."


@dataclass(frozen=True)
class Visitor:
    """Someone who is signed in."""

    caller: Caller
    form_token: str

    def may(self, scope: str) -> bool:
        """Whether their key has this scope."""
        return Scope(scope) in self.caller.scopes


def form_token(cookie: str) -> str:
    """What a form must carry. Only who holds the cookie can make it, and it does not reveal it."""
    return hmac.new(cookie.encode(), b"form", "sha256").hexdigest()


def identify(request: Request) -> Visitor:
    """Find who holds the session cookie, and note it on the request."""
    cookie = request.cookies.get(SESSION_COOKIE, "")
    with request.app.state.backend.database.read() as session:
        key_digest = keys.key_digest_of_session(session, cookie)
    if key_digest is None:
        raise AuthenticationError("Sign in first.", code="expired" if cookie else "no_session")
    request.state.caller = request.app.state.authenticator.by_digest(key_digest)
    visitor = request.state.visitor = Visitor(request.state.caller, form_token(cookie))
    return visitor


def check_site(request: Request) -> None:
    """Refuse a form that the browser marks as coming from another origin.

    Another port or subdomain shares our cookies and can plant one, but cannot fake this.
    """
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise ForbiddenError(FORGED, code="forged_form")


def check_token(form: Fields, expected: str) -> None:
    """Refuse a form that does not carry the token of its cookie."""
    if not hmac.compare_digest(form.get("token", "").encode(), expected.encode()):
        raise ForbiddenError(FORGED, code="forged_form")


def signed_in(*scopes: Scope, uploads: bool = False) -> list[Any]:
    """A page's `dependencies`, which refuse a stranger, a missing scope and a forged form.

    With `uploads`, the route itself reads the form and checks its token.
    """

    async def check(request: Request) -> None:
        visitor = await run_in_threadpool(identify, request)
        for scope in scopes:
            visitor.caller.check(scope)
        if request.method == "POST":
            check_site(request)
            if not uploads:
                check_token(await read_form(request), visitor.form_token)

    return [Depends(check)]


def set_cookie(request: Request, response: Response, name: str, value: str | None) -> None:
    """Set a cookie that scripts cannot read, or with None remove it."""
    # Behind a proxy that ends TLS, only the browser's Origin may tell that the page is https.
    https = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    seconds = 0 if value is None else COOKIE_SECONDS
    response.set_cookie(name, value or "", seconds, secure=https, httponly=True, samesite="lax")


def visitor_of(request: Request) -> Visitor:
    """Who is at the browser, for routes that depend on `signed_in`."""
    visitor: Visitor = request.state.visitor
    return visitor


Posted = Annotated[Fields, Depends(read_form)]
