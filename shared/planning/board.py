"""The nodes of a plan, existing and new, as arrays: what they are, what room is left, and what the tallies count."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shared.model import names
from shared.model.taints import Taint
from shared.planning.columns import Amounts, LabelColumn, Mask
from shared.planning.demand import Demand
from shared.planning.rules import NodeRules, Term
from shared.planning.topology import Tally


@dataclass(frozen=True, eq=False)
class Site:
    """A node before any waiting pod is put on it."""

    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    allocatable: Amounts
    room: Amounts
    feeds: tuple[Tally, ...] = ()  # by its daemons


class NodeColumns:
    """The labels and taints of some nodes, read into columns when first asked for. `base` holds the nodes before."""

    def __init__(
        self,
        labels: Sequence[Mapping[str, str]],
        taints: Sequence[tuple[Taint, ...]],
        base: "NodeColumns | None" = None,
    ) -> None:
        self._labels, self._taints, self._base = labels, taints, base
        self.size: int = len(labels) + (base.size if base else 0)
        self._columns: dict[str, LabelColumn] = {}
        self._matching: dict[tuple[Term, ...], Mask] = {}
        self._tolerated: dict[object, Mask] = {}
        self._admitted: dict[NodeRules, Mask] = {}

    def extended(self, sites: Sequence[Site]) -> "NodeColumns":
        labels, taints = [each.labels for each in sites], [each.taints for each in sites]
        if self._base is None:
            return NodeColumns(labels, taints, self)
        return NodeColumns([*self._labels, *labels], [*self._taints, *taints], self._base)

    def column(self, key: str) -> LabelColumn:
        if key not in self._columns:
            found = [labels.get(key) for labels in self._labels]
            self._columns[key] = LabelColumn.of(found, self._base.column(key) if self._base else None)
        return self._columns[key]

    def matching(self, rules: NodeRules) -> Mask:
        if rules.terms not in self._matching:
            matching = np.zeros(self.size, np.bool_)
            for term in rules.terms:
                met = np.ones(self.size, np.bool_)
                for requirement in term:
                    met &= self.column(requirement.key).meeting(requirement)
                matching |= met
            self._matching[rules.terms] = matching
        return self._matching[rules.terms]

    def tolerated(self, rules: NodeRules) -> Mask:
        if rules.tolerations not in self._tolerated:
            verdicts = {taints: not rules.untolerated(taints) for taints in set(self._taints)}
            own = np.array([verdicts[taints] for taints in self._taints], np.bool_)
            whole = np.concatenate([self._base.tolerated(rules), own]) if self._base else own
            self._tolerated[rules.tolerations] = whole
        return self._tolerated[rules.tolerations]

    def admitting(self, rules: NodeRules) -> Mask:
        if (admitted := self._admitted.get(rules)) is None:
            admitted = self._admitted[rules] = self.matching(rules) & self.tolerated(rules)
        return admitted

    def having(self, key: str) -> Mask:
        return np.ones(self.size, np.bool_) if key == names.HOSTNAME else self.column(key).codes > 0


@dataclass
class Board:
    nodes: NodeColumns
    allocatable: Amounts  # by resource and node
    free: Amounts
    open: Mask  # the nodes that may be given pods
    _counts: dict[Tally, Amounts] = field(default_factory=dict)  # never changed in place, so copies can share them

    def __len__(self) -> int:
        return self.nodes.size

    def copy(self) -> "Board":
        return replace(self, free=self.free.copy(), open=self.open.copy(), _counts=dict(self._counts))

    def extended(self, sites: Sequence[Site]) -> "Board":
        """A copy with more nodes at its end."""
        board = Board(
            self.nodes.extended(sites),
            np.column_stack([self.allocatable, *(each.allocatable for each in sites)]),
            np.column_stack([self.free, *(each.room for each in sites)]),
            np.concatenate([self.open, np.ones(len(sites), np.bool_)]),
            dict(self._counts),
        )
        for tally in sorted({tally for each in sites for tally in each.feeds}):
            board.count([tally], np.array([0] * len(self) + [each.feeds.count(tally) for each in sites]))
        return board

    def counts(self, tally: Tally) -> Amounts:
        """By node."""
        known = self._counts.get(tally)
        if known is None or len(known) < len(self):
            padded = self._counts[tally] = np.zeros(len(self))
            if known is not None:
                padded[: len(known)] = known
        return self._counts[tally]

    def count(self, tallies: Iterable[Tally], pods: Amounts) -> None:
        for tally in tallies:
            self._counts[tally] = self.counts(tally) + pods

    def fitting(self, demand: Demand) -> Amounts:
        """How many of these pods each node could take, going by its labels, taints and room."""
        free, asked = self.free, demand.vector > 0
        usable = self.open & self.nodes.admitting(demand.rules)
        if demand.shared_volumes:
            free = free - self._new_attachments(demand)
            usable &= (free[[resource for _, resource in demand.shared_volumes]] >= 0).all(axis=0)
        # A node that is overcommitted on one resource still takes pods that do not ask for it.
        most = np.floor((free[asked] / demand.vector[asked, None]).min(axis=0))
        return np.where(usable, np.maximum(most, 0), 0)

    def put(self, demand: Demand, pods: Amounts) -> None:
        self.free -= demand.vector[:, None] * pods
        if demand.shared_volumes:
            self.free -= self._new_attachments(demand) * (pods > 0)
            self.count((tally for tally, _ in demand.shared_volumes), pods)
        self.count(demand.topology.feeds, pods)

    def _new_attachments(self, demand: Demand) -> Amounts:
        needed = np.zeros_like(self.free)
        for tally, resource in demand.shared_volumes:
            needed[resource] += self.counts(tally) == 0
        return needed
