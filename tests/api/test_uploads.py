import hashlib

import pytest

from rowleak.errors import ConflictError
from rowleak.schemas.artifacts import Kind
from tests.harness.fabricate import finish, store, submit


def upload(http, kind: Kind = "dataset", content=b"a,b\n1,2\n", filename="t.csv", **fields):
    return http.post(f"/v1/{kind}s", files={"file": (filename, content)}, data=fields)


@pytest.mark.parametrize("kind", ["dataset", "model"])
def test_upload_list_get_and_delete(backend, http, kind):
    first, second = upload(http, kind, name="churn"), upload(http, kind, b"other", name="churn")
    unnamed = upload(http, kind, filename="../../größe.csv").json()
    assert first.status_code == 201
    assert first.json()["sha256"] == hashlib.sha256(b"a,b\n1,2\n").hexdigest() == unnamed["sha256"]
    assert (second.json()["version"], unnamed["name"]) == (2, "../../größe.csv")
    assert len(backend.blobs.names()) == 2
    listed = http.get(f"/v1/{kind}s", params={"name": "churn"}).json()
    assert listed == {"items": [second.json(), first.json()], "next_cursor": None}
    path = f"/v1/{kind}s/{second.json()['id']}"
    assert http.get(path).json() == second.json()
    assert http.delete(path).status_code == 204
    assert http.get(path).json()["code"] == "not_found"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"content": b""}, "is empty"), ({"nmae": "x"}, "nmae"), ({"name": "a\x00b"}, "control")],
)
def test_a_bad_upload_is_a_problem_document(backend, http, arguments, cause):
    reply = upload(http, **arguments)
    assert (reply.status_code, reply.headers["content-type"]) == (422, "application/problem+json")
    assert cause in reply.json()["detail"]
    assert backend.blobs.names() == []


def test_an_upload_past_the_limit_is_refused_with_or_without_a_length(backend, http):
    backend.settings.max_upload_bytes = 1000
    assert upload(http, content=b"x" * 1000).status_code == 201
    head = b'--x\r\nContent-Disposition: form-data; name="file"; filename="t"\r\n\r\n'
    chunked = http.post(
        "/v1/datasets",
        content=iter([head, b"x" * 2**21]),
        headers={"content-type": "multipart/form-data; boundary=x"},
    )
    for reply in (upload(http, content=b"x" * 1001), upload(http, content=b"x" * 2**21), chunked):
        assert reply.status_code == 413
        assert "1,000 bytes (ROWLEAK_MAX_UPLOAD_BYTES)" in reply.json()["detail"]


def test_a_large_json_body_is_refused(http):
    assert http.post("/v1/jobs", json={"label_column": "x" * 2**21}).status_code == 413


def test_an_endpoint_must_be_on_the_host_list(backend, http):
    fields = {
        "name": "live",
        "url": "http://127.0.0.1:9/x",
        "protocol": "mlflow",
        "classes": [0, 1],
    }
    refusal = http.post("/v1/models/endpoints", json=fields)
    assert refusal.status_code == 422 and "ROWLEAK_ALLOWED_HOSTS" in refusal.json()["detail"]
    backend.settings.allowed_hosts = ("127.0.0.1:9",)
    other_variable = fields | {"credential": "ROWLEAK_API_KEY"}
    assert http.post("/v1/models/endpoints", json=other_variable).status_code == 422
    model = http.post("/v1/models/endpoints", json=fields).json()
    assert model["endpoint"]["classes"] == [0, 1]
    assert http.delete(f"/v1/models/{model['id']}").status_code == 204


def test_an_unused_upload_can_become_the_next_version_of_a_name(backend):
    used, spare = (store(backend, name=name) for name in ("table", "table (2)"))
    moved = backend.make_version_of("dataset", spare.id, "table")
    assert (moved.id, moved.name, moved.version) == (spare.id, "table", 2)
    assert backend.make_version_of("dataset", spare.id, "table") == moved
    finish(backend, submit(backend, dataset_id=used.id).id)
    with pytest.raises(ConflictError, match="keeps that name"):
        backend.make_version_of("dataset", used.id, "other")
