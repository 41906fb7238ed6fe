"""What must hold on every page, found by following links through a site full of hostile names."""

import pytest

from rowleak.schemas.base import Failure
from rowleak.schemas.jobs import JobRequest
from rowleak.schemas.schedules import ScheduleCreate
from rowleak.store import jobs, lifecycle
from tests.api.web.browser import Page, list_columns
from tests.harness import fabricate

HOSTILE = """</title></textarea>"'><x-bad onbad=1> &amp; {{ 7*7 }} $\\bad$ ?a=b#%2F"""


@pytest.fixture
def hostile(backend):
    table, model = (fabricate.store(backend, kind, name=HOSTILE) for kind in ("dataset", "model"))
    list_columns(backend, table.id, names=[HOSTILE, "two\nlines"])
    columns = dict.fromkeys(("label_column", "member_column", "id_column", "model_object"), HOSTILE)
    request = JobRequest(
        dataset_id=table.id, model_name=HOSTILE, group_columns=[HOSTILE], **columns
    )
    schedule = backend.create_schedule(ScheduleCreate(name=HOSTILE, cron="* * * * *", job=request))
    rows = fabricate.predicted(leak=0.8)
    rows.loc[0, "id"] = HOSTILE
    fabricate.finish(backend, backend.run_schedule_now(schedule.id).id, rows)
    held = fabricate.claim(backend, backend.submit(request).id)
    with backend.database.write() as session:
        lifecycle.fail(session, held, Failure(code="invalid_table", message=HOSTILE))
    backend.submit(request)
    fabricate.release(backend, dataset_id=table.id, model_id=model.id)
    return table


def crawl(browser):
    waiting, seen = {"/audits", "/sign-in"}, set()
    while waiting:
        seen.add(address := waiting.pop())
        response = browser.get(address)
        assert response.status_code == 200, address
        if response.headers["content-type"].startswith("image/"):
            assert "x-bad" not in response.text
        elif response.headers["content-type"].startswith("text/html"):
            yield (page := Page(browser, response))
            found = {each.get(name) for each in page.root.iter() for name in ("href", "src")}
            found -= {None, "#main"}
            assert all(target[0] == "/" != target[1:2] for target in found)
            # The report and the API's viewer have tests of their own.
            waiting |= {target for target in found - seen - {"/docs"} if "/report" not in target}


def test_every_page_keeps_text_as_text_and_labels_its_controls(browser, hostile):
    pages = list(crawl(browser))
    pages.append(browser.open("/records").press("Look up", row_id=HOSTILE))
    pages.append(
        browser.open("/audits", search=HOSTILE, model_name=HOSTILE, since=HOSTILE, done=HOSTILE)
    )
    pages.append(browser.open("/sign-in", next=HOSTILE))
    assert sum(HOSTILE in page.text for page in pages) > 20
    for page in pages:
        policy = page.response.headers["content-security-policy"]
        assert policy.startswith("default-src 'none';")
        assert "unsafe" not in policy
        elements = list(page.root.iter())
        assert "x-bad" not in {each.tag for each in elements}
        names = {name for each in elements for name in each.attrib}
        assert not [name for name in names if name == "style" or name.startswith("on")]

        ids = [each.get("id") for each in elements if "id" in each.attrib]
        assert len(ids) == len(set(ids)), page.path
        labels = list(page.root.iter("label"))
        for each in elements:
            assert set(each.get("aria-describedby", "").split()) <= set(ids), page.path
            if each.tag in ("input", "select", "textarea") and each.get("type") != "hidden":
                assert any(
                    each in label or label.get("for", 0) == each.get("id") for label in labels
                )


def test_odd_column_names_reach_the_job_exactly(browser, backend, hostile):
    form = browser.open("/audits/columns", dataset=f"name:{HOSTILE}")
    chosen = {"label_column": "two\r\nlines", "member_column": HOSTILE}
    page = form.press("Start the audit", **chosen, prediction_columns=["two\r\nlines", HOSTILE])
    with backend.database.read() as session:
        request = jobs.read(session, page.path.removeprefix("/audits/")).request
    assert request.prediction_columns == ["two\nlines", HOSTILE]
    assert [request.label_column, request.member_column] == request.prediction_columns
