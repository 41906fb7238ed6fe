"""Taking files from a multipart form, which Starlette spools to disk as it arrives."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import Request
from pydantic import TypeAdapter, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.requests import ClientDisconnect

from rowleak.api.gate import MAX_BODY_BYTES, upload_too_large
from rowleak.backend import Backend
from rowleak.core.options import Name
from rowleak.errors import InputError, UnavailableError
from rowleak.schemas.artifacts import ArtifactRead, Kind
from rowleak.store.disk import FULL_ERRNOS, disk_full


@asynccontextmanager
async def upload_form(request: Request, backend: Backend, *, files: int) -> AsyncIterator[FormData]:
    """Read the form. Call this only once the caller is known to be allowed to upload."""
    request.state.max_body_bytes = files * backend.settings.max_upload_bytes + MAX_BODY_BYTES
    try:
        form = await request.form(max_files=files, max_fields=20)
    except ClientDisconnect:
        raise InputError("The upload was cut short.") from None
    except OSError as error:
        if error.errno in FULL_ERRNOS:
            raise disk_full("the server's temporary folder") from error
        raise UnavailableError(
            f"The server's temporary folder refused the file ({error.strerror}).",
            code="storage_unavailable",
        ) from error
    try:
        yield form
    finally:
        await form.close()


async def store_upload(
    backend: Backend, kind: Kind, file: object, name: object, *, one_off: bool
) -> ArtifactRead:
    """Check and store one file of a form. With no name, the file's own is used."""
    if not isinstance(file, UploadFile):
        raise InputError(f"Send the {kind} as the multipart field 'file'.", code="invalid_request")
    if (file.size or 0) > backend.settings.max_upload_bytes:
        raise upload_too_large(backend.settings.max_upload_bytes)
    try:
        valid_name = TypeAdapter(Name).validate_python(name or file.filename or kind)
    except ValidationError:
        raise InputError(
            "name: use at most 200 characters, and no control characters.", code="invalid_request"
        ) from None
    return await run_in_threadpool(
        backend.store_file, kind, file.file, name=valid_name, one_off=one_off
    )
