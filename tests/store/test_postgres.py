from concurrent.futures import ThreadPoolExecutor

import psycopg
from sqlalchemy import text

from rowleak.store import removal
from tests.harness.fabricate import api_client, finish, new_backend, predicted, stored_bytes, submit
from tests.harness.servers import PgBouncer


def test_all_works_behind_pgbouncer_in_transaction_mode(postgres, tmp_path, request):
    bouncer = PgBouncer(tmp_path, postgres.new_database())
    request.addfinalizer(bouncer.teardown)
    url = bouncer.start().url.replace("postgresql://", "postgres://")
    backend = new_backend(tmp_path, database_url=url)
    request.addfinalizer(backend.database.engine.dispose)
    # Enough repeats, on more connections than the pool has, for psycopg to prepare a statement.
    with ThreadPoolExecutor(4) as pool:
        ids = list(pool.map(lambda _: submit(backend).id, range(24)))
    scores = api_client(backend).get(f"/v1/jobs/{finish(backend, ids[0])}/scores.csv")
    assert len(scores.text.splitlines()) == 401

    with backend.database.write() as session:
        assert session.scalar(text("SHOW idle_in_transaction_session_timeout")) == "20s"
    with psycopg.connect(bouncer.url) as other_program:
        assert other_program.execute("SHOW lock_timeout").fetchone() == ("0",)


def test_the_statistics_keep_no_id(postgres, tmp_path, request):
    backend = new_backend(tmp_path, database_url=postgres.new_database())
    request.addfinalizer(backend.database.engine.dispose)
    job_id = finish(backend, submit(backend).id, predicted().assign(id=lambda t: "patient-" + t.id))
    with backend.database.write() as session:
        session.execute(text("ANALYZE"))
    assert b"patient-" in stored_bytes(backend)
    removal.delete_job(backend.database, backend.blobs, job_id)
    assert b"patient-" not in stored_bytes(backend)
