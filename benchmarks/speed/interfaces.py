"""Each feature as a user reaches it. A function yields a feature's name once it has run."""

import json
from functools import partial

import rowleak
from benchmarks.speed.cases import LABEL
from tests.harness.service import run_cli

COLUMNS = {"label_column": LABEL, "id_column": "id"}


def upload(service, files):
    """The ids of a case's files, as a job request names them."""

    def stored(kind, path):
        with path.open("rb") as file:
            return service.http.post(f"/v1/{kind}", files={"file": file}).raise_for_status().json()

    return {
        "model_id": stored("models", files.model)["id"],
        "members_dataset_id": stored("datasets", files.train)["id"],
        "non_members_dataset_id": stored("datasets", files.test)["id"],
    }


def finished(service, request, path="jobs"):
    job = service.http.post(f"/v1/{path}", json=request | COLUMNS).raise_for_status().json()
    while job["status"] in ("queued", "running"):
        job = service.http.get(f"/v1/jobs/{job['id']}", params={"wait": 60}).json()
    assert job["status"] == "succeeded", job["error"]
    return job


def over_http(service, files):
    request = upload(service, files)
    job = finished(service, request)
    yield "audit"
    for name, path in (("report", "report"), ("export", "scores.csv")):
        service.http.get(f"/v1/jobs/{job['id']}/{path}").raise_for_status()
        yield name
    service.http.get("/v1/history/record", params={"row_id": "7"}).raise_for_status()
    yield "history"
    finished(service, request | {"non_members_dataset_id": None})
    yield "twin"
    finished(service, request, "repairs")
    yield "repair"


def command(service, *arguments):
    """Runs `rowleak` with no server, on a home of its own, and returns what it printed."""
    env = service.env | {"ROWLEAK_HOME": str(service.folder / "other home")}
    done = run_cli(*arguments, env=env, cwd=service.folder, timeout=None)
    assert done.returncode == 0, done.stderr
    return done.stdout


def by_command(service, files):
    run = partial(command, service)
    inputs = files.model, "--train", files.train, "--label", LABEL, "--id", "id"
    job = json.loads(run("audit", *inputs, "--test", files.test, "--json"))
    yield "audit"
    run("report", job["id"])
    yield "report"
    run("jobs", "scores", job["id"], "scores.csv")
    yield "export"
    run("jobs")
    yield "history"
    run("audit", *inputs)
    yield "twin"
    run("repair", *inputs, "--test", files.test, "--output", "safe.txt")
    yield "repair"


def in_python(service, files):
    """In this process, which keeps no history."""
    options = {"label": LABEL, "id_column": "id"}
    result = rowleak.audit(files.model, files.train, files.test, **options)
    yield "audit"
    result.report(service.folder / "report.html")
    yield "report"
    result.save_scores(service.folder / "scores.csv")
    yield "export"
    rowleak.audit(files.model, files.train, **options)
    yield "twin"
    rowleak.repair(files.model, files.train, files.test, **options)
    yield "repair"


INTERFACES = {"HTTP": over_http, "Command line": by_command, "Python": in_python}
