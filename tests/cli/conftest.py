import sys
from types import SimpleNamespace

import joblib
import pytest
from sklearn.ensemble import RandomForestClassifier

from rowleak.cli import main
from tests.harness import fabricate
from tests.harness.service import Service


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("cli"), cores=1, allowed_hosts="127.0.0.1:9") as service:
        yield service


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A leaky forest and its table, in the working folder."""
    monkeypatch.chdir(tmp_path)
    table = fabricate.people(300)
    joblib.dump(fabricate.fit(RandomForestClassifier(10, random_state=0), table), "forest.joblib")
    table.to_csv("table.csv", index=False)
    for name, side in (("train.csv", 1), ("test.csv", 0)):
        table[table["member"] == side].drop(columns="member").to_csv(name, index=False)
    return tmp_path


@pytest.fixture
def rowleak(server, files, monkeypatch, capsys):
    """Runs a command in this process. It finds the server through the home, as a user's does."""
    for name in ("home", "api_key"):
        monkeypatch.setenv(f"ROWLEAK_{name.upper()}", str(server.settings[name]))

    def run(command, *more):
        monkeypatch.setattr(sys, "argv", ["rowleak", *command.split(), *more])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=ending.value.code, out=out, err=err)

    return run
