"""ClusterPolicy, Joiner's own kind: the brake, maintenance windows and the cap, for all pools together."""

from typing import ClassVar, Literal

from shared.model.karpenter import DisruptionReason
from shared.model.meta import KubeObject, KubeValue
from shared.model.quantities import Quantity, Resources, format_amount, parse_quantity
from shared.model.view import ClusterView

POLICY_NAME = "default"  # there is only one

NODES, CPU, USD_PER_HOUR = CAPPED = ("nodes", "cpu", "usdPerHour")
MICRO = 10**6  # dollars are summed in whole millionths, so that the planner and the gate never differ by a rounding


class Window(KubeValue, frozen=True):
    schedule: str
    duration: str
    time_zone: str = "UTC"
    reasons: tuple[Literal[DisruptionReason, "Expired"], ...] | None = None


class Cap(KubeValue, frozen=True):
    nodes: int | None = None
    cpu: Quantity | None = None
    usd_per_hour: float | None = None

    @property
    def limits(self) -> Resources:
        given = ((NODES, self.nodes, 1), (CPU, self.cpu, 1000), (USD_PER_HOUR, self.usd_per_hour, MICRO))
        return {name: parse_quantity(amount, scale) for name, amount, scale in given if amount is not None}


class ClusterPolicySpec(KubeValue, frozen=True):
    paused: bool = False
    maintenance_windows: tuple[Window, ...] = ()
    cap: Cap = Cap()


class ClusterPolicy(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "joiner.sh/v1alpha1"
    KIND: ClassVar[str] = "ClusterPolicy"
    PLURAL: ClassVar[str] = "clusterpolicies"

    spec: ClusterPolicySpec = ClusterPolicySpec()


def policy_of(view: ClusterView) -> ClusterPolicySpec:
    return (view.get(ClusterPolicy, POLICY_NAME) or ClusterPolicy()).spec


def format_capped(name: str, amount: int) -> str:
    return f"{amount / MICRO:.6f}".rstrip("0").rstrip(".") if name == USD_PER_HOUR else format_amount(name, amount)
