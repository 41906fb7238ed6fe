import pytest

from rowleak.api.web import column_step
from rowleak.readers.tables.decoding import NAME_THE_ENCODING
from rowleak.schemas.base import Failure
from rowleak.schemas.jobs import JobRequest
from rowleak.schemas.keys import Scope
from rowleak.store import jobs, lifecycle, removal
from tests.api.web.browser import list_columns
from tests.harness import fabricate

CONTINUE, START = "Continue to the columns", "Start the audit"
TABLE, MODEL = ("people.csv", b"y,member\n1,1\n"), ("churn.joblib", b"model")


def started(backend, page):
    with backend.database.read() as session:
        return jobs.read(session, page.path.removeprefix("/audits/"))


def columns_of(browser, table, model=None):
    files = {"dataset": f"id:{table.id}"} | ({"model": f"id:{model.id}"} if model else {})
    return browser.open("/audits/columns", **files)


def offered(page, name):
    return [each.get("value") for each in page.root.findall(f".//select[@name='{name}']/option")]


def test_from_uploads_to_a_job(browser, backend):
    files = {"model_file": MODEL, "dataset_file": TABLE}
    page = browser.open("/audits/new").press(CONTINUE, files, model_name="churn")
    assert "No worker has listed the table" in page.text
    table_id = page.values(START)["dataset"][0].removeprefix("id:")
    list_columns(backend, table_id, names=["id", "y", "member", "region"])
    page = page.press("Look again")
    assert offered(page, "label_column") == ["", "id", "y", "member", "region"]

    chosen = {**fabricate.COLUMNS, "id_column": "id", "group_columns": ["region"]}
    job = started(backend, page.press(START, **chosen))
    assert {file.name for file in job.inputs.values()} == {"churn", "people.csv"}
    assert job.request == JobRequest(dataset_id=table_id, model_id=job.inputs["model"].id, **chosen)


def test_two_tables_of_predictions_with_typed_names(browser, backend, table):
    page = browser.open("/audits/new").press(
        CONTINUE,
        {"non_members_dataset_file": TABLE, "model_file": MODEL},
        source="predictions",
        tables="two",
        members_dataset=f"id:{table.id}",
    )
    page = page.press("type the names instead")
    assert "member_column" not in page.values(START)
    job = started(
        backend, page.press(START, label_column="y", prediction_columns_typed="q\r\np\r\n")
    )
    assert set(job.inputs) == {"members_dataset", "non_members_dataset"}
    assert job.request.members_dataset_id == table.id
    assert job.request.prediction_columns == ["q", "p"]


def test_a_good_upload_is_kept_when_another_is_missing_or_empty(browser):
    page = browser.open("/audits/new").press(CONTINUE, {"model_file": MODEL}, dataset_name="mine")
    assert (page.status, page.problem()) == (422, "Table: choose a file.")
    assert page.values(CONTINUE)["dataset_name"] == ["mine"]
    page = page.press(CONTINUE, {"dataset_file": ("t.csv", b"")})
    assert "file is empty" in page.problem()
    assert "churn.joblib v1 Table mine v1" in page.press(CONTINUE, {"dataset_file": TABLE}).text


def test_an_upload_may_exceed_other_forms_but_not_the_limit(browser, backend):
    backend.settings.max_upload_bytes = 2_000_000
    files = {"model_file": ("big", bytes(1_500_000)), "dataset_file": ("t", bytes(2_000_001))}
    page = browser.open("/audits/new").press(CONTINUE, files)
    assert page.problem().startswith("Table: The file is larger than 2,000,000 bytes")
    assert "big v1" in page.text


def test_a_table_that_could_not_be_read_says_why_and_takes_typed_names(browser, backend, job):
    table, model = job.inputs["dataset"], job.inputs["model"]
    list_columns(backend, table.id, error={"code": "invalid_table", "message": "No header."})
    page = columns_of(browser, table, model)
    assert "could not be listed. No header." in page.text
    assert started(backend, page.press(START, **fabricate.COLUMNS)).request == job.request


def test_a_very_wide_tables_columns_are_typed(browser, backend, table):
    list_columns(backend, table.id, names=[f"c{n}" for n in range(column_step.MOST_LISTED + 1)])
    page = columns_of(browser, table)
    assert "501 columns, too many to list" in page.text
    assert not offered(page, "label_column")


@pytest.mark.parametrize(
    ("change", "message", "field"),
    [
        ({"label_column": ""}, "Choose the label column.", "label_column"),
        ({"member_column": ""}, "in one way", "member_column"),
        ({"member_count": "5"}, "in one way", "member_count"),
        ({"seed": "-1"}, "Seed: give a number of at least 0.", "seed"),
    ],
)
def test_a_refused_form_keeps_what_was_typed(browser, table, change, message, field):
    typed = fabricate.COLUMNS | {"prediction_columns": ["q", "p"], "seed": "7"} | change
    page = columns_of(browser, table).press(START, **typed)
    assert page.status == 422
    assert message in page.problem()
    assert page.root.find(f".//*[@name='{field}']").get("aria-invalid") == "true"
    kept = page.values(START)
    assert all(kept[name] in (value, [value]) for name, value in typed.items())


def test_a_full_queue_keeps_the_form(browser, backend, job, table, model):
    backend.settings.max_queued_jobs = 1
    page = columns_of(browser, table, model).press(START, **fabricate.COLUMNS)
    assert (page.status, page.values(START)["label_column"]) == (429, ["y"])


def test_a_form_sent_twice_starts_one_audit(browser, table, model):
    page = columns_of(browser, table, model)
    first, second = (page.press(START, **fabricate.COLUMNS).path for _ in range(2))
    changed = page.press(START, **fabricate.COLUMNS, seed="1").path
    afresh = columns_of(browser, table, model).press(START, **fabricate.COLUMNS).path
    assert first == second
    assert len({first, changed, afresh}) == 3


def test_a_failed_audit_shows_its_cause_and_can_be_tried_again(browser, backend, table, model):
    options = {"feature_columns": ["x1", "x0"], "seed": 3, "time_budget_seconds": 1.5}
    files = {"dataset_id": table.id, "model_id": model.id}
    request = JobRequest(**files, label_column="p", member_column="member", **options)
    held = fabricate.claim(backend, backend.submit(request).id)
    cause = "Check label_column: 'id_column' is no label."
    with backend.database.write() as session:
        lifecycle.fail(session, held, Failure(code="invalid_table", message=cause))
    failed = browser.open(f"/audits/{held.job_id}")
    assert "The audit failed Check “Label column”: 'id_column' is no label." in failed.text

    retry = failed.follow("Correct the columns and options")
    assert "Check “Label column”" in retry.problem()
    assert [each.get("name") for each in retry.root.findall(".//*[@aria-invalid]")] == [
        "label_column"
    ]
    again = retry.press(START, label_column="y")
    assert started(backend, again).request == request.model_copy(update={"label_column": "y"})
    replaced = failed.follow("Correct the files").press(CONTINUE, {"model_file": MODEL})
    job = started(backend, replaced.press(START))
    assert (job.title, job.request.seed) == ("churn.joblib v1", 3)


def test_detours_keep_what_was_filled_in(browser, backend, table, model):
    typed = {**fabricate.COLUMNS, "feature_columns": ["x1", "x0"], "seed": "7"}
    page = columns_of(browser, table, model).press("type the names instead", **typed)
    assert page.values(START)["feature_columns_typed"] == ["x1\r\nx0"]
    page = page.press("choose from a list").press("Choose other files")
    job = started(backend, page.press(CONTINUE, {"model_file": MODEL}).press(START))
    assert job.title == "churn.joblib v1"
    assert job.request == JobRequest(dataset_id=table.id, model_id=job.request.model_id, **typed)


def test_a_replaced_table_s_columns_are_no_longer_offered(browser, backend, table, model):
    other = fabricate.store(backend, name="other")
    list_columns(backend, other.id, names=["label", "member", "x0"])
    typed = {**fabricate.COLUMNS, "group_columns": ["x0", "x1"]}
    page = columns_of(browser, table, model).press("Choose other files", **typed)
    page = page.press(CONTINUE, dataset=f"id:{other.id}")
    assert offered(page, "label_column") == ["", "label", "member", "x0"]
    assert page.values(START)["group_columns"] == ["x0"]
    assert "no longer chosen. Group columns: x1 Label column: y" in page.text


@pytest.mark.parametrize(("answer", "title"), [(0, "churn v2"), (1, "churn (2) v1")])
def test_an_upload_that_a_schedule_might_follow_is_asked_about(
    browser, backend, schedule, table, answer, title
):
    page = browser.open("/audits/new").press(
        CONTINUE, {"model_file": ("churn", b"retrained")}, dataset=f"id:{table.id}"
    )
    assert "Is this a new version of churn?" in page.text
    yes_no = page.root.findall(".//input[@name='model_version_of']")
    page = page.press("Continue", model_version_of=yes_no[answer].get("value"))
    assert started(backend, page.press(START, **fabricate.COLUMNS)).title == title
    assert backend.run_schedule_now(schedule.id).title == ("churn v1" if answer else title)


def test_a_deleted_file_leads_back_to_the_first_step(browser, backend, finished, table, model):
    removal.delete_artifact(backend.database, backend.blobs, "model", model.id)
    page = browser.open("/audits/columns", like=finished.id)
    assert page.problem() == "Model: that file is no longer stored. Choose another."
    assert page.values(CONTINUE)["dataset"] == [f"id:{table.id}"]
    assert browser.open("/audits/columns").problem() == "Choose the files first."
    assert browser.open("/audits/columns", dataset="name:\0").status == 422


def test_a_key_that_may_only_submit_can_start_an_audit(sign_in):
    files = {"model_file": MODEL, "dataset_file": TABLE}
    page = sign_in({Scope.SUBMIT}).open("/audits/new").press(CONTINUE, files)
    assert "The audit has started." in page.press(START, **fabricate.COLUMNS).text


def test_a_preprocessor_and_the_training_rows_alone(browser, backend, table):
    files = {"model_file": MODEL, "preprocessor_file": ("scaler.joblib", b"scaler")}
    form = browser.open("/audits/new")
    page = form.press(CONTINUE, files, tables="two", members_dataset=f"id:{table.id}")
    assert "a twin is audited" in page.text
    job = started(backend, page.press(START, label_column="y", person_column="id"))
    assert set(job.inputs) == {"model", "preprocessor", "members_dataset"}
    assert job.request.person_column == "id"


def test_a_leaking_audit_s_button_starts_one_repair_of_the_same_files(browser, backend, finished):
    page = browser.open(f"/audits/{finished.id}")
    first, second = (page.press("Repair the model", below="medium") for _ in range(2))
    job = started(backend, first)
    assert (second.path, job.kind, job.request.below) == (first.path, "repair", "medium")
    assert job.inputs == finished.inputs
    [row] = browser.open("/audits", kind="repair").rows()
    assert browser.open("/audits", search="churn v1, repaired").rows() == [row]
    assert row.startswith("churn v1, repaired")
    assert browser.open(f"/models/{job.inputs['model'].id}/file").status == 404


def test_the_label_is_left_out_only_on_purpose(browser, backend, table, model):
    page = columns_of(browser, table, model).press(START, member_column="member")
    assert page.problem() == "Choose the label column."
    job = started(backend, page.press(START, no_label="1"))
    assert job.request.label_column is None
    assert browser.open("/audits/columns", like=job.id).values(START)["no_label"] == ["1"]


def test_a_repair_of_predictions_asks_for_the_features_that_it_needs(browser, backend, table):
    job = fabricate.submit(backend, dataset_id=table.id)
    fabricate.finish(backend, job.id, fabricate.predicted(leak=0.8))
    page = browser.open(f"/audits/{job.id}").press("Repair the model", feature_columns="x1\r\nx0")
    assert started(backend, page).request.feature_columns == ["x1", "x0"]


@pytest.mark.parametrize("mu", ["0", "21", "nan", '"><b>'])
def test_a_refused_mu_is_marked_and_what_was_typed_is_kept(browser, backend, table, mu):
    job = fabricate.submit(backend, dataset_id=table.id)
    fabricate.finish(backend, job.id, fabricate.predicted(leak=0.8))
    typed = {"mu": mu, "below": "medium", "feature_columns": "x1\r\nx0"}
    page = browser.open(f"/audits/{job.id}").press("Repair the model", **typed)
    assert page.status == 422 and page.problem().startswith("Own value of μ: ")
    assert [each.get("name") for each in page.root.findall(".//*[@aria-invalid]")] == ["mu"]
    assert page.root.find(".//details[@open]//*[@name='mu']") is not None
    assert {name: page.values("Repair the model")[name][0] for name in typed} == typed
    assert started(backend, page.press("Repair the model", mu="2")).request.mu == 2


def test_attacks_on_the_file_are_offered_only_with_a_file(browser, table, model):
    def attacks(page):
        return {box.get("value") for box in page.root.findall(".//input[@name='attacks']")}

    assert attacks(columns_of(browser, table)) == {"error_sort", "reference", "answers"}
    assert "leaf" in attacks(columns_of(browser, table, model))


def test_one_workbook_for_both_sides_asks_for_a_sheet_for_each(browser, backend, table, model):
    error = {"code": "invalid_table", "message": "Several sheets. Choose with dataset_object."}
    list_columns(backend, table.id, error=error)
    sides = dict.fromkeys(("members_dataset", "non_members_dataset"), f"id:{table.id}")
    page = browser.open("/audits/columns", model=f"id:{model.id}", **sides)
    assert "Choose with “Sheet of the training rows” and “Sheet of the other rows”" in page.text
    assert "dataset_object" not in page.values(START)
    assert page.root.find(".//details//*[@name='members_object']") is None
    typed = {"members_object": "old", "non_members_object": "new", "encoding": "cp1252"}
    request = started(backend, page.press(START, label_column="y", **typed)).request
    assert request.model_dump(include=set(typed)) == typed


def test_an_unknown_encoding_is_asked_for_in_the_form_s_words(browser, backend, job):
    failure = Failure(code="invalid_table", message=NAME_THE_ENCODING)
    held = fabricate.claim(backend, job.id)
    with backend.database.write() as session:
        lifecycle.fail(session, held, failure)
    retry = browser.open("/audits/columns", like=job.id)
    assert retry.problem().endswith("name its encoding in “Text encoding”.")
    assert retry.root.find(".//details[@open]//*[@aria-invalid]").get("name") == "encoding"
