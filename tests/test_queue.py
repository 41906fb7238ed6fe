import gc

import pytest
from sqlalchemy import func, select

from rowleak.backend import Backend
from rowleak.queue import RUN_JOB, EmbeddedTransport, Queue
from rowleak.settings import Settings
from tests.harness.processes import free_port


def test_delivered_messages_are_pruned_and_waiting_ones_kept(tmp_path):
    queue = Queue(Settings(home=tmp_path))
    assert queue.ring(RUN_JOB, "first") and queue.ring(RUN_JOB, "second")
    with queue.celery.connection_for_read() as connection:
        channel = connection.default_channel
        assert "first" in channel.basic_get("rowleak", no_ack=True).payload[0]
        queue.prune_delivered()
        assert channel.session.scalar(select(func.count()).select_from(channel.message_cls)) == 1
        channel.session.commit()
        assert "second" in channel.basic_get("rowleak", no_ack=True).payload[0]


def test_probes_leave_no_connection_for_the_garbage_collector(tmp_path):
    queue = Queue(Settings(home=tmp_path))
    with queue.celery.connection_for_read() as connection:
        pool = connection.default_channel.session.bind.pool
    gc.disable()
    try:
        assert all(queue.is_reachable() for _ in range(3))
        assert pool.checkedout() == 0
    finally:
        gc.enable()


def test_the_embedded_broker_uses_the_quick_transport(tmp_path):
    with Queue(Settings(home=tmp_path)).celery.connection_for_read() as connection:
        assert isinstance(connection.transport, EmbeddedTransport)


@pytest.mark.parametrize("name", ["a b+c", "x;y", "p%20q", "r?s#t", "Zoë"])
def test_both_databases_lie_in_the_home_whatever_its_name(tmp_path, name):
    backend = Backend.connect(Settings(home=tmp_path / name))
    backend.database.prepare()
    backend.queue.prepare()
    assert [path.name for path in tmp_path.iterdir()] == [name]
    found = {path.name for path in (tmp_path / name / "database").glob("*.sqlite")}
    assert found == {"rowleak.sqlite", "broker.sqlite"}


def test_a_broker_that_is_down_raises_nothing(tmp_path):
    queue = Queue(Settings(home=tmp_path, broker_url=f"redis://127.0.0.1:{free_port()}/0"))
    assert not queue.ring(RUN_JOB, "id")
    assert not queue.is_reachable()
