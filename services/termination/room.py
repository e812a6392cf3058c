"""Which of a departing node's pods wait for the nodes that they will move to."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from services.termination.handover import Drain
from shared.capacity.demand import needs_room
from shared.capacity.pdbs import PdbIndex
from shared.model.karpenter import NodeClaim
from shared.model.pods import PodRecord
from shared.runtime.context import Context

_ANSWER_TIME = timedelta(seconds=15)  # for the provisioner to close its batch and plan


class RoomWait:
    """One for each node. A pod's wait counts from the start of the drain, or from when its protection lifted."""

    def __init__(self, context: Context, longest: timedelta) -> None:
        self._context, self._longest = context, longest
        self._since: dict[str, datetime] | None = None  # by pod UID

    def waiting(self, pods: Iterable[PodRecord], drain: Drain, claim: NodeClaim, pdbs: PdbIndex) -> set[str]:
        """By UID."""
        context, now = self._context, self._context.now()
        moving = [pod for pod in pods if pod.active and needs_room(pod, pdbs, now)]
        known, start = self._since or {}, drain.since if self._since is None else now
        since = self._since = {pod.uid: known.get(pod.uid, start) for pod in moving}
        history = context.state.claims.get(claim.name)
        # Pods on a dead node serve nobody, and without the log nothing new is launched.
        if not (moving and history and drain.node.ready and context.fold.log.reachable):
            return set()
        replacements = (context.view.get(NodeClaim, name) for name in history.awaited or ())
        arrived = all(each and each.initialized for each in replacements)
        grace = timedelta(seconds=max(pod.grace_seconds for pod in moving))

        def waits(pod: PodRecord) -> bool:
            planned = pod.key in history.room_for
            longest = self._longest if not arrived else min(self._longest, _ANSWER_TIME)
            if drain.deadline:  # half of the spare time is kept for evictions that go one at a time
                longest = min(longest, (drain.deadline - since[pod.uid] - grace) / 2)
            return not (planned and arrived) and now < since[pod.uid] + longest

        return {pod.uid for pod in moving if waits(pod)}
