"""What the endpoints for nodes, cost and history return."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from services.api.schemas import ClaimPhase, Page, Schema

CostGrouping = Literal["pool", "namespace"]
NodeOrder = Literal[
    "name",
    "nodepool",
    "instance_type",
    "zone",
    "capacity_type",
    "phase",
    "usd_per_hour",
    "pods",
    "cpu_fill",
    "memory_fill",
    "created_at",
]


class Node(Schema):
    name: str = Field(description="Of its Node; of its claim until it has one.")
    claim: str
    nodepool: str
    phase: ClaimPhase
    instance_type: str | None
    zone: str | None
    capacity_type: str | None
    usd_per_hour: float | None = Field(description="Today's price; the expected one until the launch. Null if unknown.")
    pods: int = Field(description="Those that have not finished, daemons included.")
    cpu_requested_millicpu: int
    cpu_allocatable_millicpu: int
    memory_requested_bytes: int
    memory_allocatable_bytes: int
    cpu_fill: float = Field(description="Requested over allocatable, from 0 to 1. Likewise `memory_fill`.")
    memory_fill: float
    created_at: datetime | None


class NodePage(Page[Node]):
    total: int = Field(description="How many match the filters, on all pages.")


class PoolCost(Schema):
    name: str
    nodes: int
    usd_per_hour: float
    idle_usd_per_hour: float
    daemon_usd_per_hour: float


class NamespaceCost(Schema):
    name: str
    usd_per_hour: float


class Cost(Schema):
    at: datetime
    nodes: int = Field(description="Launched, terminating ones included.")
    unpriced_nodes: int = Field(description="Those whose price is unknown. They count as free.")
    usd_per_hour: float = Field(description="The sum of the pools; also of the namespaces, idle and daemons.")
    floor_usd_per_hour: float | None = Field(
        description="What the pods would cost if they and the nodes could be cut at will and no rule held."
    )
    idle_usd_per_hour: float = Field(description="For room that no pod requests.")
    daemon_usd_per_hour: float = Field(description="For what DaemonSets and static pods request.")
    pools: list[PoolCost] = Field(description="Dearest first. Likewise `namespaces`.")
    namespaces: list[NamespaceCost]


class CostPoint(Schema):
    """Rates are means over the part of the step that is on record, weighted by time."""

    at: datetime = Field(description="The start of its step.")
    seconds: float = Field(description="How much of the step is on record.")
    usd: float = Field(description="Spent in that time.")
    usd_per_hour: float
    floor_usd_per_hour: float | None
    idle_usd_per_hour: float
    daemon_usd_per_hour: float
    nodes: float
    groups: dict[str, float] = Field(description="USD per hour, by pool or namespace.")


class CostHistory(Schema):
    since: datetime
    until: datetime
    step_seconds: int
    by: CostGrouping
    usd: float = Field(description="The sum of the points.")
    points: list[CostPoint] = Field(description="Oldest first. Steps with nothing on record are left out.")


class PastNode(Schema):
    claim: str
    node: str | None
    nodepool: str
    instance_type: str | None
    zone: str | None
    capacity_type: str | None
    usd_per_hour: float | None = Field(description="At its launch; today's if it was adopted. Null if unknown.")
    decision: str | None = Field(description="The decision that made it, if Joiner did.")
    started_at: datetime = Field(description="Its launch, or its adoption if it ran already.")
    ended_at: datetime | None = Field(description="Null if it still runs.")


class Event(Schema):
    position: int = Field(description="Grows in commit order, with gaps. It is the `id` in the live stream.")
    stream: str
    version: int
    at: datetime
    type: str
    writer: str
    data: dict[str, Any]
