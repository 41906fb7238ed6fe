"""The stored models and tables, which are listed, renewed and deleted alike."""

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from rowleak.api.auth import TheBackend
from rowleak.api.uploads import store_upload, upload_form
from rowleak.api.web.access import check_token, signed_in, visitor_of
from rowleak.api.web.forms import FieldError, text_fields
from rowleak.api.web.rendering import PAGE_SIZE, done, render
from rowleak.core.options import Name
from rowleak.errors import InputError
from rowleak.schemas.artifacts import ArtifactQuery, Kind
from rowleak.schemas.base import Id
from rowleak.schemas.keys import Scope
from rowleak.store import artifacts, removal, repairs


def _router(kind: Kind, noun: str) -> APIRouter:
    router = APIRouter(prefix=f"/{noun}s")

    @router.get("", dependencies=signed_in(Scope.READ))
    def list_files(request: Request, backend: TheBackend, cursor: Id | None = None) -> Response:
        with backend.database.read() as session:
            page = artifacts.page(session, kind, ArtifactQuery(limit=PAGE_SIZE, cursor=cursor))
            useless = repairs.useless(session, [file.sha256 for file in page.items])
        return render(request, "artifacts.html", kind=kind, noun=noun, page=page, useless=useless)

    def show_form(request: Request, name: str, error: Exception | None = None) -> Response:
        return render(request, "new_version.html", error=error, noun=noun, name=name)

    @router.get("/upload", dependencies=signed_in(Scope.SUBMIT))
    def new_version_form(request: Request, name: Name) -> Response:
        return show_form(request, name)

    @router.post("/upload", dependencies=signed_in(Scope.SUBMIT, uploads=True))
    async def add_version(
        request: Request, backend: TheBackend, name: Name | None = None, schedule: Id | None = None
    ) -> Response:
        async with upload_form(request, backend, files=1) as posted:
            check_token(text_fields(posted), visitor_of(request).form_token)
            file = posted.get("file")
            try:
                if not (name and isinstance(file, UploadFile) and file.filename):
                    raise InputError("Choose a file.")
                await store_upload(backend, kind, file, name, one_off=False)
            except InputError as error:
                fault = FieldError(error.message, ["file"])
                return await run_in_threadpool(show_form, request, name or "", fault)
        back = f"/schedules/{schedule}" if schedule else router.prefix
        return done(request, back, "version_added")

    @router.post("/{id}/delete", dependencies=signed_in(Scope.ADMIN))
    def delete_file(request: Request, id: Id, backend: TheBackend) -> Response:
        removal.delete_artifact(backend.database, backend.blobs, kind, id)
        return done(request, router.prefix, f"{kind}_deleted")

    return router


models, tables = _router("model", "model"), _router("dataset", "table")
