"""Why a pod is pending, where it went, and who evicted it."""

from http import HTTPStatus
from typing import Annotated, NamedTuple

from fastapi import APIRouter, HTTPException, Path, Query

from services.api import mentions, schemas, wording
from services.api import why_schemas as why
from services.api.queries import NAME, Paging, page_by_name
from services.api.sources import GivenSources, Sources
from services.api.stories import Stories, is_rebooting, life_at, removal_in
from shared.events import types as ev
from shared.events.state import State
from shared.model import conditions
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim
from shared.model.pods import PodRecord
from shared.model.view import ClusterView
from shared.planning.problem import by_relevance

_MOST_STEPS = 20

router = APIRouter()


class _Named(NamedTuple):
    name: str
    pod: PodRecord


@router.get("/pending-pods")
async def list_pending_pods(query: Annotated[Paging, Query()], sources: GivenSources) -> schemas.Page[why.PendingPod]:
    """The pods that have no node, each with the reason, by name."""
    pods = (_Named(pod.key, pod) for pod in sources.fresh_view().unbound_pods() if pod.active)
    return page_by_name(pods, query, lambda each: _pending(each.pod, sources.fold.state, sources.feed.view))


@router.get("/why/pods/{namespace}/{name}", responses={404: {"model": schemas.Problem}})
async def why_pod(
    namespace: Annotated[str, Path(**NAME)], name: Annotated[str, Path(**NAME)], sources: GivenSources
) -> why.PodWhy:
    """Why a pod is pending, or where it went, or who evicted it and why. It may have gone."""
    key = f"{namespace}/{name}"
    steps = await _history(key, sources)
    view = sources.fresh_view()
    if not (pod := view.get(PodRecord, key)):
        if not steps:
            raise HTTPException(HTTPStatus.NOT_FOUND, f"there is no pod {key}, and the log has no record of one")
        summary = f"Pod {key} has gone; {'' if steps[0].removal else 'the last record is that '}{steps[0].message}."
        return why.PodWhy(name=key, state="gone", summary=summary, history=steps)
    if pod.active and not pod.node_name:
        pending = _pending(pod, sources.fold.state, view)
        return why.PodWhy(name=key, state="pending", summary=pending.summary, pending=pending, history=steps)

    node = view.get(Node, pod.node_name)
    claim = view.claim_of(node) if node else None
    doing = "has finished" if pod.finished else "is" if pod.active else "is terminating"
    where = f" on node {pod.node_name}" if pod.node_name else ""
    here = steps[0] if steps and claim and steps[0].nodeclaim == claim.name else None
    if here and here.code == "launching":
        where += ", which was launched for it"
    elif here and (here.removal or here.decision in sources.fold.state.removals):
        where += f"; {here.message}"
    return why.PodWhy(
        name=key,
        state="finished" if pod.finished else "scheduled",
        summary=f"Pod {key} {doing}{where}.",
        node=pod.node_name or None,
        nodeclaim=claim.name if claim else None,
        history=steps,
    )


def _pending(pod: PodRecord, state: State, view: ClusterView) -> why.PendingPod:
    opening = f"Pod {pod.key} is pending"
    if (pod.awaits_node or pod.awaits_scheduler) and (wait := state.wait_of(pod)):
        words = wording.of_wait(wait.noted, wait.pod.home) + _launch_failure(wait.pod.home, view)
        return why.PendingPod(
            name=pod.key,
            code=wait.noted.code,
            reason=words,
            summary=f"{opening}: {words}.",
            since=wait.at,
            home=wait.pod.home or None,
            decision=wait.noted.decision or None,
            refusals=[schemas.Refusal.model_validate(each) for each in by_relevance(wait.noted.refusals)],
        )
    code, words = _unplanned(pod)
    return why.PendingPod(name=pod.key, code=code, reason=words, summary=f"{opening}: {words}.")


def _launch_failure(home: str, view: ClusterView) -> str:
    claim = view.get(NodeClaim, home)
    launch = claim.status.condition(conditions.LAUNCHED) if claim else None
    return (
        f", but its launch has failed: {launch.message}"
        if launch and launch.status != "True" and launch.message
        else ""
    )


def _unplanned(pod: PodRecord) -> tuple[why.PendingCode, str]:
    if pod.daemon or pod.static:
        return "node_bound", "it belongs on one particular node, so a new node would not help"
    if pod.nominated_node_name:
        return "preempting", f"kube-scheduler has nominated node {pod.nominated_node_name} for it"
    if pod.awaits_node:
        return "not_planned_yet", "the provisioner has yet to plan for it"
    if pod.awaits_scheduler:
        return "awaiting_scheduler", "kube-scheduler has yet to try it"
    return (
        "not_scheduled",
        "no scheduler has marked it Unschedulable; it may have a scheduling gate, or its own scheduler",
    )


async def _history(key: str, sources: Sources) -> list[why.PodStep]:
    await sources.read_models.catch_up()
    stories, steps = Stories(sources.fold.log), []
    for position, stream in await mentions.latest(sources.database, "step", key, _MOST_STEPS):
        story = await stories.of(stream)
        found = next((each for each in story if each.position == position), None)  # unless it was pruned just now
        if found and (step := _step(key, found, life_at(story, position))):
            steps.append(step)
    return steps


def _step(key: str, recorded: ev.Recorded, story: list[ev.Recorded]) -> why.PodStep | None:
    removal, code = None, ""
    match recorded.event:
        case ev.PodsWaiting(pods=pods, decision=decision) as noted:
            claim = next(each.home for each in pods if each.key == key)
            code, message = noted.code, wording.of_wait(noted, claim)
        case ev.RemovalDecided(targets=targets, decision=decision) as decided:
            claim = next(each.claim for each in targets if key in each.pods)
            code, message = (
                "move_planned",
                f"it was to move off NodeClaim {claim} ({decided.reason}: {decided.message})",
            )
            if isinstance(end := story[-1].event, ev.RemovalEnded) and end.outcome == "called_off":
                message += f", which was called off: {end.message}"
        case ev.PodEvicted(claim=claim, forced=forced):
            rebooting = is_rebooting([each for each in story if each.position < recorded.position])
            removal = None if rebooting else removal_in(story)
            code, decision = "force_deleted" if forced else "evicted", (removal and removal.decision) or ""
            act = "deleted it to meet the drain's deadline" if forced else "evicted it"
            cause = f" ({removal.code}: {removal.message})" if removal else ""
            message = f"Joiner {act}, as NodeClaim {claim} was being {'rebooted' if rebooting else 'removed'}{cause}"
        case _:
            return None
    told = {"code": code, "message": message, "nodeclaim": claim or None, "decision": decision or None}
    return why.PodStep.model_validate(told | {"at": recorded.at, "by": recorded.writer, "removal": removal})
