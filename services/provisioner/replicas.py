"""Brings static pools up to their replicas. Each pool has its own queue entry, so none waits for another."""

import asyncio
import time
import uuid
from collections.abc import Sequence
from datetime import datetime, timedelta

import structlog
from msgspec.structs import replace

from services.provisioner.settings import ProvisionerSettings
from shared.capacity import new_claims
from shared.capacity.charges import Charges
from shared.capacity.market import Market, MarketReader
from shared.capacity.pools import is_unchecked
from shared.capacity.snapshot import Snapshots
from shared.events import types as ev
from shared.events.admission import Input, Proposal
from shared.events.fleet import by_pool, fleet, vacancies
from shared.model import conditions
from shared.model.karpenter import NodeClaim, NodePool
from shared.planning.planner import PLANNER_VERSION
from shared.planning.problem import NewNode
from shared.planning.replicas import MOST_AT_ONCE, Vacancies, fill, why_unfilled
from shared.runtime.context import Context
from shared.runtime.kube_events import Notice
from shared.runtime.static_pools import DEBOUNCE_SECONDS, StaticPoolQueue

_RETRY = timedelta(seconds=30)

logger = structlog.get_logger()


class ScaleUp:
    def __init__(self, context: Context, settings: ProvisionerSettings, market: MarketReader) -> None:
        self._context, self._market = context, market
        self._snapshots = Snapshots(context.view, context.state, settings)
        # One worker: two pools that planned at once would count on the same slots of a reservation.
        self._queue = StaticPoolQueue("replicas", context.view, self._scale_up, workers=1)
        self._launched_at: dict[str, datetime] = {}  # by pool

    async def run(self) -> None:
        view, queue = self._context.view, self._queue
        view.on_change(NodeClaim, self._on_claim)
        self._context.fold.on_event(lambda event: queue.wake_all() if isinstance(event, ev.ClaimClosed) else None)
        await queue.run()

    def _on_claim(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if old and (new is None or new.deleting != old.deleting):
            self._queue.wake(old.pool_name)

    async def _scale_up(self, name: str) -> float | None:
        context, retry = self._context, _RETRY.total_seconds()
        pool = context.view.get(NodePool, name)
        if not (pool and pool.static and context.view.owns(pool.node_class_ref)) or pool.deleting:
            self._launched_at.pop(name, None)
            return None
        if not (context.feed.is_fresh() and context.fold.log.reachable) or is_unchecked(pool):
            return 1
        await context.fold.catch_up()
        members = by_pool(fleet(context.view, context.state))[name]
        if (missing := vacancies(pool, members)) <= 0:
            await context.set_conditions(pool, without=(conditions.ROOM_FOR_REPLICAS,))
            return retry * 2
        room = MOST_AT_ONCE - sum(not each.launched for each in members)
        if room <= 0 or not (market := await self._market.read()):
            return 2
        snapshot = self._snapshots.take(market.sold_out, context.now(), market.catalog)
        if not (state := next((each for each in snapshot.problem.pools if each.pool.uid == pool.uid), None)):
            return None
        last = self._launched_at.get(name)
        if state.troubled and last and context.now() < last + _RETRY:  # or claims would be made and lost in a loop
            return context.seconds_until(last + _RETRY)

        asked, started = Vacancies.of(state, min(missing, room), snapshot.problem), time.perf_counter()
        found = await asyncio.to_thread(fill, asked, market.catalog)
        solve_seconds, taken = time.perf_counter() - started, set(snapshot.taken_names)
        if found.nodes and not await self._launch(found.nodes, asked, market, taken, solve_seconds):
            return 1
        if why := why_unfilled(found):
            message = f"it is {missing - len(found.nodes)} short of its replicas: {why}"
            code = found.unschedulable[0].refusals[0].code
            reason = code.title().replace("_", "")
            await context.set_conditions(pool, conditions.false(conditions.ROOM_FOR_REPLICAS, reason, message))
            if not (code == "limits" and any(each.deleting for each in members)):  # that passes by itself
                context.effects.notify(pool, Notice("ReplicasUnmet", message, warning=True, cause=code))
        return retry if why else DEBOUNCE_SECONDS

    async def _launch(
        self, nodes: Sequence[NewNode], asked: Vacancies, market: Market, taken: set[str], solve_seconds: float
    ) -> bool:
        context, decision, pool = self._context, str(uuid.uuid4()), nodes[0].nodepool
        stored, claim_names = Input.of(asked), new_claims.name_claims(nodes, taken)
        provenance = ev.Provenance(
            PLANNER_VERSION, {"vacancies": stored.digest, "catalog": market.catalog_input.digest}
        )
        chosen = new_claims.chosen_nodes(nodes, claim_names)
        events: list[ev.Event] = [ev.ProvisioningDecided(decision, provenance, chosen, (), solve_seconds)]
        planned = new_claims.planned_claims(nodes, claim_names, asked.setting, {}, decision)
        events += (replace(each, replica=True) for each in planned)
        # The gate counts the replicas itself, so claims that were planned meanwhile do no harm.
        inputs = [stored, market.catalog_input]
        if rejection := await context.gate.commit(
            Proposal(events, context.state.position, inputs, Charges(market.catalog).of)
        ):
            logger.info("the gate refused replicas", nodepool=pool, code=rejection.code, why=rejection.message)
            return False
        self._launched_at[pool] = context.now()
        logger.info("decided", decision=decision, nodepool=pool, new_nodes=len(nodes))
        return True
