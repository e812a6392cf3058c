"""When a claim has to go: it took too long to start, or it has expired."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from services.nodeclaim_lifecycle.settings import LifecycleSettings
from shared.model import conditions
from shared.model.karpenter import NodeClaim

EXPIRED = "expired"


@dataclass(frozen=True, order=True)
class Deadline:
    at: datetime
    reason: str
    message: str


def next_deadline(
    claim: NodeClaim, settings: LifecycleSettings, earliest_expiry: datetime | None = None
) -> Deadline | None:
    deadlines = []

    def after(clock: str, limit: timedelta, reason: str, stage: str) -> None:
        started, waiting = claim.status.condition(clock), claim.status.condition(stage)
        if started and started.last_transition_time and not claim.status.is_true(stage):
            detail = f": {waiting.message or waiting.reason}" if waiting else ""
            deadlines.append(Deadline(started.last_transition_time + limit, reason, f"not {stage} in {limit}{detail}"))

    after(conditions.LAUNCHED, settings.launch_timeout, "launch_timeout", conditions.LAUNCHED)
    after(conditions.REGISTERED, settings.registration_timeout, "registration_timeout", conditions.REGISTERED)
    if claim.status.is_true(conditions.REGISTERED):
        after(conditions.REGISTERED, settings.initialization_timeout, "initialization_timeout", conditions.INITIALIZED)
    if claim.expires_at:
        message = f"its expireAfter of {claim.spec.expire_after} has passed"
        deadlines.append(Deadline(max(claim.expires_at, earliest_expiry or claim.expires_at), EXPIRED, message))
    return min(deadlines, default=None)
