"""Which DaemonSets have yet to get their pod onto a node. It does no I/O."""

from shared.model.cluster import DaemonSet, Node
from shared.model.pods import PodShape
from shared.model.view import ClusterView
from shared.planning.inputs import daemon_key, daemons_of
from shared.planning.rules import rules_of


def awaits_daemons(view: ClusterView, node: Node) -> bool:
    landed = {daemon_key(pod) for pod in view.pods_on(node.name) if pod.daemon and pod.active}
    absent = daemons_of((each for each in view.all(DaemonSet) if each.key not in landed), live_requests={})
    return any(_admits(node, daemon.shape) for daemon in absent)


def _admits(node: Node, shape: PodShape) -> bool:
    """By the labels as they stand: the planner's aliases mean nothing to kube-scheduler."""
    required = shape.affinity.node_affinity.required
    return (
        not rules_of(shape).untolerated(node.spec.taints)
        and shape.node_selector.items() <= node.labels.items()
        and (required is None or any(term.matches(node.name, node.labels) for term in required.node_selector_terms))
    )
