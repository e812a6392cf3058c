"""The rules between pods, compiled into counters.

A **tally** counts some kind of pod on each node. A pod *feeds* the tallies that count it, and its rules each *read*
one over the domains of a topology key. Affinity, anti-affinity in both directions, spread, host ports and shared
volumes all take this form.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from shared.model import names
from shared.model.meta import Labels
from shared.model.pod_spec import PodAffinityTerm, SpreadConstraint
from shared.model.pods import HostPort, PodShape
from shared.planning.pod_selectors import PodSelector, SelectorIndex, affinity_selector, conjunction, spread_selector
from shared.planning.problem import Problem

Tally = int

_EVERY_ADDRESS = ("", "0.0.0.0", "::")


@dataclass(frozen=True)
class Avoid:
    """Its domain must hold no counted pod."""

    tally: Tally
    key: str
    cause: str  # own, inverse or port
    detail: str = ""


@dataclass(frozen=True)
class Need:
    """Its domain must hold a counted pod, unless there is none anywhere and this pod is the first."""

    tally: Tally
    key: str


@dataclass(frozen=True)
class Spread:
    tally: Tally
    key: str
    max_skew: int
    min_domains: int
    honors_affinity: bool
    honors_taints: bool
    soft: bool


TopologyRule = Avoid | Need | Spread


@dataclass(frozen=True)
class PodTopology:
    rules: tuple[TopologyRule, ...] = ()
    wishes: tuple[TopologyRule, ...] = ()  # soft rules that may steer a purchase
    feeds: frozenset[Tally] = frozenset()


class Topology:
    """Only what some waiting pod's rules read gets a tally, so a cluster without such pods costs nothing."""

    def __init__(self, problem: Problem) -> None:
        waiting = {group.shape.fingerprint: group.shape for group in problem.groups}
        shapes = [*waiting.values(), *problem.resident_shapes.values(), *(each.shape for each in problem.daemons)]
        self._namespaces: dict[str, Labels] = {shape.namespace: {} for shape in shapes} | problem.namespaces
        self._respect_wishes = problem.preference_policy == "Respect"
        self._tallies: dict[Hashable, Tally] = {}
        self._counting: defaultdict[PodSelector, list[Tally]] = defaultdict(list)
        self.skips_terminating: set[Tally] = set()

        self._repellents: defaultdict[PodSelector, dict[str, None]] = defaultdict(dict)  # their topology keys
        for shape in shapes:
            for selector, key in self._repelled_by(shape):
                self._repellents[selector][key] = None
        self._repellent_index = SelectorIndex(self._repellents)

        compiled = {name: (tuple(self._rules(shape)), tuple(self._wishes(shape))) for name, shape in waiting.items()}
        self._index = SelectorIndex(self._counting)
        self.of_waiting = {name: PodTopology(*compiled[name], self.fed_by(shape)) for name, shape in waiting.items()}

        self._keys_reading: defaultdict[Tally, set[str]] = defaultdict(set)
        for rules, wishes in compiled.values():
            for rule in (*rules, *wishes):
                self._keys_reading[rule.tally].add(rule.key)

    def tally(self, subject: Hashable) -> Tally:
        return self._tallies.setdefault(subject, len(self._tallies))

    def fed_by(self, shape: PodShape) -> frozenset[Tally]:
        if not self._tallies:
            return frozenset()
        subjects = [
            *(("repels", *each) for each in self._repelled_by(shape)),
            *(("port", port.port, port.protocol, ip) for port in shape.host_ports for ip in (None, _address(port))),
        ]
        counted = (tally for selector in self._index.matching(shape) for tally in self._counting[selector])
        return frozenset((*counted, *(self._tallies[each] for each in subjects if each in self._tallies)))

    def keys_that_matter(self, pod: PodTopology) -> frozenset[str]:
        """The labels of its node on which its own rules, or other pods', depend. Every node is its own host."""
        own = {rule.key for rule in (*pod.rules, *pod.wishes)}
        return frozenset(own.union(*(self._keys_reading.get(tally, ()) for tally in pod.feeds)) - {names.HOSTNAME})

    def _rules(self, shape: PodShape) -> Iterator[TopologyRule]:
        for port in shape.host_ports:
            for ip in ("", _address(port)) if _address(port) else (None,):
                tally = self.tally(("port", port.port, port.protocol, ip))
                yield Avoid(tally, names.HOSTNAME, "port", f"{port.port}/{port.protocol}")
        for selector, key in self._repelled_by(shape):
            yield Avoid(self._pods(selector), key, "own")
        for selector in self._repellent_index.matching(shape):
            for key in self._repellents[selector]:
                yield Avoid(self.tally(("repels", selector, key)), key, "inverse")
        yield from self._needs(shape.affinity.pod_affinity.required, shape)
        yield from (self._spread(each, shape) for each in shape.spread if each.when_unsatisfiable == "DoNotSchedule")

    def _wishes(self, shape: PodShape) -> Iterator[TopologyRule]:
        """Soft anti-affinity and soft host rules are left out: kube-scheduler would leave their nodes empty."""
        if not self._respect_wishes:
            return
        preferred = sorted(shape.affinity.pod_affinity.preferred, key=lambda each: -each.weight)
        terms = [each.pod_affinity_term for each in preferred if each.pod_affinity_term.topology_key != names.HOSTNAME]
        yield from self._needs(terms[:1], shape)
        for each in shape.spread:
            if each.when_unsatisfiable == "ScheduleAnyway" and each.topology_key != names.HOSTNAME:
                yield self._spread(each, shape)

    def _needs(self, terms: Sequence[PodAffinityTerm], shape: PodShape) -> Iterable[Need]:
        """kube-scheduler counts only the pods that match all of the terms."""
        if not terms:
            return ()
        tally = self._pods(conjunction([affinity_selector(term, shape, self._namespaces) for term in terms]))
        return dict.fromkeys(Need(tally, _key(term.topology_key)) for term in terms)

    def _spread(self, constraint: SpreadConstraint, shape: PodShape) -> Spread:
        return Spread(
            tally=self._pods(spread_selector(constraint, shape), terminating=False),
            key=_key(constraint.topology_key),
            max_skew=constraint.max_skew,
            min_domains=constraint.min_domains,
            honors_affinity=constraint.node_affinity_policy == "Honor",
            honors_taints=constraint.node_taints_policy == "Honor",
            soft=constraint.when_unsatisfiable == "ScheduleAnyway",
        )

    def _pods(self, selector: PodSelector, terminating: bool = True) -> Tally:
        tally = self.tally(("pods", selector, terminating))
        if tally not in self._counting[selector]:
            self._counting[selector].append(tally)
        if not terminating:
            self.skips_terminating.add(tally)
        return tally

    def _repelled_by(self, shape: PodShape) -> list[tuple[PodSelector, str]]:
        terms = shape.affinity.pod_anti_affinity.required
        return [(affinity_selector(term, shape, self._namespaces), _key(term.topology_key)) for term in terms]


def _address(port: HostPort) -> str:
    """Empty for a port on every address."""
    return "" if port.ip in _EVERY_ADDRESS else port.ip


def _key(topology_key: str) -> str:
    return names.LABEL_ALIASES.get(topology_key, topology_key)
