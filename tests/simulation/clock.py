"""An event loop whose clock jumps to the next timer, so that waiting costs nothing."""

import asyncio
from datetime import UTC, datetime, timedelta

START = datetime(2030, 1, 7, tzinfo=UTC)
MINUTE, HOUR, DAY = 60, 3600, 86400
_MOST_STEPS_AT_ONE_INSTANT = 20_000


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._selector, self._seconds, self._steps = self, 0.0, 0

    def time(self):
        return self._seconds

    def select(self, timeout):
        self._seconds += timeout
        self._steps = 0 if timeout else self._steps + 1
        if self._steps > _MOST_STEPS_AT_ONE_INSTANT:
            self._steps = 0
            raise RuntimeError(f"something spins without waiting, at {now()}")

    def _process_events(self, _):
        pass

    def _write_to_self(self):
        pass


def seconds():
    return asyncio.get_running_loop().time()


def now():
    return START + timedelta(seconds=seconds())


def later(delay, action, *arguments):
    asyncio.get_running_loop().call_later(delay, action, *arguments)
