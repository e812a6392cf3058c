"""The repairs that need no planner: reboots, and the legacy mode's deletions. Replacements are the pass for moves'."""

import uuid
from collections.abc import Callable
from datetime import timedelta

import structlog

from services.disruption.health import Ailment, Health
from services.disruption.survey import Survey
from shared.events import types as ev
from shared.events.admission import Proposal
from shared.events.fleet import Machine
from shared.model.cluster import Node
from shared.model.halts import why_paused
from shared.model.karpenter import NodePool
from shared.model.policy import policy_of
from shared.runtime.context import Context
from shared.runtime.kube import KubeError
from shared.runtime.kube_events import Notice
from shared.runtime.patches import deadline_patch
from shared.runtime.work_queue import periodic

_DEBOUNCE_SECONDS, _RECHECK_SECONDS = 1, 10
_BLOCKED_QUIET_TIME = timedelta(minutes=15)

logger = structlog.get_logger()


class Repairs:
    def __init__(self, context: Context, health: Health, take_survey: Callable[[], Survey]) -> None:
        self._context, self._health, self._take_survey = context, health, take_survey
        self._queue = periodic("repairs", self._one_pass)

    async def run(self) -> None:
        self._context.view.observe(Node, self._on_node)
        await self._queue.run()

    def _on_node(self, node: Node) -> None:
        if any(self._health.faults(node)):
            self._queue.add(after=_DEBOUNCE_SECONDS)

    async def _one_pass(self) -> float | None:
        context, health = self._context, self._health
        if health.policies is None:
            health.policies = await context.cloud.repair_policies()
        if not any(any(health.faults(node)) for node in context.view.all(Node)):
            return None
        if not await context.feed.confirm():
            return _DEBOUNCE_SECONDS
        survey = self._take_survey()
        for name in sorted(survey.members):
            pool = context.view.get(NodePool, name)
            if not (due := survey.ailing(name)):
                continue
            if why := self._why_stopped(survey, pool):
                for member, _ in due:
                    survey.tell(member, Notice("NodeRepairBlocked", why, warning=True, quiet_for=_BLOCKED_QUIET_TIME))
            elif health.legacy:
                await self._delete(survey, pool, due)
            elif pool:
                await self._reboot(survey, pool, due)
        return min(_RECHECK_SECONDS, context.seconds_until(survey.next_look))

    def _why_stopped(self, survey: Survey, pool: NodePool | None) -> str:
        if pool is None:
            return self._health.too_many(self._context.view.all(Node), "the cluster")
        breaker = self._health.breaker(pool, survey.members[pool.name])
        return breaker.message if breaker else ""

    async def _delete(self, survey: Survey, pool: NodePool | None, due: list[tuple[Machine, Ailment]]) -> None:
        context = self._context
        if why_paused(context.view, pool) if pool else policy_of(context.view).paused:
            return
        for member, ailment in due:
            if any(each.code == "do_not_repair" for each in survey.blockers.of_repair(member)):
                continue
            try:
                if await context.effects.edit(member.claim, lambda live: deadline_patch(live, survey.now, survey.now)):
                    await context.delete_claim(member.claim, "unhealthy", ailment.message)
            except KubeError as error:  # the others go ahead, and this one comes round again
                logger.error("cannot delete an unhealthy node", claim=member.name, error=str(error))

    async def _reboot(self, survey: Survey, pool: NodePool, due: list[tuple[Machine, Ailment]]) -> None:
        context = self._context
        free = [(each, ailment) for each, ailment in due if ailment.reboot and not survey.blocker(each, "Unhealthy")]
        if not (free and context.fold.log.reachable and (allowed := survey.allowance(pool, "Unhealthy"))):
            return
        events: list[ev.Event] = [
            ev.RebootPlanned(member.name, str(uuid.uuid4()), ailment.message, ailment.drain_seconds)
            for member, ailment in free[:allowed]
        ]
        if rejection := await context.gate.commit(Proposal(events, survey.position)):
            logger.info("the gate refused a reboot", code=rejection.code, why=rejection.message)
        survey.end_turn("Unhealthy", {pool.name: allowed})
