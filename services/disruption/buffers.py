"""Keeps the room of CapacityBuffers from emptiness and consolidation."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from services.disruption.pod_activity import PodActivity
from services.disruption.settings import DisruptionSettings
from shared.capacity.buffers import Seater, Seating
from shared.capacity.market import Market, MarketReader
from shared.capacity.snapshot import Snapshot, Snapshots
from shared.model.buffers import CapacityBuffer, resolve_all
from shared.model.karpenter import NodeClaim
from shared.model.pods import PodRecord
from shared.planning.moves.review import Candidate, Review
from shared.planning.outcomes import hosting
from shared.runtime.context import Context


class BufferGuard:
    def __init__(
        self,
        context: Context,
        settings: DisruptionSettings,
        snapshots: Snapshots,
        activity: PodActivity,
        market: MarketReader,
    ) -> None:
        self._context, self._snapshots, self._activity, self._market = context, snapshots, activity, market
        self._seater = Seater(context.view, settings.scheduler_config)

    async def refresh(self) -> bool:
        """Notes which nodes hold virtual pods, if any node is empty. False if that cannot be told now."""
        context, view = self._context, self._context.view
        if not (view.all(CapacityBuffer) and any(map(self._activity.is_empty, view.all(NodeClaim)))):
            self._activity.note_buffered({})
            return True
        if not (market := await self._market.read()):
            return False
        seating = await self._seat(self._snapshots.take(market.sold_out, context.now(), market.catalog), market)
        owners = {node: seating.pods[min(keys)] for node, keys in seating.seated.items()}
        self._activity.note_buffered({node: f"{pod.namespace}/{pod.owner_name}" for node, pod in owners.items()})
        return True

    async def added_to(
        self, review: Review, pods: dict[str, PodRecord], snapshot: Snapshot, market: Market
    ) -> tuple[Review, dict[str, PodRecord]]:
        """Virtual pods take up room, and move with a node's other pods. Those that have no seat hold nothing up."""
        if not self._context.view.all(CapacityBuffer):
            return review, pods
        seating = await self._seat(snapshot, market)
        kind_of = {pod: str(at) for at, each in enumerate(seating.groups, len(review.kinds)) for pod in each.pods}
        problem = hosting(replace(review.problem, groups=seating.groups), seating.seated)
        review = replace(
            review,
            problem=replace(problem, groups=review.problem.groups),
            kinds=(*review.kinds, *(replace(each, pods=()) for each in seating.groups)),
            candidates=tuple(_with_virtual_pods(each, seating, kind_of) for each in review.candidates),
        )
        return review, seating.pods | pods

    async def _seat(self, snapshot: Snapshot, market: Market) -> Seating:
        return await self._seater.seat(resolve_all(self._context.view), snapshot, market.catalog)


def _with_virtual_pods(candidate: Candidate, seating: Seating, kind_of: Mapping[str, str]) -> Candidate:
    by_kind = defaultdict(list)
    for pod in seating.seated.get(candidate.node, ()):
        by_kind[kind_of[pod]].append(pod)
    return replace(candidate, pods=candidate.pods | {kind: tuple(keys) for kind, keys in by_kind.items()})
