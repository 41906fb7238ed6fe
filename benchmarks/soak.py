"""Jobs under seeded random faults, each compared with an undisturbed run of the same request."""

import argparse
import hashlib
import random
import sys
import time
from collections import Counter
from contextlib import suppress

import psutil
from sklearn.tree import DecisionTreeClassifier
from sqlalchemy import func, select

from rowleak.errors import UnavailableError
from rowleak.store import removal
from rowleak.store.tables import ScoreRow
from tests.harness import fabricate
from tests.harness.processes import eventually, frozen, is_gone
from tests.harness.stacks import STACKS, running

HEARTBEAT_TIMEOUT = 3
# The faults are not the jobs' doing, so none may be given up on.
SETTINGS = {"cores": 2, "heartbeat_timeout_seconds": HEARTBEAT_TIMEOUT, "max_attempts": 1000}


def kill_child(service, _):
    for child in service.children():
        child.kill()


def kill_slot(service, _):
    for process in service.workers()[1:2]:
        process.kill()


def end_worker(service, end):
    for main in service.workers()[:1]:
        family = [main, *main.children(recursive=True)]
        end(main)
        eventually(lambda family=family: all(map(is_gone, family)))


def kill_worker(service, _):
    end_worker(service, psutil.Process.kill)


def terminate_worker(service, _):
    end_worker(service, psutil.Process.terminate)


def kill_everything(service, _):
    service.kill()


def freeze_slot(service, _):
    with frozen(service.workers()[1:2]):
        time.sleep(HEARTBEAT_TIMEOUT + 2)


def deliver_twice(service, job_ids):
    for job_id in job_ids:
        service.backend.queue.publish(job_id)


def flush_redis(service, _):
    service.redis.client.flushall()


def restart_redis(service, _):
    service.redis.kill()
    service.redis.start()


def freeze_redis(service, _):
    with service.redis.frozen():
        time.sleep(3)


def restart_postgres(service, _):
    service.postgres.stop()
    service.postgres.start()


ANY_STACK = [
    kill_child,
    kill_slot,
    kill_worker,
    terminate_worker,
    kill_everything,
    freeze_slot,
    deliver_twice,
]
FAULTS = {
    "embedded": ANY_STACK,
    "distributed": [*ANY_STACK, flush_redis, restart_redis, freeze_redis, restart_postgres],
}


def requests(client, count, rows):
    for seed in range(count):
        table = fabricate.people(rows, seed=seed)
        tree = fabricate.fit(DecisionTreeClassifier(max_depth=3 + seed), table)
        files = {"model": client.upload_model(tree), "dataset": client.upload_dataset(table)}
        fields = {f"{role}_id": file.id for role, file in files.items()}
        yield fields | fabricate.COLUMNS | {"seed": seed, "attacks": ["error_sort", "leaf"]}


def fingerprint(service, job_id):
    job = service.client.wait(job_id)
    if job.result is None:
        return job.error
    digest = hashlib.sha256(job.result.model_dump_json().encode())
    for attack in job.result.attacks:
        digest.update(service.http.get(f"/v1/jobs/{job_id}/scores.csv?attack={attack}").content)
    return digest.hexdigest()


def submit(service, request, key):
    """As a careful client does it: the same key until the service has answered."""

    def attempt():
        with suppress(UnavailableError):
            return service.client.submit(idempotency_key=key, **request).id

    return eventually(attempt, what="a submit to be accepted")


def soak(stack, *, jobs, seed, jobs_per_fault=10, tables=6, rows=2000):
    """Returns the figures. `different` and `stray_scores` must be 0."""
    chance, faults, submitted = random.Random(seed), Counter(), {}
    with running(stack, **SETTINGS) as service:
        variants = list(requests(service.client, tables, rows))
        expected = [fingerprint(service, service.client.submit(**one).id) for one in variants]
        for start in range(0, jobs, jobs_per_fault):
            batch = []
            for number in range(start, min(start + jobs_per_fault, jobs)):
                variant = chance.randrange(tables)
                batch.append(submit(service, variants[variant], f"job-{number}"))
                submitted[batch[-1]] = variant
            # The fault strikes while this batch is being worked on.
            eventually(lambda first=batch[0]: service.client.job(first).attempt)
            time.sleep(chance.uniform(0, 0.3))
            fault = chance.choice(FAULTS[stack])
            with suppress(psutil.NoSuchProcess):
                fault(service, batch)
            faults[fault.__name__] += 1
            service.start()
        different = sum(fingerprint(service, id) != expected[v] for id, v in submitted.items())
        stored = list(service.client.jobs(limit=1000))
        removal.prune_scores(service.backend.database)
        with service.backend.database.read() as session:
            scores = session.scalar(select(func.count()).select_from(ScoreRow))
    return {
        "jobs": len(stored) - tables,
        "different": different,
        "stray_scores": scores - 2 * rows * len(stored),
        "retried": sum(job.attempt > 1 for job in stored),
        "faults": dict(faults),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--stack", choices=STACKS, action="append")
    arguments = parser.parse_args()
    for stack in arguments.stack or STACKS:
        figures = soak(stack, jobs=arguments.jobs, seed=arguments.seed)
        print(stack, figures, flush=True)
        if figures["different"] or figures["stray_scores"] or figures["jobs"] != arguments.jobs:
            sys.exit(1)


if __name__ == "__main__":
    main()
