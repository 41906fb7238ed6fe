"""Registering a model that answers over HTTP."""

import json
from contextlib import suppress

from fastapi import APIRouter, Request, Response

from rowleak.api.auth import TheBackend
from rowleak.api.web.access import Posted, signed_in
from rowleak.api.web.forms import Fields, filled, typed_lines, validated
from rowleak.api.web.rendering import done, render
from rowleak.errors import InputError
from rowleak.schemas.endpoints import EndpointCreate
from rowleak.schemas.keys import Scope

SCHEMA = EndpointCreate.model_fields

router = APIRouter(prefix="/models/register")


@router.get("", dependencies=signed_in(Scope.SUBMIT))
def registration_form(request: Request) -> Response:
    """The empty form."""
    return render(request, "register.html", form=Fields(), schema=SCHEMA)


@router.post("", dependencies=signed_in(Scope.SUBMIT))
def register(request: Request, form: Posted, backend: TheBackend) -> Response:
    """Store the model's address, which is first called when an audit runs."""
    values = filled(form, SCHEMA)
    values["classes"] = [_label(line) for line in typed_lines(form.get("classes", ""))] or None
    try:
        backend.register_endpoint(validated(EndpointCreate, values))
    except InputError as error:
        return render(request, "register.html", error=error, form=form, schema=SCHEMA)
    return done(request, "/models", "registered")


def _label(text: str) -> object:
    """A number or a truth value where it is written as one, as in the API's JSON."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), int | float | str):
            return value
    return text
