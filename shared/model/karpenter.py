"""NodePool, NodeClaim and KWOKNodeClass."""

import contextlib
from collections.abc import Mapping
from datetime import datetime
from typing import ClassVar, Literal

from msgspec import field

from shared.model import conditions, names
from shared.model.durations import NEVER, parse_duration
from shared.model.meta import KubeObject, KubeValue, Labels, Status, parse_timestamp
from shared.model.quantities import Quantities
from shared.model.selectors import Requirement
from shared.model.taints import Taint

DisruptionReason = Literal["Underutilized", "Empty", "Drifted", "Unhealthy"]


class KWOKNodeClassSpec(KubeValue, frozen=True):
    node_registration_delay: str | None = None


class KWOKNodeClass(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "karpenter.kwok.sh/v1alpha1"
    KIND: ClassVar[str] = "KWOKNodeClass"
    PLURAL: ClassVar[str] = "kwoknodeclasses"

    spec: KWOKNodeClassSpec = KWOKNodeClassSpec()
    status: Status = Status()


class NodeClassRef(KubeValue, frozen=True):
    group: str
    kind: str
    name: str

    @property
    def label_key(self) -> str:
        return f"{self.group}/{self.kind.lower()}"


class TemplateMetadata(KubeValue, frozen=True):
    # Absent and empty differ in the pool's hash, here and in the taint lists.
    labels: Labels | None = None
    annotations: Labels | None = None


class TemplateSpec(KubeValue, frozen=True):
    node_class_ref: NodeClassRef
    requirements: tuple[Requirement, ...]
    taints: tuple[Taint, ...] | None = None
    startup_taints: tuple[Taint, ...] | None = None
    expire_after: str = "720h"
    termination_grace_period: str | None = None


class NodeClaimTemplate(KubeValue, frozen=True):
    spec: TemplateSpec
    metadata: TemplateMetadata = TemplateMetadata()


class Budget(KubeValue, frozen=True):
    nodes: str = "10%"
    reasons: tuple[DisruptionReason, ...] | None = None
    schedule: str | None = None
    duration: str | None = None


class Disruption(KubeValue, frozen=True):
    consolidate_after: str = "0s"
    consolidation_policy: Literal["WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced"] = "WhenEmptyOrUnderutilized"
    budgets: tuple[Budget, ...] = (Budget(),)


class NodePoolSpec(KubeValue, frozen=True):
    template: NodeClaimTemplate
    disruption: Disruption = Disruption()
    limits: Quantities = {}
    weight: int | None = None
    replicas: int | None = None


class NodePoolStatus(Status, frozen=True):
    resources: Quantities = {}
    nodes: int = 0
    node_class_observed_generation: int = 0


class NodePool(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "karpenter.sh/v1"
    KIND: ClassVar[str] = "NodePool"
    PLURAL: ClassVar[str] = "nodepools"

    spec: NodePoolSpec
    status: NodePoolStatus = NodePoolStatus()

    @property
    def node_class_ref(self) -> NodeClassRef:
        return self.spec.template.spec.node_class_ref

    @property
    def static(self) -> bool:
        return self.spec.replicas is not None

    @property
    def node_labels(self) -> Mapping[str, str]:
        """The labels that every node of the pool has."""
        own = {names.NODEPOOL: self.name, self.node_class_ref.label_key: self.node_class_ref.name}
        return (self.spec.template.metadata.labels or {}) | own


class ClaimResources(KubeValue, frozen=True):
    requests: Quantities = {}


class NodeClaimSpec(TemplateSpec, frozen=True):
    resources: ClaimResources = ClaimResources()


class NodeClaimStatus(Status, frozen=True):
    provider_id: str = field(default="", name="providerID")
    image_id: str = field(default="", name="imageID")
    node_name: str = ""
    capacity: Quantities = {}
    allocatable: Quantities = {}
    last_pod_event_time: datetime | None = None


class NodeClaim(KubeObject, frozen=True):
    API_VERSION: ClassVar[str] = "karpenter.sh/v1"
    KIND: ClassVar[str] = "NodeClaim"
    PLURAL: ClassVar[str] = "nodeclaims"

    spec: NodeClaimSpec
    status: NodeClaimStatus = NodeClaimStatus()

    @property
    def node_class_ref(self) -> NodeClassRef:
        return self.spec.node_class_ref

    @property
    def pool_name(self) -> str:
        return self.labels.get(names.NODEPOOL, "")

    @property
    def provider_id(self) -> str:
        return self.status.provider_id

    @property
    def initialized(self) -> bool:
        return self.status.is_true(conditions.INITIALIZED)

    @property
    def single_valued_requirements(self) -> Labels:
        """The labels that its requirements leave no choice about."""
        single = (each for each in self.spec.requirements if each.operator == "In" and len(each.values) == 1)
        return {names.LABEL_ALIASES.get(each.key, each.key): each.values[0] for each in single}

    @property
    def drain_deadline(self) -> datetime | None:
        return self.deadline_from(self.metadata.deletion_timestamp)

    def deadline_from(self, start: datetime | None) -> datetime | None:
        """The annotation, which an interruption may have set earlier, or else the end of the grace period."""
        if annotated := parse_timestamp(self.annotations.get(names.TERMINATION_TIMESTAMP)):
            return annotated
        if start and self.spec.termination_grace_period:
            with contextlib.suppress(ValueError):  # centuries: as good as no deadline
                return start + parse_duration(self.spec.termination_grace_period)
        return None

    @property
    def expires_at(self) -> datetime | None:
        if self.metadata.creation_timestamp and self.spec.expire_after != NEVER:
            with contextlib.suppress(ValueError):  # the schema admits centuries, which are as good as never
                return self.metadata.creation_timestamp + parse_duration(self.spec.expire_after)
        return None
