"""Sees each removal in the log through: launch, taint, wait, check live, delete. A crash starts it from the top."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

import structlog

from services.disruption.blockers import Blocker, Blockers
from services.disruption.health import Health
from services.disruption.marks import mark, unmark
from services.disruption.pod_activity import PodActivity
from services.disruption.rolls import Rolls, ailing_pod
from services.disruption.settings import DisruptionSettings
from shared.capacity.market import MarketReader
from shared.capacity.outdated import DriftCheck
from shared.events import types as ev
from shared.events.fleet import Machine, budget_left, by_pool, fleet, machine
from shared.events.state import Removal
from shared.model.cluster import Node
from shared.model.halts import why_halted
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.policy import ClusterPolicy
from shared.runtime.context import Context
from shared.runtime.cordon import settled_at
from shared.runtime.kube_events import Notice
from shared.runtime.patches import deadline_patch
from shared.runtime.work_queue import WorkQueue

_WATCH_SECONDS = 30  # a change of one of its claims wakes a removal sooner
_POLL_SECONDS = 2
# For pods that were being bound as the taint came. The drain still honours a later one's protection, and waits longer.
_LANDING_TIME = timedelta(seconds=1)
_BRIEF_BLOCK_SECONDS = 60  # how long a removal that is ready waits for a PDB

logger = structlog.get_logger()


class Removals:
    def __init__(
        self,
        context: Context,
        settings: DisruptionSettings,
        activity: PodActivity,
        rolls: Rolls,
        market: MarketReader,
        health: Health,
    ) -> None:
        self._context, self._settings, self._activity = context, settings, activity
        self._rolls, self._market, self._health = rolls, market, health
        self._queue = WorkQueue("removals", self._advance, workers=64)
        self._starting = asyncio.Lock()
        self._since: dict[str, datetime] = {}  # by decision: since when a PDB has blocked it, or its pods are well

    async def run(self) -> None:
        self._context.fold.on_event(self._on_event)
        self._context.view.on_change(NodeClaim, self._on_claim)
        self._context.view.on_change(ClusterPolicy, self._wake_all)
        self._context.view.on_change(NodePool, self._on_pool)
        self._wake_all()
        await self._queue.run()

    def _wake_all(self, *_: object) -> None:
        for decision in self._context.state.removals:
            self._queue.add(decision)

    def _on_pool(self, old: NodePool | None, new: NodePool | None) -> None:
        if old and new and old.annotations != new.annotations:  # it may have been paused
            self._wake_all()

    def _on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.RemovalDecided):
            self._queue.add(event.decision)
        elif isinstance(event, ev.ClaimEvent) and (decision := self._context.state.replacement_of.get(event.claim)):
            self._queue.add(decision, after=0.1)

    def _on_claim(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        state = self._context.state
        if old and not new and (decision := state.removal_of.get(old.name)):
            self._queue.add(decision)
        if new and (decision := state.replacement_of.get(new.name)):
            self._queue.add(decision, after=0.1)

    async def _advance(self, decision: str) -> float | None:
        context, removal = self._context, self._context.state.removals.get(decision)
        if removal is None:
            return None
        present = await self._live_targets(removal)
        await self._bound_drains(removal, present)
        standing = [each for each in present if not each.claim.deleting]
        if not standing:
            return _WATCH_SECONDS if present else await self._wind_up(removal)
        if any(each.node is None for each in standing):
            return await self._call_off(removal, "a Node is gone")
        if halt := self._halt(removal, standing):
            return await self._call_off(removal, halt)
        if removal.decided.reason == "Drifted" and (cured := self._no_longer_drifted(standing)):
            return await self._call_off(removal, f"NodeClaim {cured.name} is no longer drifted")
        if removal.decided.reason == "Unhealthy" and self._health.policies is None:
            return _POLL_SECONDS
        if removal.decided.reason == "Unhealthy" and (why := self._why_not_repair(standing)):
            return await self._call_off(removal, why)
        if not context.fold.log.reachable:  # nothing can be launched either, so let pods use the nodes meanwhile
            for each in standing:
                await unmark(context, each.claim, each.node)
            return _POLL_SECONDS

        marked = [
            replace(each, node=await mark(context, each.claim, each.node, removal.decided.reason))
            for each in standing
            if each.node
        ]
        if failure := self._failed_replacement(removal):
            return await self._call_off(removal, failure, failed=True)
        if not all(self._is_usable(each.claim) for each in removal.decided.replacements):
            return _WATCH_SECONDS / 3
        cordons = (settled_at(each.node, _LANDING_TIME) for each in marked if each.node)
        settled = max(filter(None, cordons), default=context.now())
        if context.now() < settled:
            return context.seconds_until(settled)
        return await self._delete_if_still_right(removal, marked)

    async def _live_targets(self, removal: Removal) -> list[Machine]:
        context, found = self._context, []
        for target in removal.decided.targets:
            claim = await context.kube.get(NodeClaim, target.claim)
            if claim and claim.uid == target.claim_uid:
                node = None if claim.deleting else await context.kube.get(Node, target.node)
                same = node if node and node.provider_id == claim.provider_id else None
                found.append(Machine(claim, context.state.claims.get(claim.name), same, in_removal=True))
        return found

    async def _bound_drains(self, removal: Removal, present: Sequence[Machine]) -> None:
        """Only once it is deleted: a deadline left on a node that was spared would cut a later drain short."""
        context, bounds = self._context, {each.claim: each.drain_seconds for each in removal.decided.targets}
        for each in present if removal.started_at else ():
            if (since := each.claim.metadata.deletion_timestamp) and (seconds := bounds[each.name]) is not None:
                latest = since + timedelta(seconds=seconds)
                await context.effects.edit(each.claim, partial(deadline_patch, latest=latest, now=since))

    def _why_not_repair(self, targets: Sequence[Machine]) -> str:
        context, health = self._context, self._health
        if cured := next((each for each in targets if not any(health.faults(each.node))), None):
            return f"NodeClaim {cured.name} no longer needs repair"
        pool = context.view.get(NodePool, name := targets[0].claim.pool_name)
        breaker = health.breaker(pool, by_pool(fleet(context.view, context.state))[name]) if pool else None
        return breaker.message if breaker else ""

    def _halt(self, removal: Removal, standing: Sequence[Machine]) -> str:
        """The brake or the end of a window stops a removal until it has deleted a claim."""
        view, decided = self._context.view, removal.decided
        if removal.started_at and len(standing) < len(decided.targets):
            return ""
        pools = filter(None, (view.get(NodePool, each.nodepool) for each in decided.targets))
        return next(filter(None, (why_halted(view, pool, decided.reason, self._context.now()) for pool in pools)), "")

    def _is_usable(self, claim_name: str) -> bool:
        member = machine(self._context.view, self._context.state, claim_name)
        return bool(member and member.claim.initialized and member.node and member.node.ready)

    def _failed_replacement(self, removal: Removal) -> str:
        context = self._context
        for name in (each.claim for each in removal.decided.replacements if context.feed.is_fresh()):
            member = machine(context.view, context.state, name)
            if member is None or member.deleting or member.doubtful:
                history = context.state.claims.get(name)
                cause = f": {history.deletion.message}" if history and history.deletion else ""
                return f"replacement {name} failed to launch or to join{cause}"
            if not self._is_usable(name) and context.now() > removal.at + self._settings.replacement_timeout:
                return f"replacement {name} was not usable in {self._settings.replacement_timeout}"
        return ""

    async def _delete_if_still_right(self, removal: Removal, targets: Sequence[Machine]) -> float | None:
        context, decided = self._context, removal.decided
        if not await context.feed.confirm():
            return await self._call_off(removal, "the view of the cluster is not fresh")
        if blocker := await self._blocker(removal, targets):
            blocked_for = context.now() - self._since.setdefault(decided.decision, context.now())
            if blocker.brief and blocked_for.total_seconds() < _BRIEF_BLOCK_SECONDS:
                return _POLL_SECONDS
            return await self._call_off(removal, blocker.message, failed=blocker.brief)
        self._since.pop(decided.decision, None)
        async with self._starting:
            # A crash may lie between the start and the first deletion, and the budget may have closed meanwhile.
            under_way = removal.started_at is not None and len(targets) < len(decided.targets)
            if within_budget := under_way or self._within_budget(removal, targets):
                why = decided.reason.lower(), decided.message, decided.decision
                deletions = (ev.ClaimDeleting(each.name, *why) for each in targets)
                await context.gate.record(ev.RemovalStarted(decided.decision), *deletions)
        if not within_budget:
            return await self._call_off(
                removal, self._halt(removal, targets) or "the NodePool's budget no longer allows it"
            )

        for each in targets:
            await context.effects.delete(each.claim)
            for about in filter(None, (each.node, each.claim)):
                context.effects.notify(about, Notice("DisruptionTerminating", f"{decided.reason}: {decided.message}"))
        logger.info(
            "removing nodes", decision=decided.decision, reason=decided.reason, claims=[each.name for each in targets]
        )
        return 0 if decided.reason == "Unhealthy" else _WATCH_SECONDS  # a repair's drains get their bound next

    async def _blocker(self, removal: Removal, targets: Sequence[Machine]) -> Blocker | None:
        context, reason = self._context, removal.decided.reason
        pods = {each.name: await context.kube.pods_on(each.claim.status.node_name) for each in targets}
        blockers = Blockers(
            context.view, context.state, self._activity, context.now(), self._settings.surge, self._health
        )
        found = (blockers.of(each, reason, pods[each.name]) for each in targets)
        return min(filter(None, found), key=lambda each: each.brief, default=None)

    def _no_longer_drifted(self, targets: Sequence[Machine]) -> Machine | None:
        """Nothing can be told before the catalog has been read, as just after a restart."""
        view, market = self._context.view, self._market.latest
        drift = DriftCheck(view, market.catalog, self._context.now()) if market else None
        pools = ((each, view.get(NodePool, each.claim.pool_name)) for each in targets)
        return next((each for each, pool in pools if drift and pool and not drift.of(each, pool)), None)

    def _within_budget(self, removal: Removal, targets: Sequence[Machine]) -> bool:
        """The budget may have shrunk since the gate admitted this. Removals that have not started give way."""
        context, state = self._context, self._context.state
        others = (each for each in state.removals.values() if each.started_at and each is not removal)
        started = {target.claim for each in others for target in each.decided.targets}
        members = by_pool(replace(each, in_removal=each.name in started) for each in fleet(context.view, state))
        return all(
            (pool := context.view.get(NodePool, name))
            and budget_left(context.view, pool, members[name], removal.decided.reason, context.now()) >= len(own)
            for name, own in by_pool(targets).items()
        )

    async def _wind_up(self, removal: Removal) -> float | None:
        """Its nodes have gone. A wave of a drift roll ends only once the pods that it moved have stayed Ready."""
        context, decided = self._context, removal.decided
        if not removal.started_at:
            return await self._call_off(removal, "its nodes went for another reason")
        pools = [(context.view.get(NodePool, each.nodepool), each.pool_generation) for each in decided.targets]
        if decided.workloads and all(pool and pool.metadata.generation == then for pool, then in pools):
            if not context.feed.is_fresh() or ailing_pod(removal, self._activity.unready_pods):
                self._since.pop(decided.decision, None)
                return _POLL_SECONDS
            if context.now() < self._since.setdefault(decided.decision, context.now()) + self._settings.drift_soak_time:
                return _POLL_SECONDS
        await self._end(removal, "completed")
        return None

    async def _call_off(self, removal: Removal, why: str, *, failed: bool = False) -> float | None:
        """Gives the nodes back, and drops the replacements that no pod has reached."""
        context, decided = self._context, removal.decided
        targets = await self._live_targets(removal)  # what we hold may be older than our own marks
        for each in targets:
            await unmark(context, each.claim, each.node)
        if sum(not each.claim.deleting for each in targets) == len(decided.targets):  # else pods are on their way
            for chosen in decided.replacements:
                await self._drop(chosen.claim, f"decision {decided.decision} was called off: {why}")
        generations = {each.claim: each.pool_generation for each in decided.targets}
        strikes = [
            ev.RemovalFailed(each.name, decided.reason, why, strikes_of(each) + 1, generations[each.name])
            for each in targets
            if failed
        ]
        spared = [ev.ClaimSpared(each.name) for each in targets if removal.started_at and not each.claim.deleting]
        logger.info("called off a removal", decision=decided.decision, why=why, claims=sorted(generations))
        await self._end(removal, "called_off", why, [*spared, *strikes])
        return None

    async def _drop(self, replacement: str, why: str) -> None:
        """One that is in service is left to emptiness. One that is created after all is deleted as a late write."""
        context = self._context
        claim, history = await context.kube.get(NodeClaim, replacement), context.state.claims.get(replacement)
        if claim and not (claim.deleting or claim.initialized) and self._activity.is_empty(claim):
            await context.delete_claim(claim, "rolled_back", why)
        elif not claim and history and not history.uid:
            await context.gate.record(ev.ClaimClosed(replacement, "never_created"))

    async def _end(
        self, removal: Removal, outcome: ev.RemovalOutcome, why: str = "", notes: Sequence[ev.Event] = ()
    ) -> None:
        await self._context.gate.record(*notes, ev.RemovalEnded(removal.decided.decision, outcome, why))
        self._since.pop(removal.decided.decision, None)
        self._rolls.note_end(removal.decided, went_well=outcome == "completed")


def strikes_of(member: Machine) -> int:
    return member.history.failure.strikes if member.history and member.history.failure else 0
