"""Registering a model that answers over HTTP."""

import json
from contextlib import suppress

from fastapi import APIRouter, Request, Response
from pydantic import AwareDatetime

from rowleak.api.auth import TheBackend
from rowleak.api.web.access import Posted, signed_in, visitor_of
from rowleak.api.web.forms import Fields, filled, typed_lines, validated
from rowleak.api.web.rendering import done, render
from rowleak.core.options import Request as Schema
from rowleak.errors import InputError
from rowleak.schemas.base import Id
from rowleak.schemas.endpoints import EndpointCreate
from rowleak.schemas.keys import Scope
from rowleak.store import artifacts
from rowleak.store.rows import utc_now

SCHEMA = EndpointCreate.model_fields

router = APIRouter(prefix="/models/register")


class Opened(Schema):
    """When the form was opened, by which sending it twice registers once."""

    opened: AwareDatetime


@router.get("", dependencies=signed_in(Scope.SUBMIT))
def registration_form(request: Request, backend: TheBackend, like: Id | None = None) -> Response:
    """The form, which starts from the settings of the model `like` if one is given."""
    fields = {"opened": utc_now().isoformat()}
    if like is not None:
        visitor_of(request).caller.check(Scope.READ)
        with backend.database.read() as session:
            model = artifacts.get(session, "model", like)
        settings = {name: value for name, value in (model.endpoint or {}).items() if value}
        settings["classes"] = "\n".join(map(_as_typed, settings.get("classes", ())))
        fields |= {"name": model.name} | {name: str(value) for name, value in settings.items()}
    return render(request, "register.html", form=Fields(fields), schema=SCHEMA)


@router.post("", dependencies=signed_in(Scope.SUBMIT))
def register(request: Request, form: Posted, backend: TheBackend) -> Response:
    """Store the model's address, which is first called when an audit runs."""
    opened = validated(Opened, filled(form, ["opened"])).opened
    values = filled(form, SCHEMA)
    values["classes"] = [_label(line) for line in typed_lines(form.get("classes", ""))] or None
    try:
        backend.register_endpoint(validated(EndpointCreate, values), once_since=opened)
    except InputError as error:
        return render(request, "register.html", error=error, form=form, schema=SCHEMA)
    return done(request, "/models", "registered")


def _as_typed(label: object) -> str:
    """What `_label` reads as this label."""
    return label if isinstance(label, str) and _label(label) == label else json.dumps(label)


def _label(text: str) -> object:
    """A number or a truth value where it is written as one, as in the API's JSON."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), int | float | str):
            return value
    return text
