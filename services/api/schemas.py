"""What the REST API returns."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from shared.events.types import RemovalReason
from shared.planning.causes import RefusalCode

T = TypeVar("T")
DecisionKind = Literal["provision", "remove"]
DecisionStatus = Literal["committed", "pending", "started", "completed", "called_off"]
ClaimPhase = Literal[
    "planned", "launching", "registering", "initializing", "ready", "not_ready", "disrupting", "terminating"
]


class Schema(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Page(Schema, Generic[T]):
    items: list[T]
    next_cursor: str | None = Field(description="Pass it as `cursor` for the next page. Null on the last page.")


class Problem(Schema):
    detail: str


class DecisionSummary(Schema):
    id: str
    at: datetime
    kind: DecisionKind
    status: DecisionStatus = Field(
        description="Provisioning is `committed` at once. A removal goes through the others."
    )
    summary: str
    usd_per_hour: float | None = Field(description="The expected net change in cost. Null if a price is not known.")
    nodepools: list[str]
    nodeclaims: list[str]


class Purchase(Schema):
    instance_type: str
    zone: str
    capacity_type: str
    usd_per_hour: float


class Choice(Schema):
    offerings: int = Field(description="How many the catalog had.")
    runners_up: list[Purchase] = Field(description="The next cheapest types of its pool that would hold the same pods.")
    ruled_out: dict[str, int] = Field(description="All other offerings, by the first rule that each failed.")


class Subject(Schema):
    kind: str
    name: str = Field(description="`namespace/name`, if it has a namespace.")
    annotation: str = Field(description="Empty unless an annotation of it is the cause.")


class ChosenNode(Schema):
    claim: str
    nodepool: str
    purchase: Purchase
    pods: list[str]
    choice: Choice | None = None


class Refusal(Schema):
    code: RefusalCode
    message: str
    subject: Subject | None = Field(None, description="The object responsible, unless that is the pod itself.")
    nodepool: str = Field(description="Empty if the cause lies with the pod, not with one pool.")
    removed: dict[str, int] = Field(description="How many offerings each rule ruled out.")


class Unschedulable(Schema):
    pods: list[str]
    reason: str
    refusals: list[Refusal]


class RemovedNode(Schema):
    claim: str
    node: str
    nodepool: str
    usd_per_hour: float | None
    pods: list[str] = Field(description="Those that had to move.")


class LoggedEvent(Schema):
    at: datetime
    type: str
    writer: str
    data: dict[str, Any]


class Decision(DecisionSummary):
    planner: str = Field(description="The version of the code that decided.")
    inputs: dict[str, str] = Field(description="What it decided from, by content hash.")
    reason: RemovalReason | None = Field(None, description="Why nodes are removed.")
    nodes: list[ChosenNode] = Field([], description="The nodes to launch. In a removal, these are the replacements.")
    unschedulable: list[Unschedulable] = []
    removed: list[RemovedNode] = []
    solve_seconds: float | None = None
    floor_usd_per_hour: float | None = Field(
        None, description="What the new nodes would cost if pods and nodes could be cut at will and no rule held."
    )
    follow_ups: list[LoggedEvent] = Field(description="What the log says came of it.")


class Condition(Schema):
    type: str
    status: str
    reason: str
    message: str
    last_transition_time: datetime | None


class NodeClaim(Schema):
    name: str
    nodepool: str
    phase: ClaimPhase
    node: str | None
    provider_id: str | None
    instance_type: str | None = Field(
        description="Until the launch, the one that is expected. Likewise the next three."
    )
    zone: str | None
    capacity_type: str | None
    usd_per_hour: float | None
    created_at: datetime | None
    decision: str | None = Field(description="The decision that made it, if Joiner did.")
    conditions: list[Condition]


class NodePool(Schema):
    name: str
    ready: bool
    weight: int
    nodes: int = Field(description="Its claims, launched or not, that are not being deleted.")
    usd_per_hour: float = Field(description="Of its launched claims whose price is known, terminating ones included.")
    usage: dict[str, str] = Field(description="What counts against its limits.")
    limits: dict[str, str]
    mistakes: list[str] = Field(description="What in its settings keeps it from working as written, Ready or not.")
    trouble: str | None = Field(description="What went wrong lately. While it is set, other pools are tried first.")
    backoff_until: datetime | None = Field(description="Its nodes keep timing out, so it launches none until then.")
    paused: bool = Field(description="By `joiner pause`, for this pool or for all.")
    halted: dict[str, str] = Field(
        description="The reasons for disruption that a pause or a window stops now, and why."
    )
    conditions: list[Condition]
