"""Decides when a burst is over."""

import asyncio
from collections.abc import Callable


class Batch:
    """The quiet time that closes a batch grows with it: a lone pod hardly waits, and a large burst is planned whole."""

    def __init__(
        self, seconds_per_member: float, idle_seconds: float, max_seconds: float, on_close: Callable[[], None]
    ) -> None:
        self._seconds_per_member = seconds_per_member
        self._idle_seconds, self._max_seconds, self._on_close = idle_seconds, max_seconds, on_close
        self._members: set[str] = set()
        self._opened_at = self._last_joined_at = 0.0

    @property
    def open(self) -> bool:
        return bool(self._members)

    def add(self, member: str) -> None:
        """A member that comes twice does not extend the batch."""
        if member in self._members:
            return
        loop, was_open = asyncio.get_running_loop(), self.open
        self._members.add(member)
        self._last_joined_at = loop.time()
        if not was_open:
            self._opened_at = self._last_joined_at
            self._close_if_due()

    def _close_if_due(self) -> None:
        loop = asyncio.get_running_loop()
        quiet_seconds = min(self._idle_seconds, self._seconds_per_member * len(self._members))
        left = min(self._last_joined_at + quiet_seconds, self._opened_at + self._max_seconds) - loop.time()
        if left > 0.001:
            loop.call_later(left, self._close_if_due)
        else:
            self._members.clear()
            self._on_close()
