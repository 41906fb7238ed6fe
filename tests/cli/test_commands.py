import importlib
import json
import re
import stat
import subprocess
import sys
from subprocess import PIPE

import joblib
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from tests.harness import fabricate
from tests.harness.processes import frozen
from tests.harness.service import ROWLEAK, clean_environment, run_cli

FOREST = "audit forest.joblib table.csv --label y --member member"
PREDICTED = "audit p.csv --predictions p --label y"


def test_an_audit_is_printed_saved_and_found_again(rowleak, files):
    audit = rowleak(f"{FOREST} --name forest --report r.html --scores s.parquet")
    assert audit.code == 0 and "Risk: high" in audit.out and "Publishing its file" in audit.out
    assert len(pd.read_parquet("s.parquet")) == 300
    assert stat.S_IMODE((files / "r.html").stat().st_mode) == 0o600
    [job] = json.loads(rowleak("jobs --model-name forest --json").out)
    assert job["id"] in rowleak("jobs --risk high").out
    assert rowleak(f"jobs {job['id']}").out == audit.out
    assert rowleak(f"report {job['id']} -o again.html").code == 0
    assert (files / "again.html").read_text() == (files / "r.html").read_text()
    assert "about individuals" not in (files / "r.html").read_text()
    assert rowleak(f"report {job['id']} -o rows.html --name-rows").code == 0
    assert "about individuals" in (files / "rows.html").read_text()
    assert rowleak(f"jobs delete {job['id']}").code == 0
    assert "There is no job" in rowleak(f"jobs show {job['id']}").err


@pytest.mark.parametrize(
    "tables", ["table.csv --member member", "--train train.csv", "table.csv --member-count 150"]
)
def test_five_saved_rows_lead_the_result_and_stop_a_release(rowleak, files, tables):
    table = pd.read_csv("table.csv")
    model = fabricate.fit(LogisticRegression(), table)
    example = table.loc[table.member == 1, model.feature_names_in_].head(5)
    joblib.dump({"model": model, "example": example}, "model.joblib")
    audit = rowleak(f"audit model.joblib {tables} --label y --fail-on high --report r.html")
    assert audit.code == 3
    for shown in (" ".join(audit.out.split()), (files / "r.html").read_text()):
        assert shown.index("`example` holds the rows of 5 people") < shown.index("Do not publish")
        assert "Save the model without `example`" in shown


def test_two_files_give_the_result_of_one(rowleak):
    one = rowleak(f"{FOREST} --json")
    two = rowleak("audit forest.joblib --train train.csv --test test.csv --label y --json")
    assert json.loads(one.out)["result"]["attacks"] == json.loads(two.out)["result"]["attacks"]


@pytest.mark.parametrize(
    ("rows", "leak", "options", "code"),
    [
        (3000, 0, "--member member --fail-on low", 0),
        (3000, 0, "--member member --fail-on low --attack error_sort", 4),
        (300, 1, "--member member", 0),
        (300, 1, "--member member --fail-on medium", 3),
        (3000, 0.08, "--member member --fail-on medium", 3),
        (6000, 0.05, "--member member --fail-on medium", 3),
        (6000, 0.05, "--member member --fail-on high", 0),
        # Medium as well, but the sample leaves room for high.
        (3000, 0.08, "--member member --fail-on high", 4),
        (12, 0, "--member member --fail-on medium", 4),
        (300, 0, "--member-count 150 --fail-on medium", 4),
        (3000, 0, "--member member --fail-on medium --access file --attack error_sort", 4),
        (3000, 0, "--member absent --fail-on medium", 1),
        (3000, 0, "--member member --train train.csv", 2),
        (3000, 0, "--fail-on medium", 2),
        (3000, 0, "--member member --access query", 2),
    ],
)
def test_the_release_gate(rowleak, rows, leak, options, code):
    # With no leak, the first seed's table is among the 5% that chance flags.
    fabricate.predicted(rows, leak=leak, seed=0 if leak else 1).to_csv("p.csv", index=False)
    assert rowleak(f"{PREDICTED} {options}").code == code


def test_the_training_rows_alone_give_a_twin(rowleak):
    audit = rowleak("audit forest.joblib --train train.csv --label y")
    assert audit.code == 0, audit.err
    assert audit.out.index("a twin") < audit.out.index("Risk: ")


def test_own_code_runs_only_when_trusted_and_is_never_uploaded(rowleak, files, monkeypatch):
    (files / "own_steps.py").write_text("def double(rows):\n    return 2 * rows\n")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(files)
        step = FunctionTransformer(importlib.import_module("own_steps").double)
        model = make_pipeline(step, RandomForestClassifier(10, random_state=0))
        joblib.dump(fabricate.fit(model, fabricate.people(300)), "own.joblib")
    del sys.modules["own_steps"]
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry not in ("", ".")])

    audit = "audit own.joblib table.csv --label y --member member --fail-on high"
    refused = rowleak(audit)
    assert refused.code == 1 and "--trust-code" in refused.err
    stored = rowleak("models list").out
    trusted = rowleak(f"{audit} --trust-code --report r.html --scores s.csv --json")
    assert (trusted.code, json.loads(trusted.out)["risk"]) == (3, "high")
    assert len(pd.read_csv("s.csv")) == 300 and "own.joblib" in (files / "r.html").read_text()
    assert rowleak("models list").out == stored


def test_a_repair_is_compared_saved_and_listed(rowleak, files):
    table = fabricate.people(1200)
    table.to_csv("more.csv", index=False)
    joblib.dump(fabricate.fit(RandomForestClassifier(3, random_state=0), table), "few.joblib")
    repair = "repair few.joblib more.csv --label y --member member --attack error_sort"
    assert rowleak(f"{repair} --output few.joblib").code == 2
    assert "not both" in rowleak(f"{repair} --below high --mu 1").err
    done = rowleak(f"{repair} --output safe.txt")
    assert done.code == 0, done.err
    assert re.search(r"Before +After +Proven ceiling", done.out)
    [job] = json.loads(rowleak("jobs --kind repair --json").out)
    rowleak(f"models download {job['result']['repair']['model_id']} again.txt")
    assert (files / "safe.txt").read_text().startswith("tree\n")
    assert (files / "again.txt").read_text() == (files / "safe.txt").read_text()


def test_users_text_cannot_drive_the_terminal(rowleak):
    hostile = "[red]x\x1b[2J\x9b\u202e"
    fabricate.predicted().to_csv("p.csv", index=False)
    refusal = rowleak(f"{PREDICTED} --member", hostile)
    listed = rowleak("datasets upload p.csv --name", hostile.replace("\x1b", ""))
    for text in (refusal.err, listed.out, rowleak("datasets list --json").out):
        assert "[red]x" in text and not set(text) & set("\x1b\x9b\u202e")


def test_schedules(rowleak):
    rowleak("models upload forest.joblib --name nightly")
    rowleak("datasets upload table.csv --name people")
    create = (
        "schedules create n --model-name nightly --dataset-name people --label y --member member"
    )
    assert "is not valid" in rowleak(create, "--cron", "soon").err
    id = json.loads(rowleak(f"{create} --json --cron", "0 0 29 2 *").out)["id"]
    assert "paused" in rowleak("schedules pause n").out
    assert "paused" not in rowleak(f"schedules resume {id}").out
    changed = json.loads(rowleak(f"schedules change {id} --attack leaf --seed 0 --json").out)
    assert (changed["job"]["attacks"], changed["job"]["model_name"]) == (["leaf"], "nightly")
    assert "Risk: high" in rowleak(f"schedules run {id}").out
    assert id in rowleak("schedules list").out
    second = json.loads(rowleak(f"{create} --json --cron", "0 0 29 2 *").out)["id"]
    assert "2 schedules have that name" in rowleak("schedules delete n").err
    rowleak(f"schedules delete {second}")
    rowleak("schedules delete n")
    assert id not in rowleak("schedules list").out


def test_registering_an_endpoint(rowleak):
    rowleak("models register live http://127.0.0.1:9/x --protocol mlflow --classes", '["a", "b"]')
    [model] = json.loads(rowleak("models list --name live --json").out)
    assert model["endpoint"]["classes"] == ["a", "b"]


def test_keys(rowleak, server):
    created = rowleak("keys create reader --scope read")
    headers, id = {"Authorization": f"Bearer {created.out.strip()}"}, created.err.split()[1][:-1]
    listed = rowleak("keys list").out
    assert id in listed and created.out.strip() not in listed
    assert server.http.get("/v1/jobs", headers=headers).status_code == 200
    assert rowleak(f"keys revoke {id}").code == 0
    assert server.http.get("/v1/jobs", headers=headers).status_code == 401


def test_with_no_server_one_is_started_for_the_run(files):
    env = clean_environment(home=files / "home", cores=1)
    audit = run_cli(*FOREST.split(), "--json", "--fail-on", "high", env=env)
    assert audit.returncode == 3, audit.stderr
    assert json.loads(audit.stdout)["id"] in run_cli("jobs", env=env).stdout


def test_a_one_off_audit_is_not_taken_for_a_schedule_s_next_version(rowleak, files):
    (files / "live.joblib").write_bytes((files / "forest.joblib").read_bytes())
    (files / "live.csv").write_bytes((files / "table.csv").read_bytes())
    rowleak("models upload live.joblib")
    rowleak("datasets upload live.csv")
    names = "--model-name live.joblib --dataset-name live.csv --label y --member member --json"
    id = json.loads(rowleak(f"schedules create live {names} --cron", "0 0 29 2 *").out)["id"]
    audit = "audit live.joblib live.csv --label y --member member --attack error_sort --json"
    inputs = json.loads(rowleak(audit).out)["inputs"]
    assert [file["name"] for file in inputs.values()] == ["live.csv (2)", "live.joblib (2)"]
    assert "live.joblib v1" in rowleak(f"schedules run {id}").out
    assert "threshold_reached" in rowleak("schedules alerts live").out
    rowleak(f"{audit} --name live.joblib")
    assert "live.joblib v2" in rowleak(f"schedules run {id}").out
    rowleak(f"schedules delete {id}")


def test_swapped_files_do_not_pass_the_gate(rowleak):
    audit = rowleak(
        "audit forest.joblib --train test.csv --test train.csv --label y --fail-on high"
    )
    assert audit.code == 4 and "not swapped" in audit.out


def test_thresholds_that_the_server_did_not_use_fail_the_gate(rowleak, monkeypatch):
    monkeypatch.setenv("ROWLEAK_HIGH_AUC", "0.55")
    audit = rowleak(f"{FOREST} --attack error_sort")
    assert audit.code == 1 and "ROWLEAK_HIGH_AUC is 0.55 here" in audit.err


def test_options_count_before_a_subcommand_too(rowleak):
    id = json.loads(rowleak(f"{FOREST} --attack error_sort --json").out)["id"]
    assert json.loads(rowleak(f"jobs --json {id}").out)["id"] == id
    assert json.loads(rowleak("jobs --model-name absent list --json").out) == []
    assert "such as 2027-01-31" in rowleak("jobs --since 2028").err


def test_a_table_may_come_through_a_pipe(server, files):
    command = [*ROWLEAK, *FOREST.replace("table.csv", "/dev/stdin").split(), "--attack", "leaf"]
    table = (files / "table.csv").read_bytes()
    audit = subprocess.run(command, env=server.env, input=table, capture_output=True)
    assert b"300 rows" in audit.stdout, audit.stderr


def test_ending_the_command_cancels_its_job(server, files):
    with frozen(server.processes("rowleak.worker.sandbox.zygote")):
        audit = subprocess.Popen([*ROWLEAK, *FOREST.split()], env=server.env, stderr=PIPE)
        assert b"starting" in audit.stderr.readline()
        audit.terminate()
        audit.communicate()
    assert (audit.returncode, next(server.client.jobs()).status) == (1, "cancelled")
