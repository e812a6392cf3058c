"""Judges a plan one pod and one offering at a time. It shares no logic with the planner, only the data types."""

import random
from collections import Counter
from dataclasses import replace

from shared.model import names
from shared.model.quantities import parse_resources
from tests.support.plan_caps import charge_of, check_cap, dearest, fits_under_cap
from tests.support.plan_worlds import bound, depends_on_others, existing_host, launchable, new_host, offerings, on_sale
from tests.support.scheduler_filters import Cluster, add, covers, hard_spread, meets, node_takes

_OTHER_WORLDS = 2


def check_plan(problem, catalog, plan):
    _Judge(problem, catalog, plan).check()


class _Judge:
    def __init__(self, problem, catalog, plan):
        self.problem, self.catalog, self.plan = problem, catalog, plan
        self.group_of = {pod: group for group in problem.groups for pod in group.pods}
        self.states = {state.pool.name: state for state in problem.pools}
        self.types = {each.name: each for each in catalog.types}

    def check(self):
        plan = self.plan
        outcomes = [*(each.pods for each in (*plan.nodes, *plan.unschedulable)), *plan.seated.values()]
        assert sorted(pod for pods in outcomes for pod in pods) == sorted(self.group_of), "one outcome for each pod"
        assert plan.floor_usd_per_hour <= plan.usd_per_hour * (1 + 1e-6) + 1e-5, "the floor is above the cost"
        for name in {node.nodepool for node in plan.nodes}:
            assert min(self.headroom(name, plan.nodes).values(), default=0) >= 0, f"{name} is over a limit"
        for name in {node.reservation for node in plan.nodes} - {""}:
            assert self.free_slots(name, plan.nodes) >= 0, f"{name} is overbooked"
        if self.problem.cap:
            check_cap(self.problem, [dearest(node, self.catalog) for node in plan.nodes])

        choices, dice = [self.check_claim(node) for node in plan.nodes], random.Random(0)
        cluster = self.world([(self.types[node.instance_type], node.node_labels) for node in plan.nodes])
        for _ in range(_OTHER_WORLDS if plan.nodes else 0):
            self.world([dice.choice(each) for each in choices])

        for entry in plan.unschedulable:
            assert entry.refusals and all(each.code and each.message for each in entry.refusals)
            for group in self.distinct_groups(entry.pods):
                if not (group.volumes.error or group.shape.claims_devices):
                    self.check_refusal(group, cluster)
        self.check_last_resorts(cluster)

    def world(self, launched):
        """The cluster, if the cloud launches these types and labels for the claims."""
        problem = self.problem
        pods = {existing_host(problem, node): self.plan.seated.get(node.name, ()) for node in problem.nodes}
        for index, (node, choice) in enumerate(zip(self.plan.nodes, launched, strict=True)):
            pods[new_host(problem, self.states[node.nodepool], *choice, f"new-{index}")] = node.pods
        return bound(problem, {host: [self.group_of[pod] for pod in on] for host, on in pods.items()})

    def check_claim(self, node):
        """Returns all that the cloud could launch for it."""
        problem, state, groups = self.problem, self.states[node.nodepool], [self.group_of[pod] for pod in node.pods]
        pool, template = state.pool, state.pool.spec.template.spec
        assert groups and not state.unusable and not pool.static
        assert not any(group.volumes.error or group.shape.claims_devices for group in groups)
        assert pool.node_labels.items() <= node.claim_labels.items() <= node.node_labels.items()
        assert covers(node.requests, add(group.shape.requests for group in groups))
        (listed,) = (each.values for each in node.requirements if each.key == names.INSTANCE_TYPE)
        assert 0 < len(listed) <= 600

        choices, for_sale, distinct = [], [], self.distinct_groups(node.pods)
        for instance_type, offering in offerings(self.catalog):
            labels = {**instance_type.node_labels(offering), **node.claim_labels}
            if not meets(node.requirements, labels):
                continue
            where = (instance_type.name, offering.zone, offering.capacity_type)
            host = new_host(problem, state, instance_type, labels)
            assert instance_type.node_labels(offering).items() <= labels.items()
            assert meets(template.requirements, labels), f"{where} breaks the pool's requirements"
            assert node_takes(host, groups), f"{where} cannot take {node.pods}"
            alone = Cluster([host], problem.namespaces)
            assert all(alone.keeps_apart(group.shape, host) for group in distinct), f"a daemon on {where} clashes"
            assert covers(node.ceiling, instance_type.capacity), f"{where} is above the ceiling"
            assert covers(instance_type.allocatable, node.requests), f"{where} is smaller than the claim's requests"
            assert offering.reservation == node.reservation, f"{where} is not of the claim's reservation"
            choices.append((instance_type, labels))
            if on_sale(problem, instance_type, offering):
                for_sale.append((offering.usd_per_hour, labels))

        assert (node.usd_per_hour, node.node_labels) in for_sale
        assert node.usd_per_hour <= min(price for price, _ in for_sale) * 1.021
        assert not node.min_values_relaxed or node.reservation or problem.min_values_policy == "BestEffort"
        for each in (*node.requirements, *(() if node.min_values_relaxed else template.requirements)):
            if (each.min_values or 0) > 1:
                values = {labels.get(names.LABEL_ALIASES.get(each.key, each.key)) for _, labels in for_sale}
                assert len(values - {None}) >= each.min_values, f"too few values of {each.key}"
        return choices

    def check_refusal(self, group, cluster):
        """No node has a place for the pod, and no pool could launch one, even without the nodes of lesser pods."""
        shape, nodes = group.shape, self.plan.nodes
        # A spread counts, as empty, the domains that the pod could launch in, and may count those of other pods' nodes.
        own, others = (self.possible(each if hard_spread(shape) else ()) for each in ([group], self.problem.groups))

        def admits(cluster, host):
            return cluster.admits(shape, host) and cluster.spreads(shape, host, own)

        for host in cluster.hosts[: len(self.problem.nodes)]:
            fits = node_takes(host, [group]) and admits(cluster, host) and cluster.spreads(shape, host, others)
            assert not fits, f"{host.name} has room for {group.pods}"
        if not depends_on_others(shape):
            nodes = [
                each for each in nodes if any(self.group_of[p].shape.priority >= shape.priority for p in each.pods)
            ]
        for host in self.hosts_for(group, self.problem.pools, nodes):
            grown = Cluster([*cluster.hosts, host], cluster.namespaces)
            assert not admits(grown, host), f"{host.labels} could be launched for {group.pods}"

    def possible(self, groups):
        hosts = (host for group in groups for host in self.hosts_for(group, self.problem.pools, (), strict=False))
        return [replace(host, name=f"possible-{index}", pods=[]) for index, host in enumerate(hosts)]

    def check_last_resorts(self, cluster):
        """A troubled pool or a doubtful node gets only the pods that no sound pool could take."""
        sound = [each for each in self.problem.pools if not each.troubled]
        pods = [pod for each in self.plan.nodes if self.states[each.nodepool].troubled for pod in each.pods]
        pods += [pod for each in self.problem.nodes if each.doubtful for pod in self.plan.seated.get(each.name, ())]
        top = max((group.shape.priority for group in self.problem.groups), default=0)
        for group in self.distinct_groups(pods):
            if group.shape.priority == top and not depends_on_others(group.shape):
                for host in self.hosts_for(group, sound, self.plan.nodes):
                    grown = Cluster([*cluster.hosts, host], cluster.namespaces)
                    assert not grown.admits(group.shape, host), f"a sound pool could take {group.pods}"

    def hosts_for(self, group, states, bought, strict=True):
        """The new nodes that could hold one such pod. If `strict`, only those of which that is certain."""
        problem = self.problem
        charged = [dearest(node, self.catalog) for node in bought] if problem.cap else []
        for state in states:
            floors = any(each.min_values for each in state.pool.spec.template.spec.requirements)
            if state.unusable or state.pool.static or (strict and floors and problem.min_values_policy == "Strict"):
                continue
            left = self.headroom(state.pool.name, bought)
            for instance_type, offering, labels in launchable(state, self.catalog):
                charge = instance_type.capacity | {"nodes": 1}
                if (
                    on_sale(problem, instance_type, offering)
                    and all(charge.get(name, 0) <= max(left[name], 0) for name in left)
                    and (not offering.reservation or self.free_slots(offering.reservation, bought) > 0)
                    and fits_under_cap(problem, charged, charge_of(instance_type, offering), first=not self.plan.nodes)
                ):
                    host = new_host(problem, state, instance_type, labels)
                    if strict and instance_type.name not in state.observed:
                        host.requested.update(self.worst_shortfall(state))
                    if covers(host.allocatable, host.requested) and node_takes(host, [group]):
                        yield host

    def worst_shortfall(self, state):
        """Types that nobody has seen may be taken to fall as far short as any that was."""
        worst = Counter()
        for name, seen in state.observed.items():
            if name in self.types:
                worst |= Counter({key: self.types[name].allocatable.get(key, 0) - seen[key] for key in seen})
        return worst

    def headroom(self, pool, bought):
        state = self.states[pool]
        used = add([state.usage, *(node.ceiling | {"nodes": 1} for node in bought if node.nodepool == pool)])
        return {name: limit - used[name] for name, limit in parse_resources(state.pool.spec.limits).items()}

    def free_slots(self, name, bought):
        slots = min(each.reservation_slots for _, each in offerings(self.catalog) if each.reservation == name)
        return slots - self.problem.reservations_used.get(name, 0) - sum(node.reservation == name for node in bought)

    def distinct_groups(self, pods):
        return list({id(self.group_of[pod]): self.group_of[pod] for pod in pods}.values())
