"""Filling a template, and sending the browser on."""

import re
import secrets
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from sqlalchemy.orm import Session

from rowleak.api.errors import to_problem
from rowleak.api.report.page import templates
from rowleak.api.web import corrections, words
from rowleak.api.web.access import visitor_of
from rowleak.api.web.forms import FAULT_OF, FIELDS_OF_CODE, Fields, fields_named
from rowleak.errors import NotFoundError
from rowleak.schemas.decisions import against_verdict, risk_of

Item = TypeVar("Item")

POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
PAGE_SIZE = 25
# Browsers read a backslash as a slash and drop tabs and line breaks, so "/\x" names another host.
LOCAL_PATH = re.compile(r"/(?!/)[\x21-\x5b\x5d-\x7e]*")


def link(path: str, **query: object) -> str:
    """An address, without the parts of the query that are empty."""
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given)}" if given else path


TEMPLATES = templates(Path(__file__).parent / "templates")
TEMPLATES.globals |= {"words": words, "link": link, "new_once": partial(secrets.token_urlsafe, 16)}
TEMPLATES.globals |= {"risk_of": risk_of, "against_verdict": against_verdict}
TEMPLATES.globals |= {"corrections": corrections}
TEMPLATES.filters |= {"moment": words.moment, "reworded": words.in_labels}


def render(
    request: Request, template: str, *, error: Exception | None = None, **context: Any
) -> HTMLResponse:
    """A page. With an `error`, it leads with the message and answers with that status."""
    problem = None if error is None else to_problem(error)
    form = Fields(context.get("form", {}))
    # `earlier` is why the last attempt at this form went wrong: see `corrections`.
    context.setdefault("earlier", [])
    invalid = {name[len(FAULT_OF) :]: form[name] for name in form if name.startswith(FAULT_OF)}
    if problem:
        fields = getattr(error, "fields", None) or FIELDS_OF_CODE.get(problem.code)
        invalid = dict.fromkeys(fields or fields_named(problem.detail, form), problem.detail)
    page = TEMPLATES.get_template(template).render(
        path=request.scope["path"],
        query=request.query_params,
        visitor=getattr(request.state, "visitor", None),
        notice=words.NOTICES.get(request.query_params.get("done", "")),
        problem=problem,
        invalid=invalid,
        **context,
    )
    status = problem.status if problem else 200
    return HTMLResponse(page, status, headers={"Content-Security-Policy": POLICY})


def redirect(target: str) -> RedirectResponse:
    """Send the browser on, only ever to a page of this site."""
    return RedirectResponse(local_path(target), 303)


def local_path(target: str) -> str:
    """`target` if it is on this site, and otherwise the start."""
    return target if LOCAL_PATH.fullmatch(target) else "/"


def done(request: Request, path: str, notice: str) -> RedirectResponse:
    """After an action, go to the page that shows it, or to the start if the key may not read."""
    return redirect(link(path if visitor_of(request).may("read") else "/", done=notice))


def started(request: Request, job_id: str) -> RedirectResponse:
    """Go to a new job's page, if the key may read it."""
    if visitor_of(request).may("read"):
        return redirect(f"/audits/{job_id}")
    return done(request, "/", "started")


def if_stored(
    read: Callable[[Session, str], Item], session: Session, id: str | None
) -> Item | None:
    """What a page would link to, unless it has been deleted."""
    try:
        return read(session, id) if id and id.isprintable() else None
    except NotFoundError:
        return None
