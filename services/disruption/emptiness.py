"""Finds empty nodes, and proposes as many as the budgets allow for removal."""

import uuid
from collections import Counter
from datetime import datetime, timedelta

import structlog

from services.disruption.blockers import blocker_of, nominees
from services.disruption.pod_activity import PodActivity
from shared.events import types as ev
from shared.events.admission import Input, Proposal
from shared.events.fleet import Machine, budget_left, by_pool, fleet
from shared.model.budgets import budget_errors
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.meta import Value
from shared.model.pods import PodRecord
from shared.runtime.context import Context
from shared.runtime.kube_events import Notice
from shared.runtime.work_queue import periodic

VERSION = "emptiness-1"
_RECHECK_SECONDS = 10  # budget schedules, PDBs and timed protections change without telling us
_DEBOUNCE_SECONDS = 0.5

logger = structlog.get_logger()


class Survey(Value, frozen=True):
    """The inputs of the choice, kept with each decision."""

    at: datetime
    candidates: tuple[ev.Target, ...]  # empty for long enough, and not protected
    budget_left: dict[str, int]  # by pool


def choose(survey: Survey) -> list[ev.Target]:
    """The dearest first."""
    left, chosen = Counter(survey.budget_left), []
    for target in sorted(survey.candidates, key=lambda each: (-(each.usd_per_hour or 0), each.claim)):
        if left[target.nodepool] > 0:
            left[target.nodepool] -= 1
            chosen.append(target)
    return chosen


class Emptiness:
    def __init__(self, context: Context, activity: PodActivity) -> None:
        self._context, self._activity = context, activity
        self._queue = periodic("emptiness", self._pass)

    async def run(self) -> None:
        view = self._context.view
        view.on_change(PodRecord, self._on_pod)
        view.observe(NodeClaim, self._soon)
        view.observe(NodePool, self._soon)
        await self._queue.run()

    def _on_pod(self, old: PodRecord | None, new: PodRecord | None) -> None:
        if old and old.node_name and not (new and new.active):
            self._soon(old)

    def _soon(self, _: object) -> None:
        self._queue.add(after=_DEBOUNCE_SECONDS)

    async def _pass(self) -> float:
        context = self._context
        if not context.feed.is_fresh():
            return 1
        position, (survey, next_due) = context.state.position, self._survey()
        if not (targets := choose(survey)):
            return min(_RECHECK_SECONDS, context.seconds_until(next_due))
        if not await context.feed.confirm():
            return 1
        stored = Input.of(survey)
        provenance = ev.Provenance(VERSION, {"survey": stored.digest})
        still_empty = set(self._survey()[0].candidates)
        events: list[ev.Event] = [
            ev.RemovalDecided(str(uuid.uuid4()), provenance, "Empty", "no pod needs it", (target,))
            for target in targets
            if target in still_empty
        ]
        if events and (rejection := await context.gate.commit(Proposal(events, position, [stored]))):
            logger.info("the gate refused a removal", code=rejection.code, why=rejection.message)
        return _DEBOUNCE_SECONDS

    def _survey(self) -> tuple[Survey, datetime]:
        """Also returns when a node that is waiting now will be due."""
        context, now = self._context, self._context.now()
        machines, next_due = fleet(context.view, context.state), now + timedelta(seconds=_RECHECK_SECONDS)
        nominated, candidates = nominees(context.view), []
        for member in machines:
            if member.going or not member.node:
                continue
            pods = [*context.view.pods_on(member.node.name), *nominated[member.node.name]]
            blocker = blocker_of(member, pods, context.view, self._activity, now)
            if blocker is None:
                candidates.append(_target(member, member.node.name))
            elif blocker.until:
                next_due = min(next_due, blocker.until)
            elif blocker.by_user:
                context.effects.notify(member.node, Notice("DisruptionBlocked", blocker.message))
                context.effects.notify(member.claim, Notice("DisruptionBlocked", blocker.message))

        members, budgets = by_pool(machines), {}
        for pool in context.view.all(NodePool):
            if any(each.nodepool == pool.name for each in candidates):
                budgets[pool.name] = budget_left(pool, members[pool.name], "Empty", now)
                if not budgets[pool.name] and not any(each.going for each in members[pool.name]):
                    why = (
                        "; ".join(budget_errors(pool.spec.disruption.budgets)) or "its budgets let no empty node go now"
                    )
                    context.effects.notify(pool, Notice("DisruptionBlocked", why))
        return Survey(now, tuple(candidates), budgets), next_due


def _target(member: Machine, node_name: str) -> ev.Target:
    purchase = member.history.purchase if member.history else None
    price = purchase.usd_per_hour if purchase else None
    return ev.Target(member.name, member.claim.uid, node_name, member.claim.pool_name, price)
