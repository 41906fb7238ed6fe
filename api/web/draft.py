"""A job request as the fields of a form, and back.

Each file is a field named after its role: `id:<id>` for one version, `name:<name>` for the latest.
"""

from typing import Any

from pydantic import TypeAdapter, ValidationError
from sqlalchemy.orm import Session

from rowleak.api.web.forms import FieldError, Fields, filled, validated
from rowleak.api.web.words import LABELS
from rowleak.core.options import AuditOptions, Name
from rowleak.errors import NotFoundError
from rowleak.schemas.artifacts import ArtifactQuery, ArtifactRead, Kind
from rowleak.schemas.jobs import KIND_OF_ROLE, JobRequest, Role
from rowleak.store import artifacts

LISTS = ("prediction_columns", "feature_columns", "group_columns", "attacks")
SINGLES = tuple(name for name in AuditOptions.model_fields if name not in LISTS)
# The model first, as the pages show them.
ROLES: tuple[Role, ...] = ("model", "dataset", "members_dataset", "non_members_dataset")
MOST_STORED = 200


def to_fields(request: JobRequest) -> Fields:
    items: list[tuple[str, str]] = [
        (role, f"id:{id}" if id else f"name:{name}") for role, (id, name) in request.files().items()
    ]
    for name in LISTS:
        items += [(name, value) for value in getattr(request, name) or ()]
    for name in SINGLES:
        if (value := getattr(request, name)) is not None:
            items.append((name, value if isinstance(value, str) else str(value).removesuffix(".0")))
    return Fields(items)


def with_files(form: Fields, files: dict[str, str]) -> Fields:
    options = [(name, value) for name, value in form.multi_items() if name not in ROLES]
    return Fields([*files.items(), *options])


def to_request(form: Fields) -> JobRequest:
    values: dict[str, Any] = filled(form, SINGLES)
    for name in LISTS:
        # Ticked, or else typed one to a line.
        typed = [line.strip() for line in form.get(f"{name}_typed", "").split("\n")]
        if chosen := [value for value in [*form.getlist(name), *typed] if value]:
            values[name] = chosen
    files = filled(form, ROLES)
    for role, reference in files.items():
        how, _, value = reference.partition(":")
        values[f"{role}_{how}"] = value
    if "model" not in files and "prediction_columns" not in values:
        raise FieldError("Choose the columns that hold the predictions.", ["prediction_columns"])
    if "dataset" in files and ("member_column" in values) == ("member_count" in values):
        raise FieldError(
            "Choose the member column or, if there is none, give the number of training rows. "
            "Give only one of the two.",
            ["member_column", "member_count"],
        )
    return validated(JobRequest, values)


def chosen_files(session: Session, form: Fields) -> dict[Role, ArtifactRead]:
    return {role: _find(session, role, form[role]) for role in ROLES if form.get(role)}


def stored_files(session: Session) -> dict[Kind, list[ArtifactRead]]:
    """The newest of each kind. An older one is chosen from its list's page."""
    query = ArtifactQuery(limit=MOST_STORED)
    return {kind: artifacts.page(session, kind, query).items for kind in set(KIND_OF_ROLE.values())}


def _find(session: Session, role: Role, reference: str) -> ArtifactRead:
    how, _, value = reference.partition(":")
    find = artifacts.latest if how == "name" else artifacts.get
    try:
        found = find(session, KIND_OF_ROLE[role], TypeAdapter(Name).validate_python(value))
    except (NotFoundError, ValidationError):
        message = f"{LABELS[role]}: that file is no longer stored. Choose another."
        raise FieldError(message, [role]) from None
    return ArtifactRead.model_validate(found)
