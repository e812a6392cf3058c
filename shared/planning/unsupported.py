"""Hard rules that the planner cannot check. A pod that is under one is refused, never planned wrongly."""

from collections.abc import Callable

from shared.model.pod_spec import PodAffinityTerm
from shared.model.pods import PodShape
from shared.planning.problem import PodGroup, Problem, Refusal

_OWN_RULES: tuple[tuple[str, str, Callable[[PodGroup], object]], ...] = (
    ("pod_affinity", "required pod affinity", lambda group: group.shape.affinity.pod_affinity.required),
    ("pod_anti_affinity", "required pod anti-affinity", lambda group: group.shape.affinity.pod_anti_affinity.required),
    (
        "topology_spread",
        "a topology spread constraint with DoNotSchedule",
        lambda group: any(each.when_unsatisfiable == "DoNotSchedule" for each in group.shape.spread),
    ),
    ("host_port", "a host port", lambda group: group.shape.host_ports),
    ("volume_claim", "a persistent volume claim", lambda group: group.volume_claims),
    ("device_claim", "a resource claim for devices", lambda group: group.shape.claims_devices),
)


class UnsupportedRules:
    def __init__(self, problem: Problem) -> None:
        neighbours = [*problem.resident_shapes.values(), *(daemon.shape for daemon in problem.daemons)]
        self._repelling = [
            (shape.namespace, term) for shape in neighbours for term in shape.affinity.pod_anti_affinity.required
        ]

    def refusals(self, group: PodGroup) -> tuple[Refusal, ...]:
        own = tuple(
            Refusal(f"unsupported_{code}", f"the pod has {rule}, which Joiner cannot plan for yet")
            for code, rule, applies in _OWN_RULES
            if applies(group)
        )
        if own:
            return own
        if namespaces := [
            namespace for namespace, term in self._repelling if _may_select(namespace, term, group.shape)
        ]:
            message = (
                f"the required anti-affinity of a pod in namespace {min(namespaces)} selects this pod, "
                "which Joiner cannot plan for yet"
            )
            return (Refusal("unsupported_pod_anti_affinity", message),)
        return ()


def _may_select(own_namespace: str, term: PodAffinityTerm, shape: PodShape) -> bool:
    """Namespaces' labels are not known here, so a namespace selector is taken to match."""
    in_scope = term.namespace_selector is not None or shape.namespace in (term.namespaces or (own_namespace,))
    return in_scope and term.label_selector is not None and term.label_selector.matches(shape.labels)
