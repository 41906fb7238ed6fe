import ssl

import pytest
import trustme

from rowleak import Client
from rowleak.api.app import create_api_on_demand
from rowleak.cli.http import in_background
from rowleak.client import client as client_module
from rowleak.errors import InputError, RowleakError, UnavailableError
from tests.harness import fabricate
from tests.harness.processes import eventually
from tests.harness.receiver import Receiver
from tests.harness.service import Service

OPTIONS = {"label": "y", "member": "member", "prediction_columns": ["p"], "attacks": ["error_sort"]}


def test_the_key_in_the_home_goes_only_to_the_home_s_own_server(server, monkeypatch):
    monkeypatch.setenv("ROWLEAK_HOME", str(server.settings["home"]))
    (server.settings["home"] / "api-key").write_text(server.key)
    for url in (None, server.url, f"http://localhost:{server.port}/"):
        assert list(Client(url).schedules()) == []
    with Receiver() as other, pytest.raises(InputError, match="Set ROWLEAK_API_KEY"):
        Client(other.url)


def test_scores_can_be_read_after_the_block_ends(server):
    with Client(server.url, f"{server.key}\n") as client:
        result = client.audit(None, fabricate.predicted(), **OPTIONS)
    assert len(result.scores) == 400


@pytest.mark.parametrize(
    ("url", "key"), [("127.0.0.1:1", "k"), ("http://127.0.0.1:x", "k"), ("http://127.0.0.1:1", "é")]
)
def test_a_bad_url_or_key_is_refused_before_any_request(url, key):
    with pytest.raises(InputError, match=r"URL must be|key holds"):
        Client(url, key)


def test_an_answer_from_another_program(server):
    with pytest.raises(RowleakError, match="not as this version of rowleak"):
        Client(f"{server.url}/healthz?", server.key).job("x")


def test_a_private_authority_is_trusted_once_it_is_named(tmp_path, monkeypatch):
    authority, tls, receiver = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Receiver()
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    receiver.socket, receiver.status = tls.wrap_socket(receiver.socket, server_side=True), 418
    with receiver:
        with pytest.raises(UnavailableError, match="ConnectError"):
            Client(f"https://{receiver.host}", "key").cancel("id")
        assert not receiver.requests
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        with pytest.raises(RowleakError, match="answered 418"):
            Client(f"https://{receiver.host}", "key").cancel("id")


def test_a_gateway_s_own_problem_document_is_an_outage():
    with Receiver() as gateway:
        gateway.status, gateway.reply_headers = 503, {"Content-Type": "application/problem+json"}
        with pytest.raises(UnavailableError, match="answered 503"):
            Client(f"http://{gateway.host}", "key").cancel("id")


@pytest.mark.parametrize("started", [False, True])
def test_waiting_ends_when_no_worker_is_alive(tmp_path, monkeypatch, started):
    monkeypatch.setattr(client_module, "WORKER_PATIENCE_SECONDS", 0)
    service = Service(tmp_path)
    backend = fabricate.new_backend(tmp_path)
    try:
        service.add("api", "api", "--port", service.port)
        eventually(lambda: "rowleak is at" in service.logs())
        job = service.client.start_audit(None, fabricate.predicted(), **OPTIONS)
        if started:
            assert fabricate.claim(backend, job.id)
        with pytest.raises(UnavailableError, match="No worker has been alive"):
            service.client.wait(job.id, on_progress=print)
    finally:
        service.kill()


def test_a_command_waits_for_its_own_worker_however_long_the_job_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(client_module, "WORKER_PATIENCE_SECONDS", 0)
    backend = fabricate.new_backend(tmp_path)
    job = fabricate.submit(backend)
    fabricate.claim(backend, job.id)
    with in_background(create_api_on_demand(backend)) as url:
        client = Client(url, backend.settings.owner_key(), own_worker=True)
        assert client.wait(job.id, on_progress=lambda now: client.cancel(now.id)).finished
