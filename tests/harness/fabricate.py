"""Small inputs, and finished jobs made without a worker."""

import io
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
from fastapi.testclient import TestClient
from sqlalchemy import select, text

from rowleak.api.app import create_app
from rowleak.backend import Backend
from rowleak.core import audit
from rowleak.core.options import FrameOptions
from rowleak.core.result import Repair
from rowleak.core.table.people_hashes import hash_people
from rowleak.migrations import upgrade
from rowleak.schemas.jobs import JobRequest, RepairRequest
from rowleak.schemas.keys import Scope
from rowleak.settings import Settings
from rowleak.store import jobs, keys, lifecycle, spending
from rowleak.store.lifecycle import Claim
from rowleak.store.score_writer import write_scores
from rowleak.store.tables import Base

COLUMNS = {"label_column": "y", "member_column": "member"}
PREDICTED = COLUMNS | {"prediction_columns": ["p"], "id_column": "id", "attacks": ["error_sort"]}


def people(rows=400, *, features=4, seed=0):
    """Features x0.., a noisy label y, and `member` for the first half."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, features))).add_prefix("x")
    table["y"] = (table["x0"] + 2 * random.normal(size=rows) > 0).astype(int)
    table["member"] = (np.arange(rows) < rows // 2).astype(int)
    return table


def fit(estimator, table):
    members = table[table["member"] == 1]
    return estimator.fit(members.filter(regex=r"^x\d+$"), members["y"])


def slow_model(table, **settings):
    """For 400 rows of 60 features, a model whose references seem worth storing and sharing.

    Each tree sees few columns unless `colsample_bytree` is raised, so it is quicker than it seems.
    """
    from lightgbm import LGBMClassifier

    usual = {"n_estimators": 1500, "learning_rate": 0.01, "colsample_bytree": 0.03}
    return fit(LGBMClassifier(**usual | settings, n_jobs=1, verbose=-1), table)


def predicted(rows=400, *, leak=0.0, seed=0):
    """A table with ids and predictions, which are exact for a share `leak` of the members."""
    table = people(rows, seed=seed)
    table["id"] = [f"{row:06}" for row in range(rows)]
    table["p"] = 1 / (1 + np.exp(-table["x0"]))
    remembered = table.index < leak * table["member"].sum()
    table.loc[remembered, "p"] = table["y"]
    return table


def new_backend(folder, template=None, **settings):
    """`template` is a SQLite file to start from."""
    backend = Backend.connect(Settings(home=folder / "home", **settings))
    if template is not None:
        shutil.copy(template, backend.database.path)
    upgrade(backend.database)
    return backend


def key_in(backend, project):
    with backend.database.write() as session:
        return keys.create(session, name="k", scopes=set(Scope), project=project)[1]


def api_client(backend, key=None):
    headers = {"Authorization": f"Bearer {key or backend.settings.owner_key()}"}
    return TestClient(create_app(backend), headers=headers)


def store(backend, kind="dataset", content=b"a,b\n1,2\n", name="file"):
    return backend.store_file(kind, io.BytesIO(content), name=name)


def submit(backend, **files):
    """A queued job. Its files are never read."""
    files = files or {"dataset_id": store(backend).id}
    has_model = "model_id" in files or "model_name" in files
    return backend.submit(JobRequest(**files, **(COLUMNS if has_model else PREDICTED)))


def claim(backend, job_id):
    with backend.database.write() as session:
        job = lifecycle.claim(session, job_id)
        return job and Claim.of(job)


def write_audit(backend, held, table=None):
    """Audit a table from `predicted`, and write its scores under a claim."""
    found = audit(None, predicted() if table is None else table, **PREDICTED)
    for attack, scores in found.scores.items():
        rows = pa.Table.from_pandas(scores)
        write_scores(
            backend.database, held, attack, rows, quota=backend.quota, progress=lambda done: None
        )
    return found


def succeed(backend, held, found):
    with backend.database.write() as session:
        return lifecycle.succeed(session, held, result=found.result, charts=found.charts)


def finish(backend, job_id, table=None, *, risk=None):
    """Do a worker's part for a queued job. `risk` replaces the verdict of its one quick attack."""
    held = claim(backend, job_id)
    found = write_audit(backend, held, table)
    if risk is not None:
        found.result.verdict.risk = risk
    assert succeed(backend, held, found)
    return job_id


def finish_repair(
    backend, held, *, text="tree", mu=0.74, fingerprint="rows", table=None, useful=None, **roles
):
    """Do a worker's part for a repair of `table`, with a made-up model."""
    found = write_audit(backend, held)
    unknown = dict.fromkeys(("risk", "auc", "tpr_at_1pct_fpr", "performance", "test_auc"))
    side = unknown | {"attack": "error_sort"}
    repair = Repair(
        guarantee={"mu": mu, "epsilon": 3.1, "delta": 1e-5, "auc": 0.7, "tpr_at_1pct_fpr": 0.056},
        below="high" if mu <= 0.74 else None,
        person_column=None,
        useful=useful,
        **dict.fromkeys(("before", "after"), side),
        **{"columns": ["x0"], "category_columns": [], "classes": [0, 1], "unused_columns": {}},
        summary="Made up.",
    )
    result = found.result.model_copy(update={"repair": repair})
    with backend.database.write() as session:
        job = jobs.find(session, held.job_id)
        key = spending.hash_key(session, job.project)
    hashes = hash_people(people() if table is None else table, FrameOptions(**COLUMNS | roles), key)
    tally = spending.Tally(job, hashes, fingerprint)
    return backend.finish_repair(held, text=text, tally=tally, result=result, charts=found.charts)


def release(backend, *, dataset_id, model_id, **made):
    """A repair that has succeeded."""
    job = backend.submit(RepairRequest(dataset_id=dataset_id, model_id=model_id, **COLUMNS))
    assert finish_repair(backend, claim(backend, job.id), **made)
    with backend.database.read() as session:
        return jobs.read(session, job.id)


def stored_rows(backend):
    """Every row of every table."""
    with backend.database.read() as session:
        tables = Base.metadata.tables.values()
        return {
            one.name: sorted(str(tuple(row)) for row in session.execute(select(one)))
            for one in tables
        }


def stored_bytes(backend):
    """All of the home. Of PostgreSQL, all that a query can reach, its statistics included."""
    found = [path.read_bytes() for path in backend.settings.home.rglob("*") if path.is_file()]
    if backend.database.path is None:
        with backend.database.read() as session:
            statistics = session.scalars(text("SELECT pg_stats::text FROM pg_stats")).all()
        found.append(repr([stored_rows(backend), statistics]).encode())
    return b"".join(found)
