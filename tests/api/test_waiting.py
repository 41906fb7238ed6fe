import asyncio

import httpx
import pytest

from rowleak.api.app import create_app
from rowleak.store import jobs, lifecycle
from tests.harness.fabricate import submit


@pytest.fixture
def calls(monkeypatch):
    """The reads of one job, and the watcher's queries, as they happen."""
    made = []
    for name in ("read", "unfinished_ids"):

        def counted(*arguments, name=name, real=getattr(jobs, name)):  # noqa: B008
            found = real(*arguments)
            made.append(name)
            return found

        monkeypatch.setattr(jobs, name, counted)
    return made


async def until(check):
    async with asyncio.timeout(90):
        while not check():
            await asyncio.sleep(0.01)


def test_waiting_clients_share_one_query_and_wake_with_their_own_job(backend, calls):
    first, second = submit(backend).id, submit(backend).id
    headers = {"Authorization": f"Bearer {backend.settings.owner_key()}"}

    async def scenario():
        transport = httpx.ASGITransport(create_app(backend))
        async with httpx.AsyncClient(transport=transport, headers=headers) as http:
            urls = [f"http://api/v1/jobs/{id}?wait=600" for id in [first] * 20 + [second]]
            *waiting, other = [asyncio.create_task(http.get(url)) for url in urls]
            await until(lambda: calls.count("read") == 21)
            calls.clear()
            await until(lambda: len(calls) >= 3)
            assert set(calls) == {"unfinished_ids"}
            with backend.database.write() as session:
                lifecycle.cancel(session, first)
            replies = await asyncio.gather(*waiting)
            assert {reply.json()["status"] for reply in replies} == {"cancelled"}
            assert not other.done()
            other.cancel()

    asyncio.run(scenario())


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_client_that_hangs_up_is_waited_for_no_longer(backend, calls):
    key = f"Bearer {backend.settings.owner_key()}".encode()
    request = {"type": "http", "method": "GET", "path": f"/v1/jobs/{submit(backend).id}"}
    request |= {"query_string": b"wait=3600", "headers": [(b"authorization", key)]}

    async def receive():
        await until(lambda: "unfinished_ids" in calls)
        return {"type": "http.disconnect"}

    async def scenario():
        await asyncio.wait_for(create_app(backend)(request, receive, asyncio.Queue().put), 90)
        await until(lambda: asyncio.all_tasks() == {asyncio.current_task()})

    asyncio.run(scenario())
    assert calls.count("read") == 1
