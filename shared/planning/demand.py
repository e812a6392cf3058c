"""Waiting pods, merged as far as placement cannot tell them apart."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from shared.model.quantities import Resources
from shared.planning.columns import Amounts
from shared.planning.problem import PodGroup
from shared.planning.rules import NodeRules, rules_of


@dataclass(eq=False)
class Demand:
    rules: NodeRules
    requests: Resources  # of one pod
    pods: list[str] = field(default_factory=list)  # those that still have no place

    def take(self, count: int) -> list[str]:
        taken, self.pods[:count] = self.pods[:count], []
        return taken


def demands_of(groups: Iterable[PodGroup]) -> list[Demand]:
    merged: dict[tuple[NodeRules, frozenset[tuple[str, int]]], Demand] = {}
    for group in groups:
        rules, requests = rules_of(group.shape), group.shape.requests
        merged.setdefault((rules, frozenset(requests.items())), Demand(rules, requests)).pods.extend(group.pods)
    return [demand for demand in merged.values() if demand.pods]


def as_matrix(rows: Sequence[Mapping[str, int]], resources: Sequence[str]) -> Amounts:
    amounts = [[row.get(name, 0) for name in resources] for row in rows]
    return np.array(amounts, np.float64).reshape(len(rows), len(resources))
