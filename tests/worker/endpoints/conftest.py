import os
from contextlib import ExitStack
from functools import cache

import pandas as pd
import pytest

from rowleak.hosts import tls_context
from rowleak.schemas.endpoints import Endpoint
from rowleak.worker import outgoing
from rowleak.worker.endpoints import query, read_signature, transport
from tests.worker.endpoints.mock_server import MockServer


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(transport, "FIRST_BACKOFF_SECONDS", 0.002)


@cache
def trusting(certificate_file):
    return tls_context()


@pytest.fixture(autouse=True)
def certificates_loaded_once(monkeypatch):
    """Loading the public roots takes longer than the rest of most tests."""
    monkeypatch.setattr(outgoing, "tls_context", lambda: trusting(os.environ.get("SSL_CERT_FILE")))


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda *estimator, **options: stack.enter_context(MockServer(*estimator, **options))


@pytest.fixture
def ask():
    def ask(server, features=None, *, protocol="mlflow", seed=0, progress=float, **fields):
        features = pd.DataFrame({"x": [0.25, 0.5, 0.75]}) if features is None else features
        endpoint = Endpoint(**server.registration(protocol) | fields)
        hosts = {"allowed_hosts": [server.host, "elsewhere.test:443"]}
        signature = read_signature(endpoint, list(features), tick=float, **hosts)
        signature.model_inputs(list(features))
        return query(endpoint, features, signature=signature, seed=seed, progress=progress, **hosts)

    return ask
