"""Decides when a burst is over."""

import asyncio
import math
from collections.abc import Callable


class Batch:
    """The quiet time that closes a batch grows with it: a lone pod hardly waits, and a large burst is planned whole.

    A batch that opens right after another shows a trickle, such as a slow `kubectl apply`, and gets the full wait.
    """

    def __init__(
        self, seconds_per_member: float, idle_seconds: float, max_seconds: float, on_close: Callable[[], None]
    ) -> None:
        self._seconds_per_member = seconds_per_member
        self._idle_seconds, self._max_seconds, self._on_close = idle_seconds, max_seconds, on_close
        self._members: set[str] = set()
        self._opened_at = self._last_joined_at = -math.inf
        self._trickle = False

    @property
    def open(self) -> bool:
        return bool(self._members)

    def add(self, member: str) -> None:
        """A member that comes twice does not extend the batch."""
        if member in self._members:
            return
        loop, was_open = asyncio.get_running_loop(), self.open
        self._members.add(member)
        joined_before, self._last_joined_at = self._last_joined_at, loop.time()
        if not was_open:
            self._trickle = self._last_joined_at - joined_before < self._idle_seconds
            self._opened_at = self._last_joined_at
            self._close_if_due()

    def _close_if_due(self) -> None:
        loop = asyncio.get_running_loop()
        earned_seconds = math.inf if self._trickle else self._seconds_per_member * len(self._members)
        quiet_seconds = min(self._idle_seconds, earned_seconds)
        left = min(self._last_joined_at + quiet_seconds, self._opened_at + self._max_seconds) - loop.time()
        if left > 0.001:
            loop.call_later(left, self._close_if_due)
        else:
            self._members.clear()
            self._on_close()
