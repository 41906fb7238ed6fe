import io
import re
import warnings
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import pandas as pd
import pytest

from rowleak.api.web import audits, charts, records
from rowleak.core import audit
from rowleak.core.contents.estimator.pickled import unpack
from rowleak.core.result import Check
from rowleak.schemas.history import RiskPoint
from rowleak.schemas.jobs import RepairRequest
from rowleak.store import artifacts, jobs, lifecycle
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
        jobs.find(session, job.id).started_at -= timedelta(minutes=5)
        lifecycle.heartbeat(session, held, stage="leaf", progress=0.425)
    page = browser.open(f"/audits/{job.id}")
    assert "Running the leaf attack 42% about 7 min left" in page.text
    assert page.root.find(".//noscript/meta").get("http-equiv") == "refresh"
    assert browser.get(f"/audits/{job.id}/progress").json()["percent"] == 42

    page = page.press("Cancel the audit")
    assert "Cancelled before it finished" in page.text
    assert page.root.find(".//noscript") is None
    assert browser.get(f"/audits/{job.id}/progress").json()["finished"]


def test_a_cancelled_repair_is_not_called_an_audit(browser, backend, table, model):
    job = backend.submit(RepairRequest(dataset_id=table.id, model_id=model.id, **fabricate.COLUMNS))
    page = browser.open(f"/audits/{job.id}").press("Cancel the repair")
    assert "The job was cancelled. Repair churn v1" in page.text


def test_cancelling_too_late_shows_the_result(browser, backend, job):
    page = browser.open(f"/audits/{job.id}")
    fabricate.finish(backend, job.id)
    late = page.press("Cancel the audit")
    assert (late.status, late.path) == (200, page.path)
    assert "It had already ended" in late.text


def test_a_finished_audit_has_both_verdicts_its_report_and_its_scores(browser, backend, finished):
    page = browser.open(f"/audits/{finished.id}")
    with backend.database.read() as session:
        verdicts = jobs.read(session, finished.id).result.verdict.by_access
    assert "Serving the model High risk" in page.text
    assert "Publishing its file" in page.text
    assert "Do not serve this model" in page.text
    assert all(verdict.summary[-30:] in page.text for verdict in verdicts.values())
    assert re.search(r"is right \d\d.\d% of the time. A guess is right 50.0%", page.text)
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
    offered = everything.root.findall(".//datalist/option")
    assert {option.get("value") for option in offered} == {"churn", "other"}
    assert titles(everything.press("Filter", search=" other v2 ")) == ["other v2"]
    first = everything.press("Filter", search="other")
    assert titles(first) == ["other v3", "other v2"]
    assert titles(first.follow("Older")) == ["other v1"]
    assert titles(first.follow("Older").follow("Newest")) == titles(first)
    day = finished.created_at.date()
    assert titles(everything.press("Filter", risk="high", since=day, until=day)) == ["churn v1"]
    assert titles(everything.press("Filter", status="succeeded", until="9999-12-31")) == [
        "churn v1"
    ]
    assert "No audit matches" in everything.press("Filter", until=day - timedelta(days=1)).text

    wrong = everything.press("Filter", since="soon", search="other")
    assert wrong.problem().startswith("From: ")
    assert wrong.values("Filter")["search"] == ["other"]


def test_deleting_a_file(browser, backend, job):
    refused = browser.open("/tables").press("Delete for good")
    assert (refused.status, "needs this dataset" in refused.problem()) == (409, True)
    fabricate.finish(backend, job.id)
    for path, noun in (("/tables", "table"), ("/models", "model")):
        page = browser.open(path).press("Delete for good")
        assert f"The {noun} was deleted." in page.text
        assert not page.rows()
    assert "The scores were erased" in browser.open(f"/audits/{job.id}").text
    assert "The scores were erased" in browser.get(f"/audits/{job.id}/report?rows=true").text


def test_a_deployed_model_is_registered_and_chosen(browser, backend):
    form = browser.open("/models").follow("Register a deployed model")
    typed = {"name": "live", "url": "http://models.test/invocations", "protocol": "mlflow"}
    refused = form.press("Register", **typed, classes='0\r\n yes \r\n"1"\r\n')
    assert refused.root.find(".//*[@aria-invalid]").get("name") == "url"
    backend.settings.allowed_hosts = ("models.test:80",)
    page = refused.press("Register").follow("Audit")
    with backend.database.read() as session:
        model = artifacts.latest(session, "model", "live")
    assert model.endpoint["classes"] == [0, "yes", "1"]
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


@pytest.mark.parametrize("days", [0, 0.003, 40, 4000])
def test_charts_part_and_label_audits_at_any_span_and_with_missing_figures(days):
    start = datetime(2025, 1, 1, tzinfo=UTC)
    common = {"job_id": "j", "attack": "leaf", "auc": None, "tpr_at_1pct_fpr": None}
    points = [
        RiskPoint(
            **common,
            inputs={"model": {"id": "m", "name": "m", "version": version, "sha256": ""}},
            intervals={},
            risk=risk,
            created_at=start + timedelta(days=after),
        )
        for version, risk, after in ((8, "inconclusive", days), (7, "low", 0))
    ]
    with warnings.catch_warnings(action="error"):
        assert "chance" in charts.draw("auc", points)
        picture = charts.draw("risk", points)
    assert "Inconclusive" in picture
    places = dict(re.findall(r"translate\(([\d.]+) [^>]*>(v\d)<", picture))
    assert list(places.values()) == ["v8", "v7"]
    newer, older = map(float, places)
    assert newer - older > 50


def test_charts_label_each_version_and_set_inconclusive_figures_apart():
    points = [
        RiskPoint(
            job_id="j",
            attack="leaf",
            auc=0.8,
            tpr_at_1pct_fpr=0.2,
            inputs={"model": {"id": "m", "name": "m", "version": version, "sha256": ""}},
            intervals={},
            risk=risk,
            created_at=datetime(2025, 1, 1, tzinfo=UTC),
        )
        for version, risk in [(2, "inconclusive"), *[(2, "high")] * 4, (1, "low")]
    ]
    picture = charts.draw("auc", points)
    assert re.findall(r">(v\d)<", picture) == ["v2", "v2", "v1"]
    assert "inconclusive" in picture
    assert "inconclusive" not in charts.draw("auc", points[1:])


def test_looking_up_a_record(browser, sign_in, backend, finished, table, monkeypatch):
    monkeypatch.setattr(records, "PAGE_SIZE", 1)
    fabricate.finish(backend, fabricate.submit(backend, dataset_id=table.id).id)
    fabricate.store(backend, name="never audited")
    form = browser.open("/records")
    older = form.press("Look up", row_id=" 000007 ").follow("Older")
    assert "This person trained churn v1, and an attack named them. They are in people v1" in (
        older.text
    )
    assert "not searched: never audited v1." in older.text

    address = str(older.response.url)
    assert "000007" not in address
    assert "This person trained" in browser.open(address).text
    assert "000007" not in sign_in().get(address).text
    assert "No audit’s scores have this id" in form.press("Look up", row_id="7").text  # noqa: RUF001
    assert form.press("Look up").problem() == "Record id: this is needed."


def test_the_report_lists_training_rows_only_and_says_how_many_tie(browser, backend, job):
    rows = fabricate.predicted(leak=0.8)
    rows.loc[300:, "p"] = rows["y"]
    fabricate.finish(backend, job.id, rows)
    report = browser.get(f"/audits/{job.id}/report?rows=true").text
    named = re.findall(r">(000\d{3})<", report)
    assert len(named) == 10
    assert max(named) < "000200"
    assert "160 of them tie" in report


def fail_check(backend, job_id, name):
    """Give a finished job one check, a failed one."""
    with backend.database.write() as session:
        _, stored = jobs.succeeded(session, job_id)
        check = Check(name=name, passed=False, detail="Check member_column.")
        stored.result = stored.result | {"checks": [check.model_dump()]}


def test_a_look_up_claims_no_more_than_its_audit_measured(browser, backend, finished, table):
    def answer(row_id):
        return browser.open("/records").press("Look up", row_id=row_id).text

    fail_check(backend, finished.id, "attacks")
    assert "This person did not train churn v1, and no attack named them." in answer("000399")
    assert "no attack named them. That audit could have missed a leak" in answer("000199")
    fail_check(backend, finished.id, "control")
    outsider = answer("000399")
    assert "By the table, this person did not train churn v1" in outsider
    assert "the table may be wrong" in outsider

    few = fabricate.predicted(60, leak=1).assign(id=lambda rows: "few" + rows["id"])
    fabricate.finish(backend, fabricate.submit(backend, dataset_id=table.id).id, few)
    exposed = answer("few000001")
    assert "too few other rows to tell" in exposed
    assert "no attack named them" not in exposed


def test_a_failed_check_leads_an_audit_and_a_repair(browser, backend, finished, table, model):
    repair = fabricate.release(backend, dataset_id=table.id, model_id=model.id)
    for job, figures in ((finished, "High risk"), (repair, "Proven ceiling")):
        fail_check(backend, job.id, "sides")
        page = browser.open(f"/audits/{job.id}")
        assert page.text.index("Check “Member column”.") < page.text.index(figures)
        report = browser.get(page.links()["Open the report"]).text
        assert report.index("Check member_column.") < report.index(figures)


def test_a_repair_is_downloaded_and_a_useless_one_can_be_tried_again(
    browser, backend, table, model
):
    job = fabricate.release(backend, dataset_id=table.id, model_id=model.id, text="the trees")
    page = browser.open(f"/audits/{job.id}")
    assert "Before After Proven ceiling" in page.text
    assert unpack(browser.get(page.links()["Download the repaired model"]).content) == "the trees"
    assert browser.get(page.links()["As LightGBM text"]).text == "the trees"
    assert "Repair the model" not in page.controls()

    with backend.database.write() as session:
        _, stored = jobs.succeeded(session, job.id)
        repair = stored.result["repair"] | {"useful": False}
        stored.result = stored.result | {"repair": repair, "guarantee": repair["guarantee"]}
    assert ">proven ceiling<" in browser.get(page.links()["Open the report"]).text
    again = browser.open(page.path).press("Repair the model", mu="2")
    with backend.database.read() as session:
        assert jobs.read(session, again.path.removeprefix("/audits/")).request.mu == 2
