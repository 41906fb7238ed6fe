"""Signing in and out, and the page that a key starts from."""

import secrets

from fastapi import APIRouter, Request, Response

from rowleak.api.auth import TheBackend
from rowleak.api.web.access import (
    SESSION_COOKIE,
    Posted,
    check_site,
    check_token,
    form_token,
    set_cookie,
    signed_in,
    visitor_of,
)
from rowleak.api.web.forms import FieldError
from rowleak.api.web.rendering import link, redirect, render
from rowleak.errors import AuthenticationError, ForbiddenError
from rowleak.store import keys

# Stands in for the session until there is one, so that no other site can sign a browser in.
SIGN_IN_COOKIE = "rowleak_sign_in"

router = APIRouter()


@router.get("/", dependencies=signed_in())
def home(request: Request) -> Response:
    """The audits, or for a key that may not read them, what it may do."""
    if visitor_of(request).may("read"):
        return redirect("/audits")
    return render(request, "home.html")


@router.get("/sign-in")
def sign_in_page(request: Request) -> Response:
    """The form that takes a key."""
    return _form(request)


@router.post("/sign-in")
def sign_in(request: Request, form: Posted, backend: TheBackend) -> Response:
    """Open a session for a key, and go on to the page that was asked for."""
    check_site(request)
    key_digest = keys.digest(form.get("key", "").strip())
    try:
        check_token(form, form_token(_sign_in_cookie(request)))
        request.state.caller = request.app.state.authenticator.by_digest(key_digest)
    except ForbiddenError as error:
        return _form(request, error)
    except AuthenticationError as error:
        return _form(request, FieldError(error.message, ["key"]))
    # On a full disk, signing in is the first step to deleting something.
    with backend.database.reserve.released(), backend.database.write() as session:
        keys.close_session(session, request.cookies.get(SESSION_COOKIE, ""))
        cookie = keys.open_session(session, key_digest)
    response = redirect(request.query_params.get("next", "/"))
    set_cookie(request, response, SESSION_COOKIE, cookie)
    return response


@router.post("/sign-out", dependencies=signed_in())
def sign_out(request: Request, backend: TheBackend) -> Response:
    """End the session."""
    with backend.database.write() as session:
        keys.close_session(session, request.cookies[SESSION_COOKIE])
    response = redirect(link("/sign-in", done="signed_out"))
    set_cookie(request, response, SESSION_COOKIE, None)
    return response


def _sign_in_cookie(request: Request) -> str:
    """The browser's own, or else a new one, which no form can match yet."""
    return request.cookies.get(SIGN_IN_COOKIE) or secrets.token_urlsafe(32)


def _form(request: Request, error: Exception | None = None) -> Response:
    cookie = _sign_in_cookie(request)
    response = render(request, "sign_in.html", error=error, token=form_token(cookie))
    set_cookie(request, response, SIGN_IN_COOKIE, cookie)
    return response
