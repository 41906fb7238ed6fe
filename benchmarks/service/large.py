"""`error_sort` on large tables, while other clients go on using the service."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.csv
from sklearn.linear_model import LogisticRegression

from benchmarks.service.measure import MB, memory_mb, sampling, timed
from tests.harness import fabricate
from tests.harness.stacks import running

FEATURES = 20
PART_ROWS = 250_000


def upload_table(service, rows):
    """A CSV file of full-precision numbers, and a model fitted on some of its members."""
    path, first = service.folder / "table.csv", fabricate.people(PART_ROWS, features=FEATURES)
    with pyarrow.csv.CSVWriter(path, pa.Schema.from_pandas(first)) as writer:
        for seed in range(rows // PART_ROWS):
            part = fabricate.people(PART_ROWS, features=FEATURES, seed=seed)
            writer.write_table(pa.Table.from_pandas(part))
    dataset = service.client.upload_dataset(path)
    path.unlink()
    model = service.client.upload_model(fabricate.fit(LogisticRegression(), first))
    request = {"dataset_id": dataset.id, "model_id": model.id, "attacks": ["error_sort"]}
    return request | fabricate.COLUMNS


def audit_under_load(stack, rows):
    with running(stack) as service:
        client, request = service.client, upload_table(service, rows)
        small = {"dataset_id": client.upload_dataset(fabricate.predicted()).id}
        family = [process for part in service.parts.values() for process in part.family()]
        os.sync()
        idle = memory_mb(family)
        job = client.submit(**request)
        with (
            sampling(lambda: memory_mb(family + service.children()), every=0.25) as memory,
            sampling(lambda: timed(lambda: client.job(job.id)), every=0.1) as polls,
            sampling(
                lambda: timed(lambda: client.submit(**small, **fabricate.PREDICTED)), every=2
            ) as submits,
        ):
            job = client.wait(job.id)
        assert job.require_result().rows == rows and job.attempt == 1
    yield "submit to stored scores, s", (job.finished_at - job.created_at).total_seconds()
    yield "memory of all rowleak processes, idle, MB", idle
    yield "memory of all rowleak processes, peak, MB", max(memory)
    yield "polls meanwhile, 95th percentile, ms", 1000 * np.percentile(polls, 95)
    yield "submits meanwhile, slowest, ms", 1000 * max(submits)


def million_rows(stack):
    return audit_under_load(stack, 1_000_000)


def ten_million_rows(stack):
    return audit_under_load(stack, 10_000_000)


def streaming(stack):
    with running(stack) as service:
        client, api = service.client, service.process("api")

        def peak_mb(action):
            with sampling(lambda: api.memory_info().rss / MB, every=0.01) as memory:
                action()
            return max(memory)

        for megabytes in (20, 2100):
            path = service.folder / "upload"
            with path.open("wb") as file:
                file.truncate(megabytes * MB)
            peak = peak_mb(lambda path=path: client.upload_dataset(path))
            yield f"API's peak on an upload of {megabytes} MB, MB", peak
        for rows in (100_000, 2_000_000):
            dataset = client.upload_dataset(fabricate.predicted(rows)[["id", "p", "y", "member"]])
            job = client.wait(client.submit(dataset_id=dataset.id, **fabricate.PREDICTED).id)
            for format in ("csv", "parquet"):
                with (service.folder / "export").open("wb") as file:
                    peak = peak_mb(
                        lambda id=job.id, f=format: client.download_scores(id, file, format=f)
                    )
                yield f"API's peak on {rows:,} scores as {format}, MB", peak
