"""Takes turns among the reasons for removal, and among nodes, so that none starves another."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta

from shared.events.types import RemovalReason
from shared.model.cluster import Node
from shared.model.view import ClusterView

_FORGOTTEN_AFTER = timedelta(seconds=30)  # a reason that has stopped asking has nothing left to do
_TRY_AGAIN_AFTER = timedelta(minutes=5)


class Turns:
    """A line for each pool's budget. A reason keeps its place from when it asks until it has had its turn."""

    def __init__(self) -> None:
        self._lines: defaultdict[str, dict[RemovalReason, datetime]] = defaultdict(dict)  # when each last asked
        self._ended_at: dict[tuple[str, RemovalReason], datetime] = {}

    def share(self, pool: str, reason: RemovalReason, budget: int, now: datetime, *, may_wait: bool = True) -> int:
        """How much of the budget a reason with work to do may use: one node is kept for each that is ahead of it.

        A reason whose own budget is zero by the user's choice must not wait, or it would hold the others up.
        """
        line = self._lines[pool] = {each: at for each, at in self._lines[pool].items() if now < at + _FORGOTTEN_AFTER}
        line[reason] = now
        ahead = list(line).index(reason)
        if not may_wait:
            del line[reason]
        return max(0, budget - ahead)

    def end(self, pool: str, reason: RemovalReason, now: datetime) -> None:
        self._lines[pool].pop(reason, None)
        self._ended_at[pool, reason] = now

    def had_one_lately(self, pool: str, reason: RemovalReason, now: datetime) -> bool:
        return (pool, reason) in self._ended_at and now < self._ended_at[pool, reason] + _FORGOTTEN_AFTER


class Rota:
    """When each node was last tried in vain. A search tries only so many, so the others come first next time."""

    def __init__(self, view: ClusterView, forgets: bool = False) -> None:
        """If it `forgets`, all are due again once any node has gone, since that one's pods have changed the rest."""
        self._forgets = forgets
        self._tried_at: dict[str, datetime] = {}
        self._still_true: set[str] = set()
        view.on_change(Node, self._on_node)

    def note(self, nodes: Iterable[str], now: datetime) -> None:
        self._tried_at |= (tried := dict.fromkeys(nodes, now))
        self._still_true.update(tried)

    def tried_lately(self, node: str, now: datetime) -> bool:
        return node in self._still_true and now < self._tried_at[node] + _TRY_AGAIN_AFTER

    def place_of(self, node: str) -> float:
        """A sort key."""
        return self._tried_at[node].timestamp() if node in self._tried_at else 0

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if old and not new:
            self._tried_at.pop(old.name, None)
            self._still_true.discard(old.name)
            if self._forgets:
                self._still_true.clear()
