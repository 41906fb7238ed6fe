import pytest
from sqlalchemy import event

from rowleak.schemas.jobs import JobQuery
from rowleak.store import jobs


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("filters", "index"),
    [
        ({"model_name": "m", "status": "failed", "risk": "none_found"}, "model_name"),
        ({"model_id": "m", "status": "succeeded", "risk": "low"}, "model_id"),
        ({"title": "m", "kind": "audit", "risk": "low"}, "subject"),
        ({"title": "m v2", "status": "failed"}, "subject"),
        ({"schedule_id": "s", "kind": "repair", "status": "failed"}, "schedule_id"),
        ({"kind": "repair", "status": "succeeded", "risk": "low"}, "kind"),
        ({"kind": "audit", "status": "failed", "risk": "low"}, "status"),
        ({"kind": "audit", "status": "succeeded", "risk": "low"}, "risk"),
    ],
)
def test_sqlite_searches_by_the_narrowest_filter(backend, filters, index):
    sent = []
    with backend.database.within("default").read() as session:
        connection = session.connection()
        event.listen(connection, "before_cursor_execute", lambda *call: sent.append(call[2:4]))
        jobs.page(session, JobQuery(**filters))
        [(statement, values)] = sent
        step, *_ = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", values)
    assert f"USING INDEX ix_jobs_{index}_project" in step.detail
