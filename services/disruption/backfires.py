"""Notices when consolidation has left pods without room, so that it does not go round in circles."""

from services.disruption.removals import strikes_of
from services.disruption.settings import DisruptionSettings
from shared.capacity.predictions import Predictions
from shared.events import types as ev
from shared.events.fleet import machine
from shared.model.buffers import resolve_all
from shared.model.karpenter import NodePool
from shared.runtime.context import Context
from shared.runtime.work_queue import WorkQueue

_MESSAGE = "it was launched while consolidation was moving pods like its own"


class Backfires:
    """A node that the provisioner buys for moved pods inherits the strikes of the node that they came from."""

    def __init__(self, context: Context, settings: DisruptionSettings) -> None:
        self._context, self._settings = context, settings
        self._queue = WorkQueue("backfires", self._record)
        self._strikes: dict[str, int] = {}  # by new claim, until they are recorded
        self._moved: dict[str, tuple[frozenset[str], int]] = {}  # by decision: its pods' shapes, and its nodes' strikes

    async def run(self) -> None:
        self._context.fold.on_event(self._on_event)
        await self._queue.run()

    def _on_event(self, event: ev.Event) -> None:
        view, state = self._context.view, self._context.state
        match event:
            case ev.RemovalDecided(reason="Underutilized", targets=targets):
                as_moved = Predictions(view, self._settings).moved
                pods = [pod for each in targets for pod in view.pods_on(each.node)]
                moved = (pod.shape for pod in (*pods, *map(as_moved, pods)))  # a prediction may not come true
                virtual = (each.shape for each in resolve_all(view) if each.shape)  # any of them may lose its seat
                shapes = frozenset(shape.fingerprint for shape in (*moved, *virtual))
                members = filter(None, (machine(view, state, each.claim) for each in targets))
                self._moved[event.decision] = shapes, max(map(strikes_of, members), default=0)
            case ev.RemovalEnded():
                self._moved.pop(event.decision, None)
            case ev.ClaimPlanned(expected=expected) if event.decision not in state.removals:
                if strikes := [
                    count for shapes, count in self._moved.values() if not shapes.isdisjoint(expected.promised)
                ]:
                    self._strikes[event.claim] = max(strikes) + 1
                    self._queue.add(event.claim)

    async def _record(self, name: str) -> None:
        history = self._context.state.claims.get(name)
        if history and (pool := self._context.view.get(NodePool, history.nodepool)):
            failure = ev.RemovalFailed(name, "Underutilized", _MESSAGE, self._strikes[name], pool.metadata.generation)
            await self._context.gate.record(failure)
        del self._strikes[name]
