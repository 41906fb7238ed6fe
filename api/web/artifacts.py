"""The stored models and tables, which are listed and deleted alike."""

from fastapi import APIRouter, Request, Response

from rowleak.api.auth import TheBackend
from rowleak.api.web.access import signed_in
from rowleak.api.web.rendering import PAGE_SIZE, done, render
from rowleak.schemas.artifacts import ArtifactQuery, Kind
from rowleak.schemas.base import Id
from rowleak.schemas.keys import Scope
from rowleak.store import artifacts, removal


def _router(kind: Kind, noun: str) -> APIRouter:
    router = APIRouter(prefix=f"/{noun}s")

    @router.get("", dependencies=signed_in(Scope.READ))
    def list_files(request: Request, backend: TheBackend, cursor: Id | None = None) -> Response:
        with backend.database.read() as session:
            page = artifacts.page(session, kind, ArtifactQuery(limit=PAGE_SIZE, cursor=cursor))
        return render(request, "artifacts.html", kind=kind, noun=noun, page=page)

    @router.post("/{id}/delete", dependencies=signed_in(Scope.ADMIN))
    def delete_file(request: Request, id: Id, backend: TheBackend) -> Response:
        removal.delete_artifact(backend.database, backend.blobs, kind, id)
        return done(request, router.prefix, f"{kind}_deleted")

    return router


models, tables = _router("model", "model"), _router("dataset", "table")
