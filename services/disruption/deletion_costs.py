"""Steers the scale-in of ReplicaSets to the nodes that we would like gone, by their pods' deletion cost."""

import asyncio
import math
from collections.abc import Callable, Iterator
from functools import partial

import structlog
from prometheus_client import Counter, Gauge

from services.disruption.lull import Lull, PacedPass
from services.disruption.reviews import eviction_cost, is_our_cost
from services.disruption.survey import Survey
from shared.capacity.charges import prices_of
from shared.capacity.market import MarketReader
from shared.events.fleet import Machine
from shared.events.types import RemovalReason
from shared.model import conditions, names
from shared.model.catalog import Catalog
from shared.model.karpenter import NodePool
from shared.model.meta import Json, Labels
from shared.model.pod_spec import Pod
from shared.model.pods import PodRecord
from shared.runtime.context import Context
from shared.runtime.kube import KubeError

LOWEST = -(2**31)
MOST_WRITES, PASS_SECONDS = 100, 15
_WRITE_GAP_SECONDS = 0.05
_REST_FACTOR = 20
_PASSING_OWNERS = ("ReplicaSet", "Job")  # a node with any other's pod does not empty by a scale-in

logger = structlog.get_logger()
_WRITES = Counter("karpenter_pod_deletion_cost_pod_annotation_writes_total", "Patches of pods", ["result"])
_PENDING = Gauge("karpenter_pod_deletion_cost_nodes_with_pending_annotation_writes", "After a pass", ["nodepool"])


def cost_changes(annotations: Labels | None, wanted: int | None) -> Json:
    """The annotations to patch. A value that is not the one that we noted beside it is the user's."""
    present, text = annotations or {}, None if wanted is None else str(wanted)
    if names.POD_DELETION_COST in present and not is_our_cost(present):
        return {names.OUR_DELETION_COST: None} if names.OUR_DELETION_COST in present else {}
    return {key: text for key in (names.POD_DELETION_COST, names.OUR_DELETION_COST) if present.get(key) != text}


def cost_patch(pod: Pod, wanted: int | None = None) -> Json:
    changes = cost_changes(pod.metadata.annotations, wanted)
    return {"metadata": {"annotations": changes}} if changes else {}


class DeletionCosts:
    def __init__(self, context: Context, take_survey: Callable[[], Survey], market: MarketReader) -> None:
        self._context, self._take_survey, self._market = context, take_survey, market
        self._refused: dict[str, int] = {}  # by pod UID: how often, so that such pods do not use up every pass

    async def run(self, lull: Lull) -> None:
        await PacedPass("deletion-costs", self._one_pass, lull, PASS_SECONDS).run()

    async def _one_pass(self) -> float:
        context, market = self._context, self._market.latest
        if not (market and context.feed.is_fresh()):
            return 1
        survey = self._take_survey()
        due = list(self._due(survey, self.ranks(survey, market.catalog)))
        rest = max(PASS_SECONDS, (context.now() - survey.now).total_seconds() * _REST_FACTOR)
        self._refused = {pod.uid: self._refused[pod.uid] for pod, _ in due if pod.uid in self._refused}
        due.sort(key=lambda each: (self._refused.get(each[0].uid, 0), each[1] or 0, each[0].key))
        for pod, cost in due[:MOST_WRITES]:
            await self._write(pod, cost)
            await asyncio.sleep(_WRITE_GAP_SECONDS)
        behind = {pod.node_name for pod, _ in due[MOST_WRITES:]}
        _PENDING.clear()
        for pool, members in survey.members.items():
            _PENDING.labels(pool).set(sum(each.claim.status.node_name in behind for each in members))
        return rest if due else math.inf

    def ranks(self, survey: Survey, catalog: Catalog) -> dict[str, int]:
        """By claim."""
        members = [each for pool in survey.members.values() for each in pool]
        prices = prices_of(members, catalog)

        def place(member: Machine) -> tuple[bool, float, str]:
            pods = self._context.view.pods_on(member.claim.status.node_name)
            return _reason(member) != "Drifted", -(prices[member.name] or 0) / eviction_cost(pods), member.name

        chosen = [each for pool in survey.pools for each in self._within_budget(survey, pool, place)]
        ranked = sorted((each for each in chosen if prices[each.name]), key=place)
        going = {each.name: LOWEST for each in members if each.going}
        return going | {each.name: index - len(ranked) for index, each in enumerate(ranked)}

    def _within_budget(
        self, survey: Survey, pool: NodePool, place: Callable[[Machine], tuple[bool, float, str]]
    ) -> Iterator[Machine]:
        """Nodes that are going do not use it up here, or each removal would rewrite the pods of the next in line."""
        whole = partial(survey.whole_budget, pool)
        budgets, taken = {"Drifted": whole("Drifted"), "Underutilized": whole("Underutilized")}, 0
        for each in sorted(survey.staying(pool), key=place):
            if taken < budgets[_reason(each)] and self._could_go(survey, each):
                taken += 1
                yield each

    def _could_go(self, survey: Survey, member: Machine) -> bool:
        pods = (pod for pod in self._context.view.pods_on(member.claim.status.node_name) if pod.reschedulable)
        owners = {pod.owner_kind for pod in pods if pod.namespace != "kube-system"}
        return (
            "ReplicaSet" in owners
            and owners.issubset(_PASSING_OWNERS)
            and not any(
                each.code in ("never_consolidated", "static_pool")
                or (each.by_user and not each.brief and each.code != "job_pod")
                for each in survey.blockers.all(member, _reason(member))
            )
        )

    def _due(self, survey: Survey, ranks: dict[str, int]) -> Iterator[tuple[PodRecord, int | None]]:
        for member in (each for pool in survey.members.values() for each in pool):
            cost = ranks.get(member.name)
            for pod in self._context.view.pods_on(member.node.name) if member.node else ():
                if pod.active and pod.owner_kind == "ReplicaSet" and cost_changes(pod.annotations, cost):
                    yield pod, cost

    async def _write(self, pod: PodRecord, cost: int | None) -> None:
        change = partial(cost_patch, wanted=cost)
        try:
            live = await self._context.kube.get(Pod, pod.key)
            edited = await self._context.effects.edit(live, change) if live and live.uid == pod.uid else None
            _WRITES.labels(
                "skipped_notfound" if not edited else "skipped_unchanged" if edited == live else "updated"
            ).inc()
        except KubeError as error:
            _WRITES.labels("error").inc()
            self._refused[pod.uid] = self._refused.get(pod.uid, 0) + 1
            logger.warning("cannot set a pod's deletion cost", pod=pod.key, error=str(error))


def _reason(member: Machine) -> RemovalReason:
    return "Drifted" if member.claim.status.is_true(conditions.DRIFTED) else "Underutilized"
