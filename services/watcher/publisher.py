"""Publishes the mirror on the facts stream, one generation after another."""

import asyncio
import contextlib
import itertools
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import msgspec
import structlog
from nats.js.api import Header
from prometheus_client import Counter

from services.watcher.kind_watch import SET_ASIDE
from services.watcher.mirror import Mirror
from services.watcher.standby import CannotCarryOnError, Standby
from services.watcher.streams import open_stream
from shared.model.providers import CloudProvider
from shared.runtime.bus import BUS_ERRORS, Bus
from shared.runtime.facts import FACT_TYPES, MARKER_SECONDS, Generation, Marker

_TIMEOUT_SECONDS = 5
_SLOWEST_FACTS_PER_SECOND, _STEADY_SECONDS = 5000, 120
_FLUSH_EVERY = 1000
_HEADROOM_BYTES = 1024
# Waking a service costs far more than a fact does. So a lone change goes out at once, and a burst in batches.
_LINGER_SECONDS_PER_FACT, _LONGEST_LINGER_SECONDS = 0.002, 0.05  # a gap of 0.1 s would close the provisioner's batch

logger = structlog.get_logger()
_GENERATIONS = Counter("joiner_watcher_generations_total", "Facts streams that were started")
_PUBLISHED = Counter("joiner_watcher_facts_total", "Facts that were published")


@dataclass
class _Ledger:
    """What a generation knows of its stream."""

    generation: Generation
    founder: Generation
    sequence: int = 0
    tick: int = 0
    waste: int = 0  # messages that a new stream would not have: tombstones, and what earlier generations left behind
    present: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # UIDs, by plural
    rewritten: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # if it is inherited

    def record(self, plural: str, uid: str, *, exists: bool) -> None:
        self.sequence += 1
        if self.founder != self.generation and uid not in self.rewritten[plural]:
            self.rewritten[plural].add(uid)
            self.waste += uid in self.present[plural]  # the version under an earlier prefix stays
        if exists:
            self.present[plural].add(uid)
        else:
            self.present[plural].discard(uid)
            self.waste += 1


def _sizes(uids: dict[str, set[str]]) -> dict[str, int]:
    return {plural: len(each) for plural, each in uids.items() if each}


class Publisher:
    """Facts go out unacknowledged, for speed.

    Each marker names the sequence that it expects, so NATS refuses it if a fact was lost on the way, or the stream
    itself was. Either starts a new stream. The first generation tries to carry on the one that `standby` follows.
    """

    def __init__(
        self,
        bus: Bus,
        mirror: Mirror,
        epoch: int,
        is_live: Callable[[], bool],
        confirm_lease: Callable[[], Awaitable[None]],
        waste_allowance: int = 10_000,
        unwatched: tuple[str, ...] = (),
        provider: CloudProvider = "simulated",
        standby: Standby | None = None,
    ) -> None:
        self._bus, self._mirror, self._epoch = bus, mirror, epoch
        self._is_live, self._confirm_lease, self._waste_allowance = is_live, confirm_lease, waste_allowance
        self._unwatched, self._provider, self._standby = unwatched, provider, standby
        self._jetstream = bus.jetstream()
        self._patience_seconds = _TIMEOUT_SECONDS
        self._marked_at = self._broke_at = -float("inf")

    @property
    def publishing(self) -> bool:
        return asyncio.get_running_loop().time() - self._marked_at < _TIMEOUT_SECONDS

    async def run(self) -> None:
        """A large stream's replays can keep NATS too busy to answer, and each new generation would start them again."""
        clock = asyncio.get_running_loop().time
        for ordinal in itertools.count(1):
            generation = Generation(self._epoch, ordinal)
            try:
                inherited = await self._carry_on(generation) if ordinal == 1 else None
                await self._publish(inherited or await self._open(generation))
            except BUS_ERRORS as error:
                logger.warning("the facts stream broke", error=str(error) or type(error).__name__)
                self._patience_seconds = max(_TIMEOUT_SECONDS, len(self._mirror) // _SLOWEST_FACTS_PER_SECOND)
                self._broke_at = clock()
                await asyncio.sleep(0.5)

    async def _carry_on(self, generation: Generation) -> _Ledger | None:
        if not (standby := self._standby):
            return None
        try:
            return await self._inherit(standby, generation) if standby.follower.announced else None
        except (CannotCarryOnError, *BUS_ERRORS) as error:
            logger.warning("cannot carry on the facts stream", error=str(error) or type(error).__name__)
            return None
        finally:
            standby.follower.stop()

    async def _inherit(self, standby: Standby, generation: Generation) -> _Ledger:
        while not self._is_live():  # views may still be fresh, and would take an old picture for news
            await asyncio.sleep(0.1)
        await self._confirm_lease()
        last = standby.follower.announced
        if not last or (last.unwatched, last.provider) != (self._unwatched, self._provider):
            raise CannotCarryOnError("its watcher had other settings")
        found = await standby.inherit(last, generation)
        present = self._mirror.published_uids()
        waste = found.messages - sum(map(len, present.values()))
        if waste < 0:
            raise CannotCarryOnError("it has lost messages")
        if waste + self._mirror.differences > self._waste_limit():
            raise CannotCarryOnError("a new one costs less")
        logger.info("carrying on the facts stream", stream=last.stream, differences=self._mirror.differences)
        return _Ledger(generation, last.founder, found.sequence, found.tick, waste, present)

    async def _open(self, generation: Generation) -> _Ledger:
        await self._confirm_lease()
        # If we are deposed and cannot tell, our successor may be using a stream that is older than we are.
        heard = self._standby.follower.announced if self._standby else None
        await open_stream(self._bus, generation, heard.stream if heard and heard.generation > generation else "")
        self._mirror.start_over()
        _GENERATIONS.inc()
        logger.info("starting a generation", stream=generation.stream, facts=len(self._mirror))
        return _Ledger(generation, founder=generation)

    def _waste_limit(self) -> int:
        return max(self._waste_allowance, len(self._mirror))

    async def _publish(self, ledger: _Ledger) -> None:
        """Returns once the stream holds more waste than a new one would cost."""
        clock, marker_due = asyncio.get_running_loop().time, 0.0
        marked_sequence, facts_last_tick = ledger.sequence, 0
        while ledger.waste <= self._waste_limit():
            await self._confirm_lease()  # it may take a while, so it comes before what the marker vouches for
            marking = clock() >= marker_due and self._is_live()
            await self._publish_changes(ledger)
            if marking and self._is_live():
                await self._mark(ledger)
                self._marked_at = clock()
                if clock() > self._broke_at + _STEADY_SECONDS:
                    self._patience_seconds = _TIMEOUT_SECONDS
                marker_due = clock() + MARKER_SECONDS
                marked_sequence, facts_last_tick = ledger.sequence, ledger.sequence - marked_sequence - 1
            if recent := facts_last_tick + ledger.sequence - marked_sequence:
                await asyncio.sleep(min(recent * _LINGER_SECONDS_PER_FACT, _LONGEST_LINGER_SECONDS))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(max(0.1, marker_due - clock())):
                    await self._mirror.changed.wait()

    async def _publish_changes(self, ledger: _Ledger) -> None:
        for plural, uid, body in self._mirror.take_unpublished():
            if len(body) > self._bus.max_payload - _HEADROOM_BYTES:
                SET_ASIDE.labels(FACT_TYPES[plural].__name__).inc()
                logger.error("setting aside an object too large for NATS", kind=plural, uid=uid, bytes=len(body))
                continue
            await self._bus.publish(ledger.generation.subject(plural, uid), body)
            _PUBLISHED.inc()
            ledger.record(plural, uid, exists=bool(body))
            if ledger.sequence % _FLUSH_EVERY == 0:
                await self._bus.flush(self._patience_seconds)

    async def _mark(self, ledger: _Ledger) -> None:
        ledger.tick += 1
        marker = Marker(
            ledger.generation,
            ledger.founder,
            ledger.tick,
            _sizes(ledger.present),
            self._unwatched,
            self._provider,
            _sizes(ledger.rewritten),
        )
        headers = {Header.EXPECTED_LAST_SEQUENCE.value: str(ledger.sequence)}
        body = msgspec.json.encode(marker)
        await self._jetstream.publish(ledger.generation.marker_subject, body, self._patience_seconds, headers=headers)
        ledger.sequence += 1
