import pytest

from tests.harness.fabricate import api_client


@pytest.fixture
def http(backend):
    with api_client(backend) as client:
        yield client
