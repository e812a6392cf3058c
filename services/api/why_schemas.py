"""What the "why?" endpoints return."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from services.api.schemas import Choice, LoggedEvent, Page, Purchase, Refusal, Schema, Subject
from shared.events.types import KeptFrom, WaitCode
from shared.planning.causes import BlockerCode

PendingCode = Literal[WaitCode, "not_planned_yet", "awaiting_scheduler", "preempting", "node_bound", "not_scheduled"]


class PendingPod(Schema):
    name: str = Field(description="`namespace/name`")
    code: PendingCode
    reason: str = Field(description="In words, without the name, so that pods can be grouped by it.")
    summary: str
    since: datetime | None = Field(None, description="When this cause was recorded.")
    home: str | None = Field(None, description="The NodeClaim, or the Node without one, that has room for it.")
    decision: str | None = None
    refusals: list[Refusal] = []


class Removal(Schema):
    code: str = Field(description="Such as `empty`, `underutilized`, `drifted`, `expired`, `interrupted` or `deleted`.")
    message: str
    at: datetime
    by: str = Field(description="The service that recorded it.")
    decision: str | None = None


class PodStep(Schema):
    at: datetime
    code: Literal[WaitCode, "move_planned", "evicted", "force_deleted"]
    message: str
    by: str = Field(description="The service that recorded it.")
    nodeclaim: str | None = Field(description="Where it was to go, or what it had to leave.")
    decision: str | None
    removal: Removal | None = Field(None, description="For an eviction: why its node was removed.")


class PodWhy(Schema):
    name: str = Field(description="`namespace/name`")
    state: Literal["pending", "scheduled", "finished", "gone"]
    summary: str
    node: str | None = None
    nodeclaim: str | None = None
    pending: PendingPod | None = None
    history: list[PodStep] = Field(description="The last 20 steps of pods with this name, newest first.")


class Blocker(Schema):
    code: BlockerCode
    message: str
    subject: Subject
    until: datetime | None = Field(description="If it passes by itself.")


class Origin(Schema):
    code: Literal["pending_pods", "replicas", "capacity_buffer", "replacement", "adopted"]
    message: str
    at: datetime | None
    decision: str | None = None
    pods: list[str] = Field([], description="Those that it was launched for. Empty once the decision is pruned.")
    replaces: list[str] = []


class Kept(Schema):
    reason: KeptFrom = Field(description="The kind of removal that it is kept from.")
    since: datetime
    blockers: list[Blocker] = Field(description="Empty while it waits for its turn to be tried.")


class NodeWhy(Schema):
    nodeclaim: str
    node: str | None
    nodepool: str
    state: Literal["starting", "running", "leaving", "gone"]
    summary: str
    origin: Origin
    purchase: Purchase | None = Field(description="What the cloud launched or, until then, what is expected.")
    choice: Choice | None = Field(description="Why this type. Null if Joiner did not choose it.")
    kept: Kept | None = Field(description="Why it is still here. Null until it has been reviewed.")
    removal: Removal | None


class TimelineEntry(LoggedEvent):
    summary: str


class BlockedNode(Schema):
    name: str = Field(description="Of the Node.")
    nodeclaim: str
    nodepool: str
    usd_per_hour: float
    blocked_usd_per_hour: float
    blockers: list[Blocker]


class BlockedBy(Schema):
    code: BlockerCode
    subject: Subject
    nodes: int
    blocked_usd_per_hour: float = Field(description="A node with several blockers counts under each.")


class BlockedSavings(Page[BlockedNode]):
    summary: str
    estimate: str = Field(description="How the figures are estimated.")
    blocked_usd_per_hour: float = Field(description="Of all pages.")
    by_blocker: list[BlockedBy] = Field(description="The 100 dearest, of all pages.")


class Difference(Schema):
    what: Literal["node", "refusal", "removal"]
    recorded: str | None = Field(description="Null if only the replay has it.")
    replayed: str | None = Field(description="Null if only the record has it.")


class Replay(Schema):
    decision: str
    matches: bool
    summary: str
    recorded_planner: str
    current_planner: str
    planner_differs: bool
    differences: list[Difference] = Field(description="The first 100.")
