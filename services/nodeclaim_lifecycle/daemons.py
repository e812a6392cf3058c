"""Which DaemonSets have yet to get their pod onto a node. It does no I/O."""

from collections import Counter, defaultdict

from shared.model import names
from shared.model.cluster import DaemonSet, Node
from shared.model.pods import PodRecord, PodShape
from shared.model.quantities import fits, total
from shared.model.selectors import LabelSelector, all_met
from shared.model.view import ClusterView
from shared.planning.inputs import daemon_key, daemon_node, daemons_of, running_node
from shared.planning.rules import matchable_labels, rules_of


class WaitingDaemons:
    """Follows the pods, as a walk of the backlog for each new node would be quadratic."""

    def __init__(self, view: ClusterView) -> None:
        self._view = view
        self._waiting: defaultdict[str, dict[str, PodRecord]] = defaultdict(dict)  # by node and UID
        self._shunning: Counter[str] = Counter()  # pods that keep others out of a zone or the like, by fingerprint
        self._shapes: dict[str, PodShape] = {}
        for pod in view.all(PodRecord):
            self._on_pod(None, pod)
        view.on_change(PodRecord, self._on_pod)

    def sure_of(self, node: Node) -> list[PodRecord]:
        """The queued pods that kube-scheduler could only bind to it. Any doubt is left for the scheduler to settle."""
        waiting = list(self._waiting.get(node.name, {}).values())
        shapes = [pod.shape for pod in (*waiting, *self._view.pods_on(node.name)) if not pod.finished]
        ports = [(each.port, each.protocol) for shape in shapes for each in shape.host_ports]
        roomy = fits(total(shape.requests for shape in shapes), running_node(node).allocatable)
        if not roomy or len(set(ports)) < len(ports):
            return []
        shunned = [
            *(each for shape in shapes for each in _shunned_by(shape)),
            *(each for shape in self._shapes.values() for each in _shunned_by(shape, beyond_host=True)),
        ]
        return [
            pod
            for pod in waiting
            if pod.queued and _needs_only_a_node(pod) and _admits(node, pod.shape)
            if not any(selector.matches(pod.shape.labels) for selector in shunned)
        ]

    def _on_pod(self, old: PodRecord | None, new: PodRecord | None) -> None:
        for pod, step in ((old, -1), (new, 1)):
            if pod and _shunned_by(pod.shape, beyond_host=True):
                self._shapes[name := pod.shape.fingerprint] = pod.shape
                self._shunning[name] += step
                if not self._shunning[name]:
                    del self._shunning[name], self._shapes[name]
            if pod and pod.daemon and pod.active and not pod.node_name:
                waiting = self._waiting[node := daemon_node(pod)]
                if step > 0:
                    waiting[pod.uid] = pod
                elif waiting.pop(pod.uid) and not waiting:
                    del self._waiting[node]


def awaits_daemons(view: ClusterView, node: Node) -> bool:
    landed = {daemon_key(pod) for pod in view.pods_on(node.name) if pod.daemon}
    absent = daemons_of((each for each in view.all(DaemonSet) if each.key not in landed), live_requests={})
    return any(_admits(node, daemon.shape) for daemon in absent)


def _admits(node: Node, shape: PodShape) -> bool:
    rules, labels = rules_of(shape), matchable_labels(node.name, node.labels, starting=False)
    return not rules.untolerated(node.spec.taints) and any(all_met(term, labels) for term in rules.terms)


def _needs_only_a_node(pod: PodRecord) -> bool:
    """It is the scheduler that binds volumes and allocates devices."""
    shape = pod.shape
    about_pods = shape.affinity.pod_affinity.required or shape.affinity.pod_anti_affinity.required or shape.spread
    return not (pod.volume_claims or shape.claims_devices or about_pods)


def _shunned_by(shape: PodShape, *, beyond_host: bool = False) -> list[LabelSelector]:
    terms = shape.affinity.pod_anti_affinity.required
    return [
        term.label_selector
        for term in terms
        if term.label_selector and not (beyond_host and term.topology_key == names.HOSTNAME)
    ]
