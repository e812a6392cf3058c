"""A drift roll goes in waves: one node, then twice as many each time, for as long as the waves go well."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from services.disruption.blockers import retry_at
from shared.events import types as ev
from shared.events.fleet import Machine
from shared.events.state import Removal, State
from shared.model.karpenter import NodePool
from shared.model.pods import PodRecord

DRAIN_PATIENCE = timedelta(minutes=30)


def workload_of(pod: PodRecord) -> str:
    return f"{pod.namespace}/{pod.owner_kind}/{pod.owner_name}"


def ailing_pod(removal: Removal, unready: Iterable[PodRecord]) -> PodRecord | None:
    """A pod that is not Ready, of a workload that was wholly Ready before this removal moved some of it."""
    moved = set(removal.decided.workloads)
    return min((pod for pod in unready if workload_of(pod) in moved), key=lambda pod: pod.key, default=None)


class Rolls:
    """Widths are kept in memory: after a restart a roll starts narrow again, which is the safe side."""

    def __init__(self, state: State, patience: timedelta) -> None:
        self._state, self._patience = state, patience
        self._widths: dict[tuple[str, int], int] = {}  # by the pool's name and generation

    def width(self, pool: NodePool) -> int:
        """How many drifted nodes the next wave may take. None may go while a wave is still being watched."""
        return 0 if self._open_waves(pool) else self._widths.get((pool.name, pool.metadata.generation), 1)

    def note_end(self, decided: ev.RemovalDecided, *, went_well: bool) -> None:
        """A node that moved no pods has proved nothing."""
        for target in decided.targets if decided.reason == "Drifted" else ():
            key = target.nodepool, target.pool_generation
            self._widths[key] = self._widths.get(key, 1) + bool(target.pods) if went_well else 1

    def forget(self, pool: NodePool) -> None:
        self._widths = {key: width for key, width in self._widths.items() if key[0] != pool.name}

    def stoppage(
        self, pool: NodePool, drifted: Iterable[Machine], unready: Collection[PodRecord], now: datetime
    ) -> tuple[str, str] | None:
        """The reason and the message, if the roll has stopped."""
        for wave in self._open_waves(pool):
            if wave.started_at and now > wave.started_at + self._patience and (pod := ailing_pod(wave, unready)):
                return "PodsNotReady", f"pod {pod.key} is not Ready since its workload was moved off a drifted node"
            draining = [each.node for each in wave.decided.targets if each.claim in self._state.claims]
            if wave.started_at and now > wave.started_at + DRAIN_PATIENCE and draining:
                return "DrainStalled", f"node {draining[0]} has not finished its drain; its Events say what holds it"
        for each in drifted:
            failure = each.history.failure if each.history else None
            if failure and failure.reason == "Drifted" and (retry := retry_at(each, pool)) and now < retry:
                return "ReplacementFailed", failure.message
        return None

    def _open_waves(self, pool: NodePool) -> list[Removal]:
        drift = (each for each in self._state.removals.values() if each.decided.reason == "Drifted")
        return [each for each in drift if any(target.nodepool == pool.name for target in each.decided.targets)]
