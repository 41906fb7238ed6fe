"""The web pages in headless Chromium, against `rowleak serve`."""

import shutil

import joblib
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from sklearn.tree import DecisionTreeClassifier

from rowleak.schemas.jobs import JobRequest
from rowleak.store import jobs, lifecycle
from tests.harness import fabricate
from tests.harness.service import Service

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# Playwright turns off most of what Chromium sends of its own accord.
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
# Only ends a hang.
PATIENCE_MS = 60_000

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    # One test plays a worker, and must not be given up for dead.
    with Service(folder, cores=1, heartbeat_timeout_seconds=600) as service:
        yield service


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
    assert complaints == []


def click(page, role, name):
    page.get_by_role(role, name=name, exact=True).click()


def wait_for_columns(page):
    """On a busy machine the worker can take longer than the page waits."""
    while True:
        expect(page.get_by_role("button", name="Start the audit")).to_be_visible()
        if not page.get_by_role("link", name="Look again").count():
            return
        page.reload()


def test_from_signing_in_to_a_report_and_a_schedule(open_page, server, tmp_path):
    people = fabricate.people()
    people["person"] = [f"{row:05}" for row in people.index]
    people.to_csv(tmp_path / "people.csv", index=False)
    memoriser = fabricate.fit(DecisionTreeClassifier(random_state=0), people)
    joblib.dump(memoriser, tmp_path / "tree.joblib")

    page = open_page()
    assert page.evaluate("document.cookie") == ""
    click(page, "link", "New audit")
    page.get_by_label("Model file").set_input_files(tmp_path / "tree.joblib")
    page.get_by_label("Name for the upload: Model").fill("churn")
    page.get_by_label("Table file").set_input_files(tmp_path / "people.csv")
    click(page, "button", "Continue to the columns")
    wait_for_columns(page)
    page.get_by_label("Label column").select_option("y")
    page.get_by_label("Member column").select_option("member")
    page.get_by_label("Id column").select_option("person")
    click(page, "button", "Start the audit")
    expect(page.locator(".card").first).to_contain_text("High risk")
    expect(page.locator(".card h2")).to_have_text(["Serving the model", "Publishing its file"])

    with page.expect_download() as download:
        click(page, "link", "CSV of error_sort")
    scores = pd.read_csv(download.value.path(), dtype={"row_id": str})
    assert sorted(scores["row_id"]) == list(people["person"])
    click(page, "link", "Open the report")
    expect(page).to_have_title("churn v1 · rowleak report")
    expect(page.get_by_text("Left out, since they name people")).to_be_visible()
    page.go_back()

    click(page, "link", "Repeat on a schedule")
    page.get_by_label("Name", exact=True).fill("churn, nightly")
    page.get_by_label("At 03:00 every day").check()
    click(page, "button", "Save the schedule")
    click(page, "button", "Run now")
    expect(page.locator(".card").first).to_contain_text("High risk")
    click(page, "link", "a schedule")
    expect(page.get_by_role("link", name="The risk reached the threshold.")).to_be_visible()

    click(page, "link", "Models")
    click(page, "link", "Risk over time of churn")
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
        held = lifecycle.Claim.of(lifecycle.claim(session, jobs.add(session, request).id))
    page = open_page()
    page.goto(f"/audits/{held.job_id}")
    cancel = page.get_by_role("button", name="Cancel the audit")
    cancel.focus()

    with backend.database.write() as session:
        lifecycle.heartbeat(session, held, stage="leaf", progress=0.5)
    expect(page.get_by_role("status")).to_have_text("Running the leaf attack")
    expect(page.get_by_role("progressbar")).to_have_attribute("value", "50")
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
    click(page, "link", "type the names instead")
    page.get_by_label("Label column").fill("why")
    page.get_by_label("Prediction columns").fill("p")
    click(page, "button", "Start the audit")
    expect(page.locator(".cause")).to_contain_text("why")

    click(page, "link", "Try again with other columns")
    page.get_by_label("Label column").select_option("y")
    click(page, "button", "Start the audit")
    expect(page.locator(".card").first).to_contain_text("High risk")
    for section in ("Audits", "Tables"):
        click(page, "link", section)
        expect(page.get_by_role("heading", name=section)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360

    click(page, "button", "Delete test.csv v1")
    expect(page.get_by_role("button", name="Keep it")).to_be_focused()
    click(page, "button", "Delete for good")
    expect(page.get_by_role("status")).to_have_text("The table was deleted.")
