"""The provisioning pass: snapshot, plan, propose."""

import asyncio
import time
import uuid
from collections.abc import Sequence
from datetime import timedelta

import structlog

from services.provisioner import proposals, waits
from services.provisioner.holdouts import Holdouts, notices_of
from services.provisioner.metrics import count_refused, planning
from services.provisioner.pools import PoolChecks
from services.provisioner.settings import ProvisionerSettings
from services.provisioner.triggers import Triggers
from services.provisioner.zone_metrics import count_by_zone
from shared.capacity import new_claims
from shared.capacity.charges import Charges
from shared.capacity.demand import demand_of
from shared.capacity.market import Market, MarketReader
from shared.capacity.snapshot import Snapshot, Snapshots
from shared.events import types as ev
from shared.events.admission import Input, Proposal
from shared.events.fleet import fleet
from shared.planning.barren_pools import pools_without_types
from shared.planning.planner import plan
from shared.planning.problem import Plan
from shared.runtime.context import Context
from shared.runtime.kube_events import Notice
from shared.runtime.work_queue import periodic

RECHECK_SECONDS = 10
_REFUSAL_QUIET_TIME = timedelta(minutes=5)
_POOL_QUIET_TIME = timedelta(minutes=1)
_SETBACK_SECONDS = 0.5  # claims that were planned together tend to fail together

logger = structlog.get_logger()


class Provisioner:
    def __init__(self, context: Context, settings: ProvisionerSettings) -> None:
        self._context = context
        self._queue = periodic("provisioning", self._provision)
        batch_idle, batch_max = settings.batch_idle_duration, settings.batch_max_duration
        self._triggers = Triggers(context.view, batch_idle, batch_max, lambda after: self._queue.add(after=after))
        self._snapshots = Snapshots(context.view, context.state, settings)
        self._pool_checks = PoolChecks(context.view)
        self._holdouts = Holdouts()
        self._idle_at: tuple[int, int] | None = None  # the view's and the log's versions when there was last no work
        self.market = MarketReader(context.cloud, context.view)

    async def run(self) -> None:
        self._context.fold.on_event(self._triggers.on_event)
        self._context.fold.on_event(self._on_event)
        await self._queue.run()

    def _on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.SetbackEvent | ev.LaunchDoubted):
            self._queue.add(after=_SETBACK_SECONDS)

    async def _provision(self) -> float:
        context = self._context
        if not context.feed.is_fresh():
            return 0.5
        if not self._triggers.take_turn():
            return RECHECK_SECONDS
        if self.market.latest and not self._has_work():
            await context.gate.try_record(*waits.ended({}, context.state), *proposals.releases(context.state))
            count_refused(Plan())
            count_by_zone(())
            return RECHECK_SECONDS
        if not (market := await self.market.read()):
            return 0.5
        await context.fold.catch_up()
        if self._pool_checks.worth_waiting_for(context.now()):
            return 0.1
        snapshot = self._snapshots.take(market.sold_out, context.now(), market.catalog)
        count_by_zone(snapshot.problem.groups)

        started = time.perf_counter()
        with planning(len(snapshot.demand.pods)):
            result = await asyncio.to_thread(plan, snapshot.problem, market.catalog)
        solve_seconds = time.perf_counter() - started
        if not await self._carry_out(result, snapshot, market, solve_seconds):
            return 0.2
        for pool, cause in await asyncio.to_thread(pools_without_types, snapshot.problem, market.catalog):
            context.effects.notify(pool, Notice("NoCompatibleInstanceTypes", cause, True, _POOL_QUIET_TIME))
        for claim in proposals.forsaken_claims(result, snapshot):  # or it might launch late, for nobody
            await context.delete_claim(claim, "forsaken", "its launch kept failing, and no pod waits for it now")
        return RECHECK_SECONDS

    def _has_work(self) -> bool:
        view, state = self._context.view, self._context.state
        if self._idle_at != (version := (view.changes, state.position)):
            machines = fleet(view, state)
            if demand_of(view, machines, self._context.now()) or any(each.doubtful for each in machines):
                return True
            self._idle_at = version
        return False

    async def _carry_out(self, result: Plan, snapshot: Snapshot, market: Market, solve_seconds: float) -> bool:
        context, decision = self._context, str(uuid.uuid4())
        claim_names = new_claims.name_claims(result.nodes, set(snapshot.taken_names))
        refusals = list(waits.new_refusals(result, snapshot, context.state, decision))
        events: list[ev.Event] = []
        inputs: list[Input] = []
        if result.nodes or refusals:
            inputs = [await asyncio.to_thread(Input.of, snapshot.problem), market.catalog_input]
            problem, pods = snapshot.problem, snapshot.demand.pods
            events = new_claims.decided(decision, result, claim_names, problem, pods, inputs, solve_seconds)
            events += [*refusals, *waits.launches(result, claim_names, snapshot, decision)]
        holdouts = self._holdouts.among(result, snapshot, context.now())
        events += proposals.holds(result, snapshot, context.state, context.now(), holdouts)
        events += proposals.room_for_departures(result, claim_names, snapshot, context.state)

        proposal = Proposal(events, snapshot.position, inputs, Charges(market.catalog).of)
        if events and (rejection := await context.gate.commit(proposal)):
            logger.info("the gate refused a plan", code=rejection.code, why=rejection.message)
            return False
        seats = list(waits.new_seats(result, snapshot, context.state, holdouts))
        await context.gate.try_record(*seats)
        await context.gate.try_record(*waits.ended(snapshot.demand.pods, context.state))
        refused = count_refused(result)
        if inputs:
            logger.info(
                "decided",
                decision=decision,
                pods=len(snapshot.demand.pods),
                new_nodes=len(result.nodes),
                refused=refused,
                usd_per_hour=result.usd_per_hour,
                floor_usd_per_hour=result.floor_usd_per_hour,
                solve_seconds=round(solve_seconds, 4),
            )
        self._announce(result, claim_names, snapshot)
        for pod in (pod for each in seats if each.code == "seated" for pod in each.pods):
            notice = Notice("RoomFound", f"no node is launched for this pod, as {pod.home} has room for it")
            context.effects.notify(snapshot.demand.pods[pod.key], notice)
        for about, notice in notices_of(holdouts, snapshot):
            context.effects.notify(about, notice)
        return True

    def _announce(self, result: Plan, claim_names: Sequence[str], snapshot: Snapshot) -> None:
        notify, pods = self._context.effects.notify, snapshot.demand.pods
        for group in result.unschedulable:
            notice = Notice(
                "FailedScheduling",
                group.reason,
                warning=True,
                quiet_for=_REFUSAL_QUIET_TIME,
                cause=waits.cause_of(group.refusals),
            )
            for key in group.pods:
                notify(pods[key], notice)
        for name, node in zip(claim_names, result.nodes, strict=True):
            notice = Notice("Nominated", f"NodeClaim {name} ({node.instance_type}) is being launched for this pod")
            for key in node.pods:
                notify(pods[key], notice)
