"""Takes a pod out of its ReplicaSet so that a successor starts, and puts it back if none is Ready in time."""

from datetime import datetime, timedelta
from functools import partial

import msgspec
from prometheus_client import Counter

from shared.model import names
from shared.model.cluster import ReplicaSet
from shared.model.deployments import Deployment
from shared.model.meta import Json, OwnerReference, parse_timestamp, timestamp
from shared.model.pod_spec import Pod
from shared.model.pods import PodRecord, record_of
from shared.model.surge import deployment_key, is_surged
from shared.runtime.context import Context
from shared.runtime.kube import Kube
from shared.runtime.kube_events import Notice
from shared.runtime.work_queue import WorkQueue

_LONGEST_SURGE = timedelta(hours=1)

_SURGES = Counter("joiner_surges_total", "Pods whose successor was started first", ["outcome"])


def surge_deadline(pod: PodRecord) -> datetime | None:
    return parse_timestamp((pod.annotations or {}).get(names.SURGE_DEADLINE))


def surge_patch(pod: Pod, deployment: Deployment, deadline: datetime) -> Json:
    """The ReplicaSet drops its own reference. Ours is no controller's, so it only keeps the pod from leaking."""
    if pod.deleting or not (template_hash := pod.labels.get(names.POD_TEMPLATE_HASH)):
        return {}
    others = [each for each in pod.metadata.owner_references if each.uid != deployment.uid]
    owner = OwnerReference(deployment.API_VERSION, deployment.KIND, deployment.name, deployment.uid)
    return {
        "metadata": {
            "labels": {names.POD_TEMPLATE_HASH: None},
            "annotations": {names.SURGED_HASH: template_hash, names.SURGE_DEADLINE: timestamp(deadline)},
            "ownerReferences": [owner, *others],
        }
    }


async def replica_set_of(kube: Kube, surged: Pod) -> ReplicaSet | None:
    deployment = deployment_key(record_of(surged))
    return await kube.get(ReplicaSet, f"{deployment}-{surged.annotations[names.SURGED_HASH]}") if deployment else None


def restore_patch(pod: Pod, replica_set: ReplicaSet | None) -> Json:
    """It names the ReplicaSet as the controller at once: until it was adopted, the pod would pass for a bare one."""
    if not is_surged(record_of(pod)):
        return {}
    owners = list(pod.metadata.owner_references)
    if replica_set and not replica_set.deleting:
        owners = [each for each in owners if each.kind != Deployment.KIND]
        if not any(each.controller for each in owners):
            owners.append(msgspec.structs.replace(replica_set.as_owner(), controller=True))
    return {
        "metadata": {
            "labels": {names.POD_TEMPLATE_HASH: pod.annotations[names.SURGED_HASH]},
            "annotations": {names.SURGED_HASH: None, names.SURGE_DEADLINE: None},
            "ownerReferences": owners,
        }
    }


class Surges:
    """All that undoing a surge needs is on the pod."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._queue = WorkQueue("surges", self._restore_when_due, workers=4)
        self._retry_at: dict[str, datetime] = {}  # by pod UID

    async def run(self) -> None:
        self._context.view.observe(PodRecord, self._on_pod)
        await self._queue.run()

    def may_start(self, pod: PodRecord) -> bool:
        """After a try that failed, the Deployment is left in peace for half as long as the try took."""
        return self._context.now() >= self._retry_at.get(pod.uid, self._context.now())

    async def start(self, pod: PodRecord, deployment: Deployment) -> bool:
        context, live = self._context, await self._context.kube.get(Pod, pod.key)
        if not (live and live.uid == pod.uid):
            return False
        time_allowed = min(timedelta(seconds=deployment.spec.progress_deadline_seconds), _LONGEST_SURGE)
        deadline = context.now() + time_allowed
        if not await context.effects.edit(live, partial(surge_patch, deployment=deployment, deadline=deadline)):
            return False
        self._retry_at = {uid: at for uid, at in self._retry_at.items() if at > context.now()}
        self._retry_at[pod.uid] = deadline + time_allowed / 2
        _SURGES.labels("started").inc()
        message = f"it is the last ready pod of Deployment {deployment.name}, so it stays until its successor is Ready"
        context.effects.notify(pod, Notice("Surging", message))
        return True

    def _on_pod(self, pod: PodRecord) -> None:
        if is_surged(pod):
            self._queue.add(pod.key)

    async def _restore_when_due(self, key: str) -> float | None:
        context, pod = self._context, self._context.view.get(PodRecord, key)
        if not (pod and pod.active and is_surged(pod)):
            return None
        if (deadline := surge_deadline(pod)) and context.now() < deadline:
            return context.seconds_until(deadline)
        live = await context.kube.get(Pod, key)
        if not (live and is_surged(record := record_of(live)) and surge_deadline(record) == deadline):
            return None  # the view lags, and its next word wakes us
        replica_set = await replica_set_of(context.kube, live)
        if await context.effects.edit(live, partial(restore_patch, replica_set=replica_set)):
            _SURGES.labels("undone").inc()
            message = "it could not hand over to a Ready successor in time, so it is back in its ReplicaSet for now"
            context.effects.notify(pod, Notice("SurgeTimedOut", message, warning=True))
        return None
