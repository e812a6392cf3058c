import asyncio
from collections import Counter

from shared.runtime.work_queue import Backoff, WorkQueue, periodic
from tests.support.spine import running, until


async def test_a_key_is_queued_once_and_has_one_worker_at_a_time():
    calls, release = [], asyncio.Event()

    async def reconcile(key):
        calls.append(key)
        await release.wait()

    queue = WorkQueue("test", reconcile, workers=4)
    async with running(queue.run()):
        for key in "aaa":
            queue.add(key)
        await until(lambda: calls)
        for key in "aab":
            queue.add(key)
        await until(lambda: "b" in calls)
        assert calls == ["a", "b"]
        release.set()
        queue.add("last", after=0.05)
        await until(lambda: "last" in calls)
    assert calls == ["a", "b", "a", "last"]


async def test_a_failing_key_is_retried_and_stalls_no_other():
    calls = Counter()

    async def reconcile(key):
        calls[key] += 1
        if key == "bad":
            raise RuntimeError("broken")

    queue = WorkQueue("test", reconcile, backoff=Backoff(0.001, 0.01))
    async with running(queue.run()):
        queue.add("bad")
        queue.add("good")
        await until(lambda: calls["bad"] >= 3)
    assert calls["good"] == 1


async def test_the_earliest_request_holds():
    delays = [3600, 0.001, 3600]

    async def work():
        return delays.pop()

    queue = periodic("test", work)
    async with running(queue.run()):
        await until(lambda: len(delays) == 2)
        for after in (0.01, 7200):
            queue.add(after=after)
        assert await until(lambda: not delays)


def test_back_off_doubles_up_to_its_limit():
    for failures, most in [(1, 1), (2, 2), (4, 8), (5, 10), (10**6, 10)]:
        assert 0.8 * most <= Backoff(1, 10).seconds(failures) <= most
