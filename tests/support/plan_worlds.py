"""The clusters that a plan can turn into, and the search for an order in which kube-scheduler would bind its pods."""

from collections import Counter
from itertools import product

from shared.model import names
from tests.support.scheduler_filters import Cluster, Host, hard_spread, may_run, meets, node_takes

STARTED = {names.REGISTERED: "true", names.INITIALIZED: "true"}
_MOST_DEAD_ENDS = 3000


def offerings(catalog):
    return [(instance_type, offering) for instance_type in catalog.types for offering in instance_type.offerings]


def on_sale(problem, instance_type, offering):
    return (instance_type.name, offering.zone, offering.capacity_type) not in problem.sold_out


def existing_host(problem, node):
    labels = STARTED | {names.HOSTNAME: node.name} | node.labels if node.in_flight else node.labels
    expected = _attach_limits(problem, labels.get(names.INSTANCE_TYPE)) if node.in_flight else {}
    host = Host(
        node.name,
        labels,
        node.taints,
        node.allocatable,
        Counter(node.requested),
        [problem.resident_shapes[each] for each in Counter(node.residents).elements()],
        [problem.resident_shapes[each] for each in Counter(node.terminating).elements()],
        {(driver, volume) for driver, volumes in node.volumes.items() for volume in volumes},
        expected | (node.attach_limits or {}),
    )
    return _with_daemons(host, [each for each in problem.daemons if each.key not in node.daemons])


def new_host(problem, state, instance_type, labels, name="brand-new"):
    seen = state.observed.get(instance_type.name, {})
    allocatable = {key: min(amount, seen.get(key, amount)) for key, amount in instance_type.allocatable.items()}
    taints = state.pool.spec.template.spec.taints or ()
    host = Host(name, labels | STARTED | {names.HOSTNAME: name}, taints, allocatable)
    host.attach_limits = _attach_limits(problem, instance_type.name)
    return _with_daemons(host, problem.daemons)


def launchable(state, catalog):
    """Each type, offering and set of labels that the pool's requirements allow."""
    pool, requirements = state.pool, state.pool.spec.template.spec.requirements
    known = {key for instance_type, offering in offerings(catalog) for key in instance_type.node_labels(offering)}
    listed = {
        each.key: each.values or ("0",)
        for each in sorted(requirements, key=lambda each: len(each.values))
        if each.operator in ("In", "Exists") and names.LABEL_ALIASES.get(each.key, each.key) not in known
    }
    for (instance_type, offering), values in product(offerings(catalog), product(*listed.values())):
        labels = {**pool.node_labels, **dict(zip(listed, values, strict=True)), **instance_type.node_labels(offering)}
        if pool.node_labels.items() <= labels.items() and meets(requirements, labels):
            yield instance_type, offering, labels


def bound(problem, placements):
    """The cluster once each host has its pods, given as a group for each. Fails if no order lets them all bind."""
    cluster = Cluster(list(placements), problem.namespaces)
    for host, groups in placements.items():
        assert node_takes(host, groups), f"{host.name} cannot take its pods"
        for group in groups:  # these filters give the same verdict in any order
            assert cluster.keeps_apart(group.shape, host), f"{group.pods[0]} clashes with a pod near {host.name}"
            host.pods.append(group.shape)
            host.requested.update(group.shape.requests)
            own = ((driver, object()) for driver, count in group.volumes.own for _ in range(count))
            host.volumes.update(own, group.volumes.shared)
    _find_order(cluster, [(host, group.shape) for host, groups in placements.items() for group in groups])
    return cluster


def depends_on_others(shape):
    return bool(shape.affinity.pod_affinity.required or hard_spread(shape))


def _find_order(cluster, placed):
    """Depth first. A pod that neither depends on others nor is counted by them may come at any time."""
    owners = {id(shape): shape for _, shape in placed if depends_on_others(shape)}.values()

    def counted(shape):
        return any(cluster.counts(each, owner, shape) for owner in owners for each in hard_spread(owner)) or any(
            cluster.selects(term, owner, shape) for owner in owners for term in owner.affinity.pod_affinity.required
        )

    ordered = [(host, shape) for host, shape in placed if depends_on_others(shape) or counted(shape)]
    ordered.sort(key=lambda each: not depends_on_others(each[1]))
    moves = list({(host, id(shape)): (host, shape) for host, shape in ordered}.values())
    for host, shape in ordered:
        host.pods.remove(shape)
    dead_ends = set()

    def search(left):
        if not any(left):
            return True
        if left in dead_ends or len(dead_ends) > _MOST_DEAD_ENDS:
            return False
        for index, (host, shape) in enumerate(moves):
            if left[index] and cluster.has_company(shape, host) and cluster.spreads(shape, host):
                host.pods.append(shape)
                if search((*left[:index], left[index] - 1, *left[index + 1 :])):
                    return True
                host.pods.pop()
        dead_ends.add(left)
        return False

    counts = Counter((host, id(shape)) for host, shape in ordered)
    assert search(tuple(counts.values())), f"no order meets every spread and affinity ({len(dead_ends)} dead ends)"


def _with_daemons(host, daemons):
    for daemon in daemons:
        if may_run(daemon.shape, host):
            host.pods.append(daemon.shape)
            host.requested.update(daemon.shape.requests)
    return host


def _attach_limits(problem, instance_type):
    known = {driver: limits.get(instance_type, limits.get("")) for driver, limits in problem.attach_limits.items()}
    return {driver: limit for driver, limit in known.items() if limit is not None}
