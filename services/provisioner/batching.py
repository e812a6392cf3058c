"""Decides when a burst is over."""

import asyncio
import math
from collections.abc import Callable


class Batch:
    """Closes after a quiet time, which `earned_seconds` gives for its number of members.

    A batch that opens right after another shows a trickle, such as a slow `kubectl apply`, and gets the full wait.
    """

    def __init__(
        self,
        earned_seconds: Callable[[int], float],
        idle_seconds: float,
        max_seconds: float,
        on_close: Callable[[], None],
    ) -> None:
        self._earned_seconds = earned_seconds
        self._idle_seconds, self._max_seconds, self._on_close = idle_seconds, max_seconds, on_close
        self._members: set[str] = set()
        self._opened_at = self._last_joined_at = self._closes_at = -math.inf
        self._trickle = False
        self._timer: asyncio.TimerHandle | None = None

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
        quiet_seconds = min(self._idle_seconds, math.inf if self._trickle else self._earned_seconds(len(self._members)))
        closes_at = min(self._last_joined_at + quiet_seconds, self._opened_at + self._max_seconds)
        if was_open and closes_at == self._closes_at:  # or a flood could cancel each timer just before it runs
            return
        if self._timer:
            self._timer.cancel()
        self._closes_at, self._timer = closes_at, loop.call_later(closes_at - self._last_joined_at, self._close)

    def _close(self) -> None:
        self._members.clear()
        self._on_close()
