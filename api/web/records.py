"""Looking one person up in every audit.

An id is sent in a POST, so that it stays out of the browser's history and of proxies' logs. The
answer has an address of its own, so that Back works, in which the id is sealed to the session.
"""

import base64
import hmac

from cryptography.fernet import Fernet, InvalidToken
from fastapi import APIRouter, Request, Response

from rowleak.api.auth import TheBackend
from rowleak.api.web.access import SESSION_COOKIE, Posted, signed_in
from rowleak.api.web.findings import RecordFinding
from rowleak.api.web.forms import Fields, filled, validated
from rowleak.api.web.rendering import PAGE_SIZE, link, redirect, render
from rowleak.errors import InputError
from rowleak.schemas.base import Id
from rowleak.schemas.history import RecordQuery
from rowleak.schemas.keys import Scope
from rowleak.store import history, jobs

router = APIRouter(prefix="/records")


@router.post("", dependencies=signed_in(Scope.SCORES))
def look_up(request: Request, form: Posted) -> Response:
    """Check the id, and lead to its answer."""
    try:
        query = validated(RecordQuery, filled(form, ["row_id"]))
    except InputError as error:
        return render(request, "record.html", error=error, form=form, page=None)
    return redirect(link("/records", sealed=_seal(request).encrypt(query.row_id.encode()).decode()))


@router.get("", dependencies=signed_in(Scope.SCORES))
def show_record(
    request: Request, backend: TheBackend, sealed: str = "", cursor: Id | None = None
) -> Response:
    """The answer, or only the form where there is no id, or one sealed to another session."""
    try:
        row_id = _seal(request).decrypt(sealed.encode()).decode()
    except InvalidToken:
        return render(request, "record.html", form=Fields(), page=None)
    query = RecordQuery(row_id=row_id, limit=PAGE_SIZE, cursor=cursor)
    with backend.database.read() as session:
        page = history.record_audits(session, query)
        findings = [
            RecordFinding(audit, jobs.read(session, audit.job_id).require_result())
            for audit in page.items
        ]
    form = Fields({"row_id": row_id})
    return render(request, "record.html", form=form, page=page, findings=findings)


def _seal(request: Request) -> Fernet:
    key = hmac.digest(request.cookies[SESSION_COOKIE].encode(), b"record", "sha256")
    return Fernet(base64.urlsafe_b64encode(key))
