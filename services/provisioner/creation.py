"""Creates the NodeClaims that the log says were planned, by this leader or the one before."""

from datetime import timedelta
from http import HTTPStatus

import structlog

from shared.events import setbacks
from shared.events import types as ev
from shared.events.revisions import current_revision
from shared.model.karpenter import NodeClaim, NodePool
from shared.runtime.context import Context
from shared.runtime.kube import KubeError
from shared.runtime.kube_events import Notice
from shared.runtime.work_queue import WorkQueue

_SHELF_LIFE = timedelta(minutes=1)  # after this, as after a restore, its pods are better planned afresh
_REFUSED = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)

logger = structlog.get_logger()


class ClaimCreator:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._queue = WorkQueue("creation", self._create, workers=16)

    async def run(self) -> None:
        self._context.fold.on_event(self._on_event)
        for name in self._context.state.claims:
            self._queue.add(name)
        await self._queue.run()

    def _on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.ClaimPlanned):
            self._queue.add(event.claim)

    async def _create(self, name: str) -> None:
        context, history = self._context, self._context.state.claims.get(name)
        if not history or history.uid or not history.manifest:
            return
        claim = None
        if context.now() < history.opened_at + _SHELF_LIFE:
            try:
                claim = await context.effects.create(history.manifest)
            except KubeError as error:
                if error.status not in _REFUSED:
                    raise
                await self._note_refusal(history.manifest, error.message)
        claim = claim or await context.kube.get(NodeClaim, name)
        await context.gate.record(ev.ClaimCreated(name, claim.uid) if claim else ev.ClaimClosed(name, "never_created"))
        if claim and (expected := history.expected):
            bought, whom = expected.purchase, "moving" if history.replaces else "waiting"
            pods = sum(expected.promised.values())
            purpose = f"for {pods} {whom} pod(s)" if pods else "as a replica of its pool"
            message = (
                f"planned as {bought.instance_type} at ${bought.usd_per_hour:.4f} an hour "
                f"{purpose}, by decision {history.decision}"
            )
            context.effects.notify(claim, Notice("Planned", message))

    async def _note_refusal(self, claim: NodeClaim, why: str) -> None:
        context, revision = self._context, current_revision(self._context.view, claim)
        logger.error("the API server refused a NodeClaim", claim=claim.name, error=why)
        if pool := context.view.get(NodePool, claim.pool_name):
            context.effects.notify(pool, Notice("FailedCreatingNodeClaim", why, warning=True))
        message = f"the API server refused a NodeClaim: {why}"
        await context.gate.record(
            *setbacks.launch_failed(claim, "launch", message, revision, context.state, context.now())
        )
