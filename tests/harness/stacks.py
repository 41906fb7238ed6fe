"""A whole stack in a temporary folder, for the benchmarks and the soak."""

import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.harness.servers import Postgres, Redis
from tests.harness.service import Service

STACKS = ("embedded", "distributed")


@contextmanager
def running(stack, **settings):
    with ExitStack() as resources:
        folder = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="rowleak-")))
        servers = {}
        if stack == "distributed":
            servers = {"redis": Redis(folder), "postgres": Postgres(folder, durable=True)}
        for server in servers.values():
            resources.callback(server.teardown)
            server.start()
        yield resources.enter_context(Service(folder, **servers, **settings))
