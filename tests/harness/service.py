"""rowleak itself, run by the commands that a user runs."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from functools import cached_property

import httpx
import psutil

from rowleak import Client
from rowleak.backend import Backend
from rowleak.settings import Settings, new_key
from tests.harness.processes import Process, eventually, free_port

ROWLEAK = [sys.executable, "-m", "rowleak"]


def clean_environment(**settings):
    """This process's environment, with no rowleak settings but those given."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("ROWLEAK_")}
    return kept | {f"ROWLEAK_{name.upper()}": str(value) for name, value in settings.items()}


def run_cli(*arguments, env, cwd=None, timeout=240):
    command = [*ROWLEAK, *map(str, arguments)]
    return subprocess.run(
        command, env=env, cwd=cwd, capture_output=True, text=True, timeout=timeout
    )


class Service:
    """`rowleak serve`. Given Redis and PostgreSQL, the separate commands of docker-compose.yml.

    Keyword arguments are settings: `cores=1` sets ROWLEAK_CORES.
    """

    def __init__(self, folder, *, redis=None, postgres=None, **settings):
        self.folder, self.redis, self.postgres = folder, redis, postgres
        self.key, self.port = new_key(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.settings = {"home": folder / "home", "api_key": self.key, **settings}
        if postgres is not None:
            self.settings |= {"database_url": postgres.new_database(), "broker_url": redis.url}
        self.env = clean_environment(**self.settings)
        self.parts = {}
        self.client = Client(self.url, self.key)
        headers = {"Authorization": f"Bearer {self.key}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()

    def add(self, name, *arguments, **settings):
        """Start one more command, with some settings of its own."""
        env = self.env | {f"ROWLEAK_{key.upper()}": str(value) for key, value in settings.items()}
        self.parts[name] = Process(name, [*ROWLEAK, *arguments], self.folder, env=env)
        return self.parts[name].start()

    def start(self):
        """Start whatever is not running, and wait until the service is ready."""
        if not self.parts and self.postgres is None:
            self.add("serve", "serve", "--port", self.port)
        elif not self.parts:
            migrated = self.cli("migrate")
            assert migrated.returncode == 0, migrated.stderr
            self.add("api", "api", "--port", self.port)
            for part in ("worker", "scheduler"):
                self.add(part, part, "--alive-file", self.folder / f"{part}.alive")
        for part in self.parts.values():
            if not part.running:
                part.start()
        try:
            eventually(lambda: self.is_ready() or not self._all_running(), what="/readyz")
            assert self._all_running(), "a part has ended"
        except AssertionError as error:
            # A benchmark's folder is gone by the time that anyone reads this.
            for part in self.parts.values():
                error.add_note(f"{part.name}: {part.logs()[-3000:]}")
            raise
        return self

    def _all_running(self):
        return all(part.running for part in self.parts.values())

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").status_code == 200

    def stop(self):
        return [part.stop() for part in self.parts.values()]

    def kill(self):
        for part in self.parts.values():
            part.kill()

    def cli(self, *arguments):
        return run_cli(*arguments, env=self.env, cwd=self.folder)

    @cached_property
    def backend(self):
        """For looking behind the API."""
        known = {key: value for key, value in self.settings.items() if key in Settings.model_fields}
        return Backend.connect(Settings(**known))

    def logs(self):
        return "".join(part.logs() for part in self.parts.values())

    def events(self, message, **fields):
        """The log's entries that have this message and these fields."""
        entries = [json.loads(line) for line in self.logs().splitlines() if line.endswith("}")]
        return [e for e in entries if e["message"] == message and fields.items() <= e.items()]

    def processes(self, *words):
        """The service's processes whose command line has these words, parents first."""
        found = []
        for process in (p for part in self.parts.values() for p in part.family()):
            with suppress(psutil.NoSuchProcess):
                if set(words) <= set(process.cmdline()):
                    found.append(process)
        return found

    def supervised(self, name):
        """The living processes of the supervised parts whose name starts like this."""
        started = {e["pid"] for e in self.events("part started") if e["part"].startswith(name)}
        return [process for process in self.processes() if process.pid in started]

    def process(self, name):
        """The process of "api" or "scheduler", on either stack."""
        return self.parts[name].process if name in self.parts else self.supervised(name)[0]

    def workers(self):
        """The supervisor of each worker, and then the slots."""
        supervisors = [self.parts[name] for name in self.parts if name not in ("api", "scheduler")]
        return [part.process for part in supervisors if part.running] + self.supervised("slot")

    def children(self):
        """The confined processes that are running jobs."""
        forks = self.processes("rowleak.worker.sandbox.zygote")
        with suppress(psutil.NoSuchProcess):
            return [process for process in forks if process.parent() in forks]
        return []
