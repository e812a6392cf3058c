"""Keeps the cloud's choice for one node from undoing a spread or an affinity that was planned on others.

Even a node for unrelated pods can do so: by adding an empty domain, by changing whether its pods are counted, or by
the daemons that it runs.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from shared.model import names
from shared.planning.blueprints import Blueprint
from shared.planning.columns import Mask, sums_by
from shared.planning.demand import Demand
from shared.planning.draft import Draft
from shared.planning.openings import eligible_nodes, spread_keys
from shared.planning.rules import NodeRules
from shared.planning.topology import Spread, Tally


@dataclass(frozen=True)
class _Scope:
    """Which nodes a spread looks at."""

    key: str
    required_keys: frozenset[str]
    matching: NodeRules | None
    tolerating: NodeRules | None
    domains: frozenset[str | None] | None  # the only ones that may exist; None if one more would do no harm

    def barred(self, blueprint: Blueprint, planned: int, holds_counted_pods: bool) -> Mask:
        label = blueprint.label(self.key)
        seen = np.full(len(label.codes), not (self.tolerating and self.tolerating.untolerated(blueprint.pool.taints)))
        for key in self.required_keys:
            seen &= np.array([value is not None for value in blueprint.label(key).values])[blueprint.label(key).codes]
        if self.matching:
            seen &= blueprint.matching(self.matching)
        if holds_counted_pods:
            return ~seen | (label.codes != label.codes[planned]) if seen[planned] else seen
        adds_domain = [self.domains is not None and value not in self.domains for value in label.values]
        return np.asarray(seen & np.array(adds_domain)[label.codes])


class TopologyGuard:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        counted: defaultdict[_Scope, Mask] = defaultdict(lambda: np.zeros(len(draft.board), np.bool_))
        placed = dict.fromkeys(each for guests in draft.guests.values() for each in guests) if draft.purchases else ()
        self._keys_reading: defaultdict[Tally, set[str]] = defaultdict(set)
        for demand in placed:
            for rule in demand.topology.rules:
                if isinstance(rule, Spread) or rule.key != names.HOSTNAME:  # the others concern only the pod's own node
                    self._keys_reading[rule.tally].add(rule.key)
                if isinstance(rule, Spread):
                    counted[self._scope(demand, rule)] |= draft.board.counts(rule.tally) > 0
        self._scopes = list(counted)
        self._counted = np.array(list(counted.values()), np.bool_).reshape(len(counted), len(draft.board))

    def role(self, node: int) -> bytes:
        """Nodes with the same role and the same planned offering have the same offerings barred."""
        return self._counted[:, node].tobytes()

    def barred(self, node: int) -> Mask:
        bought = self._draft.purchases[node]
        barred = self._moving_daemons(bought.blueprint, bought.offering)
        for scope, holds in zip(self._scopes, self._counted[:, node].tolist(), strict=True):
            if holds or scope.domains is not None:
                barred |= scope.barred(bought.blueprint, bought.offering, holds)
        barred[bought.offering] = False
        return barred

    def _moving_daemons(self, blueprint: Blueprint, planned: int) -> Mask:
        """The offerings on which a daemon that some rule counts would come, go or be in another domain."""
        moving = np.zeros(len(blueprint.pool.market.columns), np.bool_)
        for runs, feeds in zip(blueprint.daemons, blueprint.pool.market.daemon_feeds, strict=True):
            for key in {key for tally in feeds for key in self._keys_reading.get(tally, ())}:
                domain = np.where(runs, blueprint.label(key).codes, -1)
                moving |= domain != domain[planned]
        return moving

    def _scope(self, demand: Demand, rule: Spread) -> _Scope:
        return _Scope(
            key=rule.key,
            required_keys=spread_keys(demand, rule),
            matching=demand.own_rules if rule.honors_affinity else None,
            tolerating=demand.own_rules if rule.honors_taints else None,
            domains=self._only_domains(demand, rule),
        )

    def _only_domains(self, demand: Demand, rule: Spread) -> frozenset[str | None] | None:
        board, launchable = self._draft.board, demand.launchable.get(rule.key, frozenset())
        eligible = eligible_nodes(board, demand, rule)
        counts = board.counts(rule.tally) * eligible
        if rule.key == names.HOSTNAME:
            return None if launchable or counts.max() <= rule.max_skew else frozenset()
        column = board.nodes.column(rule.key)
        if sums_by(column.codes, counts).max() <= rule.max_skew:
            return None
        return frozenset((*launchable, *column.values_among(eligible)))
