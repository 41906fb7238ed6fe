"""No Docker engine is needed: Compose checks the file, and the CLI parses its commands."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from rowleak.cli import cli
from tests.harness.servers import find_program

ROOT = Path(__file__).parents[1]
SECRETS = {"POSTGRES_PASSWORD": "a", "REDIS_PASSWORD": "b", "ROWLEAK_API_KEY": "c"}


def config(secrets):
    command = [
        find_program("docker-compose"),
        "--env-file",
        os.devnull,
        "config",
        "--format",
        "json",
    ]
    environment = {"PATH": os.environ["PATH"], **secrets}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_has_a_default(secret):
    refusal = config(SECRETS | {secret: ""})
    assert refusal.returncode != 0 and secret in refusal.stderr


def test_the_services():
    services = json.loads(config(SECRETS).stdout)["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["api"]
    assert [name for name, service in services.items() if "healthcheck" not in service] == [
        "migrate"
    ]
    assert all(service["volumes"] for service in services.values())
    assert services["redis"]["command"][1:3] == ["--appendonly", "yes"]
    assert "\nUSER rowleak\n" in (ROOT / "Dockerfile").read_text()
    for name in ("api", "worker", "scheduler", "migrate"):
        command, *arguments = services[name]["command"]
        assert cli.get_command(None, command).make_context(command, arguments).info_name == name
