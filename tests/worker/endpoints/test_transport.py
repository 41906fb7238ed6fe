import gzip
import logging
import ssl
import threading
import time
import traceback
from email.utils import formatdate

import numpy as np
import pandas as pd
import pytest
import trustme

from rowleak.errors import EndpointError, InputError
from rowleak.hosts import tls_context
from tests.worker.endpoints.mock_server import Reply

ROWS = pd.DataFrame({"x": np.arange(24) / 7})


class Echo:
    def predict(self, frame):
        return frame["x"]


def in_turn(*replies):
    waiting = list(replies)
    return lambda _: waiting.pop(0) if waiting else None


def test_passing_failures_are_retried(serve, ask):
    failures = Reply(status=429), Reply(status=503), Reply(cut=0), Reply(b"[1, 2, 3]", cut=4)
    server = serve(Echo(), intercept=in_turn(None, *failures))
    assert ask(server, ROWS, batch_size=5, concurrency=1).values.tolist() == ROWS["x"].tolist()
    assert len(server.requests) == 5 + len(failures)


@pytest.mark.parametrize(
    ("reply", "requests", "cause"),
    [
        (Reply(status=503), 5, "HTTP 503.*after 5 attempts"),
        (Reply(cut=0), 5, "dropped the connection"),
        (Reply(b" " * 1000, drip=0.02), None, r"no whole reply within 0.2 s \(timeout_seconds"),
        (Reply(status=401), 1, "HTTP 401. Check the credential"),
        (Reply(status=413), 1, "smaller batch_size"),
        (Reply(status=429, headers={"Retry-After": 86400}), 1, "wait of more than 300"),
    ],
)
def test_lasting_failures_end_the_query(serve, ask, reply, requests, cause):
    server = serve(intercept=lambda _: reply)
    with pytest.raises(EndpointError, match=cause):
        ask(server, timeout_seconds=0.2 if reply.drip else 30)
    assert requests in (None, len(server.requests))


@pytest.mark.parametrize("when", [lambda: "1", lambda: formatdate(time.time() + 2, usegmt=True)])
def test_retry_after_is_honoured(serve, ask, when):
    def busy_at_first(_):
        return len(server.requests) == 1 and Reply(status=429, headers={"Retry-After": when()})

    server = serve(Echo(), intercept=busy_at_first)
    ask(server)
    assert server.requests[1].time - server.requests[0].time >= 0.95


def test_concurrency_is_reached_and_not_passed(serve, ask):
    together, slots = threading.Barrier(3, timeout=20), threading.Semaphore(3)

    def meet(_):
        if not slots.acquire(blocking=False):
            return Reply(status=418)
        if len(server.requests) > 1:
            together.wait()
            time.sleep(0.02)
        slots.release()
        return None

    server = serve(Echo(), intercept=meet)
    found = ask(server, ROWS[:10], batch_size=1, concurrency=3)
    assert found.values.tolist() == ROWS["x"][:10].tolist()


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_a_reply_is_capped_by_its_unpacked_size(serve, ask, encoding):
    def padded(size):
        body = b" " * size + b'{"predictions": [0.5, 0.5, 0.5]}'
        body = gzip.compress(body) if encoding == "gzip" else body
        return serve(intercept=lambda _: Reply(body, headers={"Content-Encoding": encoding}))

    assert ask(padded(1_000_000)).values.tolist() == [0.5] * 3
    with pytest.raises(EndpointError, match=r"A reply is over [\d,]+ bytes"):
        ask(padded(5_000_000))


@pytest.mark.parametrize(
    "reply", [Reply(b" " * 10, drip=60), Reply(status=503, headers={"Retry-After": 200})]
)
def test_progress_is_called_while_waiting_and_cancels(serve, ask, reply):
    threads = []

    def progress(done):
        threads.append(threading.current_thread())
        if server.requests and len(threads) > 3:
            raise InterruptedError

    server = serve(intercept=lambda _: reply)
    with pytest.raises(InterruptedError):
        ask(server, ROWS, batch_size=1, progress=progress, timeout_seconds=600)
    assert set(threads) == {threading.current_thread()}
    assert len(server.requests) == 1


def test_progress_rises_to_one(serve, ask):
    seen = []
    ask(serve(Echo()), ROWS, batch_size=2, progress=seen.append)
    assert (seen[0], seen[-1], seen) == (0, 1, sorted(seen))


def test_a_host_off_the_list_is_never_contacted(serve, ask):
    unlisted = serve(Echo())
    with pytest.raises(InputError, match="ROWLEAK_ALLOWED_HOSTS"):
        ask(serve(), url=unlisted.url())
    assert not unlisted.requests


@pytest.mark.parametrize("bound", ["", "elsewhere.test:443"])
def test_a_credential_goes_only_to_its_own_hosts(serve, ask, monkeypatch, bound):
    monkeypatch.setenv("ROWLEAK_SECRET_MODEL", "t0ken")
    monkeypatch.setenv("ROWLEAK_HOSTS_FOR_MODEL", bound)
    server = serve(Echo())
    with pytest.raises(InputError, match="ROWLEAK_HOSTS_FOR_MODEL"):
        ask(server, credential="ROWLEAK_SECRET_MODEL")
    assert not server.requests


def test_a_private_authority_is_trusted_beside_the_public_ones(serve, ask, monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    server = serve(Echo(), tls=tls)
    with pytest.raises(EndpointError, match="certificate is not trusted"):
        ask(server)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert ask(server).values.tolist() == [0.25, 0.5, 0.75]
    assert len(tls_context().get_ca_certs()) > 50


def test_redirects_and_proxies_are_not_followed(serve, ask, monkeypatch):
    elsewhere = serve(Echo())
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, f"http://{elsewhere.host}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    server = serve(intercept=lambda _: Reply(status=307, headers={"Location": elsewhere.url()}))
    with pytest.raises(EndpointError, match="Redirects are not followed"):
        ask(server)
    assert not elsewhere.requests


@pytest.mark.parametrize(
    ("header", "sent"), [(None, ("Authorization", "Bearer t0ken")), ("X-Key", ("X-Key", "t0ken"))]
)
def test_the_credential_is_sent_and_never_shown(serve, ask, monkeypatch, caplog, header, sent):
    monkeypatch.setenv("ROWLEAK_SECRET_MODEL", "t0ken\n")
    caplog.set_level(logging.DEBUG)
    server = serve(intercept=lambda r: Reply([dict(r.headers), r.body], status=400))
    monkeypatch.setenv("ROWLEAK_HOSTS_FOR_MODEL", f"other.test:80, {server.host}")
    with pytest.raises(EndpointError, match="HTTP 400") as failure:
        ask(server, credential="ROWLEAK_SECRET_MODEL", credential_header=header)
    assert sent in server.requests[0].headers.items()
    shown = caplog.text + "".join(traceback.format_exception(failure.value))
    assert sent[1] not in shown
    assert "0.75" not in shown


@pytest.mark.parametrize(("value", "cause"), [("", "is not set"), ("t0\nken", "cannot carry")])
def test_an_unusable_credential_stops_the_query_unsent(serve, ask, monkeypatch, value, cause):
    monkeypatch.setenv("ROWLEAK_SECRET_MODEL", value)
    server = serve(Echo())
    monkeypatch.setenv("ROWLEAK_HOSTS_FOR_MODEL", server.host)
    with pytest.raises(EndpointError, match=f"^ROWLEAK_SECRET_MODEL .*{cause}"):
        ask(server, credential="ROWLEAK_SECRET_MODEL")
    assert not server.requests
