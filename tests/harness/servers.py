"""Redis, PostgreSQL, PgBouncer and an S3 server. Without the program, whatever needs it skips."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import httpx
import psycopg
import pytest
import redis

from tests.harness.processes import Process, eventually, free_port


def find_program(name, *folders):
    path = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    return path or pytest.skip(f"{name} is not installed")


def answers(request, *errors):
    try:
        request()
    except errors:
        return False
    return True


class Redis(Process):
    """Keeps nothing on disk, so that a restart loses every message."""

    def __init__(self, folder):
        port = free_port()
        options = ["--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder]
        super().__init__("redis", [find_program("redis-server"), *options], folder)
        self.url = f"redis://127.0.0.1:{port}/0"
        self.celeryconfig = {"url": self.url, "host_url": self.url}
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        super().start()
        eventually(lambda: answers(self.client.ping, redis.ConnectionError), what="Redis")
        return self


class Postgres(Process):
    """Syncs to disk only if `durable`. That guards against a loss of power, and only costs time."""

    def __init__(self, folder, *, durable=False):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        initdb, postgres = find_program("initdb", *debian), find_program("postgres", *debian)
        # PostgreSQL refuses to run as root, and another user cannot enter pytest's folders.
        self.data = Path(tempfile.mkdtemp(prefix="rowleak-postgres-"))
        account = {"cwd": self.data}
        if os.geteuid() == 0:
            shutil.chown(self.data, "nobody")
            account["user"] = "nobody"
        setup = [initdb, "-D", self.data, "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run([*setup, "--no-locale"], check=True, capture_output=True, **account)
        port = free_port()
        command = [postgres, "-D", self.data, "-h", "127.0.0.1", "-p", port, "-k", ""]
        command += [] if durable else ["-F"]
        super().__init__("postgres", command, folder, **account)
        self._address = f"postgresql://test@127.0.0.1:{port}"

    def start(self):
        super().start()
        eventually(
            lambda: answers(lambda: self._run("SELECT 1"), psycopg.OperationalError),
            what="PostgreSQL",
        )
        return self

    def stop(self):
        """Its fast shutdown, which drops every connection."""
        self.process.send_signal(signal.SIGINT)
        self.process.wait(60)

    def teardown(self):
        if self.running:
            # Its immediate shutdown, which does not first sync every test's database to disk.
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait(60)
        shutil.rmtree(self.data)

    def new_database(self, template=None):
        """The URL of an empty database, or of a copy of the one at the URL `template`."""
        name = f"test_{uuid.uuid4().hex}"
        copy = f"TEMPLATE {template.rpartition('/')[2]}" if template else ""
        self._run(f"CREATE DATABASE {name} {copy}")
        return f"{self._address}/{name}"

    def _run(self, statement):
        with psycopg.connect(f"{self._address}/postgres", autocommit=True) as connection:
            connection.execute(statement)


class PgBouncer(Process):
    """In transaction mode, with two connections to one database."""

    def __init__(self, folder, database_url):
        target, port = httpx.URL(database_url), free_port()
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\npooled = host={target.host} port={target.port} user=test "
            f"dbname={target.path[1:]}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n"
            "unix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n"
        )
        # It too refuses to run as root, but it reads its settings first.
        account = ["-u", "nobody"] if os.geteuid() == 0 else []
        command = [find_program("pgbouncer", "/usr/sbin"), *account, folder / "pgbouncer.ini"]
        super().__init__("pgbouncer", command, folder)
        self.url = f"postgresql://test@127.0.0.1:{port}/pooled"

    def start(self):
        super().start()
        eventually(
            lambda: answers(lambda: psycopg.connect(self.url).close(), psycopg.OperationalError),
            what="PgBouncer",
        )
        return self


class S3(Process):
    """SeaweedFS, with one bucket."""

    def __init__(self, folder):
        ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}
        options = [f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
        options += ["-master.volumeSizeLimitMB=64", "-volume.max=100", "-master.telemetry=false"]
        options += ["-s3.port.iceberg=0"]
        for part, port in ports.items():
            options += [f"-{part}.port={port}", f"-{part}.port.grpc={free_port()}"]
        keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": uuid.uuid4().hex}
        command = [find_program("weed"), "server", *options]
        # A new master waits 15 seconds before it makes a second volume.
        env = os.environ | keys | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        super().__init__("s3", command, folder, cwd=folder, env=env)
        self.endpoint = f"http://127.0.0.1:{ports['s3']}"
        self.environment = keys | {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "ROWLEAK_STORAGE_URL": "s3://audits/files",
        }

    def start(self):
        import s3fs

        # fsspec would hand out the client of an earlier test's server.
        s3fs.S3FileSystem.clear_instance_cache()

        super().start()
        eventually(lambda: answers(lambda: httpx.get(self.endpoint), httpx.TransportError))
        self.files = s3fs.S3FileSystem(
            key=self.environment["AWS_ACCESS_KEY_ID"],
            secret=self.environment["AWS_SECRET_ACCESS_KEY"],
            endpoint_url=self.endpoint,
            use_listings_cache=False,
        )
        self.files.mkdir("audits")
        return self
