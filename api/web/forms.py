"""Reading a form's fields, and saying what is wrong with them in the page's own words."""

import re
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.datastructures import FormData, ImmutableMultiDict
from starlette.requests import ClientDisconnect

from rowleak.api.web.words import EXPECTED, LABELS
from rowleak.errors import InputError, describe_invalid
from rowleak.wording import FIELD_OR_QUOTED

Fields = ImmutableMultiDict[str, str]
Validated = TypeVar("Validated", bound=BaseModel)
# Room for a ticked box for each column in each list of columns.
MAX_FIELDS = 2000
# Followed by a field's name, this names the message about what went wrong with it last time.
FAULT_OF = "fault_of_"
# The field that a refusal is about, by its code. No form has both addresses.
FIELDS_OF_CODE = {
    "invalid_cron": ["cron"],
    "invalid_timezone": ["timezone"],
    "invalid_url": ["url", "webhook_url"],
    "host_not_allowed": ["url", "webhook_url"],
}
# A message names these fields in plain words.
IN_WORDS = {
    "the label column": "label_column",
    "the id column": "id_column",
    "preprocessor": "preprocessor",
    "swapped": "member_column",
    "the very rows": "member_column",
    "scaling": "preprocessor",
}
MENTION = re.compile("|".join([FIELD_OR_QUOTED.pattern, *IN_WORDS]))


class FieldError(InputError):
    """A fault that the page can point to."""

    def __init__(self, message: str, fields: Collection[str]) -> None:
        super().__init__(message, code="invalid_request")
        self.fields = fields


async def read_form(request: Request) -> Fields:
    """The fields of a form that has no files."""
    try:
        return text_fields(await request.form(max_files=0, max_fields=MAX_FIELDS))
    except ClientDisconnect:
        raise InputError("The form was cut short.") from None


def text_fields(form: FormData) -> Fields:
    """A form's fields without its files."""

    def clean(text: str) -> str:
        # Browsers send every line break as CRLF, even one in the name of a column. Half of a
        # surrogate pair could be neither stored nor shown again.
        return text.replace("\r\n", "\n").encode(errors="replace").decode()

    return Fields(
        [(name, clean(text)) for name, text in form.multi_items() if isinstance(text, str)]
    )


def filled(form: Mapping[str, str], names: Collection[str]) -> dict[str, Any]:
    """Those of these fields that have a value: an empty box means that one was left out."""
    return {name: form[name] for name in names if form.get(name)}


def typed_lines(text: str) -> list[str]:
    """What was typed one to a line."""
    return [line.strip() for line in text.split("\n") if line.strip()]


def fields_named(message: str, form: Fields) -> list[str]:
    """The fields that a message is about, in its order: it names them, or quotes their columns."""
    chosen = [(name, repr(value)) for name, value in form.multi_items() if "_column" in name]
    fields: list[str] = []
    for found in MENTION.findall(message):
        word = IN_WORDS.get(found, found.strip("`"))
        fields += [word] if word in LABELS else [name for name, quoted in chosen if quoted == word]
    return list(dict.fromkeys(fields))


def validated(schema: type[Validated], values: Mapping[str, Any]) -> Validated:
    """The request, or a FieldError in the words of the form."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problems = error.errors()
        fields = [str(problem["loc"][0]) for problem in problems if problem["loc"]]
        raise FieldError(describe_invalid([_reworded(each) for each in problems]), fields) from None


def _reworded(problem: Mapping[str, Any]) -> Mapping[str, Any]:
    if not problem["loc"]:
        return problem
    field, message = problem["loc"][0], problem["msg"]
    if problem["type"] == "missing":
        message = "this is needed"
    elif problem["type"] == "too_short" and field in EXPECTED:
        return {"type": "expected", "loc": [LABELS[field]], "msg": EXPECTED[field]}
    elif problem["type"] == "string_pattern_mismatch":
        message = EXPECTED.get(field, "this holds a character that is not allowed")
    return {**problem, "loc": [LABELS.get(field, field)], "msg": message}
