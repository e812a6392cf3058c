"""Keeps each NodePool's hash, conditions and counters current."""

from collections.abc import Iterable
from functools import partial

from services.nodeclaim_lifecycle.registration_health import RegistrationHealth
from services.nodeclaim_lifecycle.takeover import take_over
from shared.events import types as ev
from shared.events.fleet import Machine, by_pool, fleet, usage
from shared.model import conditions, names
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.meta import Condition, Json
from shared.model.pool_hash import hash_annotations
from shared.model.pool_validation import validation_errors
from shared.model.providers import NodeClass
from shared.model.quantities import format_resources, parse_resources
from shared.model.takeover import MANAGED
from shared.runtime.context import Context
from shared.runtime.patches import metadata_patch
from shared.runtime.work_queue import WorkQueue

_COUNTER_DELAY_SECONDS = 1  # so that a burst of nodes costs one write
_ALWAYS_COUNTED = dict.fromkeys(("cpu", "memory", "pods", "ephemeral-storage", "nodes"), 0)
_LONGEST_MESSAGE = 4096


class Pools:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._queue = WorkQueue("nodepools", self._reconcile, workers=4)
        self._health: dict[str, RegistrationHealth] = {}  # by the pool's UID

    async def run(self) -> None:
        view = self._context.view
        view.observe(NodePool, lambda pool: self._queue.add(pool.name))
        view.observe(view.class_kind, self._on_class)
        view.observe(NodeClaim, self._on_member)
        view.observe(Node, self._on_member)
        self._context.fold.on_event(self._on_event)
        await self._queue.run()

    def note_registration(self, claim: NodeClaim, failure: tuple[str, str] | None) -> None:
        for owner in claim.metadata.owner_references:
            if health := self._health.get(owner.uid):
                health.note(failure)
                self._queue.add(owner.name, after=_COUNTER_DELAY_SECONDS)

    def _on_class(self, node_class: NodeClass) -> None:
        for pool in self._context.view.all(NodePool):
            if pool.node_class_ref.name == node_class.name:
                self._queue.add(pool.name)

    def _on_member(self, member: Node | NodeClaim) -> None:
        if pool_name := member.labels.get(names.NODEPOOL):
            self._queue.add(pool_name, after=_COUNTER_DELAY_SECONDS)

    def _on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.RemovalEnded):  # if it was called off, its nodes count again
            for pool in self._context.view.all(NodePool):
                self._queue.add(pool.name, after=_COUNTER_DELAY_SECONDS)

    async def _reconcile(self, name: str) -> None:
        context = self._context
        present = {each.uid for each in context.view.all(NodePool)}
        self._health = {uid: health for uid, health in self._health.items() if uid in present}
        pool = context.view.get(NodePool, name)
        if pool is None or not context.view.owns(pool.node_class_ref):
            return
        if not (pool := await take_over(context, pool)):
            return
        members = by_pool(fleet(context.view, context.state))[name]
        try:  # the hash goes first: a pool that shows as checked with its last edit's hash would roll nodes in vain
            if _validation(pool).status == "True":
                await self._keep_hash(pool, members)
        finally:
            await context.effects.edit_status(pool, partial(self._status, members=members))

    def _status(self, pool: NodePool, members: Iterable[Machine]) -> Json:
        node_class = self._context.view.node_class(pool.node_class_ref.name)
        health = self._health.setdefault(pool.uid, RegistrationHealth(pool))
        fields: Json = {}
        if node_class:
            health.observe_generations(pool.metadata.generation, node_class.metadata.generation)
            if pool.status.node_class_observed_generation != node_class.metadata.generation:
                fields["nodeClassObservedGeneration"] = node_class.metadata.generation

        counted = _ALWAYS_COUNTED | usage(each for each in members if each.launched and not each.going)
        if counted != parse_resources(pool.status.resources) or counted["nodes"] != pool.status.nodes:
            vanished = dict.fromkeys(pool.status.resources)  # null removes a key
            fields |= {"resources": vanished | format_resources(counted), "nodes": counted["nodes"]}

        inputs = [_validation(pool), _class_readiness(pool, node_class)]
        wanted = [*inputs, conditions.readiness(inputs), health.condition]
        return fields | conditions.conditions_patch(pool.status, wanted, pool.metadata.generation, self._context.now())

    async def _keep_hash(self, pool: NodePool, members: Iterable[Machine]) -> None:
        """A new hash version restamps the claims first, or all of them would look drifted."""
        edit, wanted = self._context.effects.edit, hash_annotations(pool)
        version = wanted[names.NODEPOOL_HASH_VERSION]

        def restamp(claim: NodeClaim) -> Json:
            if claim.annotations.get(names.NODEPOOL_HASH_VERSION) == version:
                return {}
            stays_drifted = claim.status.condition(conditions.DRIFTED) is not None
            return metadata_patch(
                claim, annotations={names.NODEPOOL_HASH_VERSION: version} if stays_drifted else wanted
            )

        if pool.annotations.get(names.NODEPOOL_HASH_VERSION) != version:
            for member in members:
                if member.claim.uid:
                    await edit(member.claim, restamp)
        # A pool that was replaced meanwhile has lost our mark. With a hash, it would pass for Karpenter's.
        await edit(
            pool,
            lambda live: (
                metadata_patch(live, annotations=hash_annotations(live)) if MANAGED in live.annotations else {}
            ),
        )


def _validation(pool: NodePool) -> Condition:
    if errors := validation_errors(pool):
        message = "; ".join(errors)[:_LONGEST_MESSAGE]
        return conditions.false(conditions.VALIDATION_SUCCEEDED, "NodePoolValidationFailed", message)
    return conditions.true(conditions.VALIDATION_SUCCEEDED)


def _class_readiness(pool: NodePool, node_class: NodeClass | None) -> Condition:
    not_ready = partial(conditions.false, conditions.NODE_CLASS_READY)
    described = f"{pool.node_class_ref.kind} {pool.node_class_ref.name}"
    if node_class is None:
        return not_ready("NodeClassNotFound", f"{described} does not exist")
    if node_class.deleting:
        return not_ready("NodeClassTerminating", f"{described} is being deleted")
    ready = node_class.status.condition(conditions.READY)
    if ready is None or ready.status == "Unknown":
        return not_ready("NodeClassReadinessUnknown", f"{described} does not say whether it is Ready")
    if ready.status == "False":
        return not_ready(ready.reason, ready.message)
    if 0 < ready.observed_generation < node_class.metadata.generation:
        return not_ready("NodeClassReadinessUnknown", f"the latest change to {described} has not been checked yet")
    return conditions.true(conditions.NODE_CLASS_READY)
