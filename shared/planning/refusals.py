"""Says why a pool cannot take a pod. Rules are applied in turn, and the one that leaves no offering is the cause."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from shared.model.policy import CAPPED, format_capped
from shared.model.quantities import format_amount, parse_resources
from shared.model.selectors import Requirement
from shared.planning.blueprints import Blueprint, Pool
from shared.planning.cap import CapRoom
from shared.planning.causes import RefusalCode
from shared.planning.columns import Amounts, Columns, Mask
from shared.planning.demand import ATTACHMENTS, Demand
from shared.planning.device_supply import DEVICES, shortage_of
from shared.planning.draft import Draft
from shared.planning.obstacles import obstacle
from shared.planning.problem import PodGroup, PoolState, Refusal
from shared.planning.rules import NodeRules, Term

NO_NODEPOOL = Refusal("no_nodepool", "there is no NodePool to launch a node from; create one")

_VOLUMES: RefusalCode = "volume_topology"
_MOST_VALUES_SHOWN = 6

_Rule = tuple[RefusalCode, Mask, Callable[[Demand, Blueprint, Mask], str] | None]


def pod_refusal(group: PodGroup) -> Refusal | None:
    """Why no node at all would help, if so."""
    if group.volumes.error:
        return Refusal("volume", group.volumes.error)
    if group.devices:
        return Refusal(*group.devices.error) if group.devices.error else None
    if group.shape.claims_devices:
        why = "the pod has a resource claim for devices, which needs a live cluster with IGNORE_DRA_REQUESTS=false"
        return Refusal("unsupported_device_claim", why)
    return None


def pool_refusal(state: PoolState) -> Refusal | None:
    """Why the pool launches nothing at all, if so."""
    name = state.pool.name
    if state.pool.static:
        return Refusal("pool_static", "it has a fixed number of replicas, and does not grow for pods", name)
    if state.unusable:
        return Refusal("pool_unusable", state.unusable, name)
    if state.pool.deleting:
        return Refusal("pool_unusable", "it is being deleted", name)
    return None


def explain(demand: Demand, pool: Pool, draft: Draft) -> Refusal:
    """For pods that are left over."""
    columns = pool.market.columns

    def outright(code: RefusalCode, message: str) -> Refusal:
        return Refusal(code, message, pool.name, {code: len(columns)})

    if not len(columns):
        return outright("empty_catalog", "the cloud offers no instance type")
    if unmet := pool.unmet():
        return outright("pool_requirements", f"its labels and requirements contradict each other on {unmet[0].key}")
    ref = pool.state.pool.node_class_ref
    if not columns.launchable.any():
        return outright("empty_catalog", f"the cloud offers no instance type for {ref.kind} {ref.name}")
    if not pool.offerings.any():
        culprits = _culprits(pool.requirements, columns.launchable, columns)
        scope = "" if columns.launchable.all() else f" in the zones and for the images of {ref.kind} {ref.name}"
        return outright("pool_requirements", f"no offering{scope} meets its requirement {culprits}")
    if taint := demand.rules.untolerated(pool.taints):
        return outright("taint", f"the pod does not tolerate its taint {taint}")
    if not demand.own_rules.terms:
        return outright("node_selector", "the pod's node selector and required node affinity can match no node")
    if not demand.rules.terms:
        return outright(_VOLUMES, "the pod's volumes and its node selector have no node in common")
    if blueprints := pool.blueprints_for(demand.rules, demand.keys):
        return max((_sieve(demand, each, draft) for each in blueprints), key=lambda each: each[0])[1]
    code, who, rules = _VOLUMES, "the pod's volumes require", demand.rules
    if not pool.blueprints_for(demand.own_rules):
        code, who, rules = "node_selector", "the pod requires", demand.own_rules
    needs = " or ".join(dict.fromkeys(_describe(pool.unmet(term)[0]) for term in rules.terms))
    return outright(code, f"{who} {needs}, which its new nodes would not meet")


def _sieve(demand: Demand, blueprint: Blueprint, draft: Draft) -> tuple[int, Refusal]:
    """How many rules some offering passed, and the refusal."""
    pool, market = blueprint.pool, blueprint.pool.market
    columns, headroom, cap = market.columns, draft.budget.headroom[pool.name], draft.budget.cap
    on_sale, devices = market.on_sale.copy(), market.device_rows
    for offering, each in columns.reservations.items():
        on_sale[offering] &= draft.budget.slots[each.reservation] > 0
    rules: list[_Rule] = [
        ("pool_requirements", pool.offerings, None),
        (
            "node_selector",
            blueprint.matching(demand.own_rules),
            partial(_none_selected, "the pod requires", demand.own_rules),
        ),
        (
            _VOLUMES,
            blueprint.matching(demand.rules),
            partial(_none_selected, "the pod's volumes require", demand.rules),
        ),
        ("devices", np.asarray((blueprint.room[devices] >= demand.alone[devices, None]).all(axis=0)), _too_few_devices),
        ("resources", blueprint.holding(demand.alone), _none_large_enough),
        ("sold_out", on_sale, _all_sold_out),
        ("limits", market.types_within(headroom)[columns.type_of], partial(_over_limit, headroom)),
    ]
    if cap:
        rules.append(("cap", cap.affordable, partial(_over_cap, cap)))
    left = np.ones(len(columns), np.bool_)
    removed: dict[str, int] = {}
    for passed, (code, passing, describe) in enumerate(rules):
        if count := int((left & ~passing).sum()):
            removed[code] = count
        if describe and not (left & passing).any():
            return passed, Refusal(code, describe(demand, blueprint, left), pool.name, removed)
        left &= passing
    suiting = left & blueprint.selected_by(demand.rules)
    if found := obstacle(demand, blueprint, suiting if suiting.any() else left, draft.board):
        return len(rules), Refusal(*found, pool.name, removed | {found[0]: int(left.sum())})
    if not pool.min_values:
        message = "no offering meets all of the pod's rules about other pods at once"
        return len(rules), Refusal("topology", message, pool.name, removed | {"topology": int(left.sum())})
    wanted = ", ".join(f"{count} for {key}" for key, count in pool.min_values.items())
    message = f"the offerings that suit the pod are too few for its minValues ({wanted})"
    message += (
        ", counting only those within the cluster's cap" if cap and (pool.offerings & ~cap.affordable).any() else ""
    )
    return len(rules) + 1, Refusal("min_values", message, pool.name, removed | {"min_values": int(left.sum())})


def _none_selected(who: str, rules: NodeRules, demand: Demand, blueprint: Blueprint, left: Mask) -> str:
    pool = blueprint.pool
    terms = (term for term in rules.terms if not pool.unmet(term))
    needs = " or ".join(dict.fromkeys(_culprits(term, left, pool.market.columns) for term in terms))
    return f"{who} {needs}, which none of its offerings meets"


def _too_few_devices(demand: Demand, blueprint: Blueprint, left: Mask) -> str:
    market = blueprint.pool.market
    for row in market.device_rows:
        if (most := int(blueprint.room[row, left].max())) < (asked := int(demand.alone[row])):
            return shortage_of(market.resources[row], asked, most)
    return "no single instance type that the pod could use has all the devices that it claims"


def _none_large_enough(demand: Demand, blueprint: Blueprint, left: Mask) -> str:
    market = blueprint.pool.market
    most_room = blueprint.room[:, left].max(axis=1)
    most_allocatable = blueprint.pool.allocatable[:, left].max(axis=1)
    for name, room, allocatable, amount in zip(
        market.resources, most_room, most_allocatable, demand.alone, strict=True
    ):
        if room >= (asked := int(amount)):
            continue
        if name.startswith(ATTACHMENTS):
            return f"the pod needs {asked} {name}, and no instance type that it could use allows more than {int(room)}"
        if room < 0 and (allocatable or not asked):
            return f"the DaemonSets alone request more {name} than any instance type that the pod could use has"
        needs = f"the pod requests {format_amount(name, asked)} {name}"
        if not allocatable:
            return f"{needs}, and no instance type that it could use has any"
        beside = " beside the DaemonSets" if room < allocatable else ""
        return f"{needs}, and the largest instance type that it could use has {format_amount(name, int(room))}{beside}"
    asks = (
        f"{format_amount(name, amount)} {name}"
        for name, amount in sorted(demand.requests.items())
        if name != "pods" and not name.startswith(DEVICES)
    )
    return f"no single instance type that the pod could use has room for its DaemonSets and {', '.join(asks) or 'it'}"


def _all_sold_out(demand: Demand, blueprint: Blueprint, left: Mask) -> str:
    return "every offering that suits the pod is sold out just now; more types, zones or capacity types would help"


def _over_limit(headroom: Amounts, demand: Demand, blueprint: Blueprint, left: Mask) -> str:
    pool, market = blueprint.pool, blueprint.pool.market
    over = market.capacity[market.columns.types_of(left)] > headroom
    binding = np.asarray(over.all(axis=0) if over.all(axis=0).any() else over.any(axis=0))
    limits = parse_resources(pool.state.pool.spec.limits)
    named = ", ".join(
        f"{name}: {format_amount(name, int(spare))} of {format_amount(name, limits[name])} left"
        for name, spare, binds in zip(market.limited, headroom, binding, strict=True)
        if binds
    )
    return f"any node that suits the pod would exceed its limits ({named})"


def _over_cap(cap: CapRoom, demand: Demand, blueprint: Blueprint, left: Mask) -> str:
    charges = cap.charges[left]
    over = cap.exceeded_by(charges)
    binding = np.asarray(over.all(axis=0) if over.all(axis=0).any() else over.any(axis=0))
    named = ", ".join(
        f"{name}: {format_capped(name, int(max(spare, 0)))} of {format_capped(name, cap.state.limits[name])} left"
        for name, spare, binds in zip(CAPPED, cap.left, binding, strict=True)
        if binds
    )
    if (charges <= cap.left).all(axis=1).any():
        return f"any node that suits the pod would leave no room to replace one under the cluster's cap ({named})"
    return f"any node that suits the pod would exceed the cluster's cap ({named})"


def _culprits(requirements: Term, among: Mask, columns: Columns) -> str:
    """A requirement that no offering meets even by itself or, failing that, all those that rule some out."""
    met = [(each, columns.meeting([each])[among]) for each in requirements]
    alone = [each for each, mask in met if not mask.any()]
    return _describe_all(alone[:1] or (each for each, mask in met if not mask.all()))


def _describe_all(requirements: Iterable[Requirement]) -> str:
    return " and ".join(map(_describe, requirements))


def _describe(requirement: Requirement) -> str:
    values: Sequence[str] = requirement.values
    if len(values) > _MOST_VALUES_SHOWN:
        values = [*values[:_MOST_VALUES_SHOWN], "..."]
    listed = f" [{', '.join(values)}]" if values else ""
    return f"{requirement.key} {requirement.operator}{listed}"
