"""Which offerings suit a claim, in any cloud. Pure."""

from collections.abc import Iterable, Iterator

from shared.model import names
from shared.model.catalog import InstanceType, Offering
from shared.model.karpenter import NodeClaim
from shared.model.quantities import fits, parse_resources


def pinned_labels(claim: NodeClaim) -> dict[str, str]:
    return {**claim.single_valued_requirements, **claim.labels}


def suitable(claim: NodeClaim, types: Iterable[InstanceType]) -> Iterator[tuple[InstanceType, Offering]]:
    rules = [(names.LABEL_ALIASES.get(each.key, each.key), each) for each in claim.spec.requirements]
    listed = [frozenset(rule.values) for key, rule in rules if key == names.INSTANCE_TYPE and rule.operator == "In"]
    requests, pinned = parse_resources(claim.spec.resources.requests), pinned_labels(claim)
    for instance_type in types:
        if all(instance_type.name in each for each in listed) and fits(requests, instance_type.allocatable):
            for offering in instance_type.offerings:
                labels = {**pinned, **instance_type.node_labels(offering)}
                if all(rule.allows(labels.get(key)) for key, rule in rules):
                    yield instance_type, offering
