"""What a leading service works with."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from shared.events import types as ev
from shared.events.fold import Fold
from shared.events.gate import Gate
from shared.events.state import State
from shared.model.conditions import conditions_patch
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.meta import Condition
from shared.model.view import ClusterView
from shared.runtime.cloud import CloudClient
from shared.runtime.effects import Effects
from shared.runtime.kube import Kube
from shared.runtime.view_feed import ViewFeed

Owned = TypeVar("Owned", NodeClaim, NodePool)


@dataclass(frozen=True)
class Context:
    now: Callable[[], datetime]
    feed: ViewFeed
    fold: Fold
    gate: Gate
    kube: Kube  # for live reads
    cloud: CloudClient
    effects: Effects

    @property
    def view(self) -> ClusterView:
        return self.feed.view

    @property
    def state(self) -> State:
        return self.fold.state

    def seconds_until(self, moment: datetime) -> float:
        return max(0.0, (moment - self.now()).total_seconds())

    async def set_conditions(self, target: Owned, *wanted: Condition, without: tuple[str, ...] = ()) -> Owned | None:
        return await self.effects.edit_status(
            target, lambda live: conditions_patch(live.status, wanted, live.metadata.generation, self.now(), without)
        )

    async def delete_claim(self, claim: NodeClaim, reason: str, message: str) -> None:
        """Records why, then deletes. It goes ahead while Postgres is down."""
        await self.gate.try_record(ev.ClaimDeleting(claim.name, reason, message))
        await self.effects.delete(claim)
