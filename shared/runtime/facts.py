"""The facts stream: how the watcher and the views agree on subjects and messages.

It is a JetStream stream that keeps the latest message per subject, and takes those of one generation at a time:

    facts.<generation>.core.<plural>.<uid>   an object, or with no body, its deletion
    facts.<generation>.pods.pods.<uid>       the same for pods, which only some services want
    facts.<generation>.core.marker           proof that all before it is complete and fresh

A generation founds a stream, or carries on that of the last leader. Of the messages about an object, the last holds.
"""

import re

from shared.model.buffers import CapacityBuffer, StoredTemplate
from shared.model.cluster import PodDisruptionBudget
from shared.model.deployments import Deployment
from shared.model.dra import DRA_KINDS
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.meta import KubeObject, Value
from shared.model.overlays import NodeOverlay
from shared.model.pod_spec import Pod
from shared.model.pods import PodRecord
from shared.model.policy import ClusterPolicy
from shared.model.providers import CLASS_KINDS, CloudProvider
from shared.model.takeover import KarpenterLease
from shared.model.view import Fact
from shared.model.vpa import VerticalPodAutoscaler
from shared.planning.inputs import DEFAULT_SPREAD_KINDS, INPUT_KINDS
from shared.runtime.feature_gates import FeatureGates

WATCHED: tuple[type[KubeObject], ...] = (
    NodePool,
    *CLASS_KINDS.values(),
    NodeClaim,
    NodeOverlay,
    ClusterPolicy,
    KarpenterLease,
    PodDisruptionBudget,
    *INPUT_KINDS,
    *DEFAULT_SPREAD_KINDS,
    *DRA_KINDS,
    Deployment,
    CapacityBuffer,
    StoredTemplate,
    VerticalPodAutoscaler,
    Pod,
)
FACT_TYPES: dict[str, type[Fact]] = {kind.PLURAL: PodRecord if kind is Pod else kind for kind in WATCHED}

MARKER_SECONDS = 1
MARKER_SUFFIX = ".core.marker"
ANY_CORE, ANY_MARKER = "facts.*.core.>", f"facts.*{MARKER_SUFFIX}"


def overlay_kinds(gates: FeatureGates) -> tuple[type[KubeObject], ...]:
    """What a view needs to apply NodeOverlays."""
    return (NodeOverlay, NodePool) if gates.node_overlay else ()


class Generation(Value, frozen=True, order=True):
    epoch: int  # of the watcher's lease
    ordinal: int

    @classmethod
    def of_stream(cls, name: str) -> "Generation | None":
        match = re.fullmatch(r"FACTS_([0-9]+)_([0-9]+)", name)
        return cls(int(match[1]), int(match[2])) if match else None

    @property
    def stream(self) -> str:
        """The name of the one that it founds."""
        return f"FACTS_{self.epoch}_{self.ordinal}"

    @property
    def prefix(self) -> str:
        return f"facts.{self.epoch}_{self.ordinal}"

    @property
    def marker_subject(self) -> str:
        return f"{self.prefix}{MARKER_SUFFIX}"

    def subject(self, plural: str, uid: str) -> str:
        return f"{self.prefix}.{'pods' if plural == Pod.PLURAL else 'core'}.{plural}.{uid}"

    def subjects(self) -> list[str]:
        """Two, as NATS 2.9 refuses a filter such as ANY_CORE unless it covers one of them whole."""
        return [f"{self.prefix}.core.>", f"{self.prefix}.pods.>"]


class Marker(Value, frozen=True):
    """Sent only while every watch is live. Plain subscribers hear it too, and so learn of the generation."""

    generation: Generation
    founder: Generation  # of the stream that this is in
    tick: int
    counts: dict[str, int] = {}  # of the objects that exist at this point of the stream, by plural
    unwatched: tuple[str, ...] = ()  # plurals that the watcher's settings leave out
    provider: CloudProvider = "simulated"  # the watcher's
    rewritten: dict[str, int] = {}  # in an inherited stream: how many objects this generation has written, by plural

    @property
    def stream(self) -> str:
        return self.founder.stream

    def reaches(self, other: "Marker") -> bool:
        """Whether it is the other, or follows it in the same stream."""
        return self.stream == other.stream and (self.generation, self.tick) >= (other.generation, other.tick)
