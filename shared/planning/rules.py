"""The rules between a pod and a node that do not depend on other pods: selector, node affinity and taints."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import msgspec

from shared.model import names
from shared.model.meta import Labels
from shared.model.pods import PodShape
from shared.model.selectors import Requirement, all_met
from shared.model.taints import Taint, Toleration, tolerated

Term = tuple[Requirement, ...]  # all must hold

NODE_NAME = "the node's name"  # no label can have this key, so `matchFields` can be checked as if it were one
ONCE_STARTED = {names.REGISTERED: "true", names.INITIALIZED: "true"}


@dataclass(frozen=True)
class NodeRules:
    terms: tuple[Term, ...]  # one must hold; each includes the node selector
    tolerations: tuple[Toleration, ...]

    def untolerated(self, taints: Iterable[Taint], *, soft: bool = False) -> Taint | None:
        """The first taint that keeps the pod away. `PreferNoSchedule` does so only if `soft` is set."""
        binding = (taint for taint in taints if soft or taint.effect != "PreferNoSchedule")
        return next((taint for taint in binding if not tolerated(taint, self.tolerations)), None)

    def admit(self, labels: Mapping[str, str], taints: Iterable[Taint]) -> bool:
        return any(all_met(term, labels) for term in self.terms) and not self.untolerated(taints)


def rules_of(shape: PodShape) -> NodeRules:
    selector = as_requirements(shape.node_selector)
    required = shape.affinity.node_affinity.required
    if required is None:
        return NodeRules((selector,), shape.tolerations)
    terms = tuple(
        (
            *selector,
            *map(unaliased, term.match_expressions),
            *(msgspec.structs.replace(field, key=NODE_NAME) for field in term.match_fields),
        )
        for term in required.node_selector_terms
        if term.match_expressions or term.match_fields  # an empty term matches no node
    )
    return NodeRules(terms, shape.tolerations)


def as_requirements(labels: Mapping[str, str]) -> Term:
    return tuple(unaliased(Requirement(key, "In", (value,))) for key, value in sorted(labels.items()))


def unaliased(requirement: Requirement) -> Requirement:
    key = names.LABEL_ALIASES.get(requirement.key)
    return msgspec.structs.replace(requirement, key=key) if key else requirement


def matchable_labels(name: str, labels: Mapping[str, str], *, starting: bool) -> Labels:
    """What terms are matched against. A node that is starting counts with the labels that it will get."""
    renamed = {key: labels[alias] for alias, key in names.LABEL_ALIASES.items() if alias in labels}
    coming = ONCE_STARTED | {names.HOSTNAME: name} if starting else {}
    return {**coming, **renamed, **labels, NODE_NAME: name}
