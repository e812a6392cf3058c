"""Which DaemonSets have yet to get their pod onto a node. Pure."""

from shared.model.cluster import DaemonSet, Node
from shared.model.selectors import all_met
from shared.model.view import ClusterView
from shared.planning.inputs import daemon_key, daemons_of
from shared.planning.rules import matchable_labels, rules_of


def awaits_daemons(view: ClusterView, node: Node) -> bool:
    landed = {daemon_key(pod) for pod in view.pods_on(node.name) if pod.daemon}
    absent = daemons_of((each for each in view.all(DaemonSet) if each.key not in landed), live_requests={})
    labels = matchable_labels(node.name, node.labels, starting=False)
    return any(
        not rules.untolerated(node.spec.taints) and any(all_met(term, labels) for term in rules.terms)
        for rules in (rules_of(daemon.shape) for daemon in absent)
    )
