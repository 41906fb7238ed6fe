"""Each filter of the job list, over 100,000 stored jobs."""

import random
from datetime import timedelta

import numpy as np
from sklearn.tree import DecisionTreeClassifier
from sqlalchemy import insert, select, text

from benchmarks.service.measure import timed
from rowleak.store.rows import new_id, utc_now
from rowleak.store.tables import Job, StoredResult
from tests.harness import fabricate
from tests.harness.stacks import running

JOBS, MODELS, SCHEDULES = 100_000, 200, 50
STATUSES = {"succeeded": 94, "failed": 5, "cancelled": 1}
RISKS = {"none_found": 70, "low": 20, "medium": 7, "high": 2, "inconclusive": 1}


def fill(service, chance, start):
    """Copies of one real default audit, a minute apart."""
    table = fabricate.people()
    tree = fabricate.fit(DecisionTreeClassifier(), table)
    service.client.audit(tree, table, label="y", member="member")
    with service.backend.database.read() as session:
        real = session.execute(select(Job.__table__)).mappings().one()
        result = session.scalars(select(StoredResult.result)).one()

    def pick(weights):
        return chance.choices(list(weights), list(weights.values()))[0]

    def job(number):
        status, model = pick(STATUSES), chance.randrange(MODELS * 5)
        return dict(real) | {
            "number": number,
            "id": new_id(),
            "created_at": start + timedelta(minutes=number),
            "status": status,
            "risk": pick(RISKS) if status == "succeeded" else None,
            "model_id": f"m{model}",
            "model_name": f"name{model % MODELS}",
            "subject": f"name{model % MODELS}",
            "schedule_id": f"s{chance.randrange(SCHEDULES)}",
        }

    for first in range(2, JOBS + 2, 2000):
        jobs = [job(number) for number in range(first, first + 2000)]
        outcomes = [
            {"job_number": one["number"], "result": result, "charts": {}}
            for one in jobs
            if one["risk"]
        ]
        with service.backend.database.write() as session:
            session.execute(insert(Job.__table__), jobs)
            session.execute(insert(StoredResult.__table__), outcomes)
    if service.postgres:
        # What autovacuum would have done while so many jobs came in.
        with service.backend.database.write() as session:
            session.execute(text("ANALYZE"))


def filters(stack):
    chance, start = random.Random(0), utc_now() - timedelta(minutes=JOBS + 10)

    def moment():
        return (start + timedelta(minutes=chance.randrange(JOBS))).isoformat()

    with running(stack) as service:
        fill(service, chance, start)

        def cursor():
            return service.http.get("/v1/jobs", params={"until": moment()}).json()["next_cursor"]

        values = {
            "model_id": lambda: f"m{chance.randrange(MODELS * 5)}",
            "model_name": lambda: f"name{chance.randrange(MODELS)}",
            "title": lambda: f"name{chance.randrange(MODELS)} v1",
            "kind": lambda: chance.choice(["audit", "repair"]),
            "schedule_id": lambda: f"s{chance.randrange(SCHEDULES)}",
            "status": lambda: chance.choice([*STATUSES, "running"]),
            "risk": lambda: chance.choice(list(RISKS)),
            "since": moment,
            "until": moment,
            "cursor": cursor,
        }
        for names in [*([name] for name in values), ["model_name", "status", "risk"]]:
            queries = [{name: values[name]() for name in names} for _ in range(100)]
            seconds = [
                timed(lambda q=query: service.http.get("/v1/jobs", params=q).raise_for_status())
                for query in queries
            ]
            yield f"{'+'.join(names)}, 95th percentile, ms", 1000 * np.percentile(seconds, 95)
