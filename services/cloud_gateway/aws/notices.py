"""Turns the interruption queue and EC2's status checks into interruptions."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import structlog

from services.cloud_gateway.aws.classes.selectors import BLOCK_NOTICE
from services.cloud_gateway.aws.classes.stored import class_of
from services.cloud_gateway.aws.clients import Aws
from services.cloud_gateway.aws.instances import instance_id_in
from services.cloud_gateway.aws.messages import Alert, alert_in
from services.cloud_gateway.aws.shortages import Shortages
from services.cloud_gateway.metrics import MESSAGE_DELAY, MESSAGES_DELETED, MESSAGES_RECEIVED, UNHEALTHY_STATUSES
from services.cloud_gateway.provider import Interruption
from shared.model import ec2_names, names
from shared.model.ec2 import EC2NodeClass
from shared.model.karpenter import NodeClaim
from shared.runtime.context import Context
from shared.runtime.kube_events import Notice
from shared.runtime.work_queue import WorkQueue, periodic

_POLL_SECONDS = 5  # the process cannot end before a poll has
_HIDDEN_SECONDS = 20
_STATUS_SECONDS = 60
_IMPAIRED_FOR = timedelta(minutes=2)
_LAUNCH_RECORDED_WITHIN = timedelta(minutes=2)
# EC2 starts to end a capacity block's instances 30 minutes before the block ends.
_BLOCK_RECLAIM = timedelta(minutes=30)
_MESSAGE_TYPES = {  # as Karpenter's metric spells them
    "spot": "spot_interrupted",
    "reservation": "capacity_reservation_interrupted",
    "rebalance": "rebalance_recommendation",
    "state": "state_change",
    "scheduled": "scheduled_change",
}

logger = structlog.get_logger()


class Notices:
    def __init__(self, aws: Aws, context: Context, shortages: Shortages) -> None:
        self._aws, self._context, self._shortages = aws, context, shortages
        self._queue_url = ""
        self._receipts: dict[str, str] = {}  # by message, until it is deleted
        self._unhandled: dict[str, dict[str, Interruption]] = {}  # by message, then by provider ID
        self._from_status: list[Interruption] = []
        self._counted: set[tuple[str, str]] = set()  # categories and provider IDs, while their trouble lasts
        self._deletions = WorkQueue("sqs-deletions", self._delete, workers=8)

    async def run(self) -> None:
        queues = [periodic("instance-status", self.check_statuses), self._deletions]
        if self._aws.settings.interruption_queue:
            queues.append(periodic("sqs", self.receive))
        await asyncio.gather(*(each.run() for each in queues))

    def current(self) -> list[Interruption]:
        queued = (each for message in self._unhandled.values() for each in message.values())
        return [*queued, *self._from_status]

    async def queue_url(self) -> str:
        if not self._queue_url:
            name = self._aws.settings.interruption_queue
            self._queue_url = (await self._aws.call(self._aws.sqs.get_queue_url, QueueName=name))["QueueUrl"]
        return self._queue_url

    async def receive(self, wait_seconds: int = _POLL_SECONDS) -> float:
        reply = await self._aws.call(
            self._aws.sqs.receive_message,
            QueueUrl=await self.queue_url(),
            MaxNumberOfMessages=10,
            WaitTimeSeconds=wait_seconds,
            VisibilityTimeout=_HIDDEN_SECONDS,
        )
        claims = self._claims() if reply.get("Messages") else {}
        for message in reply.get("Messages", ()):
            self._take(message["MessageId"], message["ReceiptHandle"], message["Body"], claims)
        return 0

    async def check_statuses(self) -> float:
        """It also finds the scheduled events of a cluster that has no queue."""
        aws, now, claims = self._aws, self._context.now(), self._claims()
        self._from_status = ending = [each for claim in claims.values() for each in self._end_of_block(claim, now)]
        if claims:
            statuses = await aws.all(aws.ec2.describe_instance_status, "InstanceStatuses", MaxResults=1000)
            ours = ((claims[each["InstanceId"]], each) for each in statuses if each["InstanceId"] in claims)
            troubles = [each for claim, status in ours for each in _troubles(claim, status, now)]
            self._from_status = ending + [each for _, each in troubles]
            before, self._counted = self._counted, {(category, each.provider_id) for category, each in troubles}
            for category, _ in self._counted - before:
                UNHEALTHY_STATUSES.labels(category).inc()
        return _STATUS_SECONDS

    def _claims(self) -> dict[str, NodeClaim]:
        """By instance ID. EKS Auto Mode has NodeClaims on EC2 too, which are not ours to drain."""
        ours = filter(class_of, self._context.view.all(NodeClaim))
        return {id_: each for each in ours if (id_ := instance_id_in(each.provider_id))}

    def _take(self, message: str, receipt: str, body: str, claims: Mapping[str, NodeClaim]) -> None:
        try:
            alert = alert_in(body, self._context.now())
        except (ValueError, RecursionError) as error:
            logger.warning("dropping an unreadable message from the interruption queue", error=str(error))
            alert = None
        MESSAGES_RECEIVED.labels(_MESSAGE_TYPES[alert.kind] if alert else "no_op").inc()
        if alert:
            MESSAGE_DELAY.observe((self._context.now() - alert.sent_at).total_seconds())
        interruptions = list(self._react(alert, claims)) if alert else []
        if not (alert and any(each not in claims for each in alert.instance_ids) and self._may_turn_up(alert)):
            self._receipts[message] = receipt
        self._unhandled[message] = {
            each.provider_id: replace(each, handled=partial(self._settle, message, each.provider_id))
            for each in interruptions
        }
        self._settle(message, "")

    def _may_turn_up(self, alert: Alert) -> bool:
        """Whether a claim may yet prove to own an instance that we do not know. If so, SQS delivers it again."""
        context = self._context
        launching = any(not each.provider_id and not each.deleting for each in context.view.all(NodeClaim))
        return not context.feed.is_fresh() or (launching and context.now() < alert.sent_at + _LAUNCH_RECORDED_WITHIN)

    def _react(self, alert: Alert, claims: Mapping[str, NodeClaim]) -> Iterator[Interruption]:
        for claim in filter(None, map(claims.get, alert.instance_ids)):
            labels = claim.labels
            if alert.kind == "rebalance":
                self._context.effects.notify(claim, Notice("SpotRebalanceRecommendation", alert.cause))
                continue
            # First, so that the replacement is bought elsewhere.
            if alert.kind == "spot":
                where = labels.get(names.INSTANCE_TYPE, ""), labels.get(names.ZONE, "")
                self._shortages.offerings.add((*where, names.SPOT))
            elif alert.kind == "reservation" and ec2_names.RESERVATION_ID in labels:
                self._shortages.reservations.add(labels[ec2_names.RESERVATION_ID])
            yield Interruption(claim.provider_id, alert.reclaim_at, alert.cause)

    def _settle(self, message: str, provider_id: str) -> None:
        left = self._unhandled.get(message, {})
        left.pop(provider_id, None)
        if not left:
            self._unhandled.pop(message, None)
            self._deletions.add(message)

    async def _delete(self, message: str) -> None:
        """If it fails, the message comes again, and is handled again."""
        if message not in self._unhandled and (receipt := self._receipts.pop(message, None)):
            await self._aws.call(self._aws.sqs.delete_message, QueueUrl=self._queue_url, ReceiptHandle=receipt)
            MESSAGES_DELETED.inc()

    def _end_of_block(self, claim: NodeClaim, now: datetime) -> Iterator[Interruption]:
        node_class = self._context.view.get(EC2NodeClass, claim.node_class_ref.name)
        for each in node_class.status.capacity_reservations if node_class else ():
            in_block = each.reservation_type == "capacity-block" and each.id == claim.labels.get(
                ec2_names.RESERVATION_ID
            )
            if in_block and each.end_time and now >= each.end_time - BLOCK_NOTICE:
                yield Interruption(claim.provider_id, each.end_time - _BLOCK_RECLAIM, "its capacity block ends")


def _troubles(claim: NodeClaim, status: Mapping[str, Any], now: datetime) -> Iterator[tuple[str, Interruption]]:
    """Each with its category, as Karpenter's metric spells it."""
    for event in status.get("Events", ()):
        if not event.get("Description", "").startswith(("[Completed]", "[Canceled]")):  # those stay listed for days
            cause = f"EC2 has scheduled {event['Code']}"
            yield "EventStatus", Interruption(claim.provider_id, event.get("NotBefore"), cause)
    for key, which in (("InstanceStatus", "instance"), ("SystemStatus", "system")):
        for check in status.get(key, {}).get("Details", ()):
            if check["Status"] == "failed" and (since := check.get("ImpairedSince")) and since + _IMPAIRED_FOR <= now:
                yield key, Interruption(claim.provider_id, now, f"EC2's {which} status check fails")
