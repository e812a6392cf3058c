"""Whether Karpenter is in charge. A lease is live until it has gone unrenewed for its duration, by our own clock."""

import asyncio
import time
from collections.abc import Callable
from typing import NoReturn

import structlog
from prometheus_client import Gauge

from shared.events.log import DeposedError
from shared.model.takeover import KarpenterLease
from shared.model.view import ClusterView

_POLL_SECONDS = 0.25

logger = structlog.get_logger()
_WAITING = Gauge("joiner_waiting_for_karpenter", "1 while this service does nothing, as Karpenter holds its lease")


class KarpenterWatch:
    def __init__(self, view: ClusterView, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._held: dict[str, tuple[str, float]] = {}  # by lease: its holder, and when it lapses
        self._renewed = asyncio.Event()
        view.on_change(KarpenterLease, self._on_lease)

    def holders(self) -> dict[str, str]:
        """By `namespace/name` of the lease. It is true only of a view that is fresh."""
        return {key: holder for key, (holder, until) in self._held.items() if self._clock() < until}

    async def wait_until_gone(self, is_fresh: Callable[[], bool]) -> None:
        if holders := self.holders():
            logger.warning("doing nothing while Karpenter holds its lease", leases=holders)
            _WAITING.set(1)
            while self.holders() or not is_fresh():
                await asyncio.sleep(_POLL_SECONDS)
            _WAITING.set(0)
            logger.info("Karpenter's lease has lapsed")
        self._renewed.clear()

    async def stop_on_return(self) -> NoReturn:
        """Ends the process, with all its work in flight. Its next start waits."""
        await self._renewed.wait()
        raise DeposedError(f"Karpenter has taken its lease {', '.join(self.holders())}")

    def _on_lease(self, old: KarpenterLease | None, new: KarpenterLease | None) -> None:
        """A lease that is released or deleted runs its time out too: the next replica may be about to take it."""
        if new and new.spec.holder_identity and not (old and old.spec == new.spec):
            self._held[new.key] = new.spec.holder_identity, self._clock() + new.lapses_after
            self._renewed.set()
