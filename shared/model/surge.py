"""Whether a pod's successor can be started before the pod is evicted."""

from shared.model.meta import KubeObject
from shared.model.pods import PodRecord
from shared.model.view import ClusterView

SURGE_KINDS: tuple[type[KubeObject], ...] = ()


def can_surge(pod: PodRecord, view: ClusterView) -> bool:
    return False
