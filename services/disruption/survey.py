"""One look at the fleet: which nodes could go for which reason, and what budgets allow."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from services.disruption.blockers import Blocker, Blockers
from services.disruption.health import Ailment, Health
from services.disruption.lull import LONGEST_SKIP
from services.disruption.pod_activity import PodActivity
from services.disruption.restraints import halt_of, settings_against, stopped_roll
from services.disruption.rolls import DRAIN_PATIENCE
from services.disruption.turns import Turns
from shared.events import types as ev
from shared.events.fleet import Machine, budget_left, by_pool, fleet
from shared.model.budgets import allowed_disruptions, budget_errors
from shared.model.halts import why_halted
from shared.model.karpenter import NodePool
from shared.planning.causes import Cause, Subject
from shared.runtime.context import Context
from shared.runtime.kube_events import Notice


class Survey:
    def __init__(
        self, context: Context, activity: PodActivity, turns: Turns, surge: bool, health: Health | None = None
    ) -> None:
        self._context, self._turns, self.health = context, turns, health or Health()
        self.now, self.position = context.now(), context.state.position
        self.next_look = self.now + LONGEST_SKIP
        self.members = by_pool(fleet(context.view, context.state))
        self.pools = [
            each for each in sorted(context.view.all(NodePool), key=lambda pool: pool.name) if self.members[each.name]
        ]
        self.blockers = Blockers(context.view, context.state, activity, self.now, surge, health)

    def staying(self, pool: NodePool) -> list[Machine]:
        return [each for each in self.members[pool.name] if each.node and each.claim.initialized and not each.going]

    def ailing(self, pool_name: str) -> list[tuple[Machine, Ailment]]:
        """The nodes whose repair is due, the longest overdue first."""
        if self.health.policies is None:
            self.look_again_at(self.now + timedelta(seconds=2))
        found = []
        for each in self.members[pool_name] if self.health.policies else ():
            if each.claim.initialized and not each.going and (ailment := self.health.ailment(each, self.now)):
                self.look_again_at(ailment.due_at)
                found += [(each, ailment)] if ailment.due_at <= self.now else []
        return sorted(found, key=lambda each: each[1].due_at)

    def blocker(self, member: Machine, reason: ev.RemovalReason) -> Blocker | None:
        """Also tells the user of a protection at work, and notes when to look again."""
        blocker = self.blockers.of(member, reason)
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

    def whole_budget(self, pool: NodePool, reason: ev.RemovalReason) -> int:
        """How many nodes may go for this reason, once those that are going have gone."""
        members = self.members[pool.name]
        at_rest = [each for each in members if not each.going]
        return max(budget_left(self._context.view, pool, each, reason, self.now) for each in (members, at_rest))

    def is_open(self, pool: NodePool, reason: ev.RemovalReason) -> bool:
        return self.whole_budget(pool, reason) > 0

    def restraints(self, pool: NodePool, reason: ev.RemovalReason) -> tuple[Cause, ...]:
        """All that keeps the whole pool from giving up a node now."""
        view, members = self._context.view, self.members[pool.name]
        limit = halt_of(view, pool, reason, self.now)
        if not (limit or budget_left(view, pool, members, reason, self.now)):
            if allowed_disruptions(pool.spec.disruption.budgets, reason, len(members), self.now):
                message = f"nodes that are leaving or NotReady use up the budget of NodePool {pool.name}"
                if down := next((each for each in members if each.down and not each.going), None):
                    message += f"; {(down.node or down.claim).name} is NotReady"
                limit = Cause("budget_in_use", message, Subject.of(pool))
            else:
                limit = Cause("budget", f"NodePool {pool.name}: {_why_closed(pool, reason)}", Subject.of(pool))
        if reason == "Unhealthy":
            bound = not self.health.legacy or (limit and limit.code == "paused")
            found = (self.health.breaker(pool, members), limit if bound else None)
            return tuple(filter(None, found)) if self.health.policies else ()
        roll = stopped_roll(pool) if reason == "Drifted" else None
        return tuple(filter(None, (*settings_against(pool, reason), roll, limit)))

    def allowance(self, pool: NodePool, reason: ev.RemovalReason) -> int:
        """How many of the pool's nodes may go now. Ask only if there is one to remove, and then call `end_turn`."""
        members, ever = self.members[pool.name], self.is_open(pool, reason)
        budget = budget_left(self._context.view, pool, members, reason, self.now)
        if halt := why_halted(self._context.view, pool, reason, self.now):
            self._context.effects.notify(pool, Notice("DisruptionBlocked", halt, cause=halt))
        elif not (ever or any(each.going for each in members)):
            self._context.effects.notify(pool, Notice("DisruptionBlocked", _why_closed(pool, reason), cause=reason))
        elif not budget and (stalled := next(filter(self._has_stalled, members), None)):
            why = f"the drain of node {stalled.claim.status.node_name} uses up the budget; its Events say what holds it"
            self._context.effects.notify(pool, Notice("DrainStalled", why, warning=True, quiet_for=DRAIN_PATIENCE))
        if not (share := self._turns.share(pool.name, reason, budget, self.now, may_wait=ever)) and ever:
            # Two reasons that find nothing to do must not hand the turn to and fro at full speed.
            eager = budget and not self._turns.had_one_lately(pool.name, reason, self.now)
            self.look_again_at(self.now + timedelta(seconds=1 if eager else 10))
        return share

    def _has_stalled(self, member: Machine) -> bool:
        since = member.claim.metadata.deletion_timestamp
        return bool(member.node and since and self.now > since + DRAIN_PATIENCE)

    def end_turn(self, reason: ev.RemovalReason, allowances: Mapping[str, int]) -> None:
        for pool in filter(allowances.get, allowances):
            self._turns.end(pool, reason, self.now)

    def target(self, member: Machine, price: float | None) -> ev.Target:
        claim, pool = member.claim, self._context.view.get(NodePool, member.claim.pool_name)
        generation = pool.metadata.generation if pool else 0
        pods = sorted(pod.key for pod in self._context.view.pods_on(claim.status.node_name) if pod.reschedulable)
        return ev.Target(claim.name, claim.uid, claim.status.node_name, claim.pool_name, price, generation, tuple(pods))


def _why_closed(pool: NodePool, reason: ev.RemovalReason) -> str:
    return "; ".join(budget_errors(pool.spec.disruption.budgets)) or f"its budgets let no node go as {reason} now"
