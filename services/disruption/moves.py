"""The pass that moves pods: for drift, for expiry and for savings. Its searches run off the event loop."""

import asyncio
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta

import structlog
from msgspec.structs import replace
from prometheus_client import Histogram

from services.disruption.buffers import BufferGuard
from services.disruption.keeping import Keeping
from services.disruption.lull import Lull, PacedPass
from services.disruption.marks import LeavingMarks
from services.disruption.methods import Findings, Method
from services.disruption.pod_activity import PodActivity
from services.disruption.reviews import review_of
from services.disruption.rolls import Rolls, workload_of
from services.disruption.scores import count_moves
from services.disruption.settings import DisruptionSettings
from services.disruption.solo_trials import SoloTrials
from services.disruption.survey import Survey
from services.disruption.turns import Rota
from shared.capacity import new_claims
from shared.capacity.charges import Charges
from shared.capacity.market import Market, MarketReader
from shared.capacity.predictions import Predictions
from shared.capacity.snapshot import Snapshot, Snapshots
from shared.events import types as ev
from shared.events.admission import Input, Proposal
from shared.model import conditions
from shared.model.buffers import CapacityBuffer
from shared.model.cluster import Node, PodDisruptionBudget
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.overlays import NodeOverlay
from shared.model.pods import PodRecord
from shared.model.policy import ClusterPolicy
from shared.model.vpa import VerticalPodAutoscaler
from shared.planning.moves.review import MOVES_VERSION, Move, Review, Verdict
from shared.runtime.context import Context
from shared.runtime.exposition import DURATION_BUCKETS
from shared.runtime.kube_events import Notice

_DEBOUNCE_SECONDS = 1
_REST_FACTOR = 5  # a pass that finds nothing is followed by a rest this many times as long
_BREATHER_SECONDS = 0.01  # the survey and the snapshot each walk every pod, so other work gets in between them
_AFTER_A_REFUSAL = timedelta(seconds=5)
_KEPT_QUIET_TIME = timedelta(minutes=15)

logger = structlog.get_logger()
_EVALUATION = Histogram(
    "karpenter_voluntary_disruption_decision_evaluation_duration_seconds",
    "Time in the search for moves",
    ["reason", "consolidation_type"],
    buckets=DURATION_BUCKETS,
)


class Moves:
    def __init__(
        self,
        context: Context,
        settings: DisruptionSettings,
        take_survey: Callable[[], Survey],
        activity: PodActivity,
        rolls: Rolls,
        market: MarketReader,
        marks: LeavingMarks,
    ) -> None:
        self._context, self._settings, self._take_survey = context, settings, take_survey
        self._activity, self._rolls, self._market, self._marks = activity, rolls, market, marks
        self._snapshots = Snapshots(context.view, context.state, settings, count_removals=True)
        self._rest_until = context.now()
        self._leaving: set[str] = set()  # for savings
        self.solos, self._stuck = SoloTrials(context.view), Rota(context.view)
        self.buffers = BufferGuard(context, settings, self._snapshots, activity, market)
        self.keeping = Keeping(context, take_survey, activity, market)

    async def run(self) -> None:
        passes = PacedPass("moves", self.one_pass, Lull(self._context, self._activity, self._market), reads_market=True)

        def soon(*_: object) -> None:
            passes.call_for(_DEBOUNCE_SECONDS)

        for kind in (PodRecord, NodeClaim, NodePool, NodeOverlay, ClusterPolicy, Node, PodDisruptionBudget):
            self._context.view.on_change(kind, soon)
        for sizer in (CapacityBuffer, VerticalPodAutoscaler):
            self._context.view.on_change(sizer, soon)
        self._context.fold.on_event(lambda event: None if isinstance(event, ev.ClaimKept) else soon())
        async with asyncio.TaskGroup() as jobs:
            jobs.create_task(self.keeping.run())
            await passes.run()

    async def one_pass(self) -> float:
        context, started = self._context, self._context.now()
        if started < self._rest_until:
            return context.seconds_until(self._rest_until)
        if not (context.feed.is_fresh() and context.fold.log.reachable and (market := await self._market.read())):
            return 2
        await context.fold.catch_up()
        if not await self.buffers.refresh():
            return 2
        survey = self._take_survey()
        with_static = self._settings.feature_gates.static_capacity
        found = Findings(
            survey, context.view, market.catalog, self._activity, self._rolls, self._leaving, self._stuck, with_static
        )
        await self._report_rolls(found.stoppages)
        self._leaving &= {each.node for each in found.consolidation.prospects}

        acted = False
        for method in (found.repair, found.drift, found.expiry, found.consolidation):
            if any(method.budgets.values()):
                acted = await self._try(method, found, survey, market)
                survey.end_turn(method.reason, method.budgets)
                if acted:
                    break  # the survey is out of date now
        self._marks.show(self._leaving | found.doomed)
        if acted:
            return _DEBOUNCE_SECONDS
        took, searched = context.now() - started, any(found.consolidation.budgets.values())
        self._rest_until = context.now() + took * (1 if searched and self.solos.hurrying else _REST_FACTOR)
        if searched and (rest := self.solos.rest(took, context.now())):
            survey.look_again_at(context.now() + rest)
        return context.seconds_until(survey.next_look)

    async def _try(self, method: Method, found: Findings, survey: Survey, market: Market) -> bool:
        """Says whether it committed a move."""
        context, settings = self._context, self._settings
        await asyncio.sleep(_BREATHER_SECONDS)
        snapshot = self._snapshots.take(market.sold_out, context.now(), market.catalog)
        prospects = [each for each in method.prospects if each.node in snapshot.machines]
        as_moved = Predictions(context.view, settings).moved
        review, pods = await review_of(
            prospects,
            snapshot,
            context.view,
            settings.scheduler_config,
            method.budgets,
            settings.surge,
            as_moved,
            dra=not settings.ignore_dra_requests,
        )
        closed = found.doomed | found.idle | found.unhealthy
        if method is found.consolidation:
            review, pods = await self.buffers.added_to(review, pods, snapshot, market)
            review = replace(
                review,
                usd_per_eviction=method.usd_per_eviction,
                least_saving=method.least_saving,
                whole_budgets=method.whole_budgets,
            )
        else:
            closed |= found.outdated | self._leaving
            gates = settings.feature_gates
            first = gates.terminate_first_repair if method is found.repair else gates.terminate_first_drift
            review = replace(review, keeps_replicas=gates.static_capacity, static_terminate_first=first)
        review = replace(
            review, closed=tuple(sorted(closed)), spot_to_spot=settings.feature_gates.spot_to_spot_consolidation
        )

        if method is found.repair:
            review = replace(review, terminate_first=settings.feature_gates.terminate_first_repair)
        if method is found.consolidation:
            review = replace(review, look_at=await self.solos.choose(review, market.catalog_input.digest, survey.now))

        started = time.perf_counter()
        verdict = await asyncio.to_thread(method.search, review, market.catalog)
        kind = "multi" if method is found.consolidation else ""
        _EVALUATION.labels(method.reason.lower(), kind).observe(time.perf_counter() - started)
        if method is found.consolidation:
            if not settings.observe:
                count_moves(review, verdict, method.par)
            self._leaving = set(verdict.leaving)
            self.solos.note(() if verdict.moves else review.look_at, survey.now)
        else:
            self._stuck.note(verdict.kept, survey.now)
            found.doomed -= verdict.kept.keys()  # at once, or each try after a lull would mark them and end the lull
        for node, why in verdict.kept.items():
            reason = "Unconsolidatable" if method is found.consolidation else "DisruptionBlocked"
            survey.tell(snapshot.machines[node], Notice(reason, why.message, quiet_for=_KEPT_QUIET_TIME))
        # Tried in a group, a node is kept for other reasons than alone. Both would take turns in the log for ever.
        tried = verdict.kept if method is not found.consolidation else () if verdict.moves else review.look_at
        for node in (*tried, *verdict.leaving):
            if member := snapshot.machines.get(node):
                self.keeping.note(member, method.reason, verdict.kept.get(node))
        return bool(verdict.moves) and await self._propose(method, verdict, review, pods, snapshot, survey, market)

    async def _propose(
        self,
        method: Method,
        verdict: Verdict,
        review: Review,
        pods: Mapping[str, PodRecord],
        snapshot: Snapshot,
        survey: Survey,
        market: Market,
    ) -> bool:
        stored = await asyncio.to_thread(Input.of, review)
        inputs = {"review": stored.digest, "catalog": market.catalog_input.digest}
        provenance = ev.Provenance(MOVES_VERSION, inputs)
        prices = {each.node: each.usd_per_hour for each in review.candidates}
        unsound = set(map(workload_of, self._activity.unready_pods))
        taken = set(snapshot.taken_names)

        def events_for(move: Move) -> Iterator[ev.Event]:
            decision, claim_names = str(uuid.uuid4()), new_claims.name_claims(move.replacements, taken)
            targets = tuple(survey.target(snapshot.machines[node], prices[node] or None) for node in move.targets)
            targets = tuple(replace(each, drain_seconds=method.drain_seconds.get(each.node)) for each in targets)
            moved = (pod for node in move.targets for pod in self._context.view.pods_on(node) if pod.reschedulable)
            watched = {workload_of(pod) for pod in moved if pod.controlled and pod.owner_kind != "Job"} - unsound
            yield ev.RemovalDecided(
                decision,
                provenance,
                method.reason,
                method.causes.get(move.targets[0]) or _saving(move, prices),
                targets,
                new_claims.chosen_nodes(move.replacements, claim_names),
                tuple(sorted(watched)) if method.reason == "Drifted" else (),
            )
            planned = new_claims.planned_claims(move.replacements, claim_names, review.problem, pods, decision)
            yield from (replace(each, replaces=True) for each in planned)

        events = [event for move in verdict.moves for event in events_for(move)]
        # Claims planned during the search cannot be for these pods. Minding them, a busy cluster would see no move.
        proposal = Proposal(
            events, self._context.state.position, [stored, market.catalog_input], Charges(market.catalog).of
        )
        if rejection := await self._context.gate.commit(proposal):
            logger.info("the gate refused a move", code=rejection.code, why=rejection.message)
            survey.look_again_at(self._context.now() + _AFTER_A_REFUSAL)
        return not rejection

    async def _report_rolls(self, stoppages: Mapping[str, tuple[str, str] | None]) -> None:
        context, kind = self._context, conditions.DRIFT_ROLL_HEALTHY
        for pool in context.view.own_pools():
            if stoppage := stoppages.get(pool.name):
                await context.set_conditions(pool, conditions.false(kind, *stoppage))
                context.effects.notify(pool, Notice("DriftRollStopped", stoppage[1], warning=True))
            elif pool.name in stoppages:
                await context.set_conditions(pool, conditions.true(kind))
            else:
                await context.set_conditions(pool, without=(kind,))


def _saving(move: Move, prices: Mapping[str, float]) -> str:
    saving = sum(prices[node] for node in move.targets) - sum(each.usd_per_hour for each in move.replacements)
    where = "cheaper nodes" if move.replacements else "other nodes"
    return f"the pods fit on {where}, which saves ${saving:.4f} an hour"
