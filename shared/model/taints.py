"""Taints and tolerations."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from shared.model import names
from shared.model.meta import KubeValue
from shared.model.selectors import compares

Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


class Taint(KubeValue, frozen=True):
    key: str
    effect: Effect
    value: str = ""
    time_added: datetime | None = None

    def among(self, taints: Iterable["Taint"]) -> bool:
        """Taints are told apart by key and effect, never by value."""
        return any(self.key == other.key and self.effect == other.effect for other in taints)

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Toleration(KubeValue, frozen=True):
    key: str = ""
    operator: Literal["", "Equal", "Exists", "Gt", "Lt"] = ""
    value: str = ""
    effect: Effect | Literal[""] = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            return compares(self.operator, taint.value, self.value)
        return self.operator == "Exists" or self.value == taint.value


UNREGISTERED = Taint(names.UNREGISTERED_TAINT_KEY, "NoExecute")
CORDONED = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
DISRUPTED = Taint(names.DISRUPTED_TAINT_KEY, "NoSchedule")
LEAVING = Taint("joiner.sh/leaving", "PreferNoSchedule")  # next in line for removal
REBOOTING = Taint("karpenter.sh/rebooting", "NoSchedule")

_EPHEMERAL = (
    Taint("node.kubernetes.io/not-ready", "NoSchedule"),
    Taint("node.kubernetes.io/not-ready", "NoExecute"),
    Taint("node.kubernetes.io/unreachable", "NoSchedule"),
    Taint("node.cloudprovider.kubernetes.io/uninitialized", "NoSchedule"),
    UNREGISTERED,
)


def is_ephemeral(taint: Taint) -> bool:
    """Whether a starting node is expected to shed this taint by itself."""
    return taint.among(_EPHEMERAL) or taint.key.startswith("readiness.k8s.io/")


def tolerated(taint: Taint, tolerations: Iterable[Toleration]) -> bool:
    return any(toleration.tolerates(taint) for toleration in tolerations)
