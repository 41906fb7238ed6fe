import re

import pytest

from rowleak.schemas.jobs import JobRequest
from rowleak.schemas.schedules import ScheduleChange
from rowleak.store import schedules
from tests.api.web.browser import list_columns
from tests.harness import fabricate

SAVE = "Save the schedule"


@pytest.fixture
def hooked(backend, schedule):
    backend.settings.allowed_hosts = ("hooks.test:443",)
    return backend.change_schedule(schedule.id, ScheduleChange(webhook_url="https://hooks.test/a"))


def stored(backend, page):
    with backend.database.read() as session:
        return schedules.read(session, page.path.removeprefix("/schedules/"))


def test_an_audit_can_be_repeated_on_the_latest_versions(browser, backend, finished):
    form = browser.open(f"/audits/{finished.id}").follow("Repeat on a schedule")
    page = form.press(SAVE, name="weekly", timezone="Europe/Amsterdam")
    assert "At 03:00 on Monday, Europe/Amsterdam" in page.text
    assert "churn, latest version (now v1)" in page.text
    wanted = JobRequest(model_name="churn", dataset_name="people", **fabricate.COLUMNS)
    assert stored(backend, page).job == wanted


def test_a_version_that_is_not_the_latest_stays_chosen(browser, backend, table, model):
    fabricate.store(backend, "model", name=model.name)
    files = {"model": f"id:{model.id}", "dataset": f"id:{table.id}"}
    form = browser.open("/schedules/new").press("Continue to the columns", **files)
    page = form.press(SAVE, name="old", when="", cron="30 6 * * mon-fri", **fabricate.COLUMNS)
    schedule = stored(backend, page)
    assert (schedule.job.model_id, schedule.cron) == (model.id, "30 6 * * mon-fri")


@pytest.mark.parametrize("typing", [False, True])
def test_a_change_leaves_every_other_setting_as_it_was(browser, backend, schedule, table, typing):
    backend.settings.allowed_hosts = ("hooks.test:443",)
    job = JobRequest(
        dataset_id=table.id,
        label_column="y",
        member_count=10,
        prediction_columns=["q", "p"],
        feature_columns=["x1", "x0"],
        group_columns=["q"],
        id_column="id",
        attacks=["reference", "error_sort"],
        seed=2**31 - 1,
        time_budget_seconds=12.25,
        dataset_object="Sheet 2.0" if typing else None,
    )
    settings = {"cron": "5 4 * * *", "paused": True, "webhook_url": "https://hooks.test/a"}
    before = backend.change_schedule(schedule.id, ScheduleChange(job=job, **settings))
    form = browser.open(f"/schedules/{schedule.id}").follow("Change")
    assert ("Type each name" in form.text) == typing
    form = form.press("Choose other files").press("Continue to the columns")
    page = form.press(SAVE, name="renamed")
    assert stored(backend, page) == before.model_copy(update={"name": "renamed"})
    assert stored(backend, form.press(SAVE, webhook_url="")).webhook_url is None


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("cron", "61 * * * *", "is not valid"),
        ("cron", "", "Cron expression: this is needed."),
        ("timezone", "Mars", "is unknown"),
        ("webhook_url", "https://hooks.test/a", "ROWLEAK_ALLOWED_HOSTS"),
        ("webhook_url", "hooks.test", "starts with http://"),
        ("webhook_secret", "PATH", "starts with ROWLEAK_SECRET_"),
    ],
)
def test_a_refused_schedule_keeps_what_was_typed(browser, schedule, field, value, message):
    form = browser.open(f"/schedules/{schedule.id}/change")
    typed = {"name": ["mine"], "when": [""], field: [value]}
    page = form.press(SAVE, **typed)
    assert message in page.problem()
    assert page.root.find(".//*[@aria-invalid]").get("name") == field
    assert page.values(SAVE) | {"once": None} == form.values(SAVE) | typed | {"once": None}


def test_pausing_running_alerting_and_deleting(browser, backend, schedule):
    paused = browser.open("/schedules").follow("weekly").press("Pause")
    assert stored(backend, paused).paused
    page = paused.press("Resume")
    assert stored(backend, page).next_run_at is not None

    for leak in (0, 0.9):
        run = page.press("Run now")
        again = page.press("Run now")
        assert (again.status, again.path) == (200, run.path)
        fabricate.finish(backend, run.path.removeprefix("/audits/"), fabricate.predicted(leak=leak))
    page = browser.open(page.path)
    alert = page.follow("The risk reached the threshold. The leak grew since the run before.")
    assert "error_sort: AUC rose from" in alert.text
    assert len(page.follow("All runs").rows()) == len(page.follow("Risk over time").rows()) == 2
    assert re.search("High risk .* \\d raised", browser.open("/schedules").rows()[0])

    assert "No schedules yet" in page.press("Delete for good").text
    assert len(browser.open("/audits").rows()) == 2
    for left in (browser.open(alert.path), page.follow("All runs"), page.follow("Risk over time")):
        assert (left.status, "deleted" in left.text) == (200, True)
        assert page.path not in left.links().values()


def test_a_missing_column_or_signing_secret_is_refused_on_save(browser, backend, hooked):
    form = browser.open(f"/schedules/{hooked.id}/change").press("type the names instead")
    for field, value in (("label_column", "gone"), ("webhook_secret", "ROWLEAK_SECRET_UNSET")):
        page = form.press(SAVE, **{field: value})
        assert field not in page.problem()
        assert [each.get("name") for each in page.root.findall(".//*[@aria-invalid]")] == [field]


def test_a_form_sent_twice_makes_one_schedule(browser, finished):
    form = browser.open("/schedules/columns", like=finished.id)
    assert form.press(SAVE, name="once").path == form.press(SAVE, name="once").path
    assert len(browser.open("/schedules").rows()) == 1


def test_a_schedule_gets_a_new_table_and_its_columns(browser, backend, schedule):
    other = fabricate.store(backend, name="other")
    list_columns(backend, other.id, names=["label", "member"])
    form = browser.open(f"/schedules/{schedule.id}/change").press("Choose other files", name="new")
    form = form.press("Continue to the columns", dataset=f"id:{other.id}")
    assert "Label column: y" in form.text
    changed = stored(backend, form.press(SAVE, label_column="label"))
    assert (changed.id, changed.name) == (schedule.id, "new")
    assert (changed.job.dataset_name, changed.job.model_name) == ("other", "churn")


def test_a_new_version_is_uploaded_from_a_schedule_or_a_list(browser, schedule):
    form = browser.open(f"/schedules/{schedule.id}").follow("Upload a new version")
    assert "file is empty" in form.press("Upload", {"file": ("any", b"")}).problem()
    assert "churn, latest version (now v2)" in form.press("Upload", {"file": ("any", b"x")}).text
    form = browser.open("/tables").follow("Upload a new version")
    assert "people v2" in form.press("Upload", {"file": ("any.csv", b"x")}).rows()[0]


def test_an_undelivered_alert_shows_in_the_list_and_is_sent_again(browser, backend, hooked):
    page = browser.open(f"/schedules/{hooked.id}")
    run = page.press("Run now").path.removeprefix("/audits/")
    fabricate.finish(backend, run, fabricate.predicted(leak=0.9))
    assert "1 raised 1 not delivered" in browser.open("/schedules").rows()[0]
    assert "will be sent again" in browser.open(page.path).press("Send again").text
    assert "A test alert is on its way" in page.press("Send a test").text


def test_an_old_result_is_not_passed_off_as_the_new_version_s(browser, backend, schedule, model):
    def texts():
        return [browser.open(path).text for path in ("/schedules", f"/schedules/{schedule.id}")]

    fabricate.finish(backend, backend.run_schedule_now(schedule.id).id)
    fabricate.store(backend, "model", name=model.name)
    assert all("Not yet audited: churn v2" in text for text in texts())
    fabricate.finish(backend, backend.run_schedule_now(schedule.id).id)
    assert not any("Not yet audited" in text for text in texts())


def test_an_inconclusive_run_does_not_say_that_nothing_grew(browser, backend, schedule):
    said = []
    for risk in ("low", "low", "inconclusive"):
        run = fabricate.finish(backend, backend.run_schedule_now(schedule.id).id, risk=risk)
        said.append("Nothing grew" in browser.open(f"/audits/{run}").text)
    assert said == [False, True, False]


def test_a_schedule_takes_a_preprocessor_a_twin_a_person_and_a_sheet(
    browser, backend, table, model
):
    form = browser.open("/schedules/new").press(
        "Continue to the columns",
        {"preprocessor_file": ("scaler", b"scaler")},
        model=f"id:{model.id}",
        tables="two",
        members_dataset=f"id:{table.id}",
    )
    typed = {"label_column": "y", "person_column": "id", "dataset_object": "A", "encoding": "cp850"}
    page = form.press(SAVE, name="twin", **typed)
    names = {"model_name": "churn", "preprocessor_name": "scaler", "members_dataset_name": "people"}
    wanted = JobRequest(**names, **typed)
    assert stored(backend, page).job == wanted
    assert stored(backend, page.follow("Change").press(SAVE)).job == wanted
