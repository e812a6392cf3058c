"""Which DaemonSets have yet to get their pod onto a node. It does no I/O."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from shared.model import names
from shared.model.cluster import DaemonSet, Node
from shared.model.pods import PodRecord, PodShape
from shared.model.quantities import fits, total
from shared.model.selectors import LabelSelector
from shared.model.taints import CORDONED, tolerated
from shared.model.view import ClusterView
from shared.planning.inputs import daemon_key, daemon_node, daemons_of, running_node
from shared.planning.rules import rules_of


class WaitingDaemons:
    """Follows the pods, as a walk of the backlog for each new node would be quadratic."""

    def __init__(self, view: ClusterView) -> None:
        self._view = view
        self._waiting: defaultdict[str, dict[str, PodRecord]] = defaultdict(dict)  # by node and UID
        # Both by UID.
        self._shunning: dict[str, PodShape] = {}  # pods that keep others out of a zone or the like
        self._intruders: dict[str, PodShape] = {}  # other waiting pods that no cordon keeps out
        for pod in view.all(PodRecord):
            self._on_pod(None, pod)
        view.on_change(PodRecord, self._on_pod)

    def any_for(self, node: Node) -> bool:
        return any(pod.queued for pod in self._waiting.get(node.name, {}).values())

    def sure_of(self, node: Node) -> list[PodRecord]:
        """The queued pods that kube-scheduler could only bind to it. Any doubt is left for the scheduler to settle."""
        waiting, room = list(self._waiting.get(node.name, {}).values()), running_node(node).allocatable
        shapes = [pod.shape for pod in (*waiting, *self._view.pods_on(node.name)) if not pod.finished]
        ports = [(each.port, each.protocol) for shape in shapes for each in shape.host_ports]
        if not (waiting and fits(total(shape.requests for shape in shapes), room)) or len(set(ports)) < len(ports):
            return []
        if any(fits(shape.requests, room) and _admits(node, shape) for shape in _distinct(self._intruders)):
            return []
        shunned = [
            *(each for shape in shapes for each in _shunned_by(shape)),
            *(each for shape in _distinct(self._shunning) for each in _shunned_by(shape, beyond_host=True)),
        ]
        return [
            pod
            for pod in waiting
            if pod.queued and _needs_only_a_node(pod) and _admits(node, pod.shape)
            if not any(selector.matches(pod.shape.labels) for selector in shunned)
        ]

    def _on_pod(self, old: PodRecord | None, new: PodRecord | None) -> None:
        if old:
            self._shunning.pop(old.uid, None)
            self._intruders.pop(old.uid, None)
        if old and old.daemon and (waiting := self._waiting.get(node := daemon_node(old))):
            waiting.pop(old.uid, None)
            if not waiting:
                del self._waiting[node]
        if new and not new.finished and _shunned_by(new.shape, beyond_host=True):
            self._shunning[new.uid] = new.shape
        if new and new.active and not new.node_name:
            if new.daemon:
                self._waiting[daemon_node(new)][new.uid] = new
            elif tolerated(CORDONED, new.shape.tolerations):
                self._intruders[new.uid] = new.shape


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


def _distinct(shapes: Mapping[str, PodShape]) -> Iterable[PodShape]:
    return {each.fingerprint: each for each in shapes.values()}.values()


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
