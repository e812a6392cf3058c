"""Waiting pods, merged as far as placement cannot tell them apart."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shared.model import names
from shared.model.pod_spec import WeightedNodeTerm
from shared.model.quantities import Resources
from shared.planning.columns import Amounts, as_matrix
from shared.planning.problem import PodGroup, Problem
from shared.planning.rules import NodeRules, rules_of
from shared.planning.topology import Avoid, Need, PodTopology, Spread, Tally, Topology

ATTACHMENTS = "attachments of "  # with a CSI driver's name, a resource of the planner's own


@dataclass(eq=False)
class Demand:
    rules: NodeRules  # with the reach of its volumes
    own_rules: NodeRules  # without: what a spread's node policies look at
    requests: Resources  # of one pod
    vector: Amounts  # the same, by resource, with the attachments of its own volumes
    shared_volumes: tuple[tuple[Tally, int], ...]  # and the resource that each uses, once on a node
    priority: int
    topology: PodTopology
    keys: frozenset[str]  # labels that must be settled before its node is launched
    preferred: tuple[WeightedNodeTerm, ...]
    pods: list[str] = field(default_factory=list)  # those that still have no place
    fingerprints: dict[str, None] = field(default_factory=dict)
    launchable: dict[str, frozenset[str]] = field(default_factory=dict)  # the domains that new nodes could add

    def take(self, count: int) -> list[str]:
        taken = self.pods[:count]
        del self.pods[:count]
        return taken

    @property
    def alone(self) -> Amounts:
        """What one pod needs of a node that has none of its volumes yet."""
        if not self.shared_volumes:
            return self.vector
        return self.vector + np.bincount([each for _, each in self.shared_volumes], minlength=len(self.vector))

    @property
    def per_host(self) -> float:
        """The most of these pods that one new node may hold."""
        own = (rule for rule in self.topology.rules if rule.key == names.HOSTNAME and rule.tally in self.topology.feeds)
        caps = (rule.max_skew if isinstance(rule, Spread) else 1 for rule in own if not isinstance(rule, Need))
        return min(caps, default=np.inf)


def keys_of(demands: Iterable[Demand]) -> frozenset[str]:
    return frozenset[str]().union(*(each.keys for each in demands))


def resources_of(problem: Problem, groups: Sequence[PodGroup]) -> list[str]:
    """CPU and memory come first, as kube-scheduler scores by them."""
    shapes = [each.shape for each in groups] + [each.shape for each in problem.daemons]
    drivers = (driver for group in groups for driver, _ in (*group.volumes.own, *group.volumes.shared))
    others = {name for shape in shapes for name in shape.requests} | {ATTACHMENTS + driver for driver in drivers}
    return list(dict.fromkeys(["cpu", "memory", "pods", *sorted(others)]))


def demands_of(problem: Problem, groups: Sequence[PodGroup], topology: Topology, resources: list[str]) -> list[Demand]:
    daemon_feeds = [topology.fed_by(daemon.shape) for daemon in problem.daemons]
    merged: dict[Hashable, Demand] = {}
    for group in groups:
        shape, volumes, pod = group.shape, group.volumes, topology.of_waiting[group.shape.fingerprint]
        preferred = shape.affinity.node_affinity.preferred if problem.preference_policy == "Respect" else ()
        own_rules = rules_of(shape)
        key = (own_rules, frozenset(shape.requests.items()), shape.priority, pod, volumes, preferred)
        if key not in merged:
            rules = _beside_daemons(own_rules, pod, daemon_feeds)
            for reach in volumes.reach:
                rules = rules.within(reach)
            amounts = Counter(shape.requests) + Counter({ATTACHMENTS + driver: count for driver, count in volumes.own})
            shared = tuple(
                (topology.tally(("volume", driver, volume)), resources.index(ATTACHMENTS + driver))
                for driver, volume in volumes.shared
            )
            merged[key] = Demand(
                rules=rules,
                own_rules=own_rules,
                requests=shape.requests,
                vector=as_matrix([amounts], resources)[0],
                shared_volumes=shared,
                priority=shape.priority,
                topology=pod,
                keys=topology.keys_that_matter(pod),
                preferred=preferred,
            )
        merged[key].pods += group.pods
        merged[key].fingerprints[shape.fingerprint] = None
    return in_placing_order(list(merged.values()))


def _beside_daemons(rules: NodeRules, pod: PodTopology, daemon_feeds: Sequence[frozenset[Tally]]) -> NodeRules:
    def daemons(kind: type) -> frozenset[int]:
        read = {rule.tally for rule in pod.rules if isinstance(rule, kind) and rule.key == names.HOSTNAME}
        return frozenset(index for index, feeds in enumerate(daemon_feeds) if read & feeds)

    return replace(rules, beside_daemons=daemons(Need), apart_from_daemons=daemons(Avoid)) if pod.rules else rules


def in_placing_order(demands: list[Demand]) -> list[Demand]:
    """By priority. Then pods that others' rules count, so those hold whichever binds first. Then the hardest."""
    if not demands:
        return []
    vectors = np.array([each.vector for each in demands])
    sizes = (vectors / np.maximum(vectors.max(axis=0), 1)).sum(axis=1).tolist()
    read = {rule.tally for each in demands for rule in each.topology.rules if not isinstance(rule, Avoid)}

    def rank(pair: tuple[Demand, float]) -> tuple[int, bool, bool, bool, float]:
        demand, size = pair
        counted_by_others = (demand.topology.feeds & read) - {rule.tally for rule in demand.topology.rules}
        return -demand.priority, not counted_by_others, not demand.topology.rules, not any(demand.rules.terms), -size

    return [demand for demand, _ in sorted(zip(demands, sizes, strict=True), key=rank)]
