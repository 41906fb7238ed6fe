"""The child's limits. `unruly` stands for an in-house model that an operator has allowed."""

import json
import os
import pickle
import signal
import socket
import sys
import textwrap
from contextlib import closing

import pytest

from rowleak.core.options import AuditOptions
from rowleak.errors import RowleakError
from rowleak.readers.limits import Limits
from rowleak.settings import Settings
from rowleak.worker.runtime.cores import CoreShares
from rowleak.worker.runtime.scratch import prune_scratch, scratch_folder
from rowleak.worker.sandbox.exchange import Exchange, Order
from rowleak.worker.sandbox.host import Sandbox
from tests.harness import fabricate

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")

UNRULY = """
    from sklearn.dummy import DummyClassifier

    class Unruly(DummyClassifier):
        def predict_proba(self, X):
            exec(self.code_)
            return super().predict_proba(X)
"""
# Writes down what the code came to, in the one place where the child may write.
ATTEMPT = """
import json, os, pathlib, socket, subprocess
try:
    outcome = str({})
except OSError as error:
    outcome = type(error).__name__
pathlib.Path("outcome").write_text(json.dumps(outcome))
"""


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    modules = tmp_path_factory.mktemp("modules")
    (modules / "unruly.py").write_text(textwrap.dedent(UNRULY))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(modules)
        patch.setenv("PYTHONPATH", str(modules), prepend=os.pathsep)
        patch.setenv("ROWLEAK_SECRET_TOKEN", "hunter2")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
        sandbox = Sandbox()
        sandbox.is_warm(wait_seconds=120)
        yield sandbox
        sandbox.close()


@pytest.fixture
def run(sandbox, tmp_path):
    from unruly import Unruly

    def run(code, *, timeout_seconds=120):
        table = fabricate.people(50)
        model = fabricate.fit(Unruly(), table)
        model.code_ = code
        table.to_parquet(tmp_path / "table")
        (tmp_path / "model").write_bytes(pickle.dumps(model))
        run.folder = tmp_path / f"job{len(list(tmp_path.iterdir()))}"
        run.folder.mkdir()
        order = Order(
            tables=[tmp_path / "table"],
            model=tmp_path / "model",
            options=AuditOptions(**fabricate.COLUMNS, attacks=["error_sort"]),
            limits=Limits.of(Settings()),
            max_memory_bytes=3 * 2**30,
            extra_model_types=["unruly.Unruly"],
            thresholds={},
        )
        exchange = Exchange(run.folder)
        exchange.post(order)
        return sandbox.run(exchange, timeout_seconds=timeout_seconds, tick=lambda: None)

    return run


def attempt(run, expression):
    answer = run(ATTEMPT.format(expression))
    assert answer.result.parameters["confinement"] == ["memory_limit", "landlock", "seccomp"]
    return json.loads((run.folder / "work" / "outcome").read_text())


@linux_only
def test_the_child_reaches_no_file_but_its_own(run, tmp_path):
    other, table = str(tmp_path / "other"), str(tmp_path / "table")
    (tmp_path / "other").write_text("another user's table")
    assert attempt(run, f"open({table!r}, 'rb').read(4)") == "b'PAR1'"
    for expression in (
        f"open({other!r}).read()",
        f"open({table!r}, 'w')",
        f"os.chmod({other!r}, 0o777)",
        f"os.listdir({str(tmp_path)!r})",
        f"os.symlink({other!r}, 'link')",
        f"open('/proc/{os.getpid()}/environ').read()",
    ):
        assert attempt(run, expression) == "PermissionError", expression


@linux_only
def test_the_child_has_no_network_no_programs_and_no_credentials(run):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"socket.create_connection({listener.getsockname()})"
        assert attempt(run, connect) == "PermissionError"
    assert attempt(run, "subprocess.run(['/bin/true'])") == "PermissionError"
    assert attempt(run, f"os.kill({os.getpid()}, 0)") == "PermissionError"
    environment = attempt(run, "dict(os.environ)")
    assert "PYTHONPATH" in environment
    assert "hunter2" not in environment and "ROWLEAK" not in environment


def test_a_crash_or_a_hang_fails_only_its_own_job(run):
    with pytest.raises(RowleakError, match=r"crashed \(SIGSEGV\)"):
        run("import ctypes; ctypes.string_at(0)")
    with pytest.raises(RowleakError, match="ROWLEAK_JOB_TIMEOUT_SECONDS"):
        run("while True: pass", timeout_seconds=1)
    assert run("pass").result.rows == 50


@linux_only
def test_exhausting_memory_fails_only_its_own_job(run):
    assert "ROWLEAK_MAX_MEMORY_BYTES" in run("bytearray(4 * 2**30)").failure.message
    assert run("pass").result.rows == 50


def test_a_library_s_message_which_may_quote_a_cell_goes_nowhere(run):
    answer = run("raise RuntimeError('patient-' + '17')")
    assert answer.failure is not None and "patient-17" not in answer.model_dump_json()


def test_a_refit_may_limit_its_threads(run):
    code = """
from rowleak.core.parallel import spread
def refit(threads):
    from threadpoolctl import threadpool_limits
    threadpool_limits(threads)
list(spread(refit, [1, 1], cores=lambda: 2))
"""
    assert run(code).failure is None


def test_a_refit_that_is_killed_takes_the_child_with_it(run):
    code = """
import signal
from rowleak.worker.sandbox.confinement import end_alike
from rowleak.core.parallel import spread
list(spread(signal.raise_signal, [{0}, {0}], cores=lambda: 2, on_lost=end_alike))
"""
    with pytest.raises(RowleakError, match="was killed"):
        run(code.format(int(signal.SIGKILL)))


def test_a_refit_that_fails_leaves_no_sibling_to_wait_for(run):
    code = """
import time
from rowleak.core.parallel import spread
list(spread(time.sleep, [1000, "never"], cores=lambda: 2))
"""
    assert run(code, timeout_seconds=60).failure.code == "model_table_mismatch"


def test_a_child_that_is_stopped_goes_on(run):
    code = "import signal; signal.raise_signal(signal.SIGSTOP)"
    assert run(code, timeout_seconds=60).result.rows == 50


def test_a_broken_installation_is_named_as_the_cause(tmp_path, monkeypatch, capfd):
    (tmp_path / "threadpoolctl.py").write_text("raise ImportError('built for another Python')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with closing(Sandbox()) as broken, pytest.raises(RowleakError, match="cannot load"):
        broken.is_warm(wait_seconds=120)
    assert "built for another Python" in capfd.readouterr().err


@pytest.mark.parametrize("busy", [[0], [1, 3], [0, 1, 2], [0, 1, 2, 3]])
def test_busy_slots_use_every_core_and_no_more(busy):
    shares = CoreShares(Settings(cores=7))
    for index in busy:
        shares.busy[index] = True
    assert sum(map(shares.cores_for, busy)) == 7


def test_only_the_scratch_folders_of_dead_workers_are_pruned(tmp_path):
    settings = Settings(home=tmp_path)
    abandoned = settings.folder("scratch") / "abandoned"
    abandoned.mkdir()
    with scratch_folder(settings) as in_use:
        for folder in (abandoned, in_use):
            os.utime(folder, (0, 0))
        prune_scratch(settings)
        assert list(settings.folder("scratch").iterdir()) == [in_use]
