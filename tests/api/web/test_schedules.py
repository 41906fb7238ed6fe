import pytest

from rowleak.schemas.jobs import JobRequest
from rowleak.schemas.schedules import ScheduleChange
from rowleak.store import schedules
from tests.harness import fabricate

SAVE = "Save the schedule"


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
        feature_columns=["x1", "X1", "x0"],
        group_columns=["not listed"],
        id_column="id",
        attacks=["reference", "error_sort"],
        seed=2**31 - 1,
        time_budget_seconds=12.25,
        dataset_object="Sheet 2.0",
    )
    settings = {"cron": "5 4 * * *", "paused": True, "webhook_url": "https://hooks.test/a"}
    before = backend.change_schedule(schedule.id, ScheduleChange(job=job, **settings))
    form = browser.open(f"/schedules/{schedule.id}").follow("Change")
    form = form.follow("type the names instead") if typing else form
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
    assert page.values(SAVE) == form.values(SAVE) | typed


def test_pausing_running_alerting_and_deleting(browser, backend, schedule):
    paused = browser.open("/schedules").follow("weekly").press("Pause")
    assert stored(backend, paused).paused
    page = paused.press("Resume")
    assert stored(backend, page).next_run_at is not None

    for leak in (0, 0.9):
        run = page.press("Run now")
        assert "is still queued" in page.press("Run now").problem()
        fabricate.finish(backend, run.path.removeprefix("/audits/"), fabricate.predicted(leak=leak))
    page = browser.open(page.path)
    alert = page.follow("The risk reached the threshold. The leak grew since the run before.")
    assert "error_sort: AUC rose from" in alert.text
    assert len(page.follow("All runs").rows()) == len(page.follow("Risk over time").rows()) == 2
    assert "High risk" in browser.open("/schedules").rows()[0]

    assert "No schedules yet" in page.press("Delete for good").text
    assert len(browser.open("/audits").rows()) == 2
