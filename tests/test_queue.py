from sqlalchemy import func, select

from rowleak.queue import RUN_JOB, Queue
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


def test_a_broker_that_is_down_raises_nothing(tmp_path):
    queue = Queue(Settings(home=tmp_path, broker_url=f"redis://127.0.0.1:{free_port()}/0"))
    assert not queue.ring(RUN_JOB, "id")
    assert not queue.is_reachable()
