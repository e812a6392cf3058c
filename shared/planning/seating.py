"""Finds room on the nodes that run already or are on their way."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np

from shared.model.meta import Labels
from shared.planning.columns import Amounts
from shared.planning.demand import as_matrix
from shared.planning.problem import Daemon, ExistingNode, PodGroup
from shared.planning.rules import NodeRules, matchable_labels, rules_of


def seat(
    groups: Sequence[PodGroup], nodes: Sequence[ExistingNode], daemons: Sequence[Daemon]
) -> tuple[dict[str, tuple[str, ...]], list[PodGroup]]:
    """The pods that fit, by node, and the groups of those that do not."""
    if not (groups and nodes):
        return {}, list(groups)
    seats = _Seats(groups, nodes, daemons)
    seats.keep_promises()
    seats.first_fit()
    rest = zip(groups, seats.waiting, strict=True)
    return (
        {name: tuple(sorted(pods)) for name, pods in sorted(seats.seated.items())},
        [msgspec.structs.replace(group, pods=tuple(pods)) for group, pods in rest if pods],
    )


class _Seats:
    def __init__(self, groups: Sequence[PodGroup], nodes: Sequence[ExistingNode], daemons: Sequence[Daemon]) -> None:
        self.waiting = [list(group.pods) for group in groups]
        self.seated: defaultdict[str, list[str]] = defaultdict(list)
        self._groups = groups
        self._nodes = sorted(nodes, key=lambda node: (node.in_flight, node.name))
        self._rules = [rules_of(group.shape) for group in groups]
        barred = {rules: np.zeros(len(nodes), np.bool_) for rules in dict.fromkeys(self._rules)}
        self._barred = [barred[rules] for rules in self._rules]  # groups with equal rules share what they find out

        resources = sorted({name for group in groups for name in group.shape.requests})
        self._requests = as_matrix([group.shape.requests for group in groups], resources)
        allocatable = as_matrix([node.allocatable for node in self._nodes], resources)
        requested = as_matrix([node.requested for node in self._nodes], resources)
        # A node that is overcommitted on one resource still takes pods that do not ask for it.
        self._free = np.maximum(allocatable - requested, 0)
        self._daemons: list[tuple[str, NodeRules, Amounts]] = [
            (daemon.key, rules_of(daemon.shape), as_matrix([daemon.shape.requests], resources)[0]) for daemon in daemons
        ]
        self._opened: dict[int, Labels] = {}

    def keep_promises(self) -> None:
        """A node goes first to the pods that it was bought for. Any other order could strand some, and buy again."""
        by_fingerprint = defaultdict(list)
        for group in range(len(self._groups)):
            by_fingerprint[self._groups[group].shape.fingerprint].append(group)
        for node, each in enumerate(self._nodes):
            for fingerprint, promised in sorted(each.promised.items()):
                owed = promised - each.residents.get(fingerprint, 0)
                for group in by_fingerprint.get(fingerprint, ()):
                    owed -= self._seat(group, node, min(owed, len(self.waiting[group])))

    def first_fit(self) -> None:
        """Large pods go first, and running nodes come before those in flight."""
        size = (self._requests / np.maximum(self._requests.max(axis=0), 1)).sum(axis=1)
        for group in np.argsort(-size, kind="stable").tolist():
            if not self.waiting[group]:
                continue
            roomy = (self._free >= self._requests[group]).all(axis=1)
            for node in np.flatnonzero(roomy & ~self._barred[group]).tolist():
                self._seat(group, node, len(self.waiting[group]))
                if not self.waiting[group]:
                    break

    def _seat(self, group: int, node: int, most: int) -> int:
        if most <= 0:
            return 0
        if not self._rules[group].admit(self._open(node), self._nodes[node].taints):
            self._barred[group][node] = True
            return 0
        requests = self._requests[group]
        asked = requests > 0
        count = int((self._free[node, asked] // requests[asked]).min(initial=most))
        if count:
            self._free[node] -= count * requests
            self.seated[self._nodes[node].name] += self.waiting[group][:count]
            del self.waiting[group][:count]
        return count

    def _open(self, node: int) -> Labels:
        """The node's labels. The first look at a node also sets room aside for the daemons that are yet to come."""
        if node not in self._opened:
            each = self._nodes[node]
            labels = self._opened[node] = matchable_labels(each.name, each.labels, starting=each.in_flight)
            for key, rules, requests in self._daemons:
                if key not in each.daemons and rules.admit(labels, each.taints):
                    self._free[node] = np.maximum(self._free[node] - requests, 0)
        return self._opened[node]
