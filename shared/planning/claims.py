"""Turns packed nodes into claims."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from shared.model import names
from shared.model.quantities import Resources, total
from shared.model.selectors import Requirement
from shared.planning.alternatives import MAX_LISTED_TYPES, Alternatives, Cargo, alternatives_for
from shared.planning.blueprints import Blueprint
from shared.planning.columns import Amounts, Columns, Indices, Mask
from shared.planning.packing import PackedNode
from shared.planning.problem import NewNode
from shared.planning.rules import as_requirements


def claims_for(packed: Sequence[tuple[PackedNode, Sequence[str]]]) -> tuple[NewNode, ...]:
    """A claim for each node and its pods. The pools' headroom must already be net of the nodes' charges."""
    node_counts = Counter(node.cargo.blueprint.pool for node, _ in packed)
    built: dict[tuple[Cargo, tuple[int, ...]], NewNode] = {}
    claims = []
    for node, pods in packed:
        pool, key = node.cargo.blueprint.pool, (node.cargo, node.essential)
        if key not in built:
            # What is left of a limit is shared out for larger types. One share is kept for pods that come meanwhile.
            built[key] = _claim(node, node.charge + np.floor(pool.headroom / (node_counts[pool] + 1)))
        claims.append(msgspec.structs.replace(built[key], pods=tuple(sorted(pods))))
    return tuple(claims)


def _claim(node: PackedNode, allowance: Amounts) -> NewNode:
    blueprint = node.cargo.blueprint
    pool, columns = blueprint.pool, blueprint.pool.market.columns
    alternatives = alternatives_for(node.cargo)
    types = _listed_types(node, alternatives, allowance)
    listed = alternatives.offerings & np.isin(columns.type_of, types)

    expected = int(listed.argmax())
    instance_type, offering = columns.types[columns.type_of[expected]], columns.offerings[expected]
    claim_labels = {**pool.state.pool.node_labels, **blueprint.chosen_labels}
    return NewNode(
        nodepool=pool.name,
        instance_type=instance_type.name,
        zone=offering.zone,
        capacity_type=offering.capacity_type,
        usd_per_hour=offering.usd_per_hour,
        pods=(),
        requests=total([node.cargo.requests, _least_overhead(blueprint, listed)]),
        requirements=_requirements(blueprint, alternatives, types, listed),
        claim_labels=claim_labels,
        node_labels={**instance_type.node_labels(offering), **claim_labels},
        allocatable=instance_type.allocatable,
        ceiling=_ceiling(columns, types),
    )


def _listed_types(node: PackedNode, alternatives: Alternatives, allowance: Amounts) -> Indices:
    market = node.cargo.blueprint.pool.market
    columns, packed_for = market.columns, node.cargo.offering
    allowed = market.types_within(allowance)
    if not columns.special[columns.type_of[packed_for]]:
        # The cloud goes by price alone, and would take special hardware that is not really cheaper.
        undercutting = alternatives.offerings & (columns.usd_per_hour <= columns.usd_per_hour[packed_for])
        allowed &= ~(columns.special & columns.types_of(undercutting))
    types = columns.cheapest_types(alternatives.offerings)
    essential = np.isin(types, node.essential)
    optional = allowed[types] & ~essential
    return types[essential | (optional & (np.cumsum(optional) <= MAX_LISTED_TYPES - len(node.essential)))]


def _requirements(
    blueprint: Blueprint, alternatives: Alternatives, types: Indices, listed: Mask
) -> tuple[Requirement, ...]:
    pool, columns = blueprint.pool, blueprint.pool.market.columns
    narrowed = [
        Requirement(names.INSTANCE_TYPE, "In", tuple(columns.type_names[types])),
        *_place_requirements(columns, alternatives, listed),
        *as_requirements(blueprint.chosen_labels | {names.NODEPOOL: pool.name}),
    ]
    replaced = {each.key for each in narrowed if each.operator == "In"}
    requirements = [
        *(each for each in pool.requirements if each.key not in replaced),
        *(msgspec.structs.replace(each, min_values=pool.min_values.get(each.key)) for each in narrowed),
    ]
    return tuple(sorted(requirements, key=lambda each: each.key))


def _place_requirements(columns: Columns, alternatives: Alternatives, listed: Mask) -> Iterator[Requirement]:
    for key, allowed in alternatives.places.items():
        label = columns.label(key)
        offered = [label.values[code] for code in np.flatnonzero(np.bincount(label.codes[listed]))]
        if None not in offered:
            yield Requirement(key, "In", tuple(sorted(value for value in offered if value is not None)))
        elif barred := [value for value, ok in zip(label.values, allowed, strict=True) if value is not None and not ok]:
            yield Requirement(key, "NotIn", tuple(sorted(barred)))


def _least_overhead(blueprint: Blueprint, listed: Mask) -> Resources:
    """The least, because the cloud would pass over a listed type that is smaller than the claim's requests."""
    market = blueprint.pool.market
    overhead = (market.allocatable - blueprint.room).compress(listed, axis=1).min(axis=1)
    return {name: int(amount) for name, amount in zip(market.resources, overhead, strict=True) if amount}


def _ceiling(columns: Columns, types: Indices) -> Resources:
    largest = columns.capacity(columns.resources)[types].max(axis=0)
    return {name: int(amount) for name, amount in zip(columns.resources, largest, strict=True) if amount}
