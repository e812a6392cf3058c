"""Follows the leader's stream into the mirror, so that a takeover publishes only what differs."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import msgspec
from nats.aio.msg import Msg

from services.watcher.kind_watch import is_heartbeat
from services.watcher.mirror import Mirror
from services.watcher.streams import claim_stream
from shared.model.cluster import Node
from shared.runtime.bus import Bus
from shared.runtime.facts import Generation, Marker
from shared.runtime.facts_follower import FactsFollower

_WARM_UP_SECONDS = 20
_STALL_SECONDS, _POLL_SECONDS = 2, 0.02


class CannotCarryOnError(Exception):
    pass


@dataclass(frozen=True)
class Inheritance:
    """A stream as its last leader left it."""

    sequence: int
    messages: int
    tick: int


def _is_same_ready_node(ours: bytes, theirs: bytes) -> bool:
    return ours != theirs and is_heartbeat(ours, theirs) and msgspec.json.decode(ours, type=Node).ready


class Standby:
    def __init__(self, bus: Bus, mirror: Mirror, now: Callable[[], datetime]) -> None:
        self._bus, self._mirror = bus, mirror
        self.follower = FactsFollower(bus, self, now, with_pods=True)
        self._reached: Marker | None = None
        self._clock = asyncio.get_running_loop().time
        self._began_at = self._clock()

    @property
    def warm(self) -> bool:
        """A rollout waits for this before it stops the leader, but not for a leader that publishes nothing."""
        return self._reached is not None or self._clock() > self._began_at + _WARM_UP_SECONDS

    def on_start(self, announced: Marker) -> None:
        self._mirror.start_over()
        self._reached = None

    def on_fact(self, plural: str, uid: str, message: Msg) -> None:
        # We listed later than the leader did, so our Nodes have the versions of later heartbeats. That is no news.
        if plural == Node.PLURAL and _is_same_ready_node(self._mirror.get(plural, uid), message.data):
            self._mirror.put(plural, uid, message.data)
        self._mirror.note_published(plural, uid, message.data)

    def on_marker(self, marker: Marker, ticks_behind: int) -> None:
        self._reached = marker

    async def inherit(self, last: Marker, generation: Generation) -> Inheritance:
        """Shuts all other writers out of the marker's stream. Returns once the mirror knows all that it holds."""
        self._refuse_if_outranked(generation)
        state = await claim_stream(self._bus, last.stream, generation)
        sequence, moved_at = 0, self._clock()
        while (reached := self.follower.sequence_in(last.stream)) < state.last_seq:
            if reached > sequence:  # the rest of one replay costs less than a new stream and everyone's replays
                sequence, moved_at = reached, self._clock()
            elif self._clock() > moved_at + _STALL_SECONDS:
                raise CannotCarryOnError("the standby is stuck behind it")
            await asyncio.sleep(_POLL_SECONDS)
        # A server that restarts brings it back empty. Only a marker in it shows that it is the one that views hold.
        if not self._reached or reached != state.last_seq:
            raise CannotCarryOnError("it does not end where it should")
        self._refuse_if_outranked(generation)
        return Inheritance(reached, state.messages, max(each.tick for each in (last, *self._latest())))

    def _latest(self) -> list[Marker]:
        return [each for each in (self.follower.announced, self._reached) if each]

    def _refuse_if_outranked(self, generation: Generation) -> None:
        if any(each.generation >= generation for each in self._latest()):
            raise CannotCarryOnError("a later leader has written to it")
