"""Keeps a replacement from costing more than its move saves, whichever of its offerings the cloud picks."""

import numpy as np
from msgspec.structs import replace

from shared.model import names
from shared.model.catalog import Catalog
from shared.planning.columns import columns_of
from shared.planning.problem import NewNode


def no_dearer_than(node: NewNode, usd_per_hour: float, catalog: Catalog) -> NewNode | None:
    """The claim without the types that could cost more. None if too few are left for its `minValues`.

    It keeps to one capacity type, so that a shortage of spot fails the launch instead of raising the bill.
    """
    columns = columns_of(catalog)

    def narrowed(claim: NewNode, key: str, values: tuple[str, ...]) -> NewNode:
        kept = (
            replace(each, values=values) if (each.key, each.operator) == (key, "In") else each
            for each in claim.requirements
        )
        return replace(claim, requirements=tuple(kept))

    node = narrowed(node, names.CAPACITY_TYPE, (node.capacity_type,))
    listed = columns.meeting(node.requirements)
    too_dear = listed & (columns.usd_per_hour > usd_per_hour)
    if too_dear[columns.type_names[columns.type_of] == node.instance_type].any():  # in another zone
        node = narrowed(node, names.ZONE, (node.zone,))
        listed = columns.meeting(node.requirements)
    listed &= ~columns.types_of(listed & too_dear)[columns.type_of]
    for each in node.requirements:
        if each.key in columns.keys and len(set(columns.label(each.key).values_among(listed)) - {None}) < (
            each.min_values or 0
        ):
            return None
    types = tuple(columns.type_names[columns.cheapest_types(np.asarray(listed))])
    return narrowed(node, names.INSTANCE_TYPE, types) if types else None


def listed_types(node: NewNode) -> int:
    return min(
        len(each.values) for each in node.requirements if (each.key, each.operator) == (names.INSTANCE_TYPE, "In")
    )
