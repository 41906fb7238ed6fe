"""The web pages in headless Chromium, against `rowleak serve`."""

import json
import re
import shutil
from datetime import timedelta

import joblib
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from sklearn.tree import DecisionTreeClassifier

from rowleak.schemas.jobs import JobRequest
from rowleak.store import jobs, lifecycle
from tests.harness import fabricate
from tests.harness.processes import eventually
from tests.harness.receiver import Receiver
from tests.harness.service import Service

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# Playwright turns off most of what Chromium sends of its own accord.
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
# Only ends a hang.
PATIENCE_MS = 60_000

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")


@pytest.fixture(scope="module")
def server(tmp_path_factory, receiver):
    folder = tmp_path_factory.mktemp("serve")
    # One test plays a worker, and must not be given up for dead.
    settings = {"heartbeat_timeout_seconds": 600, "secret_webhook": "whsec_c2VjcmV0"}
    with Service(folder, cores=1, allowed_hosts=receiver.host, **settings) as service:
        yield service


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture(scope="module")
def chromium():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def open_page(chromium, server):
    """Signs in by keyboard. Afterwards checks what the page asked for, and complained of."""
    requested, complaints = [], []

    def open_page(**options):
        context = chromium.new_context(base_url=server.url, **options)
        context.set_default_timeout(PATIENCE_MS)
        context.on("request", lambda request: requested.append(request.url))
        context.on("weberror", lambda error: complaints.append(str(error.error)))
        # Whatever the Content-Security-Policy blocks is reported here.
        context.on("console", lambda line: line.type == "error" and complaints.append(line.text))
        page = context.new_page()
        page.goto("/")
        expect(page.get_by_label("Key")).to_be_focused()
        page.keyboard.type(server.key)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Audits")).to_be_visible()
        return page

    yield open_page
    for context in chromium.contexts:
        context.close()
    assert requested
    assert [url for url in requested if not url.startswith(f"{server.url}/")] == []
    # The browser also reports the status of a form that was refused.
    assert [line for line in complaints if "status of 422" not in line] == []


def click(page, role, name):
    page.get_by_role(role, name=name, exact=True).click()


def wait_for_columns(page):
    """On a busy machine the worker can take longer than the page waits."""
    while True:
        expect(page.get_by_label("Label column")).to_be_visible()
        if not page.get_by_role("button", name="Look again").count():
            return
        with page.expect_navigation():
            click(page, "button", "Look again")


def save_people(folder, rows):
    people = fabricate.people(rows)
    people["person"] = [f"{row:05}" for row in people.index]
    people.to_csv(folder / "people.csv", index=False)
    return people


def test_from_an_upload_through_a_failed_check_to_a_repaired_model(open_page, tmp_path):
    people = save_people(tmp_path, 1200)
    features = people[["x2", "x0", "x3", "x1"]].to_numpy()
    tree = DecisionTreeClassifier(random_state=0).fit(features[:600], people["y"][:600])
    joblib.dump(tree, tmp_path / "tree.joblib")

    page = open_page()
    assert page.evaluate("document.cookie") == ""
    click(page, "link", "New audit")
    page.get_by_label("Model file").set_input_files(tmp_path / "tree.joblib")
    page.get_by_label("Table file").set_input_files(tmp_path / "people.csv")
    click(page, "button", "Continue to the columns")
    wait_for_columns(page)
    page.get_by_label("Label column").select_option("y")
    page.get_by_label("Member column").select_option("member")
    page.get_by_label("Id column").select_option("person")
    click(page, "button", "Start the audit")
    # The model does not name its inputs, and the table has them in another order.
    expect(page.locator(".failed-check").first).to_contain_text("may not have trained it")
    # Its leaves of one person show in the file, whichever columns it is given.
    expect(page.locator(".card .level")).to_have_text(["Inconclusive", "Medium risk"])

    click(page, "link", "Correct the columns and options")
    expect(page.locator("#problem")).to_contain_text("What went wrong last time")
    if not page.locator("details[open]").count():
        page.get_by_text("More options").click()
    for name in ("x2", "x0", "x3", "x1"):
        page.get_by_role("group", name="Feature columns").get_by_label(name).check()
    page.get_by_label("Seed").press("Enter")
    expect(page.locator(".card").last).to_contain_text("High risk")
    expect(page.locator(".failed-check")).to_have_count(0)
    expect(page.locator(".card h2")).to_have_text(["Serving the model", "Publishing its file"])

    with page.expect_download() as download:
        click(page, "link", "CSV of leaf")
    scores = pd.read_csv(download.value.path(), dtype={"row_id": str})
    assert sorted(scores["row_id"]) == list(people["person"])
    click(page, "link", "Open the report")
    expect(page).to_have_title("tree.joblib v1 · rowleak report")
    expect(page.get_by_text("Left out, since they name people")).to_be_visible()
    page.go_back()

    click(page, "link", "Records")
    page.get_by_label("Record id").fill(f"{scores['row_id'][0]} ")
    click(page, "button", "Look up")
    page.get_by_role("link", name="The audit of").first.click()
    expect(page.locator(".card").last).to_contain_text("High risk")
    page.go_back()
    expect(page.locator(".ruling").first).to_contain_text("trained tree.joblib v1, and an attack")
    page.go_forward()

    click(page, "button", "Repair the model")
    expect(page.locator(".compared").first).to_contain_text("Below high")
    with page.expect_download() as download:
        click(page, "link", "Download the repaired model")
    repaired = joblib.load(download.value.path())
    assert repaired.predict(people).shape == (1200,)


def test_a_retrained_model_s_upload_makes_its_schedule_alert(open_page, receiver, tmp_path):
    people = save_people(tmp_path, 1200)
    path = tmp_path / "model.joblib"
    joblib.dump(fabricate.fit(DecisionTreeClassifier(max_depth=1), people), path)

    page = open_page()
    click(page, "link", "Schedules")
    click(page, "link", "New schedule")
    page.get_by_label("Model file").set_input_files(path)
    page.get_by_label("Table file").set_input_files(tmp_path / "people.csv")
    click(page, "button", "Continue to the columns")
    wait_for_columns(page)
    page.get_by_label("Name", exact=True).fill("nightly")
    page.get_by_label("Alert from").select_option("high")
    page.get_by_label("Webhook URL").fill(receiver.url)
    page.get_by_label("Label column").select_option("y")
    page.get_by_label("Member column").select_option("member")
    page.get_by_role("button", name="Save the schedule").dblclick()
    click(page, "button", "Run now")
    expect(page.locator(".card .level").last).to_have_text(re.compile("Low risk|No leak found"))

    joblib.dump(fabricate.fit(DecisionTreeClassifier(random_state=0), people), path)
    page.goto("/audits/new")
    page.get_by_label("Model file").set_input_files(path)
    page.locator("#dataset").select_option(index=1)
    click(page, "button", "Continue to the columns")
    page.get_by_label("Yes, it is the next version of model.joblib").check()
    click(page, "button", "Continue")
    wait_for_columns(page)
    click(page, "link", "Schedules")
    click(page, "link", "nightly")
    click(page, "button", "Run now")
    expect(page.locator(".card").last).to_contain_text("High risk")
    expect(page.get_by_role("heading", name="model.joblib v2")).to_be_visible()
    click(page, "link", "a schedule")
    expect(page.get_by_role("link", name="The risk reached the threshold.")).to_be_visible()
    eventually(lambda: receiver.requests, what="the webhook")
    assert json.loads(receiver.requests[0][1])["data"]["risk"] == "high"

    click(page, "link", "Risk over time")
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(page.locator("figure img")).to_have_count(3)
    for picture in page.locator("figure img").all():
        assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
    click(page, "button", "Sign out")
    page.goto("/audits")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_progress_moves_without_taking_the_focus(open_page, server):
    backend = server.backend
    request = JobRequest(dataset_id=fabricate.store(backend).id, **fabricate.PREDICTED)
    with backend.database.write() as session:
        held = lifecycle.Claim.of(
            lifecycle.claim(session, jobs.add(session, request, max_queued=1000).id)
        )
    page = open_page()
    page.goto(f"/audits/{held.job_id}")
    cancel = page.get_by_role("button", name="Cancel the audit")
    cancel.focus()

    with backend.database.write() as session:
        jobs.find(session, held.job_id).started_at -= timedelta(minutes=5)
        lifecycle.heartbeat(session, held, stage="leaf", progress=0.5)
    expect(page.get_by_role("status")).to_have_text("Running the leaf attack")
    expect(page.get_by_role("progressbar")).to_have_attribute("value", "50")
    expect(page.get_by_text(re.compile(r"about \d min left"))).to_be_visible()
    expect(cancel).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Cancelled before it finished")).to_be_visible()


def test_a_phone_without_javascript(open_page, tmp_path):
    table = fabricate.predicted(leak=0.8)
    for name, rows in table.groupby(table["member"].map({1: "train", 0: "test"})):
        rows.drop(columns="member").to_csv(tmp_path / f"{name}.csv", index=False)

    page = open_page(java_script_enabled=False, viewport={"width": 360, "height": 740})
    click(page, "link", "New audit")
    page.get_by_label("I have only its predictions").check()
    page.get_by_label("Two tables").check()
    expect(page.get_by_label("Model file")).to_be_hidden()
    page.get_by_label("File of training rows").set_input_files(tmp_path / "train.csv")
    page.get_by_label("File of other rows").set_input_files(tmp_path / "test.csv")
    click(page, "button", "Continue to the columns")
    wait_for_columns(page)
    page.get_by_role("group", name="Prediction columns").get_by_label("p", exact=True).check()
    click(page, "button", "type the names instead")
    page.get_by_label("Label column").fill("why")
    expect(page.get_by_label("Prediction columns")).to_have_value("p")
    click(page, "button", "Start the audit")
    expect(page.locator(".cause")).to_contain_text("why")

    click(page, "link", "Correct the columns and options")
    expect(page.get_by_label("Label column")).to_have_attribute("aria-invalid", "true")
    page.get_by_label("Label column").select_option("y")
    click(page, "button", "Start the audit")
    expect(page.locator(".card").first).to_contain_text("High risk")
    click(page, "link", "the report with the most exposed rows")
    expect(page.get_by_role("heading", name="Decision")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    exposed = page.locator("table", has_text="Row of the training rows’ file")  # noqa: RUF001
    rows = [int(row) for row in exposed.locator("td:first-child").all_inner_texts()]
    named = pd.read_csv(tmp_path / "train.csv").iloc[rows]
    assert list(named["p"] == named["y"]) == [True] * 10
    page.go_back()
    for section in ("Audits", "Tables"):
        click(page, "link", section)
        expect(page.get_by_role("heading", name=section)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360

    click(page, "button", "Delete test.csv v1")
    expect(page.get_by_role("button", name="Keep it")).to_be_focused()
    click(page, "button", "Delete for good")
    expect(page.get_by_role("status")).to_have_text("The table was deleted.")


def test_the_api_s_viewer_needs_nothing_from_outside(open_page):
    page = open_page()
    click(page, "link", "API")
    expect(page.get_by_text("/v1/repairs")).to_be_visible()


def in_view_and_marked(field):
    expect(field).to_have_attribute("aria-invalid", "true")
    expect(field).to_be_focused()
    expect(field).to_be_in_viewport()
    expect(field.locator("xpath=..").locator(".fault")).to_be_in_viewport()


def test_a_repair_with_a_typo_is_mended_and_its_model_audited_again(open_page, server):
    table = server.client.upload_dataset(fabricate.predicted(1000, leak=0.8), name="scored")
    job = server.client.submit(dataset_id=table.id, **fabricate.PREDICTED)
    page = open_page(viewport={"width": 900, "height": 500})
    page.goto(f"/audits/{job.id}")
    page.get_by_label("Feature columns").fill("x0\nx11")
    page.get_by_label("Ceiling").select_option("medium")
    click(page, "button", "Repair the model")
    expect(page.get_by_role("heading", name="The repair failed")).to_be_visible()
    in_view_and_marked(page.get_by_label("Feature columns"))
    expect(page.get_by_label("Feature columns")).to_have_value("x0\nx11")
    expect(page.get_by_label("Ceiling")).to_have_value("medium")

    page.get_by_label("Feature columns").fill("x0\nx1")
    page.get_by_label("Own value of μ").fill("50")
    click(page, "button", "Repair the model")
    in_view_and_marked(page.get_by_label("Own value of μ"))
    expect(page.get_by_label("Feature columns")).to_have_value("x0\nx1")

    page.get_by_label("Own value of μ").fill("5")
    click(page, "button", "Repair the model")
    click(page, "link", "Audit the repaired model")
    wait_for_columns(page)
    expect(page.get_by_label("Id column")).to_have_value("id")
    click(page, "button", "Start the audit")
    expect(page.get_by_text("This model has a proven ceiling.")).to_be_visible()
    page.goto(f"/audits/{job.id}")
    page.get_by_role("link", name="scored v1, repaired").first.click()
    click(page, "link", "scored v1")
    expect(page).to_have_url(re.compile(job.id))


def test_a_wrong_file_and_then_a_wrong_label_each_lead_to_their_field(open_page, tmp_path):
    people = fabricate.people(600)
    people.assign(other=people["y"].sample(frac=1, random_state=0).to_numpy()).to_csv(
        tmp_path / "labels.csv", index=False
    )
    joblib.dump(fabricate.fit(DecisionTreeClassifier(), people), tmp_path / "deep.joblib")
    (tmp_path / "notes.txt").write_text("Not a model.")

    page = open_page(viewport={"width": 900, "height": 500})
    page.goto("/audits/new")
    page.get_by_label("Model file").set_input_files(tmp_path / "notes.txt")
    page.get_by_label("Table file").set_input_files(tmp_path / "labels.csv")
    click(page, "button", "Continue to the columns")
    wait_for_columns(page)
    page.get_by_label("Label column").select_option("other")
    page.get_by_label("Member column").select_option("member")
    click(page, "button", "Start the audit")
    page.locator("a.primary").click()
    in_view_and_marked(page.get_by_label("Model file"))

    page.get_by_label("Model file").set_input_files(tmp_path / "deep.joblib")
    click(page, "button", "Continue to the columns")
    wait_for_columns(page)
    click(page, "button", "Start the audit")
    expect(page.locator(".failed-check").first).to_be_visible()
    page.locator("a.primary").click()
    in_view_and_marked(page.get_by_label("Label column"))
    expect(page.get_by_label("Member column")).to_have_value("member")


def test_a_deployed_model_is_registered_once_and_its_schedule_asks_for_features(
    open_page, server, receiver
):
    table = server.client.upload_dataset(fabricate.people(), name="for the endpoint")
    page = open_page(viewport={"width": 900, "height": 500})
    page.goto("/models/register")
    page.get_by_label("Name", exact=True).fill("live ")
    page.get_by_label("Address").fill(receiver.url)
    page.get_by_label("Protocol").select_option("mlflow")
    page.get_by_role("button", name="Register").dblclick()
    expect(page.get_by_role("status")).to_have_text("The deployed model is registered.")
    [live] = server.client.stored("model", name="live")

    page.goto(f"/schedules/columns?model=id:{live.id}&dataset=id:{table.id}")
    wait_for_columns(page)
    page.get_by_label("Name", exact=True).fill("hourly")
    page.get_by_label("Label column").select_option("y")
    page.get_by_label("Member column").select_option("member")
    click(page, "button", "Save the schedule")
    features = page.get_by_role("group", name="Feature columns")
    in_view_and_marked(features)
    features.get_by_label("x0").check()
    click(page, "button", "Save the schedule")

    # The receiver is no model server, so the run fails.
    click(page, "button", "Run now")
    page.locator("a.primary", has_text="Change the schedule").click()
    expect(page.locator("#problem")).to_contain_text("What went wrong last time")
    expect(features.get_by_label("x0")).to_be_checked()
