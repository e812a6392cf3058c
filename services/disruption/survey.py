"""One look at the fleet: which nodes could go for which reason, and what budgets allow."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta

from services.disruption.blockers import Blocker, Blockers
from services.disruption.pod_activity import PodActivity
from services.disruption.turns import Turns
from shared.events import types as ev
from shared.events.fleet import Machine, budget_left, by_pool, fleet
from shared.model import names
from shared.model.budgets import budget_errors
from shared.model.catalog import Catalog
from shared.model.karpenter import NodePool
from shared.runtime.context import Context
from shared.runtime.kube_events import Notice

_NEXT_LOOK = timedelta(minutes=1)  # budget schedules and timed protections change without telling us


class Survey:
    def __init__(self, context: Context, activity: PodActivity, turns: Turns, surge: bool) -> None:
        self._context, self._turns = context, turns
        self.now, self.position = context.now(), context.state.position
        self.next_look = self.now + _NEXT_LOOK
        self.members = by_pool(fleet(context.view, context.state))
        self.pools = [
            each for each in sorted(context.view.all(NodePool), key=lambda pool: pool.name) if self.members[each.name]
        ]
        self._blockers = Blockers(context.view, context.state, activity, self.now, surge)

    def staying(self, pool: NodePool) -> list[Machine]:
        return [each for each in self.members[pool.name] if each.node and each.claim.initialized and not each.going]

    def blocker(self, member: Machine, reason: ev.RemovalReason) -> Blocker | None:
        """Also tells the user of a protection at work, and notes when to look again."""
        blocker = self._blockers.of(member, reason)
        if blocker and blocker.until:
            self.look_again_at(blocker.until)
        elif blocker and blocker.by_user and not (blocker.brief and self._context.state.removals):
            self.tell(member, Notice("DisruptionBlocked", blocker.message))
        return blocker

    def tell(self, member: Machine, notice: Notice) -> None:
        for about in filter(None, (member.node, member.claim)):
            self._context.effects.notify(about, notice)

    def look_again_at(self, moment: datetime) -> None:
        self.next_look = min(self.next_look, moment) if moment > self.now else self.next_look

    def allowance(self, pool: NodePool, reason: ev.RemovalReason) -> int:
        """How many of the pool's nodes may go now. Ask only if there is one to remove."""
        view, members = self._context.view, self.members[pool.name]
        budget = budget_left(view, pool, members, reason, self.now)
        at_rest = [each for each in members if not each.going]
        ever = budget > 0 or budget_left(view, pool, at_rest, reason, self.now) > 0
        if not ever and len(at_rest) == len(members):
            why = (
                "; ".join(budget_errors(pool.spec.disruption.budgets)) or f"its budgets let no node go as {reason} now"
            )
            self._context.effects.notify(pool, Notice("DisruptionBlocked", why, cause=reason))
        if not (share := self._turns.share(pool.name, reason, budget, self.now, may_wait=ever)):
            self.look_again_at(self.now + timedelta(seconds=10))
        return share

    def target(self, member: Machine, price: float | None) -> ev.Target:
        claim, pool = member.claim, self._context.view.get(NodePool, member.claim.pool_name)
        generation = pool.metadata.generation if pool else 0
        return ev.Target(claim.name, claim.uid, claim.status.node_name, claim.pool_name, price, generation)


def prices_of(members: Iterable[Machine], catalog: Catalog | None) -> defaultdict[str, float | None]:
    """By claim: today's price of its offering, else what it was bought for, else None."""
    types = {each.name: each for each in catalog.types} if catalog else {}
    prices: defaultdict[str, float | None] = defaultdict(lambda: None)
    for member in members:
        labels, purchase = member.claim.labels, member.history.purchase if member.history else None
        where = labels.get(names.ZONE), labels.get(names.CAPACITY_TYPE)
        found = types.get(labels.get(names.INSTANCE_TYPE, ""))
        listed = (
            each.usd_per_hour for each in (found.offerings if found else ()) if (each.zone, each.capacity_type) == where
        )
        prices[member.name] = next(listed, purchase.usd_per_hour if purchase else None)
    return prices
