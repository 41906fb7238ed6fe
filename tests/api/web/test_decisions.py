from rowleak.schemas.keys import Scope

BUTTON = "Record the decision"
REASON = "<script>alert(1)</script> {{ 7 * 7 }} & more"


def test_a_decision_is_recorded_once_and_shows_everywhere_as_text(browser, finished):
    path = f"/audits/{finished.id}"
    form = browser.open(path)
    assert "No decision has been recorded." in form.text
    for _ in range(2):
        page = form.press(BUTTON, decision="serve", reason=REASON)
    for shown in (page, browser.open(f"{path}/report"), browser.open("/decisions")):
        [row] = [row for row in shown.rows() if REASON in row]
        assert "Serve the model Against the verdict: high risk test" in row
        assert "<script>alert" not in shown.response.text
    for listed in (browser.open("/audits"), browser.open("/risk", model_name="churn")):
        assert "Serve, by test against the verdict" in listed.rows()[0]
    page.press("Delete for good")
    [row] = browser.open("/decisions", model_name="churn").rows()
    assert row.startswith("churn v1 Its audit was deleted") and REASON in row


def test_a_refused_form_keeps_what_was_typed(browser, finished):
    page = browser.open(f"/audits/{finished.id}").press(BUTTON, reason=REASON)
    assert page.status == 422 and "Decision" in page.problem()
    assert page.values(BUTTON)["reason"] == [REASON]


def test_only_a_key_that_may_decide_gets_the_form(sign_in, finished):
    page = sign_in(set(Scope) - {Scope.DECIDE}).open(f"/audits/{finished.id}")
    assert "Decisions" in page.text and BUTTON not in page.controls()


def test_jobs_from_the_forms_name_their_key(browser, finished):
    page = browser.open(f"/audits/{finished.id}")
    assert "Submitted by test" in page.press("Repair the model").text
    assert (
        "Submitted by test"
        in page.follow("Correct the columns and options").press("Start the audit").text
    )
