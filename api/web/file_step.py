"""The first step of a new audit or schedule: uploading or choosing its files."""

from contextlib import suppress

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile

from rowleak.api.uploads import store_upload, upload_form
from rowleak.api.web import draft
from rowleak.api.web.access import check_token, visitor_of
from rowleak.api.web.forms import FieldError, Fields, filled, text_fields
from rowleak.api.web.rendering import link, redirect, render
from rowleak.api.web.words import LABELS
from rowleak.backend import Backend
from rowleak.errors import InputError
from rowleak.schemas.artifacts import ArtifactRead
from rowleak.schemas.jobs import KIND_OF_ROLE, Role


def show(
    request: Request, backend: Backend, section: str, form: Fields, error: Exception | None = None
) -> Response:
    """`section` is "audits" or "schedules"."""
    files: dict[Role, ArtifactRead] = {}
    with backend.database.read() as session:
        stored = draft.stored_files(session) if visitor_of(request).may("read") else {}
        for role, reference in filled(form, draft.ROLES).items():
            with suppress(FieldError):
                files |= draft.chosen_files(session, Fields({role: reference}))
    context = {"section": section, "form": form, "files": files, "stored": stored}
    return render(request, "choose_files.html", error=error, **context)


async def receive(request: Request, backend: Backend, section: str) -> Response:
    async with upload_form(request, backend, files=len(draft.ROLES)) as posted:
        form = text_fields(posted)
        check_token(form, visitor_of(request).form_token)
        files: dict[str, str] = {}
        faults: dict[Role, str] = {}
        # A browser cannot be given its files back, so the good ones are kept whatever else fails.
        for role in _roles(form):
            try:
                files[role] = await _take(backend, role, posted)
            except InputError as error:
                faults[role] = f"{LABELS[role]}: {error.message}"
    if faults:
        fault = FieldError(" ".join(faults.values()), list(faults))
        kept = draft.with_files(form, files)
        return await run_in_threadpool(show, request, backend, section, kept, fault)
    return redirect(link(f"/{section}/columns", **files, like=form.get("like")))


def _roles(form: Fields) -> list[Role]:
    model: list[Role] = [] if form.get("source") == "predictions" else ["model"]
    if form.get("tables") == "two":
        return [*model, "members_dataset", "non_members_dataset"]
    return [*model, "dataset"]


async def _take(backend: Backend, role: Role, posted: FormData) -> str:
    form, file = text_fields(posted), posted.get(f"{role}_file")
    if isinstance(file, UploadFile) and file.filename:
        name = form.get(f"{role}_name", "").strip()
        stored = await store_upload(backend, KIND_OF_ROLE[role], file, name, one_off=not name)
        return f"id:{stored.id}"
    if not form.get(role):
        raise InputError("choose a file.")
    return form[role]
