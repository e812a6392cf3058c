"""Reads the events that EventBridge puts in the interruption queue. Pure."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Annotated, Literal

import msgspec

Kind = Literal["spot", "reservation", "rebalance", "state", "scheduled"]

_NOTICE = timedelta(minutes=2)
_ENDING = ("stopping", "stopped", "shutting-down", "terminated")


@dataclass(frozen=True)
class Alert:
    kind: Kind
    instance_ids: tuple[str, ...]
    cause: str
    sent_at: datetime
    reclaim_at: datetime | None = None


class _Entity(msgspec.Struct, rename="camel"):
    entity_value: str = ""


class _Detail(msgspec.Struct, rename="camel"):
    instance_id: str = msgspec.field(default="", name="instance-id")
    state: str = ""
    service: str = ""
    event_type_category: str = ""
    status_code: str = ""
    start_time: str = ""
    affected_entities: tuple[_Entity, ...] = ()


class _Event(msgspec.Struct, rename="kebab"):
    version: Literal["0"]
    source: str
    detail_type: str
    detail: _Detail
    time: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


def alert_in(body: str, now: datetime) -> Alert | None:
    """None for an event that calls for nothing. Raises `ValueError` if it is no event."""
    event = msgspec.json.decode(body, type=_Event)
    detail, at, ids = event.detail, min(event.time or now, now), (event.detail.instance_id,)
    match event.source, event.detail_type:
        case "aws.ec2", "EC2 Spot Instance Interruption Warning":
            return Alert("spot", ids, "EC2 takes its spot instance back", at, at + _NOTICE)
        case "aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning":
            return Alert("reservation", ids, "EC2 takes its reserved instance back", at, at + _NOTICE)
        case "aws.ec2", "EC2 Instance Rebalance Recommendation":
            return Alert("rebalance", ids, "its spot instance is at a raised risk of interruption", at)
        case "aws.ec2", "EC2 Instance State-change Notification" if detail.state in _ENDING:
            return Alert("state", ids, f"its instance is {detail.state}", at, at)
        case "aws.health", "AWS Health Event" if _is_upcoming_change(detail):
            ids_named = tuple(each.entity_value for each in detail.affected_entities)
            return Alert("scheduled", ids_named, "EC2 has scheduled maintenance of its instance", at, _start(detail))
    return None


def _is_upcoming_change(detail: _Detail) -> bool:
    return (detail.service, detail.event_type_category) == ("EC2", "scheduledChange") and detail.status_code != "closed"


def _start(detail: _Detail) -> datetime | None:
    """AWS Health writes times as mail does."""
    try:
        start = parsedate_to_datetime(detail.start_time)
    except (ValueError, OverflowError):
        return None
    return start if start.tzinfo else start.replace(tzinfo=UTC)
