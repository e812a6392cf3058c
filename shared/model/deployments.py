"""What is read of a Deployment."""

from typing import ClassVar

from shared.model.meta import KubeObject, KubeValue
from shared.model.pod_spec import PodTemplate


class RollingUpdate(KubeValue, frozen=True):
    max_surge: int | str = "25%"


class DeploymentStrategy(KubeValue, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class DeploymentSpec(KubeValue, frozen=True):
    replicas: int = 1
    strategy: DeploymentStrategy = DeploymentStrategy()
    progress_deadline_seconds: int = 600
    template: PodTemplate | None = None  # published only for CapacityBuffers


class Deployment(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "apps/v1"
    KIND: ClassVar[str] = "Deployment"
    PLURAL: ClassVar[str] = "deployments"

    spec: DeploymentSpec = DeploymentSpec()

    @property
    def allows_surge(self) -> bool:
        strategy = self.spec.strategy
        return strategy.type != "Recreate" and strategy.rolling_update.max_surge not in (0, "0%")
