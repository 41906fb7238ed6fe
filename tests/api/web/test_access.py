from datetime import timedelta

import pytest

from rowleak.api import web
from rowleak.api.web import audits
from rowleak.api.web.access import SESSION_COOKIE, form_token
from rowleak.schemas.keys import Scope
from rowleak.store import keys
from tests.api.web.browser import Browser, Page, new_key

PUBLIC = {"GET /static/{asset}", "GET /sign-in", "POST /sign-in"}
# Those of the matching routes under /v1.
SCOPES = {
    "GET /": "",
    "POST /sign-out": "",
    "GET /audits": "read",
    "GET /audits/new": "submit",
    "POST /audits/new": "submit",
    "GET /audits/columns": "submit",
    "POST /audits/columns": "submit",
    "GET /audits/{job_id}": "read",
    "GET /audits/{job_id}/progress": "read",
    "GET /audits/{job_id}/report": "read",
    "GET /audits/{job_id}/scores.{format}": "scores",
    "GET /audits/{job_id}/exposed.{format}": "scores",
    "POST /audits/{job_id}/cancel": "submit",
    "POST /audits/{job_id}/delete": "admin",
    "POST /audits/{job_id}/repair": "read submit",
    "POST /audits/{job_id}/decide": "read decide",
    "GET /decisions": "read",
    "GET /models/{id}/file": "read",
    "GET /models": "read",
    "POST /models/{id}/delete": "admin",
    "GET /models/upload": "submit",
    "POST /models/upload": "submit",
    "GET /models/register": "submit",
    "POST /models/register": "submit",
    "GET /tables/upload": "submit",
    "POST /tables/upload": "submit",
    "GET /tables": "read",
    "POST /tables/{id}/delete": "admin",
    "GET /risk": "read",
    "GET /risk/{chart}.svg": "read",
    "GET /records": "scores",
    "POST /records": "scores",
    "GET /schedules": "read",
    "GET /schedules/new": "submit",
    "POST /schedules/new": "submit",
    "GET /schedules/columns": "submit",
    "POST /schedules/columns": "submit",
    "GET /schedules/{schedule_id}": "read",
    "GET /schedules/{schedule_id}/change": "read submit",
    "POST /schedules/{schedule_id}/change": "submit",
    "POST /schedules/{schedule_id}/pause": "submit",
    "POST /schedules/{schedule_id}/resume": "submit",
    "POST /schedules/{schedule_id}/run": "submit",
    "POST /schedules/{schedule_id}/test": "submit",
    "POST /schedules/alerts/{id}/resend": "submit",
    "POST /schedules/{schedule_id}/delete": "admin",
}
FORMS = [route for route in SCOPES if route.startswith("POST")]


def call(browser, route, token=None, **options):
    method, path = route.split()
    path = path.format(job_id="x", id="x", schedule_id="x", format="csv", chart="auc")
    data = {"token": token} if method == "POST" and token else None
    return browser.request(method, path, data=data, follow_redirects=False, **options)


def test_the_table_of_scopes_has_every_route():
    routes = [route for router in web.ROUTERS for route in router.routes]
    named = {f"{method} {route.path}" for route in routes for method in route.methods}
    assert named == PUBLIC | set(SCOPES)


def test_every_page_asks_a_stranger_to_sign_in(app, backend):
    bearer = {"Authorization": f"Bearer {backend.settings.owner_key()}"}
    for route in SCOPES:
        response = call(Browser(app), route, form_token(""), headers=bearer)
        assert response.status_code == 303, route
        assert response.headers["location"].startswith("/sign-in"), route


@pytest.mark.parametrize("scope", Scope)
def test_every_page_needs_its_scopes_and_no_others(sign_in, scope):
    lacking, having = sign_in(set(Scope) - {scope}), sign_in({scope})
    for route, needed in SCOPES.items():
        if scope in needed.split():
            response = call(lacking, route, lacking.token)
            assert response.status_code == 403, route
            assert f"lacks the scope '{scope}'" in Page(lacking, response).problem()
        if scope == needed:
            assert call(having, route, having.token).status_code in (200, 303, 404, 422), route


def test_every_form_needs_its_own_sessions_token(sign_in):
    browser, other = sign_in(), sign_in()
    for route in [*FORMS, "POST /sign-in"]:
        for token in (None, "é", other.token):
            response = call(browser, route, token)
            assert response.status_code == 403, route
            assert "another site" in response.text


@pytest.mark.parametrize("site", ["cross-site", "same-site"])
def test_a_form_from_another_origin_is_refused_even_with_the_token(browser, site):
    signing_in = browser.open("/sign-in").values("Sign in")["token"][0]
    for route, token in [*((form, browser.token) for form in FORMS), ("POST /sign-in", signing_in)]:
        assert call(browser, route, token, headers={"Sec-Fetch-Site": site}).status_code == 403


def test_the_right_key_signs_nobody_in_without_the_sign_in_cookie(app, backend):
    form = {"key": backend.settings.owner_key(), "token": form_token("")}
    browser = Browser(app)
    assert browser.post("/sign-in", data=form).status_code == 403
    assert SESSION_COOKIE not in browser.cookies


@pytest.mark.parametrize("path", ["/audits/new", "/schedules/new", "/tables/upload?name=t"])
def test_an_upload_is_not_read_before_the_session_and_scope_pass(app, sign_in, path):
    read = []

    async def watched(scope, receive, send):
        async def note():
            read.append(True)
            return await receive()

        await app(scope, note, send)

    def upload(cookies):
        files = {"dataset_file": ("t.csv", b"a\n1\n")}
        client = Browser(watched, cookies=cookies, follow_redirects=False)
        return client.post(path, files=files).status_code

    assert (upload(None), upload(sign_in({Scope.READ}).cookies), read) == (303, 403, [])
    allowed = sign_in()
    assert upload(allowed.cookies) == 403
    assert read
    assert "No tables are stored" in allowed.open("/tables").text


def test_a_wrong_key_is_told_so_and_not_shown_again(app):
    page = Browser(app).open("/sign-in").press("Sign in", key="rlk_wrong")
    assert page.problem() == "The key is unknown or has been revoked."
    assert "rlk_wrong" not in page.response.text


def test_signing_in_leads_to_the_page_that_was_asked_for(app, backend):
    asked = Browser(app).open("/audits", search="a b&c")
    page = asked.press("Sign in", key="wrong").press("Sign in", key=backend.settings.owner_key())
    assert (page.path, page.values("Filter")["search"]) == ("/audits", ["a b&c"])


def test_signing_in_never_leads_to_another_site(app, backend):
    browser = Browser(app)
    form = browser.open("/sign-in").values("Sign in") | {"key": backend.settings.owner_key()}
    elsewhere = ["//x.test", "https://x.test", "/\\x.test", "/\t/x.test", "x.test", "/\n", " //x"]
    for target in elsewhere:
        sent = browser.post("/sign-in", params={"next": target}, data=form, follow_redirects=False)
        assert sent.headers["location"] == "/"


@pytest.mark.parametrize(
    ("scheme", "origin", "secure"),
    [("http", "http", False), ("https", "https", True), ("http", "https", True)],
)
def test_cookies_are_hidden_from_scripts_and_other_sites(app, backend, scheme, origin, secure):
    browser = Browser(app, base_url=f"{scheme}://testserver")
    page = browser.open("/sign-in")
    browser.headers["Origin"] = f"{origin}://testserver"
    key = backend.settings.owner_key()
    sent = page.press("Sign in", key=key).response.history[0]
    for response, is_secure in ((page.response, scheme == "https"), (sent, secure)):
        attributes = response.headers["set-cookie"].split("; ")
        assert {"HttpOnly", "SameSite=lax"} <= set(attributes)
        assert ("Secure" in attributes) == is_secure
        assert key not in attributes[0]


def test_a_session_ends_with_signing_out_or_in_revocation_or_time(app, backend, monkeypatch):
    def works(cookie):
        return Browser(app, cookies={SESSION_COOKIE: cookie}).open("/audits").path == "/audits"

    key, secret = new_key(backend)
    browser = Browser(app)
    cookies = [browser.sign_in(secret).cookies[SESSION_COOKIE] for _ in range(2)]
    assert [works(cookie) for cookie in cookies] == [False, True]
    assert "You have signed out" in browser.open("/audits").press("Sign out").text
    assert not works(cookies[1])

    cookie = browser.sign_in(secret).cookies[SESSION_COOKIE]
    with monkeypatch.context() as patch:
        later = keys.utc_now() + keys.SESSION_LIFETIME + timedelta(seconds=1)
        patch.setattr(keys, "utc_now", lambda: later)
        assert not works(cookie)
        assert "Your sign-in has expired" in browser.open("/audits").text
    assert works(cookie)
    with backend.database.write() as session:
        keys.revoke(session, key.id)
    assert not works(cookie)
    assert "is no longer valid" in browser.open("/audits").text
    assert "expired" not in Browser(app).open("/audits").text


def test_the_cookie_does_not_open_the_api(browser):
    as_bearer = {"Authorization": f"Bearer {browser.cookies[SESSION_COOKIE]}"}
    for path in ("/v1/jobs", "/metrics"):
        assert browser.get(path).json()["code"] == "unauthorized"
        assert browser.get(path, headers=as_bearer).status_code == 401


def test_the_access_log_names_the_key(app, backend, caplog):
    key, secret = new_key(backend)
    browser = Browser(app).sign_in(secret)
    caplog.clear()
    browser.open("/records").press("Look up", row_id="000007")
    logged = [record for record in caplog.records if record.name == "rowleak.api.gate"]
    assert [(record.route, record.key_id) for record in logged] == [("/records", key.id)] * 3
    assert "000007" not in repr([vars(record) for record in logged])


@pytest.mark.parametrize("scope", Scope)
def test_pages_offer_only_what_the_key_may_do(sign_in, finished, schedule, scope):
    offers = {
        Scope.SUBMIT: {"New audit", "Audit", "Run now", "Pause", "Change", "Upload a new version"},
        Scope.SCORES: {"Records", "CSV", "Parquet"},
        Scope.ADMIN: {"Delete"},
    }
    browser = sign_in({Scope.READ, scope})
    paths = ["/audits", f"/audits/{finished.id}", "/models", f"/schedules/{schedule.id}"]
    offered = set().union(*(browser.open(path).controls() for path in paths))
    assert offered & set().union(*offers.values()) == offers.get(scope, set())
    report = f"/audits/{finished.id}/report"
    assert "This list is about individuals" not in browser.get(report).text
    named = browser.get(report, params={"rows": True})
    assert named.status_code == (200 if scope == Scope.SCORES else 403)
    assert ("This list is about individuals" in named.text) == (scope == Scope.SCORES)


def test_a_key_that_may_not_read_sees_no_stored_names_or_past_requests(sign_in, job):
    browser = sign_in({Scope.SUBMIT})
    assert browser.open("/").controls() >= {"New audit", "New schedule"}
    assert "churn" not in browser.open("/audits/new").text
    assert browser.open("/audits/columns", like=job.id).status == 403


def test_errors_are_pages_except_on_the_paths_for_programs(app, backend, browser, monkeypatch):
    missing = browser.open("/nowhere")
    assert (missing.status, missing.problem()) == (404, "There is no page at this address.")
    assert "Audits" in missing.controls()
    assert browser.open("/sign-out").response.headers["allow"] == "POST"
    assert browser.open("/audits/a b").status == 422
    assert browser.open("/static/access.py").status == 404
    bearer = {"Authorization": f"Bearer {backend.settings.owner_key()}"}
    for path in ("/v1", "/v1/nowhere", "/metrics", "/healthz", "/readyz", "/openapi.json"):
        response = browser.post(path, headers=bearer)
        assert response.headers["content-type"] == "application/problem+json"

    monkeypatch.setattr(audits, "_query", lambda request: {}["a secret"])
    broken = Browser(app, cookies=browser.cookies, raise_server_exceptions=False).open("/audits")
    assert broken.status == 500
    assert "secret" not in broken.text


def test_the_pages_stay_out_of_the_openapi_document(app):
    outside = {path for path in app.openapi()["paths"] if not path.startswith("/v1/")}
    assert outside == {"/healthz", "/readyz", "/metrics"}
