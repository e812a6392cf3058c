"""Sees each reboot in the log through: taint, drain, reboot, wait. A crash resumes it where it was."""

from datetime import timedelta

from msgspec.structs import replace

from services.termination.drain import next_step
from services.termination.evictions import Evictor
from services.termination.handover import Drain, Handover
from shared.capacity.pdbs import PdbIndex
from shared.events import types as ev
from shared.events.fleet import machine
from shared.events.state import Reboot
from shared.model import conditions
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim
from shared.model.meta import Json
from shared.model.taints import REBOOTING
from shared.runtime.cloud import CloudError, RebootOrder
from shared.runtime.context import Context
from shared.runtime.cordon import SETTLE_TIME
from shared.runtime.kube_events import Notice
from shared.runtime.patches import taints_patch
from shared.runtime.work_queue import WorkQueue

_DRAIN_POLL_SECONDS, _POLL_SECONDS = 1, 15
_CLOUD_PATIENCE, _RECOVERY_PATIENCE = timedelta(minutes=5), timedelta(minutes=20)


class Reboots:
    def __init__(self, context: Context, handover: Handover) -> None:
        self._context, self._handover = context, handover
        self._queue = WorkQueue("reboots", self._advance, workers=8)
        self._evictors: dict[str, Evictor] = {}  # by claim
        self._accepted: set[str] = set()  # claims whose reboot the cloud has taken on

    async def run(self) -> None:
        self._context.fold.on_event(self._on_event)
        self._context.view.observe(Node, self._on_node)
        for name, history in self._context.state.claims.items():
            if history.reboot:
                self._queue.add(name)
        await self._queue.run()

    def _on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.RebootPlanned):
            self._queue.add(event.claim)

    def _on_node(self, node: Node) -> None:
        if REBOOTING.among(node.spec.taints) and (claim := self._context.view.claim_of(node)):
            self._queue.add(claim.name)

    async def _advance(self, name: str) -> float | None:
        context, member = self._context, machine(self._context.view, self._context.state, name)
        if not context.feed.is_fresh():
            return _DRAIN_POLL_SECONDS
        reboot = member.history.reboot if member and member.history else None
        if not (member and member.node and reboot) or member.deleting:
            self._forget(name)
            if member and reboot:
                await context.gate.record(ev.RebootEnded(name, "abandoned", "the node is being removed"))
            elif member and member.node:  # the log was lost, or a deposed leader wrote the taint late
                await self._untaint(member.node)
                await context.effects.edit_status(member.claim, self._without_stray_condition)
            return None
        if reboot.issued is None:
            return await self._drain(member.claim, member.node, reboot)
        return await self._await_boot(member.claim, member.node, reboot, reboot.issued)

    async def _drain(self, claim: NodeClaim, node: Node, reboot: Reboot) -> float | None:
        """Pods that are left at the deadline stay through the reboot, as daemons do."""
        context, now = self._context, self._context.now()
        taint = replace(REBOOTING, time_added=now.replace(microsecond=0))
        if not (live := await context.effects.edit(node, lambda live: taints_patch(live, add=[taint]))):
            return _DRAIN_POLL_SECONDS
        requested = conditions.true(conditions.REBOOTING, "RebootRequested", reboot.decided.message)
        await context.set_conditions(claim, requested)
        # From the taint, so that a time in which this service was down is not taken from the pods.
        since = next((each.time_added for each in live.spec.taints if each.among([REBOOTING])), None) or reboot.at
        deadline = since + timedelta(seconds=reboot.decided.drain_seconds)
        deadline = min(deadline, claim.deadline_from(since) or deadline)
        step = next_step((pod for pod in await context.kube.pods_on(node.name) if not pod.daemon), now, None)
        if now < since + SETTLE_TIME or (step.remaining and now < deadline):
            evictor = self._evictors.setdefault(claim.name, Evictor(context, self._handover))
            await evictor.carry_out(step, Drain(live, since, deadline), claim, PdbIndex(context.view))
            return _DRAIN_POLL_SECONDS
        await context.gate.record(ev.RebootIssued(claim.name, live.status.node_info.boot_id))
        return 0

    async def _await_boot(self, claim: NodeClaim, node: Node, reboot: Reboot, issued: ev.RebootIssued) -> float | None:
        context, waited = self._context, self._context.now() - reboot.at
        booted = node.status.node_info.boot_id != issued.boot_id
        if booted and node.ready:
            return await self._end(claim, node, "succeeded", "the node is back, and Ready")
        if not booted and claim.name not in self._accepted:
            try:
                await context.effects.reboot(RebootOrder(claim.provider_id, reboot.decided.operation))
            except CloudError as error:
                if waited < _CLOUD_PATIENCE:
                    raise
                return await self._end(claim, node, "provider_error", error.message)
            self._accepted.add(claim.name)
        if waited > _RECOVERY_PATIENCE:
            return await self._end(claim, node, "recovery_timeout", "the node was not back and Ready in 20 minutes")
        await context.set_conditions(
            claim, conditions.true(conditions.REBOOTING, "RebootIssued", reboot.decided.message)
        )
        return _POLL_SECONDS

    async def _end(self, claim: NodeClaim, node: Node, outcome: ev.RebootOutcome, message: str) -> float | None:
        context, well = self._context, outcome == "succeeded"
        await context.set_conditions(
            claim, conditions.false(conditions.REBOOTING, "RebootSucceeded" if well else "RebootFailed", message)
        )
        await context.gate.record(ev.RebootEnded(claim.name, outcome, message))
        context.effects.notify(claim, Notice("RebootObserved" if well else "RebootFailed", message, warning=not well))
        await self._untaint(node)
        self._forget(claim.name)
        return None

    def _without_stray_condition(self, claim: NodeClaim) -> Json:
        stray = [conditions.REBOOTING] if claim.status.is_true(conditions.REBOOTING) else []
        return conditions.conditions_patch(claim.status, (), claim.metadata.generation, self._context.now(), stray)

    async def _untaint(self, node: Node) -> None:
        await self._context.effects.edit(node, lambda live: taints_patch(live, remove=[REBOOTING]))

    def _forget(self, name: str) -> None:
        self._evictors.pop(name, None)
        self._accepted.discard(name)
