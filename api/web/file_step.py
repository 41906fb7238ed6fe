"""The first step of a new audit or schedule: uploading or choosing its files.

The field `carried` holds what was filled in at the second step, for whoever came back from it.
"""

from contextlib import suppress

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile

from rowleak.api.uploads import store_upload, upload_form
from rowleak.api.web import draft
from rowleak.api.web.access import check_token, visitor_of
from rowleak.api.web.forms import FieldError, Fields, filled, text_fields, validated
from rowleak.api.web.rendering import render
from rowleak.api.web.words import LABELS
from rowleak.backend import Backend
from rowleak.core.options import Name
from rowleak.core.options import Request as Schema
from rowleak.errors import ConflictError, InputError, NotFoundError
from rowleak.schemas.artifacts import ArtifactRead
from rowleak.schemas.base import Id
from rowleak.schemas.jobs import KIND_OF_ROLE, Role

OPTIONAL = ("preprocessor", "non_members_dataset")


class NextVersion(Schema):
    """An upload, and the name whose next version it is."""

    id: Id
    name: Name


def show(
    request: Request,
    backend: Backend,
    section: str,
    form: Fields,
    error: Exception | None = None,
    followed: dict[Role, str] | None = None,
) -> Response:
    """This step's page, in the `section` "audits" or "schedules".

    `followed` has the uploads to ask about, each with its own name, which a schedule follows.
    """
    files: dict[Role, ArtifactRead] = {}
    with backend.database.read() as session:
        stored = draft.stored_files(session) if visitor_of(request).may("read") else {}
        for role, reference in filled(form, draft.ROLES).items():
            with suppress(FieldError):
                files |= draft.chosen_files(session, Fields({role: reference}))
    context = {"section": section, "form": form, "files": files, "stored": stored}
    context |= {"followed": followed or {}, "earlier": form.getlist("earlier")}
    return render(request, "choose_files.html", error=error, **context)


async def receive(request: Request, backend: Backend, section: str) -> Fields | Response:
    """Store the uploads. Returns the form with its files, or the page again if it is not done."""
    files: dict[str, str] = {}
    faults: dict[Role, str] = {}
    followed: dict[Role, str] = {}
    async with upload_form(request, backend, files=len(draft.ROLES)) as posted:
        form = text_fields(posted)
        check_token(form, visitor_of(request).form_token)
        # A browser cannot be given its files back, so the good ones are kept whatever else fails.
        for role in _roles(form):
            try:
                files[role], name = await _take(backend, role, posted)
            except (InputError, ConflictError, NotFoundError) as error:
                faults[role] = f"{LABELS[role]}: {error.message}"
                continue
            if name:
                followed[role] = name
    form = draft.with_files(form, filled(files, draft.ROLES))
    if not (faults or followed):
        return form
    fault = FieldError(" ".join(faults.values()), list(faults)) if faults else None
    return await run_in_threadpool(show, request, backend, section, form, fault, followed)


def _roles(form: Fields) -> list[Role]:
    wanted = set() if form.get("source") == "predictions" else {"model", "preprocessor"}
    two = form.get("tables") == "two"
    wanted |= {"members_dataset", "non_members_dataset"} if two else {"dataset"}
    return [role for role in draft.ROLES if role in wanted]


async def _take(backend: Backend, role: Role, posted: FormData) -> tuple[str, str | None]:
    """A reference to the role's file, and its own name if it may be meant as a new version."""
    form, file, kind = text_fields(posted), posted.get(f"{role}_file"), KIND_OF_ROLE[role]
    if isinstance(file, UploadFile) and file.filename:
        name = form.get(f"{role}_name", "").strip()
        stored = await store_upload(backend, kind, file, name, one_off=not name)
        return f"id:{stored.id}", None if stored.name == (name or file.filename) else file.filename
    reference = form.get(role, "")
    if not reference and role not in OPTIONAL:
        raise InputError("choose a file.")
    # The answer names the upload that was asked about, since another may have been chosen since.
    id, _, name = form.get(f"{role}_version_of", "").partition(" ")
    if reference == f"id:{id}":
        wanted = validated(NextVersion, {"id": id, "name": name})
        await run_in_threadpool(backend.make_version_of, kind, wanted.id, wanted.name)
    return reference, None
