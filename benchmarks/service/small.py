"""Churn-sized `error_sort` jobs."""

import statistics
import time

from benchmarks.data import public_file
from benchmarks.service.measure import timed
from tests.harness.processes import eventually
from tests.harness.stacks import running

JOBS, ROUNDS = 60, 5


def churn_request(service):
    return {
        "dataset_id": service.client.upload_dataset(public_file("churn/churn")).id,
        "prediction_columns": ["p_pruned"],
        "label_column": "Churn",
        "member_column": "member",
        "attacks": ["error_sort"],
    }


def latency(stack):
    with running(stack) as service:
        client, request = service.client, churn_request(service)
        seconds = [timed(lambda: client.result(client.submit(**request).id)) for _ in range(33)][3:]
    yield "submit to result, median s", statistics.median(seconds)
    yield "submit to result, slowest of 30, s", max(seconds)


def jobs_per_second(service):
    client, request = service.client, churn_request(service)
    for job in [client.submit(**request) for _ in range(6)]:
        client.result(job.id)
    started = time.time()
    jobs = [client.submit(**request) for _ in range(JOBS)]
    ended = [client.wait(job.id) for job in reversed(jobs)]
    assert all(job.status == "succeeded" for job in ended)
    return JOBS / (max(job.finished_at for job in ended).timestamp() - started)


def with_slots(service, count):
    eventually(lambda: f"rowleak_worker_slots {count}.0" in service.http.get("/metrics").text)
    return service


def throughput(stack):
    """One worker and two take turns, since a machine's speed drifts."""
    ones, twos = [], []
    with running(stack, cores=1) as service:
        for _ in range(ROUNDS):
            ones.append(jobs_per_second(with_slots(service, 1)))
            second = service.add("second", "worker")
            twos.append(jobs_per_second(with_slots(service, 2)))
            second.stop()
    one, two = statistics.harmonic_mean(ones), statistics.harmonic_mean(twos)
    yield "one worker on one core, jobs/s", one
    yield "two workers on a core each, jobs/s", two
    yield "two workers over one", two / one
    with running(stack, cores=2) as service:
        rates = [jobs_per_second(service) for _ in range(ROUNDS)]
    yield "one worker on two cores, jobs/s", statistics.harmonic_mean(rates)
