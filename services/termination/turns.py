"""Lets the nodes of a deleted NodePool leave at the pace of its last budget."""

import asyncio
from collections import defaultdict
from datetime import datetime
from functools import partial

import msgspec

from shared.model import conditions, names
from shared.model.budgets import allowed_disruptions
from shared.model.deleted_pools import awaits_turn, general_budgets, noted_budgets, pool_reference
from shared.model.karpenter import Budget, NodeClaim, NodePool
from shared.model.meta import Json, timestamp
from shared.runtime.context import Context
from shared.runtime.kube_events import Notice
from shared.runtime.patches import metadata_patch
from shared.runtime.work_queue import WorkQueue

_RECHECK_SECONDS = 5  # for budget schedules, expiry, and nodes that fail
_DEBOUNCE_SECONDS = 0.2


def start_patch(claim: NodeClaim, since: datetime) -> Json:
    """Marks the start of its drain, from which its `terminationGracePeriod` counts."""
    wanted = {names.DRAIN_STARTED: timestamp(since)}
    if deadline := claim.deadline_from(since):
        wanted[names.TERMINATION_TIMESTAMP] = timestamp(deadline)
    return metadata_patch(claim, annotations={key: wanted[key] for key in wanted if key not in claim.annotations})


class Turns:
    """Each claim carries a copy of its pool's budgets, so they outlast the pool, this process and the log."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._notes = WorkQueue("pool-budgets", self._note_budgets, workers=4)
        self._turns = WorkQueue("deleted-pools", self._give_turns, workers=4)
        # All by the pool's UID.
        self._claims: defaultdict[str, dict[str, NodeClaim]] = defaultdict(dict)
        self._budgets: dict[str, tuple[Budget, ...]] = {}  # as last seen
        self._given: defaultdict[str, set[str]] = defaultdict(set)  # turns that the view may not show yet

    async def run(self) -> None:
        view = self._context.view
        for claim in view.all(NodeClaim):
            self._on_claim(None, claim)
        view.on_change(NodeClaim, self._on_claim)
        view.observe(NodePool, self._on_pool)
        await asyncio.gather(self._notes.run(), self._turns.run())

    def _on_claim(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if old and (pool := pool_reference(old)):
            self._claims[pool.uid].pop(old.uid, None)
            if old.deleting or not new:
                self._turns.add(pool.uid, after=_DEBOUNCE_SECONDS)
        if new and self._context.view.owns(new.node_class_ref) and (pool := pool_reference(new)):
            self._claims[pool.uid][new.uid] = new
            self._notes.add(new.name)
            if new.deleting:
                self._turns.add(pool.uid, after=_DEBOUNCE_SECONDS)

    def _on_pool(self, pool: NodePool) -> None:
        budgets = general_budgets(pool)
        if self._budgets.get(pool.uid) != budgets:
            self._budgets[pool.uid] = budgets
            for claim in self._claims[pool.uid].values():
                self._notes.add(claim.name)
        if pool.deleting or self._context.view.get(NodePool, pool.name) is not pool:
            self._turns.add(pool.uid, after=_DEBOUNCE_SECONDS)

    async def _note_budgets(self, name: str) -> None:
        claim = self._context.view.get(NodeClaim, name)
        if not (claim and claim.initialized and (pool := pool_reference(claim))):
            return
        if (budgets := self._budgets.get(pool.uid)) and budgets != noted_budgets(claim):
            note = {names.POOL_BUDGETS: msgspec.json.encode(budgets).decode()}
            await self._context.effects.edit(claim, partial(metadata_patch, annotations=note))

    async def _give_turns(self, pool_uid: str) -> float | None:
        context, claims, given = self._context, list(self._claims[pool_uid].values()), self._given[pool_uid]
        given.intersection_update(self._claims[pool_uid])
        if not claims and all(each.uid != pool_uid for each in context.view.all(NodePool)):
            for held in (self._claims, self._budgets, self._given):
                held.pop(pool_uid, None)
        waiting = {each.uid: each for each in claims if awaits_turn(each, context.view) and each.uid not in given}
        if not waiting:
            return None
        if not context.feed.is_fresh():
            return 1

        oldest_first = sorted(waiting.values(), key=lambda each: (each.metadata.creation_timestamp, each.name))
        running = [
            each for each in claims if each.initialized and not each.status.is_true(conditions.INSTANCE_TERMINATING)
        ]
        budgets = self._budgets.get(pool_uid) or noted_budgets(oldest_first[0])
        allowed = max(1, allowed_disruptions(budgets, "", len(running), context.now()))
        free = allowed - sum(each.deleting and each.uid not in waiting for each in running)
        for claim in sorted(oldest_first, key=self._can_wait):
            if free > 0 or not self._can_wait(claim):
                await context.effects.edit(claim, partial(start_patch, since=context.now()))
                given.add(claim.uid)
                free -= 1
            else:
                message = f"NodePool {claim.pool_name} was deleted, and its nodes leave {allowed} at a time"
                context.effects.notify(claim, Notice("AwaitingTurn", message))
        return _RECHECK_SECONDS

    def _can_wait(self, claim: NodeClaim) -> bool:
        node, expiry = self._context.view.node_of(claim), claim.expires_at
        return bool(node and node.ready) and not (expiry and expiry <= self._context.now())
