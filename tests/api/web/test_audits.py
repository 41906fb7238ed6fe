import io
import warnings
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import pandas as pd
import pytest

from rowleak.api.web import audits, charts, history
from rowleak.core import audit
from rowleak.schemas.endpoints import EndpointCreate
from rowleak.schemas.history import RiskPoint
from rowleak.store import jobs, lifecycle
from tests.harness import fabricate


def test_empty_lists_say_what_to_do(browser):
    for path in ("/audits", "/models", "/tables", "/schedules"):
        hint = browser.open(path).root.find(".//*[@class='empty']//a")
        assert browser.open(hint.get("href")).status == 200
    assert "No finished audits yet" in browser.open("/risk", model_name="churn").text


def test_progress_is_shown_until_the_audit_is_cancelled(browser, backend, job):
    assert "no worker is running" in browser.open(f"/audits/{job.id}").text
    held = fabricate.claim(backend, job.id)
    with backend.database.write() as session:
        lifecycle.heartbeat(session, held, stage="leaf", progress=0.425)
    page = browser.open(f"/audits/{job.id}")
    assert "Running the leaf attack 42%" in page.text
    assert page.root.find(".//noscript/meta").get("http-equiv") == "refresh"
    assert browser.get(f"/audits/{job.id}/progress").json()["percent"] == 42

    page = page.press("Cancel the audit")
    assert "Cancelled before it finished" in page.text
    assert page.root.find(".//noscript") is None
    assert browser.get(f"/audits/{job.id}/progress").json()["finished"]


def test_cancelling_too_late_says_so_and_leads_back(browser, backend, job):
    page = browser.open(f"/audits/{job.id}")
    fabricate.finish(backend, job.id)
    late = page.press("Cancel the audit")
    assert (late.status, late.problem()) == (409, "The job has already succeeded.")
    assert late.follow("Go back").path == page.path


def test_a_finished_audit_has_both_verdicts_its_report_and_its_scores(browser, backend, finished):
    page = browser.open(f"/audits/{finished.id}")
    with backend.database.read() as session:
        verdicts = jobs.read(session, finished.id).result.verdict.by_access
    assert "Serving the model High risk" in page.text
    assert "Publishing its file" in page.text
    assert all(verdict.summary in page.text for verdict in verdicts.values())
    api = fabricate.api_client(backend)
    for text, path in (("Open the report", "report"), ("CSV", "scores.csv")):
        assert (
            browser.get(page.links()[text]).text == api.get(f"/v1/jobs/{finished.id}/{path}").text
        )
    assert len(pd.read_parquet(io.BytesIO(browser.get(page.links()["Parquet"]).content))) == 400

    assert "No audits yet" in page.press("Delete for good").text


def test_an_audit_without_the_truth_has_no_verdict_anywhere(browser, backend, job):
    options = fabricate.PREDICTED | {"member_column": None, "member_count": 200}
    found = audit(None, fabricate.predicted(), **options)
    assert fabricate.succeed(backend, fabricate.claim(backend, job.id), found)
    page = browser.open(f"/audits/{job.id}")
    over_time = page.follow("Risk over time")
    assert all("No verdict" in each.text for each in (page, over_time, page.follow("Audits")))
    assert over_time.root.find(".//figure") is None


def test_filters_and_paging(browser, backend, finished, table, monkeypatch):
    monkeypatch.setattr(audits, "PAGE_SIZE", 2)
    for _ in range(3):
        other = fabricate.store(backend, "model", name="other")
        fabricate.submit(backend, dataset_id=table.id, model_id=other.id)

    def titles(page):
        return [row.partition(" on ")[0] for row in page.rows()]

    everything = browser.open("/audits")
    first = everything.press("Filter", model_name="other")
    assert titles(first) == ["other v3", "other v2"]
    assert titles(first.follow("Older")) == ["other v1"]
    assert titles(first.follow("Older").follow("Newest")) == titles(first)
    day = finished.created_at.date()
    assert titles(everything.press("Filter", risk="high", since=day, until=day)) == ["churn v1"]
    assert titles(everything.press("Filter", status="succeeded", until="9999-12-31")) == [
        "churn v1"
    ]
    assert "No audit matches" in everything.press("Filter", until=day - timedelta(days=1)).text

    wrong = everything.press("Filter", since="soon", model_name="other")
    assert wrong.problem().startswith("From: ")
    assert wrong.values("Filter")["model_name"] == ["other"]


def test_deleting_a_file(browser, backend, job):
    refused = browser.open("/tables").press("Delete for good")
    assert (refused.status, "needs this dataset" in refused.problem()) == (409, True)
    fabricate.finish(backend, job.id)
    for path, noun in (("/tables", "table"), ("/models", "model")):
        page = browser.open(path).press("Delete for good")
        assert f"The {noun} was deleted." in page.text
        assert not page.rows()
    assert "The scores were erased" in browser.open(f"/audits/{job.id}").text


def test_a_deployed_model_can_be_chosen(browser, backend):
    backend.settings.allowed_hosts = ("models.test:80",)
    fields = EndpointCreate(name="live", url="http://models.test/invocations", protocol="mlflow")
    model = backend.register_endpoint(fields)
    page = browser.open("/models").follow("Audit")
    assert "live v1 (deployed)" in page.text
    assert page.values("Continue to the columns")["model"] == [f"id:{model.id}"]


def test_risk_over_time_spans_a_models_versions(browser, backend, finished, table):
    newer = fabricate.store(backend, "model", name="churn")
    fabricate.finish(backend, fabricate.submit(backend, dataset_id=table.id, model_id=newer.id).id)
    page = browser.open("/models").follow("Risk over time")
    assert ["churn v2" in row for row in page.rows()] == [True, False]
    assert ["High risk" in row for row in page.rows()] == [False, True]
    pictures = [browser.get(image.get("src")) for image in page.root.findall(".//figure/img")]
    assert len(pictures) == 3
    for picture in pictures:
        assert ElementTree.fromstring(picture.text).tag == "{http://www.w3.org/2000/svg}svg"


@pytest.mark.parametrize("days", [0, 0.003, 0.2, 1.5, 40, 500, 4000])
def test_charts_cope_with_any_span_and_with_missing_figures(days):
    start = datetime(2025, 1, 1, tzinfo=UTC)
    common = {"job_id": "j", "inputs": {}, "attack": "leaf", "auc": None, "tpr_at_1pct_fpr": None}
    points = [
        RiskPoint(**common, intervals={}, risk=risk, created_at=start + timedelta(days=after))
        for risk, after in (("inconclusive", days), ("low", 0))
    ]
    with warnings.catch_warnings(action="error"):
        assert "Inconclusive" in charts.draw("risk", points)
        assert "chance" in charts.draw("auc", points)


def test_looking_up_a_record(browser, backend, finished, table, monkeypatch):
    monkeypatch.setattr(history, "PAGE_SIZE", 1)
    fabricate.finish(backend, fabricate.submit(backend, dataset_id=table.id).id)
    form = browser.open("/records")
    found = form.press("Look up", row_id="000007")
    older = found.press("Older")
    assert ("people v1" in found.links(), "churn v1" in older.links()) == (True, True)
    [row] = older.rows()
    assert row.startswith("error_sort Yes Member")
    assert row.endswith(" 7")
    assert "000007" not in str(older.response.url)
    assert "No stored scores have this id" in form.press("Look up", row_id="7").text
    assert form.press("Look up").problem() == "Record id: this is needed."
