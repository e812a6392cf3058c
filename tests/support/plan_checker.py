"""Judges a plan one pod and one offering at a time. It shares no logic with the planner, only the data types."""

from collections import Counter
from itertools import product

from shared.model import names
from shared.model.quantities import parse_resources

COMPARE = {"Gt": int.__gt__, "Lt": int.__lt__, "Gte": int.__ge__, "Lte": int.__le__}
STARTED = {names.REGISTERED: "true", names.INITIALIZED: "true"}


def check_plan(problem, catalog, plan):
    shapes = {pod: group.shape for group in problem.groups for pod in group.pods}
    placed = [pod for node in plan.nodes for pod in node.pods] + [pod for pods in plan.seated.values() for pod in pods]
    refused = [pod for entry in plan.unschedulable for pod in entry.pods]
    assert sorted(placed + refused) == sorted(shapes), "every pod has exactly one outcome"

    existing = {node.name: node for node in problem.nodes}
    for name, pods in plan.seated.items():
        assert existing_takes(problem, existing[name], [shapes[pod] for pod in pods]), f"{name} cannot take {pods}"

    states = {state.pool.name: state for state in problem.pools}
    for node in plan.nodes:
        check_claim(problem, catalog, states[node.nodepool], node, [shapes[pod] for pod in node.pods])

    headroom = {}
    for name, state in states.items():
        bought = [node.ceiling | {"nodes": 1} for node in plan.nodes if node.nodepool == name]
        used = add([state.usage, *bought])
        headroom[name] = {key: limit - used[key] for key, limit in parse_resources(state.pool.spec.limits).items()}
        assert not bought or min(headroom[name].values(), default=0) >= 0, f"{name} is over a limit"

    for entry in plan.unschedulable:
        assert entry.refusals and all(each.code and each.message for each in entry.refusals)
        if not entry.refusals[0].code.startswith("unsupported_"):
            for shape in {shapes[pod].fingerprint: shapes[pod] for pod in entry.pods}.values():
                check_refusal(problem, catalog, plan, shapes, shape, headroom)


def check_claim(problem, catalog, state, node, shapes):
    pool, template = state.pool, state.pool.spec.template.spec
    assert shapes and not state.unusable and not pool.static
    assert pool.node_labels.items() <= node.claim_labels.items() <= node.node_labels.items()
    (listed,) = (each.values for each in node.requirements if each.key == names.INSTANCE_TYPE)
    assert 0 < len(listed) <= 600

    on_sale = []
    for instance_type, offering in offerings(catalog):
        labels = {**instance_type.node_labels(offering), **node.claim_labels}
        if not meets(node.requirements, labels):
            continue
        where = (instance_type.name, offering.zone, offering.capacity_type)
        assert all(instance_type.node_labels(offering).get(key, value) == value for key, value in labels.items())
        assert meets(template.requirements, labels), f"{where} breaks the pool's requirements"
        assert new_node_takes(problem, pool, instance_type, labels, shapes), f"{where} cannot take {node.pods}"
        assert covers(node.ceiling, instance_type.capacity), f"{where} is above the ceiling"
        assert covers(instance_type.allocatable, node.requests), f"{where} is smaller than the claim's requests"
        if where not in problem.sold_out:
            on_sale.append((offering.usd_per_hour, labels))

    assert (node.usd_per_hour, node.node_labels) in on_sale
    assert node.usd_per_hour <= min(price for price, _ in on_sale) * 1.021
    assert covers(node.requests, add(shape.requests for shape in shapes))
    for requirement in template.requirements:
        if (requirement.min_values or 0) > 1:
            assert len({labels.get(requirement.key) for _, labels in on_sale} - {None}) >= requirement.min_values


def check_refusal(problem, catalog, plan, shapes, shape, headroom):
    """No node has room for the pod, and no pool could launch one for it alone."""
    for node in problem.nodes:
        seated = [shapes[pod] for pod in plan.seated.get(node.name, ())]
        assert not existing_takes(problem, node, [*seated, shape]), f"{node.name} has room for a refused pod"
    for state in problem.pools:
        pool, requirements = state.pool, state.pool.spec.template.spec.requirements
        if state.unusable or pool.static or any(each.min_values for each in requirements):
            continue
        for (instance_type, offering), own in product(offerings(catalog), own_label_choices(pool, catalog)):
            labels = {**pool.node_labels, **own, **instance_type.node_labels(offering)}
            left = headroom[pool.name]
            assert not (
                (instance_type.name, offering.zone, offering.capacity_type) not in problem.sold_out
                and pool.node_labels.items() <= labels.items()
                and meets(requirements, labels)
                and all((instance_type.capacity | {"nodes": 1}).get(key, 0) <= left[key] for key in left)
                and new_node_takes(problem, pool, instance_type, labels, [shape])
            ), f"{pool.name} could launch {instance_type.name} for a refused pod"


def own_label_choices(pool, catalog):
    known = {key for instance_type, offering in offerings(catalog) for key in instance_type.node_labels(offering)}
    listed = {
        each.key: each.values
        for each in pool.spec.template.spec.requirements
        if each.operator == "In" and names.LABEL_ALIASES.get(each.key, each.key) not in known
    }
    return [dict(zip(listed, values, strict=True)) for values in product(*listed.values())]


def new_node_takes(problem, pool, instance_type, labels, shapes):
    labels = labels | STARTED | {names.HOSTNAME: "brand-new"}
    taints = pool.spec.template.spec.taints or ()
    daemons = [daemon.shape for daemon in problem.daemons if may_run(daemon.shape, "brand-new", labels, taints)]
    welcome = all(may_run(shape, "brand-new", labels, taints) for shape in shapes)
    return welcome and covers(instance_type.allocatable, add(shape.requests for shape in [*shapes, *daemons]))


def existing_takes(problem, node, shapes):
    labels = STARTED | {names.HOSTNAME: node.name} | node.labels if node.in_flight else node.labels
    coming = [
        daemon.shape.requests
        for daemon in problem.daemons
        if daemon.key not in node.daemons and may_run(daemon.shape, node.name, labels, node.taints)
    ]
    asked = add(shape.requests for shape in shapes)
    used = add([asked, node.requested, *coming])
    welcome = all(may_run(shape, node.name, labels, node.taints) for shape in shapes)
    return welcome and covers(node.allocatable, {name: used[name] for name in asked})


def may_run(shape, node_name, labels, taints):
    for taint in taints:
        if taint.effect != "PreferNoSchedule" and not any(tolerates(each, taint) for each in shape.tolerations):
            return False
    if any(labels.get(names.LABEL_ALIASES.get(key, key)) != value for key, value in shape.node_selector.items()):
        return False
    required = shape.affinity.node_affinity.required
    return required is None or any(
        (term.match_expressions or term.match_fields)
        and meets(term.match_expressions, labels)
        and meets(term.match_fields, {"metadata.name": node_name})
        for term in required.node_selector_terms
    )


def tolerates(toleration, taint):
    if (toleration.effect and toleration.effect != taint.effect) or (toleration.key and toleration.key != taint.key):
        return False
    return toleration.operator == "Exists" or toleration.value == taint.value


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


def offerings(catalog):
    return [(instance_type, offering) for instance_type in catalog.types for offering in instance_type.offerings]


def add(parts):
    result = Counter()
    for part in parts:
        result.update(part)
    return result


def covers(room, load):
    return all(room.get(name, 0) >= amount for name, amount in load.items())
