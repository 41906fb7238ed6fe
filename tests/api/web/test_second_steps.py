"""What the pages offer after a typo, a failed check or a wrong upload."""

from copy import deepcopy

import pytest

from rowleak.core import audit
from rowleak.core.result import Check
from rowleak.schemas.endpoints import EndpointCreate
from rowleak.schemas.jobs import JobRequest, RepairRequest
from rowleak.schemas.schedules import ScheduleCreate
from rowleak.store import artifacts, jobs, removal
from tests.harness import fabricate

LIVE = {"url": "http://models.test/invocations", "protocol": "mlflow"}


def end_with(backend, job, code, message):
    with backend.database.write() as session:
        stored = jobs.find(session, job.id)
        stored.status, stored.error = "failed", {"code": code, "message": message}


def fail_check(backend, job, name, detail):
    with backend.database.write() as session:
        _, stored = jobs.succeeded(session, job.id)
        check = Check(name=name, passed=False, detail=detail)
        stored.result = stored.result | {"checks": [check.model_dump()]}


def request_of(backend, page):
    with backend.database.read() as session:
        return jobs.read(session, page.path.removeprefix("/audits/")).request


@pytest.fixture
def may_register(backend):
    backend.settings.allowed_hosts = ("models.test:80",)


@pytest.mark.parametrize("ending", ["failed", "cancelled", "useless"])
def test_a_repairs_form_returns_with_all_that_was_chosen(browser, backend, table, ending):
    chosen = {"feature_columns": ["x0", "x1"], "below": "medium", "collected_columns": ["x1"]}
    job = backend.submit(RepairRequest(dataset_id=table.id, **fabricate.PREDICTED, **chosen))
    if ending == "failed":
        end_with(backend, job, "invalid_table", "feature_columns: 'x1' is empty.")
    elif ending == "cancelled":
        browser.open(f"/audits/{job.id}").press("Cancel the repair")
    else:
        fabricate.finish_repair(backend, fabricate.claim(backend, job.id), useful=False)
    page = browser.open(f"/audits/{job.id}")
    assert page.main_buttons() == ["Repair the model"]
    assert ("feature_columns" in page.marked()) == (ending == "failed")
    assert (
        request_of(backend, page.press("Repair the model")).model_dump(include=set(chosen))
        == chosen
    )

    refused = page.press("Repair the model", feature_columns="x0\nx11")
    assert refused.marked() == ["feature_columns"]
    assert refused.values("Repair the model")["below"] == ["medium"]


def test_a_repair_that_its_form_cannot_mend_leads_to_the_files(browser, backend, table, model):
    job = backend.submit(RepairRequest(dataset_id=table.id, model_id=model.id, **fabricate.COLUMNS))
    end_with(backend, job, "cannot_be_private", "Give the raw rows, and the step as preprocessor.")
    assert browser.open(f"/audits/{job.id}").main_buttons() == ["Correct the files"]


@pytest.mark.parametrize(
    ("name", "detail", "button", "field"),
    [
        (
            "trained_on_members",
            "Check the label column 'y'.",
            "columns and options",
            "label_column",
        ),
        (
            "control",
            "Give any step outside the model as preprocessor.",
            "files",
            "preprocessor_file",
        ),
        ("trained_on_members", "It was refitted on all rows.", "files", "model_file"),
        ("attacks", "Raise time_budget_seconds.", "columns and options", "time_budget_seconds"),
    ],
)
def test_a_failed_check_leads_to_its_field_even_at_high_risk(
    browser, backend, finished, name, detail, button, field
):
    fail_check(backend, finished, name, detail)
    page = browser.open(f"/audits/{finished.id}")
    assert "High risk" in page.text
    assert page.main_buttons() == [f"Correct the {button}"]
    form = page.follow(f"Correct the {button}")
    assert form.marked()[0] == field == form.root.find(".//*[@autofocus]").get("id")
    assert (
        not form.root.findall(f".//details//*[@id='{field}']")
        or form.root.find(".//details[@open]") is not None
    )


def test_a_file_that_was_not_read_leads_to_a_repair(browser, backend, job):
    fabricate.finish(backend, job.id)
    fail_check(backend, job, "whole_file", "Some of the file was not read.")
    assert browser.open(f"/audits/{job.id}").main_buttons() == ["Repair the model"]


def test_a_leak_in_an_optimisers_state_leads_to_a_new_file(browser, backend, finished):
    with backend.database.write() as session:
        _, stored = jobs.succeeded(session, finished.id)
        result = deepcopy(stored.result)
        kept = {"optimiser_state": True, "without_optimiser": "Delete it."}
        result["attacks"]["weights"] = result["attacks"]["error_sort"] | {"parameters": kept}
        result["verdict"]["by_access"]["query"]["risk"] = "low"
        stored.result = result | {"checks": []}
    page = browser.open(f"/audits/{finished.id}")
    assert page.main_buttons() == ["Audit a new file with these options"]
    assert page.follow("Audit a new file with these options").path.startswith("/audits/new")


def test_nothing_is_offered_that_needs_a_deleted_file(browser, backend, finished, table):
    removal.delete_artifact(backend.database, backend.blobs, "dataset", table.id)
    page = browser.open(f"/audits/{finished.id}")
    assert not {"Repair the model", "Audit again", "Repeat on a schedule"} & page.controls()
    assert page.follow("Audit other files with these options").status == 200


def test_an_audit_and_its_repairs_link_to_each_other(browser, backend, finished, table, model):
    # The command line uploads the same files again.
    again = fabricate.store(backend, "model", name="churn")
    other = fabricate.store(backend, "model", content=b"another", name="churn")
    repair = fabricate.release(backend, dataset_id=table.id, model_id=again.id)
    fabricate.release(backend, dataset_id=table.id, model_id=other.id, text="other trees")
    page = browser.open(f"/audits/{finished.id}")
    assert "churn v3, repaired" not in page.links()
    page = page.follow("churn v2, repaired")
    assert page.follow("churn v1").path == f"/audits/{finished.id}"
    request = request_of(backend, page.follow("Audit the repaired model").press("Start the audit"))
    assert request == JobRequest(
        dataset_id=table.id, model_id=repair.result.repair.model_id, **fabricate.COLUMNS
    )


def test_a_useless_repair_is_marked_wherever_it_is_listed(browser, backend, table, model):
    job = fabricate.release(backend, dataset_id=table.id, model_id=model.id, useful=False)
    for path in ("/audits", "/models", f"/audits/{job.id}"):
        page = browser.open(path)
        assert "Do not use" in page.text
        assert not [text for text in page.controls() if "Download" in text]
    assert "No leak found" not in browser.open("/audits").rows()[0]
    assert "(do not use)" in browser.open("/audits/new").text


def test_a_look_up_names_each_audit_that_it_could_not_search(browser, backend, finished, table):
    without_ids = fabricate.submit(
        backend, dataset_id=table.id, model_id=fabricate.store(backend, "model", name="leaky").id
    )
    options = fabricate.PREDICTED | {"id_column": None}
    found = audit(None, fabricate.predicted(leak=0.8), **options)
    fabricate.succeed(backend, fabricate.claim(backend, without_ids.id), found)
    page = browser.open("/records").press("Look up", row_id="000007")
    [row] = [row for row in page.rows() if row.startswith("leaky v1")]
    assert row.endswith("High risk It had no id column.")


@pytest.mark.parametrize(("stored", "typed"), [("{}.0", "70002"), ("{}", "70002.0")])
def test_an_id_is_found_however_pandas_wrote_it(browser, backend, job, stored, typed):
    table = fabricate.predicted().assign(id=[stored.format(70_000 + row) for row in range(400)])
    fabricate.finish(backend, job.id, table)
    page = browser.open("/records").press("Look up", row_id=typed)
    assert "this person trained churn v1" in page.text.lower()


def test_deleting_a_followed_models_new_version_falls_back(browser, backend, schedule):
    fabricate.store(backend, "model", content=b"a wrong file", name="churn")
    assert "The model was deleted" in browser.open("/models").press("Delete for good").text
    assert "latest version (now v1)" in browser.open(f"/schedules/{schedule.id}").text
    assert browser.open("/models").press("Delete for good").status == 409


@pytest.mark.usefixtures("may_register")
def test_a_registration_is_trimmed_made_once_and_can_be_reused(browser, backend):
    form = browser.open("/models/register")
    for _ in range(2):
        page = form.press("Register", name="live ", **LIVE, classes='no\n"1"', batch_size="7")
    [row] = page.rows()
    assert row.startswith("live v1 ")
    assert "Classes: no, 1 · Rows in a request: 7" in row
    page.follow("Register a new version").press("Register")
    with backend.database.read() as session:
        again = artifacts.latest(session, "model", "live ")
    assert (again.name, again.version) == ("live", 2)
    assert (again.endpoint["classes"], again.endpoint["batch_size"]) == (["no", "1"], 7)


@pytest.mark.usefixtures("may_register")
def test_a_schedule_of_a_deployed_model_needs_its_features(browser, backend, table):
    live = backend.register_endpoint(EndpointCreate(name="live", **LIVE))
    form = browser.open("/schedules/columns", model=f"id:{live.id}", dataset=f"id:{table.id}")
    assert form.root.find(".//details//*[@name='feature_columns']") is None
    refused = form.press("Save the schedule", name="s", label_column="y", member_column="member")
    assert refused.marked() == ["Feature columns"]
    assert "was saved" in refused.press("Save the schedule", feature_columns=["x0"]).text


def test_a_schedules_failed_run_leads_to_changing_it(browser, backend, table, model):
    job = JobRequest(dataset_id=table.id, model_id=model.id, **fabricate.COLUMNS)
    schedule = backend.create_schedule(ScheduleCreate(name="s", cron="0 3 * * *", job=job))
    run = backend.run_schedule_now(schedule.id)
    end_with(backend, run, "model_table_mismatch", "Name its inputs in feature_columns.")
    assert browser.open(f"/audits/{run.id}").main_buttons() == ["Change the schedule"]
    form = browser.open(f"/schedules/{schedule.id}").follow("Change the schedule")
    assert form.marked() == ["Feature columns"]


def test_the_filter_takes_part_of_a_name_in_any_case(browser, backend, table):
    for name in ("Forest", "forest.joblib", "FORÊT", "100% tree"):
        model = fabricate.store(backend, "model", name=name)
        fabricate.submit(backend, dataset_id=table.id, model_id=model.id)
    page = browser.open("/audits")
    for text, count in {"forest": 2, "forêt": 1, "%": 1, "orest v1": 2, "forest v2": 0}.items():
        assert len(page.press("Filter", search=text).rows()) == count


def test_limits_are_given_in_sentences(browser, table, model):
    refused = browser.open("/models/register").press("Register", name="m", **LIVE, classes="0, 1")
    assert refused.problem() == "Classes: give at least 2, each on a line of its own."
    form = browser.open("/audits/columns", model=f"id:{model.id}", dataset=f"id:{table.id}")
    refused = form.press("Start the audit", **fabricate.COLUMNS, group_columns=list("abcdefghijk"))
    assert refused.problem() == "Group columns: give at most 10."


def test_an_audits_page_has_the_notes_on_its_inputs(browser, backend, job):
    table = fabricate.predicted().assign(p=0.5).astype({"y": float})
    table.loc[3, "y"] = None
    fabricate.finish(backend, job.id, table)
    text = browser.open(f"/audits/{job.id}").text
    assert "Sorting the errors by hand gives 100.0%" in text
    assert "blank" in text[text.index("Notes on the inputs") :]
