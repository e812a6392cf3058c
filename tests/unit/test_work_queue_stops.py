"""A deposed leader must be able to end, whatever its libraries do with a cancellation."""

import asyncio
import contextlib

from shared.runtime.work_queue import periodic


async def test_a_queue_stops_though_a_reconcile_swallows_the_cancellation():
    working = asyncio.Event()

    async def stubborn():
        working.set()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()

    task = asyncio.create_task(periodic("stubborn", stubborn).run())
    await working.wait()
    task.cancel()
    await asyncio.sleep(0.05)
    task.cancel()  # asking again does not reach the workers
    await asyncio.wait([task], timeout=10)
    assert task.cancelled()
