"""Condition types, and how a status is brought up to date with them."""

from collections.abc import Iterable, Sequence
from datetime import datetime

import msgspec

from shared.model.meta import Condition, Json, Status

READY = "Ready"

LAUNCHED = "Launched"
REGISTERED = "Registered"
INITIALIZED = "Initialized"
CONSOLIDATABLE = "Consolidatable"
DRIFTED = "Drifted"
EMPTY = "Empty"
EXPIRED = "Expired"
REBOOTING = "Rebooting"
DISRUPTION_REASON = "DisruptionReason"
DRAINED = "Drained"
VOLUMES_DETACHED = "VolumesDetached"
INSTANCE_TERMINATING = "InstanceTerminating"
CONSISTENT_STATE_FOUND = "ConsistentStateFound"

VALIDATION_SUCCEEDED = "ValidationSucceeded"
NODE_CLASS_READY = "NodeClassReady"
NODE_REGISTRATION_HEALTHY = "NodeRegistrationHealthy"
DRIFT_ROLL_HEALTHY = "DriftRollHealthy"
ROOM_FOR_REPLICAS = "RoomForReplicas"
ROOM_FOR_REPLACEMENT = "RoomForReplacement"


def true(condition_type: str, reason: str = "", message: str = "") -> Condition:
    return Condition(condition_type, "True", reason or condition_type, message)


def false(condition_type: str, reason: str, message: str = "") -> Condition:
    return Condition(condition_type, "False", reason, message)


def unknown(condition_type: str, reason: str = "AwaitingReconciliation", message: str = "") -> Condition:
    return Condition(condition_type, "Unknown", reason, message)


def readiness(inputs: Sequence[Condition]) -> Condition:
    """`Ready`, from the conditions that it depends on."""
    for status, reason in (("False", "UnhealthyDependents"), ("Unknown", "ReconcilingDependents")):
        if culprits := [f"{each.type}={status}" for each in inputs if each.status == status]:
            return Condition(READY, status, reason, ", ".join(culprits))
    return true(READY)


def conditions_patch(
    status: Status, wanted: Iterable[Condition], generation: int, now: datetime, without: Iterable[str] = ()
) -> Json:
    """The status fields to write, or nothing if all is in place. Transition times move only with the status."""
    before = {each.type: each for each in status.conditions}
    after = dict(before)
    for condition_type in without:
        after.pop(condition_type, None)
    for condition in wanted:
        old = before.get(condition.type)
        since = old.last_transition_time if old and old.status == condition.status else None
        after[condition.type] = msgspec.structs.replace(
            condition, last_transition_time=since or now.replace(microsecond=0), observed_generation=generation
        )
    if after == before:
        return {}
    # Karpenter's own schemas require a message, even an empty one.
    return {"conditions": [{"message": ""} | msgspec.to_builtins(each) for each in after.values()]}
