"""kube-scheduler's filters, one pod and one node at a time. They share no logic with the planner, only data types."""

from collections import Counter
from dataclasses import dataclass, field

from shared.model import names

COMPARE = {"Gt": int.__gt__, "Lt": int.__lt__, "Gte": int.__ge__, "Lte": int.__le__}
WILDCARDS = ("", "0.0.0.0", "::")


@dataclass(eq=False)
class Host:
    name: str
    labels: dict
    taints: tuple
    allocatable: dict
    requested: Counter = field(default_factory=Counter)
    pods: list = field(default_factory=list)  # their shapes
    terminating: list = field(default_factory=list)
    volumes: set = field(default_factory=set)  # driver and volume
    attach_limits: dict = field(default_factory=dict)

    def label(self, key):
        return self.name if key == names.HOSTNAME else self.labels.get(names.LABEL_ALIASES.get(key, key))


def node_takes(host, groups):
    """The filters that look at no other pod's rules, for one more pod of each of these groups."""
    asked = add(group.shape.requests for group in groups)
    if not covers(host.allocatable, {name: amount + host.requested[name] for name, amount in asked.items()}):
        return False
    new = {volume for group in groups for volume in group.volumes.shared} - host.volumes
    attaching = add([Counter(driver for driver, _ in new), *(dict(group.volumes.own) for group in groups)])
    attached = Counter(driver for driver, _ in host.volumes)
    if any(attached[name] + count > host.attach_limits.get(name, 10**9) for name, count in attaching.items()):
        return False
    return all(
        may_run(group.shape, host) and all(selects_node(reach, host) for reach in group.volumes.reach)
        for group in {id(group): group for group in groups}.values()
    )


def may_run(shape, host):
    return tolerates_all(shape, host) and has_affinity_to(shape, host)


def tolerates_all(shape, host):
    def tolerates(toleration, taint):
        if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
            return False
        if toleration.operator in COMPARE:
            return COMPARE[toleration.operator](int(taint.value), int(toleration.value))
        return toleration.operator == "Exists" or toleration.value == taint.value

    hard = (taint for taint in host.taints if taint.effect != "PreferNoSchedule")
    return all(any(tolerates(each, taint) for each in shape.tolerations) for taint in hard)


def has_affinity_to(shape, host):
    required = shape.affinity.node_affinity.required
    selected = all(host.label(key) == value for key, value in shape.node_selector.items())
    return selected and (required is None or selects_node(required, host))


def selects_node(selector, host):
    return any(
        (term.match_expressions or term.match_fields)
        and meets(term.match_expressions, host.labels)
        and meets(term.match_fields, {"metadata.name": host.name})
        for term in selector.node_selector_terms
    )


class Cluster:
    """The filters between pods. None of them expects the pod on its host yet."""

    def __init__(self, hosts, namespaces):
        self.hosts, self.namespaces = hosts, namespaces
        self._verdicts = {}

    def admits(self, shape, host):
        return self.keeps_apart(shape, host) and self.has_company(shape, host) and self.spreads(shape, host)

    def keeps_apart(self, shape, host):
        """Host ports, and anti-affinity in both directions."""
        taken = [port for other in host.pods + host.terminating for port in other.host_ports]
        if any(ports_clash(ours, theirs) for ours in shape.host_ports for theirs in taken):
            return False
        return not any(
            self.selects(term, owner, target) and same_domain(term.topology_key, host, there)
            for there, other in self._everyone()
            for owner, target in ((shape, other), (other, shape))
            for term in owner.affinity.pod_anti_affinity.required
        )

    def has_company(self, shape, host):
        terms = shape.affinity.pod_affinity.required
        keys = [term.topology_key for term in terms]
        if not terms or any(host.label(key) is None for key in keys):
            return not terms
        found = [there for there, other in self._everyone() if all(self.selects(term, shape, other) for term in terms)]
        if not any(there.label(key) is not None for there in found for key in keys):
            return all(self.selects(term, shape, shape) for term in terms)
        return all(any(same_domain(key, host, there) for there in found) for key in keys)

    def spreads(self, shape, host, possible=()):
        """`possible` are nodes that do not exist, whose domains count as if they did."""
        constraints = hard_spread(shape)
        labelled = [
            there
            for there in (*self.hosts, *possible)
            if all(there.label(each.topology_key) is not None for each in constraints)
        ]
        if host not in labelled:
            return False
        for each in constraints:
            counts = Counter()
            for there in labelled:
                if (each.node_affinity_policy == "Ignore" or has_affinity_to(shape, there)) and (
                    each.node_taints_policy == "Ignore" or tolerates_all(shape, there)
                ):
                    counts[there.label(each.topology_key)] += sum(self.counts(each, shape, pod) for pod in there.pods)
            lowest = min(counts.values()) if len(counts) >= each.min_domains else 0
            if counts[host.label(each.topology_key)] + self.counts(each, shape, shape) - lowest > each.max_skew:
                return False
        return True

    def counts(self, constraint, owner, target):
        selector = constraint.label_selector
        if selector is None or target.namespace != owner.namespace:
            return False
        own = {key: owner.labels[key] for key in constraint.match_label_keys if key in owner.labels}
        says_something = bool(own or selector.match_labels or selector.match_expressions)
        return says_something and selects_labels(selector, target.labels) and own.items() <= target.labels.items()

    def selects(self, term, owner, target):
        case = (id(term), id(owner), id(target))
        if case not in self._verdicts:
            self._verdicts[case] = self._selects(term, owner, target)
        return self._verdicts[case]

    def _selects(self, term, owner, target):
        if term.namespace_selector is None:
            in_scope = target.namespace in (term.namespaces or [owner.namespace])
        else:
            labels = {"kubernetes.io/metadata.name": target.namespace, **self.namespaces.get(target.namespace, {})}
            in_scope = target.namespace in term.namespaces or selects_labels(term.namespace_selector, labels)
        ours, theirs = owner.labels, target.labels
        return (
            in_scope
            and term.label_selector is not None
            and selects_labels(term.label_selector, theirs)
            and all(theirs.get(key) == ours[key] for key in term.match_label_keys if key in ours)
            and all(theirs.get(key) != ours[key] for key in term.mismatch_label_keys if key in ours)
        )

    def _everyone(self):
        return ((host, shape) for host in self.hosts for shape in host.pods + host.terminating)


def hard_spread(shape):
    return [each for each in shape.spread if each.when_unsatisfiable == "DoNotSchedule"]


def same_domain(key, host, other):
    return host.label(key) is not None and host.label(key) == other.label(key)


def ports_clash(ours, theirs):
    same_address = ours.ip == theirs.ip or ours.ip in WILDCARDS or theirs.ip in WILDCARDS
    return (ours.port, ours.protocol) == (theirs.port, theirs.protocol) and same_address


def selects_labels(selector, labels):
    return selector.match_labels.items() <= labels.items() and meets(selector.match_expressions, labels)


def meets(requirements, labels):
    def holds(requirement):
        value = labels.get(names.LABEL_ALIASES.get(requirement.key, requirement.key))
        match requirement.operator:
            case "In":
                return value in requirement.values
            case "NotIn":
                return value not in requirement.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        return (value or "").isdigit() and COMPARE[requirement.operator](int(value), int(requirement.values[0]))

    return all(map(holds, requirements))


def add(parts):
    result = Counter()
    for part in parts:
        result.update(part)
    return result


def covers(room, load):
    return all(room.get(name, 0) >= amount for name, amount in load.items())
