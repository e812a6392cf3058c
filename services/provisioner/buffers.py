"""Fills CapacityBuffers and keeps their status, in a pass of its own: real pods are planned as if there were none."""

import asyncio
import time
import uuid
from collections.abc import Collection
from datetime import timedelta
from functools import partial

import msgspec
import structlog

from services.provisioner import proposals
from services.provisioner.settings import ProvisionerSettings
from shared.capacity import new_claims
from shared.capacity.buffers import Seater, Seating
from shared.capacity.charges import Charges
from shared.capacity.market import Market, MarketReader
from shared.capacity.snapshot import Snapshot, Snapshots
from shared.events import types as ev
from shared.events.admission import Input, Proposal
from shared.model import conditions
from shared.model.buffers import BUFFER_KINDS, PROVISIONING, CapacityBuffer, Resolved, TemplateRef, resolve_all
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.meta import Condition, Json
from shared.model.pods import PodRecord
from shared.model.policy import ClusterPolicy
from shared.model.view import Fact
from shared.planning.planner import plan
from shared.planning.problem import Plan
from shared.runtime.context import Context
from shared.runtime.kube import KubeError
from shared.runtime.work_queue import Backoff, periodic

_DEBOUNCE_SECONDS, _RECHECK_SECONDS = 1, 30
_REST_FACTOR = 5  # a pass is followed by a rest this many times as long
_RETRY = Backoff(1, 60)  # a cloud that turns down every claim must not be asked in a tight loop
_LONGEST_MESSAGE = 1000
_TRIGGERS: tuple[type[Fact], ...] = (*BUFFER_KINDS, PodRecord, Node, NodeClaim, NodePool, ClusterPolicy)

logger = structlog.get_logger()


class BufferFiller:
    def __init__(self, context: Context, settings: ProvisionerSettings) -> None:
        self._context, self._market = context, MarketReader(context.cloud, context.view)
        self._snapshots = Snapshots(context.view, context.state, settings, count_removals=True)
        self._seater = Seater(context.view, settings.scheduler_config)
        self._queue = periodic("buffers", self._one_pass)
        self._rest_until, self._plans_since_launch = context.now(), 0

    async def run(self) -> None:
        for kind in _TRIGGERS:
            self._context.view.on_change(kind, lambda *_: self._queue.add(after=_DEBOUNCE_SECONDS))
        self._context.fold.on_event(self._on_event)
        await self._queue.run()

    def _on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.ClaimLaunched):
            self._plans_since_launch = 0
        self._queue.add(after=_DEBOUNCE_SECONDS)

    async def _one_pass(self) -> float | None:
        context, started = self._context, self._context.now()
        if not (context.view.all(CapacityBuffer) or any(each.doubtful for each in context.state.claims.values())):
            return None
        if started < self._rest_until:
            return context.seconds_until(self._rest_until)
        if not (context.feed.is_fresh() and (market := await self._market.read())):
            return _DEBOUNCE_SECONDS
        await context.fold.catch_up()
        buffers = resolve_all(context.view)
        snapshot = self._snapshots.take(market.sold_out, context.now(), market.catalog)
        seating = await self._seater.seat(buffers, snapshot, market.catalog)
        solving = time.perf_counter()
        result = await asyncio.to_thread(plan, seating.rest, market.catalog) if seating.rest.groups else Plan()
        rest = (context.now() - started) * _REST_FACTOR
        if result.nodes:
            if not await self._launch(result, seating, snapshot, market, time.perf_counter() - solving):
                return _DEBOUNCE_SECONDS
            self._plans_since_launch += 1
            rest = timedelta(seconds=_RETRY.seconds(self._plans_since_launch))
        self._rest_until = context.now() + rest

        unseated = {pod for group in seating.rest.groups for pod in group.pods}
        for each in buffers:
            await self._report(each, _provisioning(each, unseated, result))
        for claim in proposals.forsaken_buffer_claims(result, snapshot):
            await context.delete_claim(claim, "forsaken", "its launch kept failing, and no buffer waits for it now")
        return _RECHECK_SECONDS

    async def _launch(self, result: Plan, seating: Seating, snapshot: Snapshot, market: Market, seconds: float) -> bool:
        decision, names = str(uuid.uuid4()), new_claims.name_claims(result.nodes, set(snapshot.taken_names))
        inputs = [await asyncio.to_thread(Input.of, seating.rest), market.catalog_input]
        events = new_claims.decided(decision, result, names, seating.rest, seating.pods, inputs, seconds)
        proposal = Proposal(events, snapshot.position, inputs, Charges(market.catalog).of)
        if rejection := await self._context.gate.commit(proposal):
            logger.info("the gate refused a plan for buffers", code=rejection.code, why=rejection.message)
            return False
        logger.info("decided for buffers", decision=decision, new_nodes=len(names), usd_per_hour=result.usd_per_hour)
        return True

    async def _report(self, found: Resolved, provisioning: Condition) -> None:
        try:
            await self._context.effects.edit_status(found.buffer, partial(self._status_patch, found, provisioning))
        except KubeError as error:  # the other buffers still get theirs, and the next pass tries again
            logger.error("cannot write a buffer's status", buffer=found.buffer.key, error=str(error))

    def _status_patch(self, found: Resolved, provisioning: Condition, live: CapacityBuffer) -> Json:
        status, template, generation = live.status, found.template, found.buffer.metadata.generation
        fields = {
            "replicas": (status.replicas, found.count),
            "podTemplateRef": (status.pod_template_ref, template and TemplateRef(template.name)),
            "podTemplateGeneration": (status.pod_template_generation, template and template.metadata.generation),
            "provisioningStrategy": (status.provisioning_strategy, found.buffer.spec.provisioning_strategy),
        }
        changed = {name: msgspec.to_builtins(new) for name, (old, new) in fields.items() if old != new}
        wanted = found.readiness, provisioning
        return changed | conditions.conditions_patch(status, wanted, generation, self._context.now())


def _provisioning(found: Resolved, unseated: Collection[str], result: Plan) -> Condition:
    if not found.shape:
        return conditions.false(PROVISIONING, "NotReadyForProvisioning", found.readiness.message)
    if not found.count:
        return conditions.false(PROVISIONING, "BufferEmpty", "it stands for no pod")
    if not (waiting := {pod.key for pod in found.pods() if pod.key in unseated}):
        return conditions.true(PROVISIONING, "FitsExistingCapacity", f"there is room for all {found.count} pods")
    refused = next((each.reason for each in result.unschedulable if not waiting.isdisjoint(each.pods)), "")
    message = f"{len(waiting)} of {found.count} pods need a new node"
    message += refused and f", and not all can get one: {refused}"
    return conditions.false(PROVISIONING, "RequiresNewCapacity", message[:_LONGEST_MESSAGE])
