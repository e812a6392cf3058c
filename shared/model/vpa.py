"""What is read of a VerticalPodAutoscaler, and the requests that it will give to a new pod."""

from typing import ClassVar

from shared.model.meta import KubeObject, KubeValue
from shared.model.pod_spec import Container
from shared.model.quantities import Quantities, Quantity, Resources, parse_quantity, parse_resources

_OFF = "Off"


class TargetRef(KubeValue, frozen=True):
    kind: str = ""
    name: str = ""


class UpdatePolicy(KubeValue, frozen=True):
    update_mode: str = ""


class CpuBoost(KubeValue, frozen=True):
    type: str = ""
    factor: int = 1
    quantity: Quantity = 0

    def applied(self, millicpu: int) -> int:
        if self.type == "Quantity":
            return millicpu + max(0, parse_quantity(self.quantity, 1000))
        return millicpu * max(1, self.factor)


class StartupBoost(KubeValue, frozen=True):
    cpu: CpuBoost | None = None


class ContainerPolicy(KubeValue, frozen=True):
    container_name: str = ""
    mode: str = ""
    min_allowed: Quantities = {}
    max_allowed: Quantities = {}
    controlled_resources: tuple[str, ...] = ("cpu", "memory")
    controlled_values: str = ""
    startup_boost: StartupBoost = StartupBoost()


class ResourcePolicy(KubeValue, frozen=True):
    container_policies: tuple[ContainerPolicy, ...] = ()


class VpaSpec(KubeValue, frozen=True):
    target_ref: TargetRef = TargetRef()
    update_policy: UpdatePolicy = UpdatePolicy()
    resource_policy: ResourcePolicy = ResourcePolicy()
    startup_boost: StartupBoost = StartupBoost()


class ContainerRecommendation(KubeValue, frozen=True):
    container_name: str = ""
    target: Quantities = {}


class Recommendation(KubeValue, frozen=True):
    container_recommendations: tuple[ContainerRecommendation, ...] = ()


class VpaStatus(KubeValue, frozen=True):
    recommendation: Recommendation = Recommendation()


class VerticalPodAutoscaler(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "autoscaling.k8s.io/v1"
    KIND: ClassVar[str] = "VerticalPodAutoscaler"
    PLURAL: ClassVar[str] = "verticalpodautoscalers"

    spec: VpaSpec = VpaSpec()
    status: VpaStatus = VpaStatus()

    @property
    def acts(self) -> bool:
        return self.spec.update_policy.update_mode != _OFF and not self.deleting

    def requests_for(self, container: Container) -> Resources:
        """Only those that it sets."""
        policies = {each.container_name: each for each in self.spec.resource_policy.container_policies}
        policy = policies.get(container.name) or policies.get("*") or ContainerPolicy()
        if policy.mode == _OFF:
            return {}
        recommended = self.status.recommendation.container_recommendations
        target = next((each.target for each in recommended if each.container_name == container.name), {})
        least, most = parse_resources(policy.min_allowed), parse_resources(policy.max_allowed)
        limits = parse_resources(container.resources.limits) if policy.controlled_values == "RequestsOnly" else {}
        requests = {}
        for name, amount in parse_resources(target).items():
            if name in policy.controlled_resources:
                raised = max(amount, least.get(name, 0))
                requests[name] = min(raised, most.get(name, raised), limits.get(name, raised))
        if "cpu" in requests and (boost := policy.startup_boost.cpu or self.spec.startup_boost.cpu):
            requests["cpu"] = boost.applied(requests["cpu"])
        return requests
