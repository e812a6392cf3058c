"""Joins requests for single instances into few calls."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Generic, TypeVar

from services.cloud_gateway.aws.clients import AwsError
from services.cloud_gateway.metrics import BATCH_SIZE, BATCH_TIME

T = TypeVar("T")

_WINDOW_SECONDS = 0.035
_LARGEST_BATCH = 200  # as many values as EC2 takes in a filter


class Batcher(Generic[T]):
    """An answer always comes from a call that began after the question. None: the call did not mention the key."""

    def __init__(self, name: str, call: Callable[[list[str]], Awaitable[Mapping[str, T]]]) -> None:
        self._name, self._call = name, call
        self._waiting: dict[str, asyncio.Future[T | None]] = {}
        self._sending: set[asyncio.Task[None]] = set()

    async def ask(self, key: str) -> T | None:
        if not self._waiting:
            self._sending.add(task := asyncio.create_task(self._send_soon()))
            task.add_done_callback(self._sending.discard)
        return await asyncio.shield(self._waiting.setdefault(key, asyncio.get_running_loop().create_future()))

    async def _send_soon(self) -> None:
        with BATCH_TIME.labels(self._name).time():
            await asyncio.sleep(_WINDOW_SECONDS)
        waiting, self._waiting = list(self._waiting.items()), {}
        BATCH_SIZE.labels(self._name).observe(len(waiting))
        starts = range(0, len(waiting), _LARGEST_BATCH)
        await asyncio.gather(*(self._send(waiting[start : start + _LARGEST_BATCH]) for start in starts))

    async def _send(self, batch: list[tuple[str, asyncio.Future[T | None]]]) -> None:
        try:
            answers = await self._call([key for key, _ in batch])
        except Exception as error:  # it belongs to those who asked
            # EC2 fails a whole call for one bad instance. Halving finds it.
            if len(batch) > 1 and isinstance(error, AwsError) and not error.passing:
                await self._send(batch[: len(batch) // 2])
                await self._send(batch[len(batch) // 2 :])
                return
            for _, future in batch:
                future.set_exception(error)
        else:
            for key, future in batch:
                future.set_result(answers.get(key))
