import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from rowleak.backend import Backend
from rowleak.core.thresholds import Thresholds
from rowleak.discovery import announce, running_server
from rowleak.errors import InputError, UnavailableError
from rowleak.hosts import allowed_url
from rowleak.settings import Settings, load_settings
from tests.harness.fabricate import new_backend


def test_the_home_and_the_key_are_private_and_made_once(tmp_path):
    settings = Settings(home=tmp_path / "home")
    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(lambda _: settings.owner_key(), range(6)))) == 1
    assert stat.S_IMODE(settings.home.stat().st_mode) == 0o700
    assert stat.S_IMODE(settings.owner_key_path.stat().st_mode) == 0o600


def test_default_limits_are_above_real_use():
    assert Settings().max_upload_bytes >= 2 * 2**30
    assert Settings().max_rows >= 10_000_000


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ROWLEAK_MAX_ROWS", "many"),
        ("ROWLEAK_HIGH_AUC", "0.4"),
        ("ROWLEAK_MEDIUM_TPR", "0.5"),
        ("ROWLEAK_ALLOWED_HOSTS", "https://models.internal"),
        ("ROWLEAK_DATABASE_URL", "mysql://user:hunter2@db/x"),
        ("ROWLEAK_DATABASE_URL", "hunter2"),
        ("ROWLEAK_BROKER_URL", "amqp://user:hunter2@queue"),
        ("ROWLEAK_STORAGE_URL", "nonsense://bucket"),
    ],
)
def test_a_bad_setting_is_named_and_its_value_is_not(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=name) as refusal:
        Backend.connect(load_settings())
    assert "hunter2" not in refusal.value.message


def test_a_high_threshold_can_be_set_alone(monkeypatch):
    monkeypatch.setenv("ROWLEAK_HIGH_AUC", "0.55")
    assert Thresholds.of(load_settings().thresholds) == Thresholds(high_auc=0.55, medium_auc=0.55)


def test_a_database_that_cannot_be_opened(tmp_path):
    with pytest.raises(UnavailableError, match="The database is unreachable"):
        new_backend(tmp_path, database_url=f"sqlite:///{tmp_path}/absent/rowleak.sqlite")


def test_a_server_is_found_only_while_it_lives(tmp_path):
    settings = Settings(home=tmp_path)
    with announce(settings, "http://127.0.0.1:1"):
        assert running_server(settings) == "http://127.0.0.1:1"
    assert running_server(settings) is None


HOSTS = Settings(allowed_hosts="Models.test:443, 127.0.0.1:5000,[::1]:80").allowed_hosts


@pytest.mark.parametrize("url", ["https://models.TEST/a", "http://127.0.0.1:5000", "http://[::1]/"])
def test_listed_hosts_pass(url):
    assert str(allowed_url(url, HOSTS)).lower() == url.lower()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://models.test/", "models.test:80 is not in ROWLEAK_ALLOWED_HOSTS"),
        ("https://models.test.other.test/", "ROWLEAK_ALLOWED_HOSTS"),
        ("http://127.0.0.1:5001/", "ROWLEAK_ALLOWED_HOSTS"),
        ("https://models.test:443@other.test/", "user name or password"),
        ("ftp://models.test:443/", "must be http"),
        ("http://models.test:port/", "not valid"),
    ],
)
def test_other_urls_are_refused_without_being_contacted(url, cause):
    with pytest.raises(InputError, match=cause):
        allowed_url(url, HOSTS)


def test_a_secret_needs_no_binding_while_there_is_one_host_to_go_to(monkeypatch):
    url, secret = "https://models.test/", "ROWLEAK_SECRET_A"
    assert allowed_url(url, ["models.test:443"], secret=secret)
    monkeypatch.setenv("ROWLEAK_HOSTS_FOR_A", "models.test:8443")
    with pytest.raises(InputError, match="ROWLEAK_HOSTS_FOR_A"):
        allowed_url(url, ["models.test:443"], secret=secret)
